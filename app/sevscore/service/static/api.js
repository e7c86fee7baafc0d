// Calls to the service. The key stays in memory: it is put in no storage, cookie or address.

const PATIENCE_SECONDS = 15;
let key = "";

export class Problem extends Error {
  constructor(message, status = 0, errors = []) {
    super(message);
    Object.assign(this, { status, errors });
  }
}

export const modelPath = (name) => `models/${encodeURIComponent(name)}`;

export function useKey(text) {
  key = text.trim();
}

function keyProblem() {
  const message = key ? "The key is wrong, or has been revoked. Paste it again, or ask for a new one." : "This service needs a key.";
  dispatchEvent(new CustomEvent("key-needed", { detail: message }));
  return new Problem(message, 401);
}

// The time limit covers the answer's body too, since a service can hang halfway through it.
export async function call(path, { headers = {}, body, signal, seconds = PATIENCE_SECONDS }) {
  // A key is printable ASCII. For other characters fetch throws, as it does when the service is down.
  if (/[^!-~]/.test(key)) throw keyProblem();
  if (key) headers.Authorization = `Bearer ${key}`;
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), 1000 * seconds);
  let response, content;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal: limit.signal, cache: "no-store", redirect: "manual" });
    content = await response.blob();
  } catch {
    throw new Problem(limit.signal.aborted ? `The service did not answer within ${seconds} seconds.` : "The service did not answer.");
  } finally {
    clearTimeout(timer);
  }
  signal.throwIfAborted();
  if (response.ok) return { headers: response.headers, content };
  if (response.type === "opaqueredirect") throw new Problem("You have been signed out. Reload the page to sign in.");
  if (response.status === 401) throw keyProblem();
  const problem = await parse(content).catch(() => ({}));
  throw new Problem(problem.detail ?? `The service answered with status ${response.status}.`, response.status, problem.errors);
}

const parse = async (content) => JSON.parse(await content.text());

export async function json(path, options) {
  const { content } = await call(path, options);
  const answer = await parse(content);
  options.signal.throwIfAborted();
  return answer;
}

export const post = (path, document, signal) => json(path, { headers: { "Content-Type": "application/json" }, body: JSON.stringify(document), signal });

// Only the newest request of a kind may be shown: a slow answer must not land beside newer input.
export class Newest {
  #controller = new AbortController();

  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  // Gives whether this was still the newest request when it ended.
  async run(work, onFailure) {
    this.cancel();
    const { signal } = this.#controller;
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) onFailure(error);
    }
    return !signal.aborted;
  }
}

// An answer is drawn on the thresholds of the version that gave it, or not at all.
export function checkVersion(model, version) {
  if (version === model.version) return;
  dispatchEvent(new Event("model-changed"));
  throw new Problem("The model has been replaced.");
}
