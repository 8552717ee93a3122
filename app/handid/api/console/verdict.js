// Answers in plain words.

import { h, note, table } from "./dom.js";

const BLOCK = 16; // pixels of a region

export const headline = (text, good) => h("p", { className: `verdict ${good ? "yes" : "no"}` }, text);

function odds(score) {
  if (score >= 120) return "less than once in a trillion tries";
  if (score < 5) return "most of the time";
  const tries = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long", maximumSignificantDigits: 1 });
  return `about once in ${tries.format(10 ** (score / 10)).replace(/^1 /, "a ")} tries`;
}

function agreement({ name, image, blocks }) {
  const canvas = h("canvas", { role: "img", ariaLabel: `Blocks of the ${name} that agreed` });
  const picture = h("img", { src: image });
  picture.onload = () => {
    const pen = Object.assign(canvas, { width: 2 * picture.width, height: 2 * picture.height }).getContext("2d");
    pen.scale(2, 2);
    pen.drawImage(picture, 0, 0);
    for (const block of blocks) {
      pen.fillStyle = `rgb(22 199 132 / ${Math.min(Math.max(block.agreement - 0.25, 0) * 2, 0.5)})`;
      pen.fillRect(block.x * picture.width - BLOCK / 2, block.y * picture.height - BLOCK / 2, BLOCK - 1, BLOCK - 1);
    }
  };
  return h("figure", {}, canvas, h("figcaption", {}, name));
}

const tips = ({ quality, advice }) => note(`Photo quality ${quality} of 100. `, advice.map(tip => `${tip.message} `));

export function matched(answer, name) {
  const others = (answer.candidates ?? []).map(one => [one.subject_id, one.score.toFixed(0)]);
  return [
    headline(answer.match ? `This is ${name}` : "No match", answer.match),
    answer.score !== null && h("p", {}, `A stranger would score this high ${odds(answer.score)}.`),
    answer.score !== null && note(`Score ${answer.score.toFixed(0)}; ${answer.threshold.toFixed(0)} is needed.`),
    tips(answer),
    answer.explanation && [h("div", { className: "regions" }, answer.explanation.map(agreement)), note("Green blocks agreed with the enrolled hand.")],
    others.length > 1 && table(["Closest", "Score"], others),
  ];
}

export function enrolled(answer) {
  return [
    headline(`${answer.subject_id} is enrolled`, true),
    h("p", {}, "Now choose Identify and show the hand again."),
    tips(answer.samples[0]),
    answer.possible_duplicates.map(one => h("p", {}, `This hand resembles ${one.subject_id}’s. Check that they are two people.`)),
  ];
}
