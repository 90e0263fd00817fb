// Nodes by rack, coloured by gang, with a legend and one node's details.
import { getAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { badge, card, empty, facts, gangLink, heading, loading, nameFilter, quiet, room } from "../lib/parts.js";
import { go, hrefWith, route } from "../lib/route.js";
import { condition, map } from "./map.js";
import { arrange, Palette } from "./racks.js";

const gangsInLegend = 12;

export function nodes({ redraw }) {
  const palette = new Palette();
  let all = null;
  let pools = [];
  let layout = null;
  let pointed = null;

  const onPoint = (key) => {
    pointed = key;
    redraw();
  };
  // Choosing a node needs no load, and adds no entry to the browser's history.
  const onChoose = (node) => {
    history.replaceState(null, "", hrefWith({ node }));
    onPoint(null);
  };

  return {
    title: () => "Nodes",
    async load(signal) {
      pools = await getAll("pools", {}, signal);
      all = await getAll("nodes", { brief: true }, signal);
      layout = null;
    },
    draw() {
      if (!all) return [heading("Nodes"), loading()];
      const { pool, node: chosen, gang: highlighted } = route().params;
      if (!layout || layout.pool !== pool) {
        layout = { pool, ...arrange(all.filter((node) => !pool || node.pool === pool)) };
        layout.legend = legend(layout.nodes);
        palette.assign(layout.gangs);
      }
      const reserved = new Map(pools.flatMap((p) => p.reservations ?? []).map((r) => [r.gang.id, r.gang]));
      const gangByID = (id) => reserved.get(id) ?? layout.gangs.find((gang) => gang.id === id) ?? { id };
      return [
        heading("Nodes", quiet(`${count(layout.nodes.length, "node")} · ${count(layout.gangs.length, "gang")}`),
          h("div", { class: "controls end" }, nameFilter("Pool", pool, pools.map((p) => p.name), (name) => go({ pool: name })))),
        layout.nodes.length ? h("div", { class: "nodes-view" },
          h("div", { class: "card" },
            layout.legend,
            highlighted && h("p", { class: "highlighted" }, "Showing the nodes of ", gangLink(gangByID(highlighted)), ". ", h("a", { href: hrefWith({ gang: "" }) }, "Show all")),
            map(layout, palette, { chosen, highlighted, onPoint, onChoose })),
          h("aside", { "aria-label": "Details" },
            details(layout.byKey.get(pointed ?? chosen), palette, gangByID, () => onChoose("")),
            largest(layout.gangs, palette)))
          : empty("No nodes", "No cluster has reported one. Is its observe service running?"),
      ];
    },
  };
}

function legend(nodes) {
  const entry = (mark, text, test) =>
    h("li", null, h("i", { class: `node ${mark}` }), text, " ", quiet(number(nodes.filter(test).length)));
  const others = (node) => !node.gangs && node.full > 0;
  return h("ul", { class: "legend", "aria-label": "Legend" },
    entry("held", "Held by gangs", (node) => node.gangs),
    nodes.some(others) && entry("others", "Other Pods", others),
    entry("", "Free", (node) => !node.gangs && !others(node) && node.ready && !node.cordoned),
    entry("reserved", "Reserved", (node) => node.reservedFor),
    entry("cordoned", "Cordoned", (node) => node.cordoned),
    entry("lost", "Lost", (node) => !node.ready));
}

function holder(gang, palette, beside) {
  return h("li", { key: gang.id }, h("i", { class: "key", vars: { colour: palette.colour(gang.id) } }), gangLink(gang), beside);
}

function details(node, palette, gangByID, close) {
  if (!node) {
    return h("div", { id: "node" }, card("Node", null, h("p", { id: "map-keys", class: "note" },
      "Point at a node, or click it. In the map, the arrow keys move by node, and Page Up and Page Down by rack.")));
  }
  const marks = condition(node);
  return h("div", { id: "node", class: "chosen" }, card(node.name,
    h("div", { class: "controls" }, (marks.length ? marks : ["ready"]).map(badge), h("button", { class: "close", onclick: close }, "Close")),
    facts([
      ["Cluster", node.cluster],
      ["Pool", node.pool],
      ["Rack", node.rack],
      ["In Slurm", node.slurmState],
      ["Reserved for", node.reservedFor && gangLink(gangByID(node.reservedFor))],
      ["Note", node.note],
    ]),
    room(node),
    node.gangs && h("ul", { class: "holders" }, node.gangs.map((gang) => holder(gang, palette, quiet(count(gang.members, "member")))))));
}

function largest(gangs, palette) {
  return gangs.length > 0 && card("Largest gangs", gangs.length > gangsInLegend && quiet(`${gangsInLegend} of ${number(gangs.length)}`),
    h("ul", { class: "holders" }, gangs.slice(0, gangsInLegend).map((gang) =>
      holder(gang, palette, h("a", { href: hrefWith({ gang: gang.id }), title: "Show only its nodes" }, count(gang.nodes, "node"))))));
}
