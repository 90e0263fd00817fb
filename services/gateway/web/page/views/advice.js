// Right-sizing advice: the verdict, requested against used, patches and idle GPUs.
import { get, getAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, clock, count, duration, number, percent, quantity, resourceName } from "../lib/format.js";
import { badge, bar, barKey, card, empty, heading, loading, nameFilter, pager, quiet, select, table, time } from "../lib/parts.js";
import { goWithoutHistory, go, hrefWith, route } from "../lib/route.js";

const pageSize = 50;
const windows = ["1m", "5m", "1h", "6h", "1d", "7d", "14d", "30d"];
const verdicts = new Map([
  ["requests", "Requests are the problem"],
  ["coordination", "Coordination is the problem"],
  ["healthy", "Little to cut, and no gang waits"],
  ["unknown", "Too little data for a verdict"],
]);

export function advice({ redraw }) {
  let report = null;
  let queues = null;
  let copied = null;

  // Browsers offer the clipboard only on HTTPS and loopback. Elsewhere the patch is left selected.
  async function copy(sizing, button) {
    const done = await navigator.clipboard?.writeText(sizing.patch).then(() => true, () => false);
    if (!done) getSelection().selectAllChildren(button.previousSibling);
    copied = { key: keyOf(sizing), text: done ? "Copied" : "Selected" };
    redraw();
  }

  const patch = (sizing) => h("li", { key: keyOf(sizing) },
    h("div", null, workload(sizing), quiet(` · ${container(sizing)}`)),
    h("pre", null, sizing.patch),
    h("button", { onclick: (event) => copy(sizing, event.target), "aria-live": "polite" }, copied?.key === keyOf(sizing) ? copied.text : "Copy"));

  return {
    period: 15_000,
    title: () => "Advice",
    follow() {}, // usage changes with no event
    async load(signal) {
      const { queue, window, after } = route().params;
      if (!queues) queues = new Set((await getAll("queues", {}, signal)).map((q) => q.name));
      try {
        report = await get("advice", { queue, window, after, limit: pageSize }, signal);
      } catch (error) {
        if (error.status !== 422 || !after) throw error;
        goWithoutHistory({ after: "" }); // the report that this page belongs to has expired, so go back to the first page
        return;
      }
      for (const item of report.items ?? []) queues.add(item.queue);
    },
    draw() {
      const { params } = route();
      const top = heading("Advice", filters(params, queues ?? [], report?.suggestedWindow));
      if (!report) return [top, loading()];
      const items = report.items ?? [];
      const patched = [...new Map(items.filter((s) => s.patch).map((s) => [`${s.queue}/${s.namespace}/${s.workload} ${s.patch}`, s])).values()];
      const cards = [chart(items, report.next, params), idle(report.idleGPUs ?? [], report.totalIdleGPUs)];
      if (report.idleGPUs?.length) cards.reverse(); // idle GPUs come first
      return [
        top,
        verdict(report),
        ...cards,
        patched.length > 0 && card("Patches", quiet("Muster changes no workload"), h("ul", { class: "patches" }, patched.map(patch))),
      ];
    },
  };
}

const keyOf = (s) => [s.cluster, s.queue, s.namespace, s.kind, s.workload, s.container, s.shape, s.resource].join("/");
const container = (s) => (s.examplePod ? `${s.container} (as in ${s.examplePod})` : s.container);
const lacksPatch = (s) => s.finding !== "well-sized" && !s.patch;
const workload = (owner) => [quiet(`${owner.kind === "Gang" ? owner.queue : owner.namespace}/`), h("bdi", null, owner.workload)];

function filters(params, queues, suggested) {
  const offered = [...new Set([...windows, suggested, params.window])].filter(Boolean).map((window) => [window, window]);
  return h("div", { class: "controls end" },
    nameFilter("Queue", params.queue, queues, (queue) => go({ queue, after: "" })),
    select("Window", params.window ?? "", [["", "Default"], ...offered], (window) => go({ window, after: "" })));
}

function verdict(report) {
  const covered = report.coverage > 0 && report.coverage < 0.01 ? "under 1%" : percent(Math.floor(100 * report.coverage) / 100);
  return h("div", { key: "verdict", class: "callout", "data-state": report.verdict },
    card(verdicts.get(report.verdict) ?? report.verdict, badge(report.verdict),
      h("p", { class: "message" }, report.message),
      h("p", { class: "note" }, `Data covers ${covered} of the ${report.window} up to ${clock(report.at)}.`)));
}

const lengths = (s) => [s.requested, s.peak, s.p95, s.recommended].map(quantity);

function bars(s, items) {
  const [requested, peak, p95, mark] = lengths(s);
  const most = Math.max(...items.filter((other) => other.resource === s.resource).flatMap(lengths));
  return bar({ peak: peak / most, fill: p95 / most, requested: requested / most, mark: mark / most });
}

function figure(name, field, more = "") {
  return { name, class: `number ${more}`, cell: (s) => h("span", { "data-name": name }, amount(s.resource, s[field])) };
}

const sizingColumns = (items) => [
  { name: "Workload", class: "name", cell: (s) => [workload(s), h("small", null, `${s.kind} · ${container(s)} × ${number(s.replicas)}`)] },
  { name: "Resource", cell: (s) => resourceName(s.resource) },
  { name: "Finding", cell: (s) => badge(s.finding) },
  { name: "For one replica", class: "grow sizing", cell: (s) => bars(s, items) },
  figure("Requested", "requested"),
  figure("p95", "p95"),
  figure("Peak", "peak"),
  figure("Recommended", "recommended"),
  figure("Unused in all", "unused", "wide"),
  { name: "Measured", class: "number", cell: (s) => h("span", { "data-name": "Measured" }, duration(s.measuredSeconds)) },
];

function chart(items, next, params) {
  return card("Requested against used", barKey({ requested: "Requested", fill: "p95", peak: "Peak", mark: "Recommended" }),
    items.length
      ? h("div", { class: "sizings" }, table("Requests and usage", sizingColumns(items), items, keyOf))
      : empty("No usage in this window", "It comes from Prometheus, or from the members of a local cluster."),
    items.some(lacksPatch) && h("p", { class: "note" }, "A long-lived workload gets no patch until it has been measured for an hour."),
    (items.length > 0 || params.after) && pager("Largest waste first. On this page, the rows of one resource share a scale.", [
      ["First", params.after && hrefWith({ after: "" })],
      ["Next", next && hrefWith({ after: next })],
    ]));
}

const idleColumns = [
  { name: "Workload", class: "name", cell: (g) => [workload(g), h("small", null, `${g.kind} · ${g.pod}`)] },
  { name: "Idle for", class: "number", cell: (g) => time(g.idleSince, `${g.atLeast ? "at least " : ""}${duration(g.idleSeconds)}`) },
  { name: "Node", class: "tight", cell: (g) => g.node },
  { name: "Model", class: "wide tight", cell: (g) => g.model },
  { name: "GPU", class: "wide grow", cell: (g) => h("code", null, g.gpu) },
];

function idle(gpus, total) {
  return card("Idle GPUs", gpus.length > 0 && quiet(`${count(total, "GPU")} held and not used`), gpus.length
    ? table("Idle GPUs", idleColumns, gpus, (g) => `${g.gpu} ${g.namespace}/${g.pod}`)
    : h("p", { class: "note" }, "None was found. GPU usage comes from the DCGM exporter, through Prometheus."));
}
