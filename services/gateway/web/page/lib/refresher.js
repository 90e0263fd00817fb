// Loads a view again and again: one load at a time, and none while the tab is hidden.
import { sleep, visible } from "./wait.js";

const shortestRest = 700;
const afterTyping = 120;
const afterError = 3000;

export class Refresher {
  // #round is aborted when the reader asks for something else, and #idle when an event comes.
  #round = new AbortController();
  #idle = new AbortController();
  #paused = false;

  // report is called after each load, with its error if it had one.
  constructor(view, life, report) {
    life.addEventListener("abort", () => this.reload());
    this.#run(view, life, report);
  }

  hint() {
    if (!this.#paused) this.#idle.abort();
  }

  reload() {
    this.#round.abort();
    this.#idle.abort();
  }

  pause(paused) {
    this.#paused = paused;
    if (!paused) this.reload();
  }

  async #run(view, life, report) {
    for (await visible(life); !life.aborted; await visible(life)) {
      this.#round = new AbortController();
      this.#idle = new AbortController();
      const round = this.#round.signal;
      const began = performance.now();
      const error = await view.load(round).then(() => null, (error) => error);
      if (!round.aborted) report(error);

      // However many events come, the server spends at most a fifth of its time on this tab.
      await sleep(Math.min(Math.max(shortestRest, 4 * (performance.now() - began)), 30_000), round);
      await sleep(error ? afterError : view.period ?? 5000, this.#idle.signal);
      while (this.#paused && !round.aborted) await sleep(60_000, round);
      if (round.aborted) await sleep(afterTyping, life);
    }
  }
}
