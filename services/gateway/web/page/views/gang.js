// One gang: what it is, why it waits, its timeline, its members and their logs.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { between, clock, due, number, size } from "../lib/format.js";
import { badge, card, empty, facts, gangLink, heading, loading, quiet, time } from "../lib/parts.js";
import { href, route } from "../lib/route.js";
import { Logs } from "./logs.js";
import { members, membersPerPage } from "./members.js";
import { holdingRoom, isIn } from "./states.js";
import { Timeline } from "./timeline.js";

export function gang({ id, signal, redraw, refreshSoon, paused }) {
  // The address has an id, or QUEUE/NAME, which the browser has already encoded.
  const [, queue, name] = id.match(/^(?:([^/]*)\/)?(.*)$/);
  const pathByAddress = `gangs/${name.replaceAll("/", "%2F")}`;
  const timeline = new Timeline();
  const logs = new Logs({ signal, redraw, paused });
  let shown = null;
  let why = null;
  let unknown = false;
  return {
    period: 3000, // its place in line changes with no event of its own
    title: () => (shown ? `${shown.queue}/${shown.name}` : "Gang"),
    follow() {}, // the timeline begins once the gang is known to exist
    async load(loadSignal) {
      const { params } = route();
      try {
        const members = { fromRank: params.fromRank, limit: membersPerPage };
        shown = await (shown ? get(`gangs/${shown.id}`, members, loadSignal) : get(pathByAddress, { queue, ...members }, loadSignal));
      } catch (error) {
        if (error.status !== 404) throw error;
        unknown = true;
        return;
      }
      unknown = false;
      timeline.follow(shown.id, signal, refreshSoon);
      logs.show(shown, params);
      why = shown.finishedAt ? null : await get(`gangs/${shown.id}/why`, {}, loadSignal);
      if (why?.state === "running" && !why.awaitsPods) why = null;
    },
    draw() {
      if (unknown) {
        return [heading("Gang"), empty("There is no such gang", "Ended gangs expire. ", h("a", { href: href("gangs") }, "See all gangs"))];
      }
      if (!shown) return [heading("Gang"), loading()];
      return [
        heading([quiet(`${shown.queue}/`), h("bdi", null, shown.name)], badge(shown.state),
          isIn(holdingRoom, shown.state) && h("a", { class: "end", href: href("nodes", { gang: shown.id }) }, "Show on the map")),
        why ? waiting(why) : outcome(shown),
        h("section", { key: "facts", class: "card", "aria-label": "Details" }, details(shown)),
        h("div", { key: "timeline and members", class: "columns" }, timeline.draw(), members(shown, route().params)),
        logs.draw(shown),
      ];
    },
  };
}

function waiting(why) {
  return h("div", { key: "why", class: "callout", "data-state": why.state }, card("Why it waits", h("code", null, why.reason),
    h("p", { class: "message" }, why.message || "It has not been tried yet."),
    facts([
      ["Place in line", why.position > 0 && number(why.position)],
      ["Estimated start", why.estimatedStart && time(why.estimatedStart, `${due(why.estimatedStart)}, at ${clock(why.estimatedStart)}`)],
      ["Blocked by", why.blockedBy?.length > 0 && h("ul", { class: "inline" }, why.blockedBy.map((b) => h("li", { key: b.id }, gangLink(b))))],
    ])));
}

function outcome(g) {
  return g.reason && h("div", { key: "outcome", class: "callout", "data-state": g.state },
    card(g.finishedAt ? "Why it ended" : "Reason", h("code", null, g.reason), h("p", { class: "message" }, g.message)));
}

function details(g) {
  const filter = (name) => g[name] && h("a", { href: href("gangs", { [name]: g[name] }) }, g[name]);
  const at = (when) => when && time(when, clock(when));
  const labels = Object.entries(g.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  const w = g.workload;
  return facts([
    ["ID", h("code", null, g.id)],
    ["Queue", filter("queue")],
    ["Pool", filter("pool")],
    ["Job set", filter("jobSet")],
    ["Submitter", g.submitter],
    ["Size", size(g)],
    ["Attempt", g.attempt],
    ["Priority class", g.priorityClass],
    ["Submitted", at(g.submittedAt)],
    ["Started", at(g.startedAt)],
    ["Finished", at(g.finishedAt)],
    ["Ran", g.startedAt && between(g.startedAt, g.finishedAt)],
    ["Workload", w && `${w.kind} ${w.namespace}/${w.name} on ${w.cluster}`],
    ["Slurm job", g.slurmJobId],
    ["Preempted by", g.preemptedBy && gangLink({ id: g.preemptedBy })],
    ["Labels", labels.length > 0 && h("ul", { class: "inline" }, labels.map((label) =>
      h("li", { key: label }, h("a", { class: "label", href: href("gangs", { search: label }) }, label))))],
  ]);
}
