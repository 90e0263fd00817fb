// One page of a gang's members.
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge, card, empty, pager, quiet, table } from "../lib/parts.js";
import { go, href, hrefWith } from "../lib/route.js";

export const membersPerPage = 16;

export function members(gang, params) {
  const from = Math.max(0, parseInt(params.fromRank) || 0);
  const items = gang.members ?? [];
  const page = (fromRank) => hrefWith({ fromRank: Math.max(0, fromRank) || "" });
  const paged = from > 0 || gang.moreMembers;
  return card("Members", paged && fromRankInput(gang, params),
    items.length ? table("Members", columns(gang), items, (m) => m.rank) : empty("No members to show"),
    paged && pager(items.length ? `Ranks ${number(from)} to ${number(items.at(-1).rank)} of ${number(gang.size)}` : "", [
      ["Previous", from > 0 && page(Math.min(from, gang.size) - membersPerPage)],
      ["Next", gang.moreMembers && page(from + items.length)],
    ]));
}

function fromRankInput(gang, params) {
  return h("label", null, h("span", null, "From rank"), h("input", {
    type: "number", min: 0, max: gang.size - 1, placeholder: "0", value: params.fromRank ?? "",
    onchange({ target }) {
      if (target.reportValidity()) go({ fromRank: target.value });
    },
  }));
}

function columns(gang) {
  const showLogs = () => document.getElementById("log")?.focus();
  return [
    { name: "Rank", class: "number", cell: (m) => m.rank },
    { name: "Role", class: "wide clip", cell: (m) => m.role },
    { name: "State", cell: (m) => badge(m.leaving ? "leaving" : m.state) },
    { name: "Node", class: "tight", cell: (m) => m.node && h("a", { href: href("nodes", { node: `${m.cluster}/${m.node}`, gang: gang.id }) }, m.node) },
    { name: "Exit", class: "number", cell: (m) => m.exitCode },
    { name: "Note", class: "wide grow", cell: (m) => quiet([m.pod, m.reason, m.message].filter(Boolean).join(" · ")) },
    { name: "Output", class: "number", cell: (m) => h("a", { href: hrefWith({ rank: m.rank }), "aria-label": `Logs of rank ${m.rank}`, onclick: showLogs }, "logs") },
  ];
}
