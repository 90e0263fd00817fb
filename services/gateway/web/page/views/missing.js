// An address that names no view.
import { h } from "../lib/dom.js";
import { empty, heading } from "../lib/parts.js";
import { href } from "../lib/route.js";

export function missing() {
  return {
    title: () => "Not found",
    async load() {},
    follow() {},
    draw: () => [heading("Not found"), empty("There is no such view", h("a", { href: href("queues") }, "See the queues"))],
  };
}
