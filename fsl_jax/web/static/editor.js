// The dialog that renames, merges and removes a class.
import { $ } from "./dom.js";
import { counted } from "./words.js";

// `finish` gets the class, its new name or null, and any class that it is merged into.
export function edit(classes, label, finish) {
  if (!classes.length) return;
  const edited = () => classes.find((each) => each.label === $("edited").value);
  const newName = () => $("new-name").value.normalize().trim();
  const target = () => classes.find((each) => each !== edited() && each.label === newName());

  function show() {
    $("rename").textContent = target() ? `Merge into ${newName()}` : "Rename";
    $("rename").disabled = !newName() || newName() === edited().label;
    $("remove").textContent = `Remove, with its ${counted(edited().user, "answer")}`;
  }

  function close(...change) {
    $("editor").close();
    finish(edited(), ...change);
  }

  $("edited").replaceChildren(...classes.map((each) => new Option(each.label, each.label)));
  $("names").replaceChildren(...classes.map((each) => new Option(each.label)));
  if (classes.some((each) => each.label === label)) $("edited").value = label;
  $("new-name").value = "";
  $("edited").onchange = $("new-name").oninput = show;
  $("cancel").onclick = () => $("editor").close();
  $("remove").onclick = () => close(null);
  $("editing").onsubmit = (event) => {
    event.preventDefault();
    close(newName(), target());
  };
  show();
  $("editor").showModal();
}
