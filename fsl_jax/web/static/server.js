// Requests, and the server's last word.
const TRIES = 3;
const GONE = "the command has stopped; start it again, and open the address that it prints";

export let state = null;
let sent = 0;
let newest = 0;

export class OutOfDate extends Error {}

export async function ask(path, options) {
  const reply = await fetch(path, options).catch(() => {
    throw new TypeError(GONE);
  });
  return [reply, await reply.json()];
}

// Replies can overtake one another, so the state of an earlier request is dropped.
function adopt(turn, found) {
  if (!found || turn < newest) return;
  [newest, state] = [turn, found];
}

export async function catchUp(image) {
  const turn = ++sent;
  const [reply, found] = await ask(`state?image=${image ?? ""}`);
  if (!reply.ok) throw new Error(found.error);
  adopt(turn, found);
}

// The id lets a request whose reply was lost be sent again: the server applies it once.
export async function change(request) {
  const body = JSON.stringify({ ...request, id: crypto.randomUUID() });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  for (let left = TRIES - 1; ; left--) {
    try {
      const [reply, found] = await ask("change", options);
      adopt(++sent, found.state);
      if (reply.ok) return found.changed;
      throw new (reply.status === 409 ? OutOfDate : Error)(found.error);
    } catch (error) {
      if (!(error instanceof TypeError && left)) throw error;
    }
  }
}
