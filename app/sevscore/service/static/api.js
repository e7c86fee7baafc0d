let key = "";

export function useKey(text) {
  key = text.trim();
}

export class Problem extends Error {
  constructor(message, status = 0, errors = []) {
    super(message);
    Object.assign(this, { status, errors });
  }
}

export const modelPath = (name) => `models/${encodeURIComponent(name)}`;

export async function call(path, { headers = {}, ...options } = {}) {
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((error) => {
    throw options.signal?.aborted ? error : new Problem("The service did not answer. Try again.");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("key-needed"));
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `The service answered with status ${response.status}.`, response.status, problem.errors);
}

export const json = async (path, options) => (await call(path, options)).json();

// Only the newest request of a kind may be shown: a slow answer must not land beside newer input.
export class Newest {
  #controller = new AbortController();

  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  async run(work, onFailure) {
    this.cancel();
    const { signal } = this.#controller;
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) onFailure(error);
    }
  }
}

// An answer is drawn on the thresholds of the version that gave it, or not at all.
export function checkVersion(model, version) {
  if (version === model.version) return;
  dispatchEvent(new Event("model-changed"));
  throw new Problem("The model has changed.");
}
