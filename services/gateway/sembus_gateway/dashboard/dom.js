// Building the page. Strings only ever become text nodes, so users' text stays text.

const SHAPES = ["svg", "rect", "line", "circle", "text"];
const shown = new Map();

export const byId = (id) => document.getElementById(id);
export const figure = (value) => (value == null ? "" : value.toFixed(2));
export const soft = (text) => el("span", { class: "soft" }, text);

export function el(tag, attributes = {}, ...children) {
  const node = SHAPES.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

export function table(headings, rows, empty, textColumn = 0) {
  if (!rows.length) return soft(empty);
  const cell = (content, column) => el("td", column === textColumn ? { class: "text" } : {}, content);
  return el("table", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading))),
    rows.map((row) => el("tr", {}, row.map(cell))));
}

export function notify(text, failed = false) {
  Object.assign(byId("notice"), { textContent: text, className: failed ? "bad" : "good" });
}

export async function attempt(action) {
  try {
    notify((await action()) ?? "");
  } catch (error) {
    notify(error.message, true);
  }
}

export function button(label, key, action) {
  const node = el("button", { type: "button", "data-key": key }, label);
  node.onclick = () => attempt(action);
  return node;
}

// Redraws only on a change, and gives the keyboard's focus back to the same control.
export function show(id, data, draw) {
  const state = JSON.stringify(data);
  const focused = byId(id).contains(document.activeElement) ? document.activeElement : null;
  if (shown.get(id) === state || focused?.tagName === "SELECT") return;
  shown.set(id, state);
  byId(id).replaceChildren(...[draw()].flat());
  [...byId(id).querySelectorAll("[data-key]")].find((node) => node.dataset.key === focused?.dataset.key)?.focus();
}

export function gist(artifact) {
  if (!artifact) return "";
  const strings = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(strings));
  const chosen = strings((artifact.text_fields ?? []).map((field) => artifact.payload[field]));
  const text = (chosen.length ? chosen : strings(artifact.payload)).join(" ") || JSON.stringify(artifact.payload);
  return text.length > 200 ? `${text.slice(0, 199)}…` : text;
}
