// The list of classes, which typing narrows. Its last line makes a new class, and says so.
import { $, count, element, fill } from "./dom.js";
import { state } from "./server.js";

const KEYS = "1234567890";
const SHORT = 2; // in so short a name, case is meant
let highlight = 0;

export const typed = () => $("name").value.normalize().trim();
export const withKey = (key) => state.classes.find((each) => keyOf(each) === key);

// A digit that starts a class's name is for typing that name, and so is no key.
function keyOf({ place }) {
  const key = KEYS[place];
  return key && !state.classes.some((each) => each.label.startsWith(key)) ? key : "";
}

const plain = (name) => name.normalize("NFKD").replace(/[\s\p{M}]/gu, "").toLowerCase();

function options() {
  if (!typed()) return state.classes;
  const text = plain(typed());
  const tests = [
    (name) => name === typed(),
    (name) => plain(name) === text,
    (name) => plain(name).startsWith(text),
    (name) => plain(name).includes(text),
  ];
  const found = new Set(tests.flatMap((test) => state.classes.filter((each) => test(each.label))));
  const same = (name) => (text.length > SHORT ? name.toLowerCase() === typed().toLowerCase() : name === typed());
  const exists = state.classes.some((each) => same(each.label));
  return exists ? [...found] : [...found, { label: typed(), create: true }];
}

export const highlighted = () => options()[Math.min(highlight, options().length - 1)];

export function move(steps) {
  highlight = steps ? (highlight + steps + options().length) % options().length : 0;
}

export function show(enabled, choose) {
  fill($("classes"), options(), (each) =>
    element(
      "button",
      { onclick: () => choose(each) },
      element("kbd", {}, keyOf(each)),
      element("span", {}, each.create ? `New class “${each.label}”` : each.label),
      element("small", { title: "yours + the model's" }, each.create ? "" : `${count(each.user)} + ${count(each.model)}`),
    ),
  );
  [...$("classes").children].forEach((button, place) => {
    const chosen = Boolean(typed()) && place === Math.min(highlight, options().length - 1);
    button.disabled = !enabled;
    button.classList.toggle("chosen", chosen);
    if (chosen) button.scrollIntoView({ block: "nearest" });
  });
}
