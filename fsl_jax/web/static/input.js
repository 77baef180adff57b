// From keys and clicks to transitions. No letter is a command, so typing never labels or undoes.
import { $ } from "./dom.js";
import { edit } from "./editor.js";
import { keyOf } from "./finder.js";
import * as transitions from "./state.js";
import { NONE } from "./words.js";

const DOUBLE_CLICK = { ms: 400, pixels: 12 };

export function listen(current, dispatch) {
  // With the text gone, digits are the classes' keys again.
  function act(transition, ...details) {
    const hadText = Boolean(current().typed);
    dispatch(transition, ...details);
    if (hadText && !current().typed) $("name").blur();
  }

  function openEditor() {
    const state = current();
    const { label } = transitions.highlighted(state) ?? transitions.guess(state);
    edit(state.shown.classes, label, (...change) => act(transitions.rename, ...change));
  }

  function accept() {
    const isNameless = !current().typed && transitions.guess(current()).label === null;
    if (isNameless) $("name").focus();
    else act(transitions.accept);
  }

  function commandOf(event) {
    const [state, key, inName] = [current(), event.key, event.target === $("name")];
    const doing = (...step) => () => act(...step);
    if (event.altKey) return null;
    if (event.ctrlKey || event.metaKey) {
      if (state.typed && inName) return null;
      const back = event.shiftKey ? transitions.redo : transitions.undo;
      const transition = { z: back, y: transitions.redo, a: transitions.selectAll }[latinLetter(event)];
      return transition && doing(transition);
    }
    if (key === "F2") return openEditor;
    if (key === "Escape") return () => (event.target.blur(), act(transitions.escape));
    if (event.target.matches("select")) return null;
    if (key === "Enter" && event.target === $("status")) return () => event.target.blur();
    if (key === "Enter") return event.target.matches("button, a") ? null : accept;
    if (transitions.searchText(state)) return { ArrowDown: doing(transitions.move, 1), ArrowUp: doing(transitions.move, -1) }[key];
    if (key === "ArrowRight") return doing(transitions.skip);
    if (inName) return null;
    const numbered = state.shown.classes.find((each) => keyOf(each, state.shown.classes) === key);
    if (numbered) return doing(transitions.choose, numbered);
    return { "-": doing(transitions.none), "/": () => $("name").focus() }[key];
  }

  document.addEventListener("keydown", (event) => {
    if (!current().shown || $("editor").open || event.isComposing) return;
    const command = commandOf(event);
    if (command) {
      event.preventDefault();
      if (!event.repeat) command();
    } else if (isTyping(event)) {
      $("name").focus(); // the letter then lands there
    }
  });
  document.addEventListener("click", guardClick, { capture: true });

  // A touch keyboard would close if the field lost the focus, and it has no keys for classes.
  $("name").oninput = ({ target, isComposing }) => {
    const keepsFocus = isComposing || matchMedia("(pointer: coarse)").matches;
    (keepsFocus ? dispatch : act)(transitions.type, target.value);
  };
  $("shown-class").onchange = ({ target }) => act(transitions.showClass, JSON.parse(target.value));
  $("accept").onclick = accept;
  $("manage").onclick = openEditor;
  const buttons = {
    undo: [transitions.undo],
    redo: [transitions.redo],
    skip: [transitions.skip],
    none: [transitions.none],
    dismiss: [transitions.dismiss],
    "catch-up": [transitions.catchUp],
    "select-all": [transitions.selectAll],
    "show-next": [transitions.showImage],
    "show-class": [(state) => transitions.showClass(state, state.shown.classes[0]?.label ?? NONE)],
    "review-skipped": [transitions.showClass, null],
    earlier: [transitions.turnPage, -1],
    later: [transitions.turnPage, 1],
  };
  for (const [id, step] of Object.entries(buttons)) $(id).onclick = () => act(...step);
}

// On a layout with other letters, such as Cyrillic, a shortcut goes by the key's place.
function latinLetter({ key, code }) {
  return (/^[ -~]$/.test(key) ? key : code.replace("Key", "")).toLowerCase();
}

function isTyping(event) {
  const shortcut = (event.ctrlKey || event.metaKey) && !event.altKey;
  const letter = event.key === "Dead" || ([...event.key].length === 1 && event.key !== " ");
  return letter && !shortcut && !event.target.matches("input, select");
}

// A button that was pressed from the keyboard keeps the focus, so Enter presses it again.
// After a click, Enter is the large button's once more.
let last = { time: -Infinity };
function guardClick(event) {
  const control = event.target.closest("button, a");
  if (!control || $("editor").contains(control)) return;
  if (event.detail) control.blur();
  else if (control.matches("a")) $("status").focus(); // nobody wants a second download

  // The second click of a double click would answer for an image that nobody has seen.
  const isAnswer = event.detail && control.closest("aside");
  const isNearby = Math.hypot(event.clientX - last.x, event.clientY - last.y) < DOUBLE_CLICK.pixels;
  const isSecond = event.detail > 1 || (isNearby && event.timeStamp - last.time < DOUBLE_CLICK.ms);
  if (control.getAttribute("aria-disabled") === "true" || (isAnswer && isSecond)) {
    event.preventDefault();
    event.stopPropagation();
  } else if (isAnswer) {
    last = { time: event.timeStamp, x: event.clientX, y: event.clientY };
  }
}
