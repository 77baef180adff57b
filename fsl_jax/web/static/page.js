// It holds the state, draws each new one, and talks to the server.
import { $ } from "./dom.js";
import { draw } from "./draw.js";
import { listen } from "./input.js";
import { ask } from "./server.js";
import * as transitions from "./state.js";

const SOON_MS = 250;
const IDLE_MS = 1500; // between questions for news
const LOOK_MS = 400; // Enter is ignored for this long after a new page of images appears
const STORED = location.pathname; // it holds the secret, so it names this start of the command

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

// The state is stored only across a reload, so a duplicated tab gets a history of its own.
const stored = JSON.parse(sessionStorage.getItem(STORED));
let state = stored ? transitions.resumed(stored) : transitions.initial(crypto.randomUUID());
addEventListener("pagehide", () => sessionStorage.setItem(STORED, JSON.stringify(state)));
addEventListener("pageshow", () => sessionStorage.removeItem(STORED));

function dispatch(transition, ...details) {
  state = transition(state, ...details);
  draw(state, dispatch);
  awaitScene();
  sendQueue();
}

let awaited = null;
async function awaitScene() {
  if (!state.shown || awaited === state.scene) return;
  const scene = (awaited = state.scene);
  if (state.shown.listing) await pause(LOOK_MS);
  const isLoaded = () => $("picture").decode().then(() => true, () => false);
  while (scene === state.scene && !state.shown.listing && state.image && !(await isLoaded())) await pause(SOON_MS);
  dispatch(transitions.becameVisible, scene);
}

let isSending = false;
async function sendQueue() {
  if (isSending) return;
  isSending = true;
  while (transitions.isBusy(state)) {
    const reply = await ask(transitions.request(state));
    dispatch(reply ? transitions.replied : transitions.cutOff, reply);
    if (!reply) await pause(SOON_MS);
  }
  isSending = false;
}

// Other tabs, edits of the file and new guesses all arrive this way.
async function askForNews() {
  const asked = state;
  if (transitions.isBusy(asked)) return;
  const reply = await ask(transitions.request(asked));
  dispatch(reply ? transitions.heard : transitions.cutOff, asked, reply);
}

listen(() => state, dispatch);
addEventListener("focus", askForNews);
// A picture that has failed to load is tried again.
document.addEventListener("error", ({ target }) => target.matches("img") && pause(IDLE_MS).then(() => target.setAttribute("src", target.getAttribute("src"))), true);
dispatch((same) => same);
while (state.shown || !state.latest?.problem) {
  await askForNews();
  await pause(!state.shown || state.latest.guessing ? SOON_MS : IDLE_MS);
}
