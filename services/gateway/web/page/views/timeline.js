// A gang's timeline, from its event stream.
import { h } from "../lib/dom.js";
import { clock, count, duration, number, size } from "../lib/format.js";
import { badge, card, gangLink, quiet, time } from "../lib/parts.js";
import { follow } from "../lib/stream.js";
import { ended, isIn } from "./states.js";

const maxEntries = 200;

export class Timeline {
  #entries = [];
  #dropped = 0;
  #sequence = 0;
  #followed = false;

  // follow reads the gang's events until its final one, or until closed is aborted. Later calls do nothing.
  follow(id, closed, onChange) {
    if (this.#followed) return;
    this.#followed = true;
    const gangEnded = new AbortController();
    const onData = (text) => {
      const event = JSON.parse(text);
      const kind = event.type.split(".").pop();
      this.#add(kind, event);
      if (isIn(ended, kind)) gangEnded.abort();
      onChange();
    };
    follow({ gang: id }, AbortSignal.any([closed, gangEnded.signal]), { onData, onChange });
  }

  #add(kind, { sequence: text, time: at, data }) {
    const sequence = Number(text);
    if (!(sequence > this.#sequence)) return; // an event may be repeated
    this.#sequence = sequence;
    // A large gang has many members events in a row, and they become one entry.
    if (kind !== "members" || this.#entries.at(-1)?.kind !== kind) {
      this.#entries.push({ kind, sequence, at, detail: detail(kind, data), states: new Map() });
    }
    const entry = this.#entries.at(-1);
    if (kind === "members") {
      for (const { state } of data.members ?? []) entry.states.set(state, (entry.states.get(state) ?? 0) + 1);
      entry.detail = [...entry.states].map(([state, n]) => `${number(n)} ${state === "running" ? "started" : state}`).join(", ");
    }
    if (this.#entries.length > maxEntries) {
      this.#entries.shift();
      this.#dropped++;
    }
  }

  draw() {
    return card("Timeline", this.#dropped > 0 && quiet(`${count(this.#dropped, "older line")} not shown`),
      this.#entries.length
        ? h("div", { class: "tail timeline", tabindex: 0, role: "group", "aria-label": "Events" }, h("ol", null, this.#entries.map((entry) =>
          h("li", { key: entry.sequence }, time(entry.at, clock(entry.at)), badge(entry.kind), h("span", null, entry.detail)))))
        : h("p", { class: "note" }, "No events have been read. Old ones expire."));
  }
}

function detail(kind, g) {
  if (g.reason) {
    return [g.reason, g.message && ": ", quiet(g.message), g.preemptedBy && [" ", gangLink({ id: g.preemptedBy, name: "See the preemptor" })]];
  }
  if (g.message) return g.message;
  if (kind === "queued") return g.attempt > 1 ? `attempt ${g.attempt}` : `size ${size(g)}`;
  if (kind === "placed") return `on ${(g.clusters ?? []).join(", ")}`;
  return g.durationSeconds === undefined ? "" : `after ${duration(g.durationSeconds)}`;
}
