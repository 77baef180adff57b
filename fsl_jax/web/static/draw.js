// From the state to the document. Nothing here decides anything.
import { $, element, enable, fill, tell, write } from "./dom.js";
import { keyOf } from "./finder.js";
import * as transitions from "./state.js";
import { NONE, counted, figure, fileName, named, percent } from "./words.js";

const DOUBTFUL = 0.8;
const CUT_OFF = "The command does not answer. If it has stopped, start it again and open the address that it prints.";

export function draw(state, dispatch) {
  const focused = document.activeElement;
  document.body.ariaBusy = transitions.isBusy(state) || !state.isVisible;
  $("work").hidden = $("tools").hidden = !state.shown;
  $("embedding").hidden = Boolean(state.shown);
  if (!state.shown) return drawProgress(state);
  drawTools(state);
  drawImage(state, dispatch);
  if (state.shown.listing) drawListing(state, dispatch);
  drawChoices(state, dispatch);
  drawMessages(state, dispatch);
  // If the focused control has gone, Enter must not fall through to the guess.
  if (!focused.isConnected || focused.closest("[hidden]")) $("status").focus();
  else if (focused !== document.activeElement) focused.focus();
}

function drawProgress({ latest, isCutOff }) {
  const { done, total } = latest?.embedding ?? {};
  if (latest?.model) write($("embedded"), `Embedding with ${latest.model}: ${figure(done)} of ${counted(total, "image")}`);
  if (done) Object.assign($("progress"), { max: total, value: done });
  tell("failure", latest?.problem ?? (isCutOff && CUT_OFF));
}

function drawTools({ shown, latest, queue }) {
  $("next-view").hidden = $("skip").hidden = Boolean(shown.listing);
  $("class-view").hidden = !shown.listing;
  $("show-next").ariaPressed = !shown.listing;
  $("show-class").ariaPressed = Boolean(shown.listing);
  enable($("undo"), shown.canUndo || queue.length);
  enable($("redo"), shown.canRedo || queue.length);
  enable($("manage"), shown.classes.length);
  enable($("save"), latest.classes.length);

  const answered = [latest.none, ...latest.classes].reduce((sum, each) => sum + each.user, 0);
  const isKnown = latest.accuracy !== null;
  write($("answered"), `${figure(answered)} of ${figure(latest.images)}`);
  write($("none-count"), tally(latest.none));
  write($("skip-count"), figure(latest.skipped));
  write($("accuracy"), isKnown ? percent(latest.accuracy) : "unknown");
  write($("caveat"), isKnown
    ? `By ${latest.model}, from how well your labels predict one another. It cannot know of classes that you have not named.`
    : "An estimate takes two classes, and six labels in classes that have two or more.");
}

const tally = ({ user, model }) => `${figure(user)} + ${figure(model)}`;

function drawCards(parent, entries, captionOf, onclick) {
  const make = (entry) => element(
    "button",
    { className: "card", title: entry.path },
    element("img", { src: `image/${entry.number}`, alt: entry.path, draggable: false }),
    element("small", { className: "line" }),
  );
  fill(parent, entries, (entry) => entry.number, make, (card, entry, index) => {
    const isDoubtful = entry.confidence !== null && entry.confidence < DOUBTFUL;
    card.lastChild.classList.toggle("doubt", isDoubtful);
    write(card.lastChild, captionOf(entry) + (isDoubtful ? " ?" : ""));
    card.onclick = (event) => onclick(entry, index, event);
  });
}

function drawImage({ shown, image, isVisible }, dispatch) {
  $("current").hidden = !image;
  $("finished").hidden = Boolean(image);
  $("review-skipped").hidden = !shown.skipped;
  write($("ending"), shown.skipped ? `Only skipped images are left: ${figure(shown.skipped)}.` : "Every image has your label.");
  const others = shown.upcoming.filter((each) => each.number !== image?.number).slice(0, 8);
  drawCards($("upcoming"), others, (each) => named(each.label ?? "no guess"), (each) => dispatch(transitions.pick, each));
  if (!image) return;
  const source = `image/${image.number}?large`;
  if ($("picture").getAttribute("src") !== source) $("picture").src = source;
  $("current").classList.toggle("loading", !isVisible);
  write($("path"), image.path);
}

function drawListing({ shown: { classes, listing }, selected, queue }, dispatch) {
  const labels = [...new Set([...classes.map((each) => each.label), listing.label])].filter(Boolean);
  const titled = (label) => new Option(label === null ? "(skipped)" : named(label), JSON.stringify(label));
  fill($("shown-class"), [...labels, NONE, null], (label) => label, titled, () => {});
  const value = JSON.stringify(listing.label);
  if (!queue.length && $("shown-class").value !== value) $("shown-class").value = value;

  const { entries, start, size, total } = listing;
  const captionOf = (each) => (each.answer !== null ? "✓ yours" : each.confidence === null ? "no guess" : percent(each.confidence));
  drawCards($("members"), entries, captionOf, (_, index, event) => dispatch(transitions.select, index, event.shiftKey));
  entries.forEach((each, index) => ($("members").children[index].ariaPressed = each.number in selected));
  enable($("earlier"), start > 0);
  enable($("later"), start + size < total);
  const range = `${start + Math.sign(entries.length)}–${start + entries.length} of ${figure(total)}`;
  const count = Object.keys(selected).length;
  write($("range"), count ? `${range}, ${figure(count)} selected` : range);
}

function drawChoices(state, dispatch) {
  const [isAny, highlighted] = [transitions.chosen(state).length, transitions.highlighted(state)];
  if ($("name").value !== state.typed) $("name").value = state.typed;
  const make = () => element("button", {}, element("kbd", {}), element("span", {}), element("small", {}));
  fill($("classes"), transitions.options(state), (each) => each.label, make, (button, each) => {
    const [key, name, numbers] = button.children;
    const counts = state.latest.classes.find(({ label }) => label === each.label);
    write(key, keyOf(each, state.shown.classes));
    write(name, each.create ? `New class “${each.label}”` : each.label);
    write(numbers, counts ? tally(counts) : "");
    enable(button, isAny);
    button.onclick = () => dispatch(transitions.choose, each);
    const isChosen = each.label === highlighted?.label;
    if (isChosen && !button.matches(".chosen")) button.scrollIntoView({ block: "nearest" });
    button.classList.toggle("chosen", isChosen);
  });
  enable($("none"), isAny);
  enable($("skip"), state.image);
  enable($("accept"), highlighted ? isAny : transitions.guess(state).entries.length);
  write($("guess"), highlighted ? `${highlighted.create ? "New class" : "Label as"} ${highlighted.label}` : offer(state));
}

function offer(state) {
  const [{ listing, accuracy }, { entries, label }] = [state.shown, transitions.guess(state)];
  if (listing) return entries.length ? `Accept the ${entries.length} not selected` : "No guesses to accept here";
  if (transitions.isAnswered(state)) return `Keep ${named(label)}`;
  if (label === null) return state.image ? "Name its class" : "Nothing is left";
  return `Accept ${named(label)}${accuracy === null ? "" : ` (${percent(state.image.confidence)})`}`;
}

function drawMessages(state, dispatch) {
  const { latest, refused, isCutOff } = state;
  const isSaving = state.queue.some((step) => step.act);
  const lost = latest.lost && `${latest.labels} labels ${counted(latest.lost, "image")} that cannot be found.`;
  write($("status"), (isSaving && "Saving…") || state.status || `Your answers are saved in ${latest.labels}`);
  tell("error", isCutOff ? (isSaving ? "Not confirmed yet; trying again. " : "") + CUT_OFF : (state.error ?? state.remark));
  tell("problem", latest.problem ?? lost);
  tell("notices", [...new Set(latest.notices.slice(state.dismissed))].slice(-3).join(". "));
  tell("news", !refused && newsText(transitions.news(state)));
  tell("insist", refused?.text);
  $("insist").onclick = () => dispatch(transitions.insist, [refused.entry], refused.label);

  const equal = state.shown.disagreement;
  tell("question", equal.length && `${equal.map((each) => each.path).join(" and ")} are the same picture. Which label is right?`);
  const make = (label) => element("button", {}, named(label));
  fill($("verdicts"), [...new Set(equal.map((each) => each.answer))], String, make, (button, label) => {
    button.onclick = () => dispatch(transitions.insist, equal, label);
  });
}

function newsText(news) {
  if (!news) return null;
  const { kind, entry } = news;
  if (kind === "guess") return `The model’s guess is now ${named(entry.label)}.`;
  if (kind === "closed") return `${fileName(entry)} has been ${entry.answer === null ? "skipped" : `labelled ${named(entry.answer)}`} elsewhere.`;
  return { classes: "The classes have been changed elsewhere.", listing: "This list has changed.", reopened: "An image needs a label again." }[kind];
}
