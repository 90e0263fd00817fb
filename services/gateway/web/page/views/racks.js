// Arranges nodes for the map, and gives each gang a colour.
import { naturally, quantity } from "../lib/format.js";

// arrange returns areas of racks of nodes, and the same nodes in the map's order. An area
// is what a cluster's racks share of their topology, such as a zone. Each node gains the fields
// key, which is CLUSTER/NAME, and full, which is its fullness from 0 to 1.
export function arrange(all) {
  const areas = new Map();
  for (const node of all) {
    const levels = (node.rack ?? "").split(", ");
    const rack = levels.pop() || "no rack";
    const name = [`Pool ${node.pool}`, node.cluster, ...levels].join(" · ");
    if (!areas.has(name)) areas.set(name, new Map());
    const racks = areas.get(name);
    if (!racks.has(rack)) racks.set(rack, []);
    racks.get(rack).push(node);
    node.full = fullness(node);
    node.key = `${node.cluster}/${node.name}`;
  }
  const byName = (a, b) => naturally(a.name, b.name);
  const sorted = [...areas].map(([name, racks]) => ({
    name,
    racks: [...racks].map(([name, nodes]) => ({ name, nodes: nodes.sort(byName) })).sort(byName),
  })).sort(byName);
  const nodes = sorted.flatMap((area) => area.racks.flatMap((rack) => rack.nodes));
  return { areas: sorted, nodes, byKey: new Map(nodes.map((node) => [node.key, node])), gangs: holders(nodes) };
}

// holders lists the gangs on some nodes. The gang that is on the most nodes comes first.
function holders(nodes) {
  const gangs = new Map();
  for (const node of nodes) {
    for (const gang of node.gangs ?? []) {
      if (!gangs.has(gang.id)) gangs.set(gang.id, { ...gang, nodes: 0 });
      gangs.get(gang.id).nodes++;
    }
  }
  return [...gangs.values()].sort((a, b) => b.nodes - a.nodes || (a.id < b.id ? -1 : 1));
}

// fullness is the largest allocated part of any one resource.
function fullness({ allocatable, allocated }) {
  let most = 0;
  for (const resource in allocated) most = Math.max(most, quantity(allocated[resource]) / quantity(allocatable?.[resource]) || 0);
  return Math.min(most, 1);
}

// A gang keeps its colour while it runs. A hash of its id would often give two large gangs the same colour.
export class Palette {
  #slots = new Map();

  assign(gangs) {
    const kept = new Map(gangs.filter(({ id }) => this.#slots.has(id)).map(({ id }) => [id, this.#slots.get(id)]));
    const taken = new Set(kept.values());
    let slot = 0;
    for (const { id } of gangs) {
      if (kept.has(id)) continue;
      while (taken.has(slot)) slot++;
      kept.set(id, slot);
      slot++;
    }
    this.#slots = kept;
  }

  // Steps of the golden angle keep hues apart, however many there are.
  colour(id) {
    const slot = this.#slots.get(id) ?? 0;
    return `oklch(${[0.64, 0.76, 0.56, 0.8, 0.6, 0.7][slot % 6]} 0.115 ${Math.round(255 + slot * 137.508) % 360})`;
  }
}
