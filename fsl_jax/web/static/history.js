// This tab's own steps. Taking one back is an answer like any other, which the server may refuse.
import { count, named, remembered } from "./dom.js";
import { OutOfDate, change } from "./server.js";

const KEPT = 200;
const { done, undone } = remembered("history", { done: [], undone: [] });

export const canUndo = () => done.length > 0;
export const canRedo = () => undone.length > 0;

export function describe(changed) {
  const [{ path, after }] = changed;
  const what = changed.length > 1 ? `${count(changed.length)} images` : path.split(/[\\/]/).pop();
  return after === null ? `no label for ${what}` : `${what} as ${named(after)}`;
}

export function note(changed, description = describe(changed)) {
  done.push({ changed, description });
  done.splice(0, done.length - KEPT);
  undone.length = 0;
  return description;
}

async function move(from, to, side, otherSide) {
  const step = from.at(-1);
  const answers = step.changed.map((each) => ({
    number: each.number,
    seen: each[otherSide],
    label: each[side],
  }));
  try {
    await change({ answers, create: true });
  } catch (error) {
    if (error instanceof OutOfDate) from.pop(); // it would block the steps before it for ever
    throw error;
  }
  to.push(from.pop());
  return step;
}

export const undo = () => move(done, undone, "before", "after");
export const redo = () => move(undone, done, "after", "before");
