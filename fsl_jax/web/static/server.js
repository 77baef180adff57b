// One request, and its reply. The server applies an act once, however often its id is sent.
const PATIENCE_MS = 15000;

// It gives null if the reply was lost.
export async function ask(request) {
  try {
    const reply = await fetch(request.act ? "change" : "state", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    return await reply.json();
  } catch {
    return null;
  }
}
