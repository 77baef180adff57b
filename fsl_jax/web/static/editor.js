// The dialog that renames, merges and removes a class.
import { $, count } from "./dom.js";
import { state } from "./server.js";

let classes = []; // as the user saw them on opening it

const edited = () => classes.find((each) => each.label === $("edited").value);
const newName = () => $("new-name").value.normalize().trim();
const isMerge = () => newName() !== edited().label && classes.some((each) => each.label === newName());

function show() {
  $("rename").textContent = isMerge() ? `Merge into ${newName()}` : "Rename";
  $("rename").disabled = !newName() || newName() === edited().label;
  $("remove").textContent = `Remove, with its ${count(edited().user)} answers`;
}

export function open(label) {
  if (!(classes = state.classes).length) return;
  $("edited").replaceChildren(...classes.map((each) => new Option(each.label, each.label)));
  $("names").replaceChildren(...classes.map((each) => new Option(each.label)));
  if (classes.some((each) => each.label === label)) $("edited").value = label;
  $("new-name").value = "";
  show();
  $("editor").showModal();
}

export function connect(send) {
  function finish(to, description) {
    $("editor").close();
    send({ rename: edited().label, to, seen: edited().user, merge: to !== null && isMerge() }, description);
  }
  $("edited").onchange = $("new-name").oninput = show;
  $("cancel").onclick = () => $("editor").close();
  $("remove").onclick = () => finish(null, `the removal of ${edited().label}`);
  $("editing").onsubmit = (event) => {
    event.preventDefault();
    const how = isMerge() ? `merged into ${newName()}` : `renamed to ${newName()}`;
    finish(newName(), `${edited().label} ${how}`);
  };
}
