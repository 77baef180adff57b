// Which classes a typed text finds, and which key gives each class.
const KEYS = "1234567890";
const SHORT = 2; // letters. In so short a name, case is meant.

// A digit that starts a class's name is for typing that name, and so is no key.
export function keyOf({ place }, classes) {
  const key = KEYS[place];
  return key && !classes.some((each) => each.label.startsWith(key)) ? key : "";
}

// After the server's `loosely`, which has the last word: it refuses a new name too like an old one.
function loosely(name) {
  const plain = name.normalize("NFKC").replace(/[\s\u200b-\u200f\u2060]|(?<=[\p{L}\p{N}])\.$/gu, "");
  return plain.length > SHORT ? plain.toLowerCase() : name;
}

// The search ignores more than that: accents, and then a hyphen or underscore between letters.
const unaccented = (name) => loosely(name).normalize("NFD").replace(/[\s\p{M}]/gu, "").toLowerCase();
const unjoined = (name) => unaccented(name).replace(/(?<=\p{L})[\p{Pd}_](?=\p{L})/gu, "");

// The best match comes first. A last option makes a new class, if the name can be one.
export function optionsFor(typed, classes) {
  if (!typed) return classes;
  const same = (name, text) => name === text;
  const starts = (name, text) => name.startsWith(text);
  const holds = (name, text) => name.includes(text);
  const matching = (test, fold) => classes.filter((each) => test(fold(each.label), fold(typed)));
  const twins = matching(same, loosely);
  const near = [same, starts, holds].flatMap((test) => [...matching(test, unaccented), ...matching(test, unjoined)]);
  const found = [...new Set([...matching(same, String), ...twins, ...near])];
  return twins.length ? found : [...found, { label: typed, create: true }];
}
