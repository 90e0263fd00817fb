// Queues against their shares, and each pool's room and reservations.
import { getAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, count, due, number, percent, resourceName } from "../lib/format.js";
import { bar, barKey, card, empty, gangLink, heading, loading, quiet, room, table, time } from "../lib/parts.js";
import { href } from "../lib/route.js";
import { holdingRoom, inLine } from "./states.js";

export function queues() {
  let shown = null;
  return {
    title: () => "Queues",
    async load(signal) {
      shown = { queues: await getAll("queues", {}, signal), pools: await getAll("pools", {}, signal) };
    },
    draw: () => (shown ? draw(shown) : [heading("Queues"), loading()]),
  };
}

function draw({ queues, pools }) {
  const sum = (field) => number(queues.reduce((total, queue) => total + queue[field], 0));
  return [
    heading("Queues", quiet(`${sum("running")} running · ${sum("queued")} queued`)),
    card("Shares", barKey({ fill: "Held", over: "Over fair share", mark: "Fair share" }), queues.length
      ? table("Queues", columns(pools.length > 1), queues, (queue) => queue.name)
      : empty("No queue has a gang", "Submit one with ", h("code", null, "muster submit FILE"), ", and it appears here.")),
    h("div", { class: "pools" }, pools.map(pool)),
  ];
}

function columns(namePools) {
  const gangs = (queue, n, state) => (n ? h("a", { href: href("gangs", { queue: queue.name, state }) }, number(n)) : quiet(0));
  return [
    { name: "Queue", class: "name", cell: (q) => h("a", { href: href("gangs", { queue: q.name }) }, q.name) },
    { name: "Weight", class: "number wide", cell: (q) => String(q.weight) },
    { name: "Held against fair share", class: "grow", cell: (q) => shares(q, namePools) },
    { name: "Running", class: "number", cell: (q) => gangs(q, q.running, holdingRoom) },
    { name: "Queued", class: "number", cell: (q) => gangs(q, q.queued, inLine) },
    { name: "Holds", class: "wide tight", cell: (q) => resources(q.allocated) ?? quiet("nothing") },
    { name: "Limit in each pool", class: "wide tight", cell: (q) => resources(q.limits) ?? quiet("none") },
  ];
}

function shares(queue, namePools) {
  if (!queue.pools.length) return quiet(queue.running ? `${percent(queue.share)} of all nodes` : "idle");
  return queue.pools.map(({ pool, held, fair }) => h("div", { key: pool, class: "share" },
    namePools && h("span", { class: "quiet pool" }, pool),
    bar({ over: held, fill: Math.min(held, fair), mark: fair }),
    h("span", { class: "figures" }, h("strong", null, percent(held)), quiet(` / ${percent(fair)} fair`))));
}

function resources(quantities) {
  const entries = Object.entries(quantities ?? {});
  if (!entries.length) return null;
  return entries.map(([resource, text]) =>
    h("span", { class: "resource" }, amount(resource, text), resource !== "memory" && quiet(` ${resourceName(resource)}`)));
}

const reservationColumns = [
  { name: "Reserved for", class: "name", cell: (r) => gangLink(r.gang) },
  { name: "As", class: "wide", cell: (r) => (r.preempting ? "preemptor" : "first in line for its nodes") },
  { name: "Nodes", class: "number", cell: (r) => h("a", { href: href("nodes", { gang: r.gang.id }) }, number(r.nodes)) },
  { name: "Due", class: "number", cell: (r) => (r.due ? time(r.due, due(r.due)) : quiet("unknown")) },
];

function pool(p) {
  return card(`Pool ${p.name}`, h("a", { href: href("nodes", { pool: p.name }) }, count(p.nodes, "node")),
    p.nodes ? room(p) : h("p", { class: "note" }, "No cluster has reported a node."),
    p.reservations?.length
      ? table(`Reservations in ${p.name}`, reservationColumns, p.reservations, (r) => r.gang.id)
      : h("p", { class: "note" }, p.slurm ? "Slurm decides this pool's shares and reservations." : "No room is reserved."));
}
