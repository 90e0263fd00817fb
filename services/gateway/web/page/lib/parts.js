// What several views draw.
import { h } from "./dom.js";
import { amount, date, naturally, percent, quantity, resourceName } from "./format.js";
import { href } from "./route.js";

export const quiet = (...text) => h("span", { class: "quiet" }, text);
export const badge = (state) => h("span", { class: "badge", "data-state": state }, state);
export const loading = () => h("p", { key: "loading", class: "empty loading" }, "Loading…");
export const time = (at, text) => h("time", { datetime: at, title: date(at) }, text);

export function empty(title, ...help) {
  return h("div", { key: "empty", class: "empty" }, h("strong", null, title), h("p", null, help));
}

export function heading(title, ...beside) {
  return h("div", { class: "heading" }, h("h1", null, title), beside);
}

export function card(title, beside, ...body) {
  return h("section", { key: title, class: "card" }, h("div", { class: "card-head" }, h("h2", null, title), beside), body);
}

export function gangLink({ id, queue, name }) {
  return h("a", { href: href(`gangs/${encodeURIComponent(id)}`) }, queue && quiet(`${queue}/`), h("bdi", null, name ?? id));
}

// table takes columns of { name, cell(item), class }. The first column is the heading of each row.
// The class "wide" leaves a column out on a phone.
export function table(label, columns, items, key) {
  const row = (item) => h("tr", { key: key(item) }, columns.map((column, i) =>
    h(i ? "td" : "th", { class: column.class, scope: !i && "row" }, column.cell(item))));
  return h("div", { key: label, class: "scroll" }, h("table", { "aria-label": label },
    h("thead", null, h("tr", null, columns.map((column) => h("th", { scope: "col", class: column.class }, column.name)))),
    h("tbody", null, items.map(row))));
}

// facts leaves out the pairs that have no value.
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) =>
    h("div", { key: name }, h("dt", null, name), h("dd", null, value))));
}

// bar draws fills and a mark, each from 0 to 1. The numbers must stand beside it as text.
export function bar(parts) {
  return h("span", { class: "bar", "aria-hidden": "true" }, Object.entries(parts).map(([name, part]) =>
    h("i", { key: name, class: name, vars: { part: Math.min(part || 0, 1).toFixed(4) } })));
}

export function barKey(names) {
  return h("span", { class: "keys", "aria-hidden": "true" }, Object.entries(names).map(([name, text]) =>
    h("span", null, h("i", { class: `key ${name}` }), text)));
}

// room draws what is allocated of each resource of a pool or a node.
export function room({ allocatable, allocated }) {
  const resources = Object.keys(allocatable ?? {}).filter((resource) => quantity(allocatable[resource]) > 0);
  return h("div", { class: "room" }, resources.map((resource) => {
    const part = quantity(allocated?.[resource]) / quantity(allocatable[resource]);
    return h("div", { key: resource },
      h("span", null, resourceName(resource), " ", h("strong", null, percent(part))),
      quiet(`${amount(resource, allocated?.[resource])} of ${amount(resource, allocatable[resource])}`),
      bar({ fill: part }));
  }));
}

// select takes options of [value, text].
export function select(label, value, options, choose) {
  return h("label", { key: label }, h("span", null, label),
    h("select", { value, onchange: (event) => choose(event.target.value) },
      options.map(([option, text]) => h("option", { key: option, value: option }, text))));
}

// nameFilter offers the chosen name too, since an address may hold one that is not listed.
export function nameFilter(label, chosen, names, choose) {
  const offered = [...new Set([...names, chosen])].filter(Boolean).sort(naturally);
  return select(label, chosen ?? "", [["", "All"], ...offered.map((name) => [name, name])], choose);
}

// pager takes links of [text, address]. A link with no address is disabled but still drawn, so it keeps the focus.
export function pager(summary, links) {
  return h("div", { key: "pager", class: "pager" }, quiet(summary), links.some(([, to]) => to) && links.map(([text, to]) =>
    h("a", { key: text, class: "button", href: to || null, role: "link", tabindex: to ? 0 : -1, "aria-disabled": String(!to) }, text)));
}
