// Follows the output of one attempt of a gang, and keeps only its last lines.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, select } from "../lib/parts.js";
import { go, route } from "../lib/route.js";
import { sleep, untilVisible } from "../lib/wait.js";

const maxLines = 2000;
const maxLineLength = 2000;
// A gang with more ranks than this is read one rank at a time.
const maxRanksAtOnce = 64;
const colourCodes = /\x1b\[[0-9;]*[mK]/g;

export class Logs {
  #view;
  #tail = null;

  constructor(view) {
    this.#view = view;
  }

  show(gang, params) {
    // A requeued gang's next attempt has written nothing yet.
    const latest = gang.state === "queued" && gang.attempt > 1 ? gang.attempt - 1 : gang.attempt;
    const attempt = params.attempt ?? String(Math.max(1, latest));
    const rank = params.rank ?? (gang.size > maxRanksAtOnce ? "0" : "");
    if (this.#tail?.attempt === attempt && this.#tail.rank === rank) return;
    this.#tail?.stop.abort();
    this.#tail = new Tail(attempt, rank);
    this.#tail.follow(`gangs/${gang.id}/logs`, { ...this.#view, signal: AbortSignal.any([this.#view.signal, this.#tail.stop.signal]) });
  }

  draw(gang) {
    const tail = this.#tail;
    return card("Logs", controls(gang),
      tail.error && h("p", { class: "problem" }, tail.error.message),
      h("div", { id: "log", class: "tail log", tabindex: 0, role: "group", "aria-label": "Output" },
        h("ol", { key: `${tail.attempt} ${tail.rank}` }, tail.lines.map((line) => line.drawn))),
      h("p", { class: "note" }, tail.summary()));
  }
}

function controls(gang) {
  const { params } = route();
  const attempts = Array.from({ length: gang.attempt }, (_, i) => [String(i + 1), String(i + 1)]);
  return h("div", { class: "controls" },
    select("Attempt", params.attempt ?? "", [["", "Latest"], ...attempts], (attempt) => go({ attempt })),
    h("label", null, h("span", null, "Rank"), h("input", {
      type: "number", min: 0, max: gang.size - 1, placeholder: gang.size > maxRanksAtOnce ? "0" : "All", value: params.rank ?? "",
      onchange({ target }) {
        if (target.reportValidity()) go({ rank: target.value });
      },
    })));
}

class Tail {
  stop = new AbortController();
  lines = [];
  error = null;
  #total = 0;
  #ended = false;
  #behind = true;
  #unfinished = new Map();

  constructor(attempt, rank) {
    this.attempt = attempt;
    this.rank = rank;
  }

  async follow(path, { signal, redraw, paused }) {
    let cursor = "";
    while (!this.#ended) {
      await untilVisible(signal);
      if (signal.aborted) return;
      let delay = 1000;
      try {
        const page = await get(path, { attempt: this.attempt, rank: this.rank, cursor }, signal);
        const chunks = page.chunks ?? [];
        for (const { rank, text } of chunks) this.#append(rank, text);
        this.lines = this.lines.slice(-maxLines);
        this.#ended = page.ended && !chunks.length;
        this.#behind &&= chunks.length > 0;
        this.error = null;
        cursor = page.cursor;
        if (chunks.length) delay = 100;
      } catch (error) {
        this.error = error.offline ? null : error; // being offline is reported once, at the top of the page
        delay = 5000;
      }
      redraw();
      do await sleep(delay, signal);
      while (paused() && !signal.aborted);
    }
  }

  #append(rank, text) {
    const parts = text.split("\n");
    parts.forEach((part, i) => {
      const whole = i < parts.length - 1;
      if (!whole && !part) return;
      let line = this.#unfinished.get(rank);
      if (!line) {
        this.#total++;
        line = { key: this.#total, text: "" };
        this.lines.push(line);
      }
      // A progress bar redraws its line after a carriage return.
      line.text = (line.text + part).split(/\r+(?=[^\r])/).pop().slice(0, maxLineLength + 1);
      const shown = line.text.slice(0, maxLineLength).replace(colourCodes, "").replaceAll("\r", "");
      line.drawn = h("li", { key: line.key, "data-rank": this.rank === "" && rank }, shown, line.text.length > maxLineLength && "…");
      if (whole) this.#unfinished.delete(rank);
      else this.#unfinished.set(rank, line);
    });
  }

  summary() {
    const whose = `attempt ${this.attempt}, ${this.rank === "" ? "all ranks" : `rank ${this.rank}`}`;
    if (!this.#total) return this.#ended ? `No output from ${whose}.` : `Waiting for output from ${whose}.`;
    if (this.#behind) return `Still reading ${whose}: ${number(this.#total)} lines so far.`;
    const cut = this.#total > maxLines ? ` These are the last ${number(maxLines)} of ${number(this.#total)} lines; muster logs prints all.` : "";
    return `${this.#ended ? "End of" : "Following"} ${whose}.${cut}`;
  }
}
