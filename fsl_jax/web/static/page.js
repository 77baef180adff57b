// Names and paths only ever become text nodes, never markup.
const $ = (id) => document.getElementById(id);
const NONE = "";
const KEYS = "1234567890";
const DOUBTFUL = 0.8;

let state = null; // the server's last word
let current = null; // the image that is shown large
let byClass = false;
let members = { entries: [], total: 0, page: 0 };
let start = 0;
let busy = false;
const selected = new Set();
const skipped = new Set();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const named = (label) => (label === NONE ? "(none of these)" : label);
const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;
const count = (number) => number.toLocaleString("en");
const address = (entry) => `/image/${entry.number}?edition=${state.edition}`;
const realClasses = () => state.classes.filter((each) => each.label !== NONE);
const unselectedGuesses = () =>
  members.entries.filter((each) => each.labelled_by === "model" && !selected.has(each.number));

async function ask(path, body) {
  const posting = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, edition: state.edition }),
  };
  const reply = await fetch(path, posting).catch(() => {
    throw new Error("the command has stopped; start it again, and reload the page");
  });
  const content = await reply.json();
  if (!reply.ok) throw new Error(content.error);
  return content;
}

// One thing at a time: a second key press must not label an image that was not yet seen.
async function attempt(failure, work) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  try {
    await work();
    $("error").hidden = true;
  } catch (error) {
    $("status").textContent = "";
    Object.assign($("error"), { hidden: false, textContent: `${failure}: ${error.message}` });
  }
  busy = document.body.ariaBusy = false;
}

function answer(numbers, label) {
  if (!numbers.length) return;
  attempt("Not saved", async () => {
    $("status").textContent = "Saving…";
    state = await ask("/answer", { numbers, label });
    const what = numbers.length > 1 ? `${numbers.length} images as ${named(label)}` : named(label);
    $("status").textContent = `Saved ${what} in ${state.labels}`;
    $("name").value = "";
    $("name").blur();
    numbers.forEach((number) => selected.delete(number));
    await show();
  });
}

function label(name) {
  answer(byClass ? [...selected] : current ? [current.number] : [], name);
}

function accept() {
  if (byClass) answer(unselectedGuesses().map((each) => each.number), $("shown-class").value);
  else if (current && current.label !== null) label(current.label);
  else $("name").focus();
}

function undo() {
  if (!state.can_undo) return;
  attempt("Not undone", async () => {
    state = await ask("/undo", {});
    $("status").textContent = `Undone, and saved in ${state.labels}`;
    await show(state.undone[0]);
  });
}

function skip() {
  if (byClass || !current || busy) return;
  skipped.add(current.number);
  browse();
}

const browse = (entry) => attempt("Not shown", () => show(entry));

function card(entry, caption, onclick) {
  const doubtful = entry.confidence !== null && entry.confidence < DOUBTFUL;
  return element(
    "button",
    { className: "card", title: entry.path, onclick },
    element("img", { src: address(entry), alt: entry.path }),
    element("small", { className: doubtful ? "line doubt" : "line" }, caption),
  );
}

async function show(entry) {
  $("next-view").hidden = $("upcoming").hidden = $("skip").hidden = byClass;
  $("class-view").hidden = !byClass;
  $("show-next").ariaPressed = !byClass;
  $("show-class").ariaPressed = byClass;
  showCounts();
  await (byClass ? showClass() : showNext(entry));
  showChoices();
}

async function showNext(entry) {
  if (state.queue.every((each) => skipped.has(each.number))) skipped.clear();
  const waiting = state.queue.filter((each) => !skipped.has(each.number));
  current = entry ?? waiting[0] ?? null;
  $("current").hidden = !current;
  $("finished").hidden = Boolean(current);
  const others = waiting.filter((each) => each.number !== current.number);
  $("queue").replaceChildren(...others.map((e) => card(e, named(e.label ?? "?"), () => browse(e))));
  if (!current) return;
  $("path").textContent = current.path;
  $("picture").src = `${address(current)}&large`;
  await $("picture").decode().catch(() => ($("path").textContent += " cannot be read any more"));
}

async function showClass() {
  const choice = $("shown-class");
  const before = choice.value;
  choice.replaceChildren(...state.classes.map((each) => new Option(named(each.label), each.label)));
  if (state.classes.some((each) => each.label === before)) choice.value = before;
  members = await ask(`/class?${new URLSearchParams({ label: choice.value, start })}`);
  const shown = members.entries.map((entry) => entry.number);
  selected.forEach((number) => shown.includes(number) || selected.delete(number));
  $("range").textContent = `${start + Math.sign(shown.length)}–${start + shown.length} of ${count(members.total)}`;
  $("earlier").disabled = start === 0;
  $("later").disabled = start + members.page >= members.total;
  $("members").replaceChildren(...members.entries.map(member));
}

function member(entry) {
  const caption = entry.labelled_by === "user" ? "✓ yours" : percent(entry.confidence);
  const made = card(entry, caption, () => {
    if (!selected.delete(entry.number)) selected.add(entry.number);
    made.ariaPressed = selected.has(entry.number);
    made.blur();
    showChoices();
  });
  made.ariaPressed = selected.has(entry.number);
  return made;
}

function showCounts() {
  const answered = state.classes.reduce((sum, each) => sum + each.user, 0);
  const known = state.accuracy !== null;
  $("answered").textContent = `${count(answered)} of ${count(state.images)}`;
  $("accuracy").textContent = known ? percent(state.accuracy) : "unknown";
  $("caveat").textContent = known
    ? `By ${state.model}, from how well your labels predict one another. It cannot know of classes that you have not named.`
    : "An estimate takes two classes, and six labels in classes that have two or more.";
  $("caveat").hidden = answered === state.images;
  $("undo").disabled = !state.can_undo;
  $("names").replaceChildren(...realClasses().map((each) => new Option(each.label)));
  $("classes").replaceChildren(
    ...realClasses().map((each, place) =>
      element(
        "button",
        { title: each.label, onclick: () => label(each.label) },
        element("kbd", {}, KEYS[place] ?? ""),
        element("span", { className: "line" }, each.label),
        element("small", {}, `${count(each.user)} + ${count(each.model)}`),
      ),
    ),
  );
}

function showChoices() {
  const idle = byClass ? !selected.size : !current;
  for (const button of [...$("classes").children, $("none"), $("add")]) button.disabled = idle;
  $("accept").disabled = byClass ? !unselectedGuesses().length : !current;
  if (byClass) {
    $("guess").textContent = `Accept the ${unselectedGuesses().length} not selected`;
  } else if (!current || current.label === null) {
    $("guess").textContent = "Name its class";
  } else {
    const sureness = state.accuracy !== null && current.confidence ? ` (${percent(current.confidence)})` : "";
    $("guess").textContent = `Accept ${named(current.label)}${sureness}`;
  }
}

function turn(toClass, first) {
  if (busy) return;
  [byClass, start] = [toClass, first];
  browse();
}

function onKey(event) {
  if (!state?.queue || event.repeat || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const key = event.key.toLowerCase();
  if ((event.ctrlKey || event.metaKey) && key !== "z") return;
  if (key === "enter" && event.target.matches("button, a")) return;
  const chosen = key.length === 1 && realClasses()[KEYS.indexOf(key)];
  const actions = { enter: accept, z: undo, s: skip, x: () => label(NONE), n: () => $("name").focus() };
  const action = chosen ? () => label(chosen.label) : actions[key];
  if (!action) return;
  event.preventDefault();
  action();
}

async function load() {
  while ((state = await ask("/state")).embedding) {
    const { done, total } = state.embedding;
    if (total) {
      $("embedded").textContent = `Embedding with ${state.model}: ${count(done)} of ${count(total)} images`;
      Object.assign($("progress"), { max: total, value: done });
    }
    await new Promise((resume) => setTimeout(resume, 300));
  }
  $("embedding").hidden = true;
  $("work").hidden = $("tools").hidden = false;
  $("status").textContent = `Your answers are saved in ${state.labels}`;
  await show();
}

$("accept").onclick = accept;
$("undo").onclick = undo;
$("skip").onclick = skip;
$("none").onclick = () => label(NONE);
$("show-next").onclick = () => turn(false, 0);
$("show-class").onclick = $("shown-class").onchange = () => turn(true, 0);
$("earlier").onclick = () => turn(true, Math.max(0, start - members.page));
$("later").onclick = () => turn(true, start + members.page);
$("naming").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("name").value.trim();
  const sameButForCase = realClasses().filter((each) => each.label.toLowerCase() === typed.toLowerCase());
  if (typed) label(sameButForCase.length === 1 ? sameButForCase[0].label : typed);
};
// After a click, Enter must accept the guess, and not press that button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
document.addEventListener("keydown", onKey);
attempt("Not loaded", load);
