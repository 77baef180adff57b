// Keys and clicks. No letter is a command, so typing a name never labels or undoes.
import { $ } from "./dom.js";
import * as finder from "./finder.js";
import { state } from "./server.js";

const DOUBLE_CLICK_MS = 400;

export function listen(actions) {
  document.addEventListener("keydown", (event) => {
    if (!state?.queue || $("editor").open || event.isComposing) return;
    const action = commandOf(event, actions);
    if (action) {
      event.preventDefault();
      if (!event.repeat) action();
    } else if (isTyping(event)) {
      $("name").focus(); // the letter then lands there
    }
  });
  document.addEventListener("click", onClick, { capture: true });
}

function commandOf(event, actions) {
  const key = event.key.toLowerCase();
  const inName = event.target === $("name");
  if (event.altKey) return null;
  if (event.ctrlKey || event.metaKey) {
    if (finder.typed() && inName) return null;
    const undo = event.shiftKey ? actions.redo : actions.undo;
    return { z: undo, y: actions.redo, a: actions.selectAll }[key];
  }
  if (key === "f2") return actions.edit;
  if (key === "escape") return actions.clear;
  if (event.target.matches("select")) return null;
  if (key === "enter") return event.target.matches("button, a") ? null : actions.accept;
  if (finder.typed()) return { arrowdown: () => actions.move(1), arrowup: () => actions.move(-1) }[key];
  if (key === "arrowright") return actions.skip;
  if (inName) return null;
  const numbered = finder.withKey(key);
  if (numbered) return () => actions.choose(numbered);
  return { "-": actions.none, "/": () => $("name").focus() }[key];
}

function isTyping(event) {
  const shortcut = (event.ctrlKey || event.metaKey) && !event.altKey;
  const letter = event.key === "Dead" || ([...event.key].length === 1 && event.key !== " ");
  return letter && !shortcut && !event.target.matches("input, select");
}

let last = { time: -Infinity };
function onClick(event) {
  const button = event.target.closest("button");
  if (!button || $("editor").contains(button)) return;
  button.blur(); // Enter must now accept the guess, and not press this button again
  if (!event.detail || !button.closest("aside")) return;
  const nearby = Math.hypot(event.clientX - last.x, event.clientY - last.y) < 12;
  if (event.detail > 1 || (nearby && event.timeStamp - last.time < DOUBLE_CLICK_MS)) {
    event.stopPropagation(); // the second click would answer for an image that nobody has seen
  } else {
    last = { time: event.timeStamp, x: event.clientX, y: event.clientY };
  }
}
