// The map: a button for each node, by rack. The whole map takes one press of Tab, and arrows move within it.
import { h } from "../lib/dom.js";

export function condition(node) {
  return [!node.ready && "lost", node.cordoned && "cordoned", node.reservedFor && "reserved"].filter(Boolean);
}

// chosen is the key of the chosen node, and highlighted is the id of a gang whose nodes stand out.
// onPoint and onChoose are called with a node's key.
export function map(layout, palette, { chosen, highlighted, onPoint, onChoose }) {
  const scale = layout.nodes.length <= 32 ? "large" : layout.nodes.length <= 1200 ? "medium" : "small";
  const tabStop = layout.byKey.get(chosen) ?? layout.nodes[0];
  const keyOf = (event) => event.target.closest(".node")?.dataset.key;

  // A rack is described again only if it changed, so pointing costs little among 10,000 nodes.
  const drawRack = (rack, columns) => {
    const state = `${rack.nodes.includes(tabStop) && tabStop.key + chosen} ${highlighted}`;
    if (rack.state !== state) {
      const vars = { rows: Math.ceil(rack.nodes.length / columns) };
      rack.state = state;
      rack.drawn = h("div", { key: rack.name, class: "rack", role: "group", "aria-label": rack.name, vars },
        h("h3", { title: rack.name }, rack.name),
        h("div", { class: "cells" }, rack.nodes.map((node) => cell(node, palette, { scale, highlighted, chosen, tabStop }))));
    }
    return rack.drawn;
  };

  return h("div", {
    class: `map ${scale}`, role: "application", "aria-label": "Nodes by rack", "aria-describedby": "map-keys",
    onpointerover(event) {
      if (event.pointerType === "mouse" && keyOf(event)) onPoint(keyOf(event));
    },
    onpointerleave: () => onPoint(null),
    onclick(event) {
      if (keyOf(event)) onChoose(keyOf(event));
    },
    onkeydown(event) {
      const next = !event.altKey && keyOf(event) && neighbour(event.target, event.key);
      if (!next) return;
      event.preventDefault();
      next.focus();
      onChoose(next.dataset.key);
    },
  }, layout.areas.map(({ name, racks }) => {
    const columns = columnsFor(racks, scale);
    return h("section", { key: name }, h("h2", null, name),
      h("div", { class: "racks", vars: { columns } }, racks.map((rack) => drawRack(rack, columns))));
  }));
}

// An area's racks are equally wide, and wider than they are tall.
function columnsFor(racks, scale) {
  const most = racks.reduce((n, rack) => Math.max(n, rack.nodes.length), 0);
  if (scale === "large") return Math.min(most, 4);
  if (most <= 64) return scale === "medium" && most <= 4 ? 4 : most % 10 === 0 ? 10 : 8;
  return racks.length === 1 ? most : 10 * Math.ceil(Math.sqrt(most) / 7);
}

function cell(node, palette, { scale, highlighted, chosen, tabStop }) {
  const gangs = node.gangs ?? [];
  const marks = condition(node);
  const { full } = node;
  const dim = highlighted && node.reservedFor !== highlighted && !gangs.some((gang) => gang.id === highlighted);
  const holds = gangs.length
    ? `${gangs[0].queue}/${gangs[0].name}${gangs.length > 1 ? ` +${gangs.length - 1}` : ""}`
    : full ? "other Pods" : node.ready && !node.cordoned ? "free" : "empty";
  return h("button", {
    key: node.key,
    class: ["node", ...marks, dim ? "dim" : ""].join(" "),
    "data-key": node.key,
    tabindex: node === tabStop ? 0 : -1,
    "aria-label": [node.name, holds, ...marks].join(", "),
    "aria-current": node.key === chosen && "true",
    vars: { fill: fill(gangs, full, palette) },
  }, ...(scale === "large" ? [h("strong", null, node.name), h("span", null, [holds, ...marks].join(" · ")), h("i")] : []));
}

// A node is filled from the left as far as it is allocated, with a stripe for each of its first gangs.
function fill(gangs, full, palette) {
  if (!gangs.length && !full) return undefined;
  const colours = gangs.length ? gangs.slice(0, 4).map((gang) => palette.colour(gang.id)) : ["var(--other)"];
  const width = (100 * Math.max(full, 0.25)) / colours.length;
  const stripes = colours.map((colour, i) => `${colour} 0 ${Math.round(width * (i + 1))}%`);
  return `linear-gradient(90deg, ${stripes}, transparent 0)`;
}

function neighbour(button, key) {
  const cells = [...button.parentNode.children];
  const racks = [...button.closest(".map").querySelectorAll(".cells")];
  const at = cells.indexOf(button);
  const rack = (step) => racks[racks.indexOf(button.parentNode) + step];
  const columns = getComputedStyle(button.parentNode).gridTemplateColumns.split(" ").length;
  switch (key) {
    case "ArrowRight": return cells[at + 1] ?? rack(1)?.firstChild ?? button;
    case "ArrowLeft": return cells[at - 1] ?? rack(-1)?.lastChild ?? button;
    case "ArrowDown": return cells[at + columns] ?? rack(1)?.firstChild ?? button;
    case "ArrowUp": return cells[at - columns] ?? rack(-1)?.lastChild ?? button;
    case "PageDown": return rack(1)?.firstChild ?? button;
    case "PageUp": return rack(-1)?.firstChild ?? button;
    case "Home": return racks[0].firstChild;
    case "End": return racks.at(-1).lastChild;
    default: return null;
  }
}
