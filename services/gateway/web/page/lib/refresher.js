// Loads a view again and again: one load at a time, and none while the tab is hidden.
import { sleep, untilVisible } from "./wait.js";

// All are in milliseconds.
const minPause = 700;
const maxPause = 30_000;
const defaultPeriod = 5000;
const retryDelay = 3000;
const typingDelay = 120;

export class Refresher {
  // #currentLoad is aborted when the user asks for something else. That ends the load and the pauses after it.
  #currentLoad = new AbortController();
  // #waitForChange is aborted when an event comes. That ends only the wait for the next periodic load.
  #waitForChange = new AbortController();
  #paused = false;

  // The signal closed is aborted when the view is closed. onLoaded is called after each load, with its error or null.
  constructor(view, closed, onLoaded) {
    closed.addEventListener("abort", () => this.reload());
    this.#run(view, closed, onLoaded);
  }

  // refreshSoon starts the next load as soon as the pause after the last load is over.
  refreshSoon() {
    if (!this.#paused) this.#waitForChange.abort();
  }

  // reload gives up the load that is under way, and starts another.
  reload() {
    this.#currentLoad.abort();
    this.#waitForChange.abort();
  }

  pause(paused) {
    this.#paused = paused;
    if (!paused) this.reload();
  }

  async #run(view, closed, onLoaded) {
    while (true) {
      await untilVisible(closed);
      if (closed.aborted) return;
      this.#currentLoad = new AbortController();
      this.#waitForChange = new AbortController();
      const superseded = this.#currentLoad.signal;
      const began = performance.now();
      const error = await view.load(superseded).then(() => null, (error) => error);
      if (!superseded.aborted) onLoaded(error);

      // The pause is four times as long as the load. So however many events come,
      // the server spends at most a fifth of its time on this tab.
      const took = performance.now() - began;
      await sleep(Math.min(Math.max(minPause, 4 * took), maxPause), superseded);
      await sleep(error ? retryDelay : view.period ?? defaultPeriod, this.#waitForChange.signal);
      while (this.#paused && !superseded.aborted) await sleep(60_000, superseded);
      // The user may be typing, so the next letter gets a moment to come.
      if (superseded.aborted) await sleep(typingDelay, closed);
    }
  }
}
