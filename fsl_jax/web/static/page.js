// What each action does, and the order in which the parts are shown.
import { $, NONE, count, percent, remembered, tell } from "./dom.js";
import * as editor from "./editor.js";
import * as finder from "./finder.js";
import * as history from "./history.js";
import { listen } from "./input.js";
import * as picture from "./picture.js";
import * as review from "./review.js";
import { OutOfDate, catchUp, change, state } from "./server.js";

const POLL_MS = { soon: 250, idle: 1500 };
const LOOK_AGAIN_MS = 400; // after the page has changed by itself, a key was meant for what was there

const tab = remembered("tab", { byClass: false });
const view = () => (tab.byClass ? review : picture);
let busy = false;
let turn = Promise.resolve();
const changedAt = { image: -Infinity, guess: -Infinity }; // by itself, and not by the user's action

const inTurn = (work) => (turn = turn.then(work, work));

// One thing at a time: a second key press must not label an image that was not yet seen.
function attempt(failure, work, advance = true) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  inTurn(async () => {
    try {
      await work();
      tell("error", null);
      await show(advance);
    } catch (error) {
      $("status").textContent = "";
      tell("error", `${failure}: ${error.message}`);
      if (error instanceof OutOfDate) await startAfresh().catch(() => {}); // `watch` tries again
    } finally {
      busy = document.body.ariaBusy = false;
    }
  });
}

async function startAfresh() {
  review.select(review.chosen(), false);
  await catchUp(picture.current?.number);
  await show(false);
}

// `basis` is what the user went by: the image, or the guess too.
function answer(entries, label, { create = false, basis = "image" } = {}) {
  if (!entries.length || busy) return;
  const [name, pressedAt] = [$("name").value, performance.now()];
  $("name").value = "";
  $("name").blur();
  attempt("Not saved", async () => {
    try {
      if (pressedAt - changedAt[basis] < LOOK_AGAIN_MS) throw new Error(`the ${basis} had just changed`);
      $("status").textContent = "Saving…";
      const answers = entries.map((each) => ({ number: each.number, seen: each.answer, label }));
      const changed = await change({ answers, create });
      $("status").textContent = `Saved ${history.note(changed)} in ${state.labels}`;
    } catch (error) {
      $("name").value ||= name;
      throw error;
    }
    entries.forEach((each) => picture.drop(each.number));
    review.select(entries, false);
  });
}

function step(possible, take, verb) {
  if (!possible()) return;
  attempt(`Not ${verb.toLowerCase()}`, async () => {
    const { changed, description } = await take();
    $("status").textContent = `${verb}: ${description}`;
    if (changed.length > 1) return;
    (verb === "Undone" ? picture.putFirst : picture.drop)(changed[0].number);
  });
}

const browse = (prepare) => attempt("Not shown", prepare);

const actions = {
  choose: (option) => answer(view().chosen(), option.label, { create: option.create }),
  none: () => answer(view().chosen(), NONE),
  undo: () => step(history.canUndo, history.undo, "Undone"),
  redo: () => step(history.canRedo, history.redo, "Redone"),
  edit: () => editor.open(finder.typed() ? finder.highlighted().label : view().offer().label),
  accept() {
    const { entries, label } = view().offer();
    if (finder.typed()) actions.choose(finder.highlighted());
    else if (label === null) $("name").focus();
    else answer(entries, label, { basis: "guess" });
  },
  skip() {
    const entry = !tab.byClass && picture.current;
    if (!entry) return;
    attempt("Not skipped", async () => {
      await change({ skip: entry.number, skipped: true });
      picture.drop(entry.number);
      $("status").textContent = `Skipped ${entry.path}`;
    });
  },
  move(steps) {
    finder.move(steps);
    showChoices();
  },
  selectAll() {
    if (tab.byClass) review.selectAll();
    showChoices();
  },
  clear() {
    if (!finder.typed()) review.select(review.chosen(), false);
    $("name").value = "";
    document.activeElement.blur();
    showChoices();
  },
};

async function show(advance) {
  $("next-view").hidden = $("skip").hidden = tab.byClass;
  $("class-view").hidden = !tab.byClass;
  $("show-next").ariaPressed = !tab.byClass;
  $("show-class").ariaPressed = tab.byClass;
  const pick = (number) => browse(() => picture.putFirst(number));
  const changed = await (tab.byClass ? review.show(showChoices) : picture.show(advance, pick));
  showCounts();
  showChoices();
  return changed;
}

function showCounts() {
  const answered = [state.none, ...state.classes].reduce((sum, each) => sum + each.user, 0);
  const known = state.accuracy !== null;
  const lost = state.lost && `${count(state.lost)} answers in ${state.labels} name images that are not found.`;
  tell("problem", state.problem ?? (lost || null));
  $("answered").textContent = `${count(answered)} of ${count(state.images)}`;
  $("none-count").textContent = `${count(state.none.user)} + ${count(state.none.model)}`;
  $("skip-count").textContent = count(state.skipped);
  $("accuracy").textContent = known ? percent(state.accuracy) : "unknown";
  $("caveat").textContent = known
    ? `By ${state.model}, from how well your labels predict one another. It cannot know of classes that you have not named.`
    : "An estimate takes two classes, and six labels in classes that have two or more.";
  $("undo").disabled = !history.canUndo();
  $("redo").disabled = !history.canRedo();
  $("manage").disabled = !state.classes.length;
}

function showChoices() {
  const any = view().chosen().length > 0;
  const { text, entries } = view().offer();
  const option = finder.typed() && finder.highlighted();
  finder.show(any, actions.choose);
  $("none").disabled = !any;
  $("skip").disabled = !picture.current;
  $("accept").disabled = option ? !any : !entries.length;
  $("guess").textContent = option ? `${option.create ? "New class" : "Label as"} ${option.label}` : text;
}

// Other tabs, edits of the file and new guesses all arrive this way.
async function watch() {
  let delay = 0;
  for (;;) {
    await new Promise((resume) => setTimeout(resume, POLL_MS.soon));
    if (busy || (!state.guessing && (delay += POLL_MS.soon) < POLL_MS.idle)) continue;
    delay = 0;
    try {
      await catchUp(picture.current?.number);
      if (!busy) await inTurn(showNews);
    } catch (error) {
      tell("problem", error.message);
    }
  }
}

async function showNews() {
  for (const part of await show(false)) changedAt[part] = performance.now();
}

async function load() {
  for (await catchUp(); state.embedding; await catchUp()) {
    if (state.problem) throw new Error(state.problem);
    const { done, total } = state.embedding;
    if (state.model) $("embedded").textContent = `Embedding with ${state.model}: ${count(done)} of ${count(total)} images`;
    if (done) Object.assign($("progress"), { max: total, value: done });
    await new Promise((resume) => setTimeout(resume, POLL_MS.soon));
  }
  $("work").hidden = $("tools").hidden = false;
  $("status").textContent = `Your answers are saved in ${state.labels}`;
  watch();
}

for (const name of ["accept", "undo", "redo", "skip", "none"]) $(name).onclick = actions[name];
$("manage").onclick = actions.edit;
$("select-all").onclick = actions.selectAll;
$("name").oninput = () => actions.move(0);
$("show-next").onclick = () => browse(() => (tab.byClass = false));
$("show-class").onclick = () => browse(() => (tab.byClass = true));
$("earlier").onclick = () => browse(() => review.turn(-1));
$("later").onclick = () => browse(() => review.turn(1));
$("shown-class").onchange = ({ target: { value } }) => browse(() => review.open(JSON.parse(value)));
$("review-skipped").onclick = () => browse(() => (review.open(null), (tab.byClass = true)));
editor.connect((request, description) =>
  attempt(
    "Not changed",
    async () => {
      $("status").textContent = `Saved: ${history.note(await change(request), description)}`;
      await catchUp(picture.current?.number);
    },
    false,
  ),
);
listen(actions);
attempt("Not loaded", () => load().finally(() => ($("embedding").hidden = true)));
