// All that a tab knows, as one value. Each transition is a pure function that gives the next value.
//
// Keys act on `shown`, which changes only with the reply to one of the user's own acts. News from
// elsewhere goes to `latest`, from which the page takes only counts and messages.
import { keyOf, optionsFor } from "./finder.js";
import { NONE, named } from "./words.js";

export const initial = (tab) => ({
  tab, // the name under which the server keeps this tab's history
  shown: null, // the server's state after the last act
  latest: null, // its newest state
  image: null, // the one to label, unless `shown.listing` lists a class
  scene: 0, // it counts changes of the images on show, so that a late load event is ignored
  isVisible: false, // whether the user can have seen this scene yet
  typed: "",
  typedOn: null, // the `subject` that the text was begun on, or null for the one to come
  highlight: 0,
  selected: {}, // entries by their number, as the user saw them
  anchor: 0, // the index at which a range of the selection starts
  queue: [], // acts that wait for their reply, of which only the first is sent
  lastId: 0, // of the steps that have joined the queue
  status: "",
  error: null,
  remark: null, // what the user must know before the next act, so no reply clears it
  refused: null, // an answer that came too late, which the user may insist on
  isCutOff: false,
  dismissed: 0, // the notices that have been read
});

// What the state means.

export const searchText = (state) => state.typed.normalize().trim();
export const options = (state) => optionsFor(searchText(state), state.shown.classes);
export const highlighted = (state) => (searchText(state) ? options(state)[state.highlight] : null);
export const isBusy = (state) => state.queue.length > 0;

// After a refused answer, the picture stays, with the label that it was given elsewhere.
export const isAnswered = ({ shown, image }) => !shown.listing && image !== null && image.answer !== null;

const subject = ({ shown, image }) => JSON.stringify(shown?.listing ? [shown.listing.label] : (image?.number ?? "end"));

// The images that a class would be given to.
export function chosen({ shown, image, selected }) {
  return shown.listing ? Object.values(selected) : image ? [image] : [];
}

// What Enter accepts when nothing is typed. A `label` of null is no guess.
export function guess({ shown: { listing }, image, selected }) {
  if (!listing) return { entries: image ? [image] : [], label: image?.label ?? null };
  const others = listing.entries.filter((each) => each.answer === null && !(each.number in selected));
  return { entries: listing.label === null ? [] : others, label: listing.label };
}

// The next request: the first act of the queue, or else a question for news.
export function request(state) {
  const [first] = state.queue;
  const watched = [state.image, ...Object.values(state.selected)].filter(Boolean).map((each) => each.number);
  const listing = first?.listing === undefined ? listingAddress(state) : first.listing;
  return { tab: state.tab, watched, listing, id: first?.id, act: first?.act };
}

function listingAddress({ shown }) {
  return shown?.listing ? { label: shown.listing.label, place: shown.listing.place, start: shown.listing.start } : null;
}

// How `latest` differs from what the keys act on, if it does.
export function news({ shown, latest, image }) {
  const now = image && latest.watched[image.number];
  const names = ({ classes }) => JSON.stringify(classes.map((each) => [each.label, each.place]));
  const members = ({ listing }) => JSON.stringify(listing?.entries.map((each) => [each.number, each.answer]));
  if (!shown.listing && now && !now.open) return { kind: "closed", entry: now };
  if (names(shown) !== names(latest)) return { kind: "classes" };
  if (members(shown) !== members(latest)) return { kind: "listing" };
  if (!shown.listing && now && now.label !== null && now.label !== image.label) return { kind: "guess", entry: now };
  return !shown.listing && !image && latest.upcoming.length ? { kind: "reopened" } : null;
}

// What the user does.

// A step with no `act` only looks: at another `listing`, or at the same again.
function enqueue(state, step) {
  return { ...state, queue: [...state.queue, { id: state.lastId + 1, ...step }], lastId: state.lastId + 1, refused: null, remark: null };
}

const untyped = (state) => ({ ...state, typed: "", typedOn: null, highlight: 0 });
const tooSoon = (state) => ({ ...state, remark: "That came before the next image was shown, so it was not saved" });

function answer(state, entries, label, create = false) {
  const answers = entries.map((each) => ({ number: each.number, seen: each.answer, label }));
  return enqueue(state, { act: { kind: "answer", answers, create }, typed: state.typed });
}

export function choose(state, { label, create }) {
  if (!chosen(state).length) return state;
  if (isBusy(state) || !(state.isVisible || state.shown.listing)) return tooSoon(state);
  return untyped(answer(state, chosen(state), label, create));
}

export const none = (state) => choose(state, { label: NONE });

export function accept(state) {
  if (searchText(state)) return choose(state, highlighted(state));
  if (isAnswered(state)) return catchUp(state);
  const { entries, label } = guess(state);
  if (!entries.length || label === null) return state;
  return isBusy(state) || !state.isVisible ? tooSoon(state) : answer(state, entries, label);
}

export function skip(state) {
  if (state.shown.listing || !state.image) return state;
  if (isAnswered(state)) return catchUp(state);
  return isBusy(state) ? tooSoon(state) : untyped(enqueue(state, { act: { kind: "skip", number: state.image.number } }));
}

// For an answer that names its images itself: one that was refused, or equal pictures.
export const insist = (state, entries, label) => (isBusy(state) ? state : answer(state, entries, label, true));

export function undo(state) {
  if (!state.refused) return enqueue(state, { act: { kind: "undo" } });
  return { ...state, refused: null, error: null, remark: "That answer was not saved, so nothing was undone" };
}

export const redo = (state) => enqueue(state, { act: { kind: "redo" } });

// `from` and `into` are classes as the user saw them. A `to` of null removes the class.
export function rename(state, from, to, into) {
  const act = { kind: "rename", label: from.label, to, seen: from.user, merge: Boolean(into) };
  const follows = into && state.shown.listing?.label === from.label;
  return untyped(enqueue(state, follows ? { act, listing: { ...listingAddress(state), place: into.place } } : { act }));
}

export const showImage = (state) => enqueue(state, { listing: null });
export const showClass = (state, label) => enqueue({ ...state, selected: {} }, { listing: { label, place: -1, start: 0 } });

export function turnPage(state, pages) {
  const { start, size } = state.shown.listing;
  return enqueue(state, { listing: { ...listingAddress(state), start: start + pages * size } });
}

export function pick(state, image) {
  return isBusy(state) ? state : { ...untyped(state), image, scene: state.scene + 1, isVisible: false };
}

export function type(state, text) {
  const typedOn = state.typed ? state.typedOn : isBusy(state) ? null : subject(state);
  return { ...state, typed: text, typedOn, highlight: 0 };
}

export function move(state, steps) {
  const count = options(state).length;
  return { ...state, highlight: (state.highlight + steps + count) % count };
}

// As in a file manager: a click turns one image on or off, and with Shift it adds a range.
export function select(state, index, isRange) {
  const { entries } = state.shown.listing;
  const [first, last] = isRange ? [Math.min(state.anchor, index), Math.max(state.anchor, index)] : [index, index];
  const selected = { ...state.selected, ...byNumber(entries.slice(first, last + 1)) };
  if (!isRange && entries[index].number in state.selected) delete selected[entries[index].number];
  return { ...state, selected, anchor: index };
}

export const selectAll = (state) => ({ ...state, selected: { ...state.selected, ...byNumber(state.shown.listing?.entries ?? []) } });

const byNumber = (entries) => Object.fromEntries(entries.map((each) => [each.number, each]));

export const catchUp = (state) => enqueue(state, {});
export const dismiss = (state) => ({ ...state, dismissed: state.latest.notices.length });

// Esc drops the text, or else the selection, or else takes in the news.
export function escape(state) {
  if (state.typed) return untyped(state);
  if (Object.keys(state.selected).length) return { ...state, selected: {} };
  return news(state) ? catchUp(state) : { ...dismiss(state), error: null, refused: null, remark: null };
}

// What the server and the browser report.

export function replied(state, { state: latest, message, error, reopened }) {
  const [step, ...rest] = state.queue;
  const next = latest ? adopted(state, latest, reopened) : state;
  if (!error) return { ...next, queue: rest, status: message ?? state.status, error: null, isCutOff: false };

  // The acts behind it are dropped: an undo among them was meant for the one that failed.
  const verb = { undo: "undone", redo: "redone", skip: "skipped" }[step.act?.kind] ?? (step.act ? "saved" : "shown");
  const failed = { ...next, queue: [], status: "", error: `Not ${verb}: ${error}`, isCutOff: false, typedOn: subject(next) };
  const [only, ...others] = step.act?.answers ?? [];
  const now = only && !others.length && latest?.watched[only.number];
  if (now && now.answer !== only.seen && now.answer !== only.label) {
    const refused = { entry: now, label: only.label, text: `Label it ${named(only.label)} instead` };
    const isOnShow = !latest.listing && state.image?.number === now.number;
    return isOnShow ? { ...untyped(failed), refused, image: now, scene: state.scene, isVisible: state.isVisible } : { ...failed, refused };
  }
  const isUnchanged = subject(next) === subject(state) && latest?.version === state.shown?.version;
  return step.typed && isUnchanged ? { ...failed, typed: step.typed, highlight: 0 } : failed;
}

// The image stays for as long as it is open, and what was begun on it goes when it does.
function adopted(state, shown, reopened) {
  const { listing, upcoming, watched } = shown;
  const candidates = [upcoming.find((each) => each.number === reopened), watched[state.image?.number], upcoming[0]];
  const next = { ...state, shown, latest: shown, image: candidates.find((each) => each?.open) ?? null };

  const isListed = (now, then) => (now.answer === null) === (then.answer === null) && [now.label, now.answer].includes(listing.label);
  const kept = Object.values(state.selected).filter((each) => listing && watched[each.number] && isListed(watched[each.number], each));
  next.selected = byNumber(kept.map((each) => watched[each.number]));

  const pictures = (each) => JSON.stringify(each.shown?.listing?.entries.map(({ number }) => number) ?? subject(each));
  if (pictures(next) !== pictures(state)) Object.assign(next, { scene: state.scene + 1, isVisible: false });
  next.remark = lostKey(state.shown?.classes ?? [], shown.classes) ?? state.remark;
  if (state.typedOn === null && state.queue.length > 1) return next; // its image is still to come
  const isKept = state.typedOn === null || state.typedOn === subject(next);
  return isKept ? { ...next, typedOn: next.typed ? subject(next) : null, highlight: 0 } : untyped(next);
}

function lostKey(before, after) {
  const lost = after.find((each) => !keyOf(each, after) && before.some((old) => old.label === each.label && keyOf(old, before)));
  return lost && `${keyOf(lost, before)} no longer gives ${lost.label}: a class’s name starts with that digit, so it begins a search`;
}

export const cutOff = (state) => ({ ...state, isCutOff: true });

// `asked` is the state when the question went out. An act since then has brought newer news.
export function heard(state, asked, { state: latest, error }) {
  if (state.lastId !== asked.lastId) return state;
  const next = { ...state, isCutOff: false, latest: latest ?? { ...state.latest, problem: error } };
  if (!state.shown) return latest && !latest.embedding ? adopted(next, latest) : next;
  // If the image had no guess, a new one shows at once: Enter could not have accepted anything.
  const now = next.latest.watched[state.image?.number];
  return state.image?.label === null && now?.open && state.shown.version === latest?.version ? { ...next, image: now } : next;
}

export const becameVisible = (state, scene) => (scene === state.scene ? { ...state, isVisible: true } : state);

// After a reload, the pictures load again, and an act with no reply is sent again.
export const resumed = (state) => ({ ...(isBusy(state) || !state.shown ? state : catchUp(state)), isVisible: false });
