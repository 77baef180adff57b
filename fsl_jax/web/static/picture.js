// The view of one image at a time.
import { $, card, count, fill, named, percent, remembered } from "./dom.js";
import { catchUp, state } from "./server.js";

// Images that come before the server's queue: those whose answers were undone, or a picked one.
const waiting = remembered("waiting", []);
export let current = null;
let readable = false;

export function putFirst(number) {
  drop(number);
  waiting.unshift(number);
}

export function drop(number) {
  if (waiting.includes(number)) waiting.splice(waiting.indexOf(number), 1);
}

export const chosen = () => (current && readable ? [current] : []);

// It says what has changed. Unless told to `advance`, the image stays.
export async function show(advance, pick) {
  const before = current;
  const fresh = state.current?.number === current?.number ? state.current : current;
  const answeredElsewhere = current && fresh.answer !== current.answer;
  if (answeredElsewhere) drop(current.number);
  if (current && !advance && !answeredElsewhere) current = fresh;
  else if (waiting.length) current = await entryOf(waiting[0]);
  else current = state.queue[0] ?? null;

  const others = state.queue.filter((each) => each.number !== current?.number).slice(0, 8);
  fill($("queue"), others, (each) => card(each, named(each.label ?? "?"), () => pick(each.number)));
  $("current").hidden = !current;
  showEnding();
  if (current && current.number !== before?.number) await load(current);
  if (current?.number !== before?.number) return ["image", "guess"];
  return current?.label !== before?.label ? ["guess"] : [];
}

async function entryOf(number) {
  await catchUp(number);
  return state.current ?? state.queue[0] ?? null;
}

async function load(entry) {
  $("picture").src = `image/${entry.number}?large`;
  readable = await $("picture").decode().then(() => true, () => false);
  $("path").textContent = readable ? entry.path : `${entry.path} cannot be read any more; skip it`;
}

function showEnding() {
  $("finished").hidden = Boolean(current);
  $("review-skipped").hidden = !state.skipped;
  $("save").parentElement.hidden = !state.classes.length;
  $("ending").textContent = state.skipped
    ? `Only the ${count(state.skipped)} that you skipped have no label of yours.`
    : "Every image has your label.";
}

export function offer() {
  if (!current) return { text: "Nothing is left", entries: [] };
  if (current.label === null) return { text: "Name its class", entries: chosen(), label: null };
  const known = state.accuracy !== null && current.confidence;
  const text = `Accept ${named(current.label)}${known ? ` (${percent(current.confidence)})` : ""}`;
  return { text, entries: chosen(), label: current.label };
}
