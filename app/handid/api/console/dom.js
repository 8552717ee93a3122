// Builds elements from values. Text is only ever added as text, so nothing a user typed can become markup.

export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(child => child || child === 0));
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

export function showProblem(message) {
  Object.assign(document.querySelector("#problem"), { textContent: message, hidden: !message });
}

export const guarded = action => async event => {
  event?.preventDefault?.();
  showProblem("");
  try {
    await action(event);
  } catch (error) {
    showProblem(error.message);
  }
};

export const button = (label, action, className = "") => h("button", { type: "button", className, onclick: guarded(action) }, label);
export const field = (label, control, className = "") => h("label", { className }, label, control);
export const choice = (name, options) => h("select", { name }, Object.entries(options).map(([value, label]) => h("option", { value }, label)));
export const row = (...children) => h("div", { className: "row" }, children);
export const note = (...text) => h("p", { className: "soft" }, text);
export const card = (title, ...children) => h("section", { className: "card" }, title && h("h1", {}, title), children);
export const when = time => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function form(label, action, ...fields) {
  const submit = h("button", { className: "primary" }, label);
  return h("form", { className: "row", onsubmit: guarded(event => action(new FormData(event.target))) }, fields, submit);
}

export function table(headings, rows, empty) {
  if (!rows.length) return note(empty);
  const line = (tag, cells) => h("tr", {}, cells.map(cell => h(tag, {}, cell)));
  return h("div", { className: "scroll" }, h("table", {}, line("th", headings), rows.map(cells => line("td", cells))));
}

export const KINDS = {
  hand: "Whole hand, palm side",
  hand_back: "Back of the hand",
  finger: "Back of one finger",
  palm: "Palm crop",
  knuckle: "Knuckle crop",
};
