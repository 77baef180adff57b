// The view of one class at a time, or of the skipped images. It selects as a file manager does.
import { $, NONE, card, count, fill, named, percent, remembered } from "./dom.js";
import { ask, state } from "./server.js";

// `label` is null for the skipped images. `selected` holds each entry as the user saw it.
const view = remembered("review", { start: 0, selected: {} });
let members = { entries: [], total: 0, page: 0 };
let anchor = 0;

export const chosen = () => Object.values(view.selected);

export function open(label) {
  Object.assign(view, { label, start: 0, selected: {} });
}

export function turn(pages) {
  view.start = Math.max(0, view.start + pages * members.page);
}

export function select(entries, on) {
  for (const entry of entries) {
    if (on) view.selected[entry.number] = entry;
    else delete view.selected[entry.number];
  }
  members.entries.forEach((entry, place) => {
    $("members").children[place].ariaPressed = entry.number in view.selected;
  });
  const { entries: shown, total } = members;
  const range = `${view.start + Math.sign(shown.length)}–${view.start + shown.length} of ${count(total)}`;
  $("range").textContent = chosen().length ? `${range}, ${count(chosen().length)} selected` : range;
}

export const selectAll = () => select(members.entries, true);

// It says what has changed.
export async function show(onSelect) {
  const labels = [...state.classes.map((each) => each.label), NONE, null];
  if (!labels.includes(view.label)) open(labels[0]);
  const titled = (label) => (label === null ? "(skipped)" : named(label));
  fill($("shown-class"), labels, (label) => new Option(titled(label), JSON.stringify(label)));
  $("shown-class").value = JSON.stringify(view.label);

  const query = new URLSearchParams({ start: view.start });
  if (view.label !== null) query.set("label", view.label);
  [, members] = await ask(`class?${query}`);
  view.start = members.start;
  $("earlier").disabled = view.start === 0;
  $("later").disabled = view.start + members.page >= members.total;
  const changed = fill($("members"), members.entries, (entry, place) => member(entry, place, onSelect));
  select([], true);
  return changed ? ["guess"] : [];
}

function member(entry, place, onSelect) {
  const guessed = entry.confidence === null ? "?" : percent(entry.confidence);
  return card(entry, entry.answer === null ? guessed : "✓ yours", (event) => {
    const [first, last] = [Math.min(anchor, place), Math.max(anchor, place)];
    if (event.shiftKey) select(members.entries.slice(first, last + 1), true);
    else select([entry], !(entry.number in view.selected));
    anchor = place;
    onSelect();
  });
}

export function offer() {
  const guesses = members.entries.filter((each) => each.answer === null && !(each.number in view.selected));
  const entries = view.label === null ? [] : guesses;
  return { text: `Accept the ${entries.length} not selected`, entries, label: view.label };
}
