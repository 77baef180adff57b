// Names and paths only ever become text nodes, never markup.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Setting the same text again would make a screen reader repeat it.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function tell(id, message) {
  $(id).hidden = !message;
  write($(id).querySelector("span") ?? $(id), message || "");
}

// A control that is `disabled` loses the focus, and Enter would then do something else.
export const enable = (node, isOn) => node.setAttribute("aria-disabled", !isOn);

// A child for each item. One whose key stays is kept, and with it the focus and a click half made.
export function fill(parent, items, idOf, make, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const keys = items.map((item) => JSON.stringify(idOf(item)));
  for (const [key, child] of old) if (!keys.includes(key)) child.remove();
  items.forEach((item, index) => {
    const child = old.get(keys[index]) ?? make(item);
    child.dataset.key = keys[index];
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item, index);
  });
}
