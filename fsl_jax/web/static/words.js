// How labels and numbers are written on the page.
export const NONE = ""; // the label "none of these"

export const named = (label) => (label === NONE ? "(none of these)" : label);
export const percent = (share) => `${Math.min(99, Math.round(100 * share))}%`;
export const figure = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
export const fileName = (entry) => entry.path.split(/[\\/]/).pop();
