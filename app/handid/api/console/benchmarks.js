// Starts benchmarks, and shows their progress, figures and curves.

import { call, download } from "./api.js";
import { KINDS, button, card, choice, field, fill, form, h, note, row, svg, table, when } from "./dom.js";

const COLOURS = ["#0d9488", "#ea580c", "#7c3aed", "#db2777", "#2563eb"];
const percent = value => (value === null ? "too few pairs" : `${(100 * value).toFixed(2)}%`);
const isRunning = job => ["queued", "running"].includes(job.state);

// Each curve is a list of [x, share]; the ticks are [x, label], and set the range.
function plot(title, ticks, curves) {
  const lowest = Math.min(0.9, Math.floor(10 * Math.min(...curves.flat().map(([, share]) => share))) / 10);
  const x = value => 42 + (300 * (value - ticks[0][0])) / (ticks.at(-1)[0] - ticks[0][0]);
  const y = share => 190 - (180 * (share - lowest)) / (1 - lowest);
  const levels = [lowest, (1 + lowest) / 2, 1].map(share => [
    svg("line", { x1: 42, x2: 342, y1: y(share), y2: y(share) }),
    svg("text", { x: 36, y: y(share) + 4, "text-anchor": "end" }, `${Math.round(100 * share)}%`),
  ]);
  const labels = ticks.map(([value, label]) => svg("text", { x: x(value), y: 208, "text-anchor": "middle" }, label));
  const lines = curves.map((curve, index) => svg("polyline", { stroke: COLOURS[index], points: curve.map(([at, share]) => `${x(at)},${y(share)}`).join(" ") }));
  return h("figure", {}, h("figcaption", {}, title), svg("svg", { viewBox: "0 0 360 215", role: "img", "aria-label": title }, levels, labels, lines));
}

function outcome({ id, result }) {
  const methods = [result, ...result.others];
  const swatch = index => svg("svg", { width: 18, height: 10 }, svg("circle", { cx: 5, cy: 5, r: 5, fill: COLOURS[index] }));
  const rows = methods.map((one, index) => [
    [swatch(index), one.method], ...[one.eer, one.gar_at_far["1e-4"], one.rank1, one.failure_to_acquire].map(percent),
  ]);
  const decades = Math.max(Math.ceil(-Math.log10(result.roc.far[0] || result.roc.far[1])), 1);
  const farTicks = Array.from({ length: decades + 1 }, (_, step) => [step - decades, `1e${step - decades}`.replace("1e0", "1")]);
  const rocs = methods.map(({ roc }) => roc.far.map((far, index) => [Math.log10(far), roc.gar[index]]).filter(([at]) => at >= -decades));
  const cmcs = methods.map(({ cmc }) => cmc.map((share, index) => [index + 1, share]));
  return card(
    `${result.identities} identities, ${result.kind}`,
    table(["Method", "Equal error rate", "Accepted at 1 stranger in 10,000", "Ranked first", "Photos refused"], rows),
    h("div", { className: "plots" },
      plot("Right people accepted, by the share of strangers accepted", farTicks, rocs),
      plot("Right person among the first candidates", [[1, "1"], [result.cmc.length, `${result.cmc.length}`]], cmcs)),
    row(button("Download the full report", () => download(`admin/benchmarks/${id}/report`, "benchmark.html"))),
  );
}

export async function benchmarksPage({ signal }) {
  const [list, shown] = [h("div"), h("div")];
  let awaited, busy;
  const open = async id => fill(shown, outcome(await call("GET", `admin/benchmarks/${id}`)));

  async function refresh() {
    const jobs = await call("GET", "admin/benchmarks");
    const cells = job => [
      when(job.created_at), job.folder ?? "upload", job.options.method.join(", "),
      job.state === "running" ? h("progress", { value: job.progress, ariaLabel: "Progress" }) : job.error ?? job.state,
      [
        job.state === "done" && button("Show", () => open(job.id)),
        button(isRunning(job) ? "Cancel" : "Delete", () => call("DELETE", `admin/benchmarks/${job.id}`).then(refresh), "danger"),
      ],
    ];
    // Redrawing would take the focus from someone using the keyboard, so it is handed back.
    const focused = [...list.querySelectorAll("button")].indexOf(document.activeElement);
    fill(list, table(["Started", "Data set", "Methods", "State", ""], jobs.map(cells), "No benchmark has been run yet."));
    list.querySelectorAll("button")[focused]?.focus();
    busy = jobs.some(isRunning);
    if (jobs.some(job => job.id === awaited && job.state === "done")) await open(awaited).then(() => (awaited = null));
  }

  async function start(values) {
    if (!values.get("archive").size) values.delete("archive");
    awaited = (await call("POST", "admin/benchmarks", values)).id;
    await refresh();
  }

  const timer = setInterval(() => busy && refresh().catch(() => {}), 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  await refresh();
  const fields = [
    field("Archive (zip or tar)", h("input", { name: "archive", type: "file" })),
    field("or a folder on the server", h("input", { name: "folder" })),
    field("The photos show", choice("kind", { ...KINDS, knuckle_3d: "3D knuckle", palm_3d: "3D palm", fingerprint_3d: "3D fingerprint" })),
    h("input", { type: "hidden", name: "method", value: "handid" }),
    field("Compare with", choice("method", { "": "nothing", bocv: "bocv", "pcanet-paper": "pcanet-paper" })),
  ];
  const about = note("Learn how well the service works on your own people and cameras. Give it a folder for each hand, with two or more photos in each.");
  return [card("Benchmarks", about, form("Start", start, fields), list), shown];
}
