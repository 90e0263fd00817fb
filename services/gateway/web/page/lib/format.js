// Numbers, times and users' text, as the page writes them.

const controls = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

// printable shows control characters as escapes, so that no text can hide or reorder another.
export function printable(text) {
  return text.replace(controls, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const fine = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const clocks = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export const number = (n) => numbers.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part) => (part > 0 && part < 0.005 ? "<1%" : `${Math.round(100 * part)}%`);
export const date = (time) => dates.format(new Date(time));
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

// clock writes a time, without the date if that is today.
export function clock(time) {
  return new Date(time).toDateString() === new Date().toDateString() ? clocks.format(new Date(time)) : date(time);
}

export function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  const two = (large, a, small, b) => `${Math.floor(large)}${a}${Math.floor(small) ? ` ${Math.floor(small)}${b}` : ""}`;
  if (s < 60) return `${s}s`;
  if (s < 3600) return two(s / 60, "m", s % 60, "s");
  if (s < 86400) return two(s / 3600, "h", (s % 3600) / 60, "m");
  return two(s / 86400, "d", (s % 86400) / 3600, "h");
}

// between is the duration from one time to another, or to the present if there is no second time.
export function between(from, to) {
  return duration(((to ? new Date(to) : Date.now()) - new Date(from)) / 1000);
}

export function due(time) {
  return new Date(time) > Date.now() ? `in ${between(Date.now(), time)}` : "now";
}

const scales = {
  n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18,
  Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60,
};

// quantity is the value of a Kubernetes quantity, such as 500m or 16Gi.
export function quantity(text) {
  return text ? parseFloat(text) * (scales[text.match(/[a-zA-Z]*$/)[0]] ?? 1) : 0;
}

export function amount(resource, text) {
  const value = quantity(text);
  const unit = /memory|storage|hugepages/.test(resource) && ["Pi", "Ti", "Gi", "Mi", "Ki"].find((u) => value >= scales[u]);
  if (unit) return `${number(value / scales[unit])} ${unit}B`;
  return value < 10 ? fine.format(value) : number(value);
}

const resourceNames = new Map([["cpu", "CPU"], ["memory", "Memory"], ["nvidia.com/gpu", "GPU"], ["pods", "Pods"]]);

export const resourceName = (resource) => resourceNames.get(resource) ?? resource;
export const size = (gang) => (gang.min === gang.size ? number(gang.size) : `${number(gang.size)} (min ${number(gang.min)})`);
