// Something that is asked for again and again, but only while a visible page is watching it.

import { ApiError } from "./api.js";

/** @template T */
export class Feed {
  /** @type {T | undefined} The latest, which is kept through errors that may pass. */
  value;
  /** @type {Error | undefined} */
  error;
  /** @type {Set<() => void>} */
  #watchers = new Set();
  #timer = 0;
  /** Tells the latest request from those that it has overtaken. */
  #turn = 0;
  #periodMs;
  #load;

  /**
   * @param {(last: T | undefined) => number} periodMs Longer for what costs the server more.
   * @param {(last: T | undefined) => Promise<T>} load
   */
  constructor(periodMs, load) {
    this.#periodMs = periodMs;
    this.#load = load;
  }

  /**
   * Calls `show` now, and after each answer until the signal aborts.
   * @param {AbortSignal} signal
   * @param {() => void} show
   */
  watch(signal, show) {
    const watcher = () => show();
    this.#watchers.add(watcher);
    signal.addEventListener("abort", () => this.#watchers.delete(watcher));
    show();
    if (this.#watchers.size === 1) this.refresh();
  }

  /** For when somebody else signs in. */
  forget() {
    this.value = this.error = undefined;
    this.#turn += 1;
  }

  async refresh() {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    const outcome = await this.#load(this.value).then(
      (value) => ({ value, error: undefined }),
      (error) => ({ value: isRefusal(error) ? undefined : this.value, error }),
    );
    if (turn !== this.#turn) return;
    Object.assign(this, outcome);
    this.#watchers.forEach((show) => show());
    // Asking again would only fill the ACL log.
    if (!isRefusal(this.error)) this.#askAfter(this.#periodMs(this.value));
  }

  /** @param {number} delayMs */
  #askAfter(delayMs) {
    this.#timer = setTimeout(() => {
      if (this.#watchers.size === 0) return;
      if (document.hidden) this.#askAfter(500);
      else this.refresh();
    }, delayMs);
  }
}

/** @param {unknown} error */
export const isRefusal = (error) => error instanceof ApiError && [401, 403].includes(error.status);
