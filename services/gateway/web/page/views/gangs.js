// Gangs, newest first. The server filters, searches and pages them.
import { get, getAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { between, count, number, size } from "../lib/format.js";
import { badge, empty, gangLink, heading, loading, nameFilter, pager, quiet, select, table, time } from "../lib/parts.js";
import { goWithoutHistory, go, href, hrefWith, route } from "../lib/route.js";
import { ended, holdingRoom, inLine } from "./states.js";

const pageSize = 50;

const states = [
  ["", "All"], [inLine, "Not yet placed"], [holdingRoom, "Holding room"], [ended, "Ended"],
  ...[inLine, holdingRoom, ended].join().split(",").map((state) => [state, state]),
];

const columns = [
  { name: "Gang", class: "name", cell: gangLink },
  { name: "State", cell: (g) => badge(g.state) },
  { name: "Size", class: "number", cell: size },
  { name: "Pool", class: "wide tight", cell: (g) => g.pool },
  { name: "Job set", class: "wide clip", cell: (g) => g.jobSet && h("a", { href: hrefWith({ jobSet: g.jobSet, after: "" }) }, g.jobSet) },
  { name: "Age", class: "number", cell: (g) => time(g.submittedAt, between(g.submittedAt)) },
  { name: "Ran", class: "number wide", cell: (g) => g.startedAt && between(g.startedAt, g.finishedAt) },
  { name: "Reason", class: "wide grow reason", cell: reason },
];

function reason(g) {
  return h("span", { title: g.message }, g.attempt > 1 && `attempt ${g.attempt} · `, g.reason, g.message && ": ", quiet(g.message));
}

export function gangs() {
  let page = null;
  let names = null;
  return {
    title: () => "Gangs",
    async load(signal) {
      const { queue, pool, jobSet, state, search, after } = route().params;
      const list = async (path) => (await getAll(path, {}, signal)).map((item) => item.name);
      page = await get("gangs", { queue, pool, jobSet, state, search, after, newestFirst: true, limit: pageSize }, signal);
      if (!names) names = { queues: new Set(await list("queues")), pools: await list("pools") };
      for (const gang of page.items) names.queues.add(gang.queue);
    },
    draw() {
      const { params } = route();
      return [
        heading("Gangs", page && quiet(count(page.total, "gang"))),
        filters(params, names),
        page ? h("section", { class: "card" }, results(page, params)) : loading(),
      ];
    },
  };
}

function filters(params, names) {
  const choose = (name) => (value) => go({ [name]: value, after: "" });
  const typed = (label, name, placeholder) => h("label", { class: name }, h("span", null, label), h("input", {
    type: "search", placeholder, maxlength: 200, spellcheck: "false", value: params[name] ?? "",
    oninput: (event) => goWithoutHistory({ [name]: event.target.value, after: "" }),
  }));
  const state = params.state ?? "";
  return h("div", { class: "filters", role: "search" },
    typed("Search", "search", "Name, id, job set or label=value"),
    select("State", state, states.some(([value]) => value === state) ? states : [...states, [state, state]], choose("state")),
    nameFilter("Queue", params.queue, names?.queues ?? [], choose("queue")),
    nameFilter("Pool", params.pool, names?.pools ?? [], choose("pool")),
    typed("Job set", "jobSet", "Exact name"));
}

function results(page, params) {
  if (page.items.length) {
    return [
      table("Gangs", columns, page.items, (g) => g.id),
      pager(`${number(page.items.length)} of ${number(page.total)}, newest first`, [
        ["Newest", params.after && hrefWith({ after: "" })],
        ["Older", page.next && hrefWith({ after: page.next })],
      ]),
    ];
  }
  return Object.keys(params).length
    ? empty("No gang matches", h("a", { href: href("gangs") }, "Clear the filters"))
    : empty("No gangs yet", "Submit one with ", h("code", null, "muster submit FILE"), ", and it appears here.");
}
