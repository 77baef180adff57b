// Names and paths only ever become text nodes, never markup.
export const $ = (id) => document.getElementById(id);
export const NONE = "";
const DOUBTFUL = 0.8;

export const named = (label) => (label === NONE ? "(none of these)" : label);
export const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;
export const count = (number) => number.toLocaleString("en");

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function card(entry, caption, onclick) {
  const doubtful = entry.confidence !== null && entry.confidence < DOUBTFUL;
  return element(
    "button",
    { className: "card", title: entry.path, onclick },
    element("img", { src: `image/${entry.number}`, alt: entry.path, draggable: false }),
    element("small", { className: doubtful ? "line doubt" : "line" }, caption),
  );
}

// Replacing children that have not changed would lose the focus, and a click half made.
const drawn = new WeakMap();
export function fill(parent, items, draw) {
  const content = JSON.stringify(items);
  if (drawn.get(parent) === content) return false;
  drawn.set(parent, content);
  parent.replaceChildren(...items.map(draw));
  return true;
}

export function tell(id, message) {
  Object.assign($(id), { hidden: !message, textContent: message ?? "" });
}

// What a reload keeps. It belongs to this tab, and to this start of the command.
export function remembered(name, initial) {
  const key = location.pathname + name;
  const value = JSON.parse(sessionStorage.getItem(key)) ?? initial;
  addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(value)));
  return value;
}
