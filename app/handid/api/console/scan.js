// Enroll, verify and identify, from the camera or a photo.

import { session, upload } from "./api.js";
import { Stage } from "./camera.js";
import { KINDS, button, card, choice, field, fill, guarded, h, note, row } from "./dom.js";
import { enrolled, headline, matched } from "./verdict.js";

const MODES = { enroll: "Enroll", identify: "Identify", verify: "Verify" };
const GOOD_FRAMES = 3; // in a row, before the camera fires by itself
const GOOD_QUALITY = 50;
const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

export function scanPage({ me, signal }) {
  const stage = new Stage();
  const modes = Object.keys(MODES).filter(name => name !== "enroll" || me.role !== "match");
  let mode, photo, facing = "user", armed = true, watching = false;

  const name = h("input", { autocomplete: "off", maxLength: 200, onkeydown: event => event.key === "Enter" && guarded(capture)() });
  const nameField = field("Name or id", name, "grow");
  const kind = choice("kind", KINDS);
  const newHand = h("input", { type: "checkbox" });
  const newHandField = h("label", {}, newHand, "Their other hand");
  const automatic = h("input", { type: "checkbox", checked: true });
  const file = h("input", { type: "file", accept: "image/*,.heic", hidden: true, onchange: guarded(() => usePhoto(file.files[0])) });
  const result = h("div", { ariaLive: "polite" }, note("Hold one open hand to the camera, palm first. The answer appears here."));
  const modeButtons = modes.map(one => button(MODES[one], () => setMode(one)));
  const go = button("", capture);
  const cameraButton = button("Start camera", () => (stage.live ? stopCamera() : startCamera()), "primary");
  const flip = Object.assign(button("Other camera", () => startCamera(facing === "user" ? "environment" : "user")), { hidden: true });
  const needsName = () => mode !== "identify" && !name.value.trim();

  function setMode(chosen) {
    [mode, armed] = [chosen, true];
    modeButtons.forEach((one, index) => (one.ariaPressed = String(modes[index] === mode)));
    nameField.hidden = mode === "identify";
    newHandField.hidden = mode !== "enroll";
    go.textContent = `${MODES[mode]} now`;
  }

  async function submit(image) {
    if (needsName()) {
      name.focus();
      return fill(result, note(`Type a name or id, then choose “${go.textContent}”.`));
    }
    const fields = { kind: kind.value, gallery: session.gallery, ...(mode !== "identify" && { subject_id: name.value }) };
    try {
      if (mode === "enroll") return fill(result, enrolled(await upload("enroll", image, { ...fields, new_hand: newHand.checked })));
      const answer = await upload(mode, image, { ...fields, explain: true });
      fill(result, matched(answer, answer.subject_id ?? fields.subject_id));
    } catch (error) {
      fill(result, headline(mode === "enroll" ? "Not enrolled" : "Try again", false), h("p", {}, error.message));
    }
  }

  async function capture() {
    if (!stage.live && !photo) throw new Error("Start the camera or choose a photo first.");
    armed = false;
    await submit(stage.live ? await stage.frame() : photo);
  }

  // Outlines the regions and gives advice. Answers null when there is no usable hand.
  async function inspect(image) {
    const seen = await upload("inspect", image, { kind: kind.value, pictures: false }).catch(error => error);
    stage.outline(seen.regions ?? []);
    stage.hint.textContent = seen.message ?? seen.advice[0]?.message ?? `Good picture (quality ${seen.quality}).`;
    return seen.regions ? seen : null;
  }

  async function usePhoto(chosen) {
    if (!chosen) return;
    [photo, file.value] = [chosen, ""];
    stopCamera();
    await stage.showPhoto(photo);
    await Promise.all([inspect(photo), submit(photo)]);
  }

  async function watch() {
    watching = true;
    for (let good = 0; stage.live; await pause(120)) {
      const frame = await stage.frame();
      const seen = frame && (await inspect(frame));
      // After a capture the hand must leave before the next, or one visit would be counted many times.
      armed ||= !seen;
      good = seen?.quality >= GOOD_QUALITY ? good + 1 : 0;
      // Not while a name is being typed, or half of it would be enrolled.
      const ready = !needsName() && document.activeElement !== name;
      if (stage.live && automatic.checked && armed && good >= GOOD_FRAMES) {
        if (ready) {
          armed = false;
          await submit(frame);
        } else {
          stage.hint.textContent = "Good picture. Type the name and press Enter.";
        }
      }
    }
    watching = false;
  }

  async function startCamera(wanted = facing) {
    await stage.start((facing = wanted));
    if (signal.aborted) return stage.stop();
    Object.assign(cameraButton, { textContent: "Stop camera", className: "" });
    flip.hidden = (await navigator.mediaDevices.enumerateDevices()).filter(device => device.kind === "videoinput").length < 2;
    if (!watching) watch();
  }

  function stopCamera() {
    stage.stop();
    Object.assign(cameraButton, { textContent: "Start camera", className: "primary" });
    flip.hidden = true;
  }

  stage.element.ondragover = event => {
    event.preventDefault();
    stage.element.classList.add("dropping");
  };
  stage.element.ondragleave = () => stage.element.classList.remove("dropping");
  stage.element.ondrop = guarded(event => {
    stage.element.classList.remove("dropping");
    return usePhoto(event.dataTransfer.files[0]);
  });
  signal.addEventListener("abort", () => stage.stop());
  setMode(modes[0]);

  const controls = card(
    "",
    h("div", { className: "row modes", role: "group", ariaLabel: "What to do" }, modeButtons),
    row(nameField, field("The photo shows", kind), newHandField),
    stage.element,
    row(cameraButton, flip, button("Choose a photo", () => file.click()), go, h("label", {}, automatic, "Capture by itself"), file),
  );
  return h("div", { className: "columns" }, controls, card("", result));
}
