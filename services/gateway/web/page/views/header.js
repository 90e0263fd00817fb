// The bar at the top: the views, whether the page is live, and the theme.
import { h } from "../lib/dom.js";
import { select } from "../lib/parts.js";
import { href, route } from "../lib/route.js";

const sections = { queues: "Queues", gangs: "Gangs", nodes: "Nodes", advice: "Advice" };
const statuses = { live: "Live", paused: "Paused", offline: "Offline", failing: "Error" };
const themes = [["system", "System"], ["light", "Light"], ["dark", "Dark"]];

export function header({ status, togglePause, redraw }) {
  const { dataset } = document.documentElement;
  const setTheme = (theme) => {
    dataset.theme = theme;
    localStorage.setItem("muster.theme", theme);
    redraw();
  };
  return [
    h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 18, height: 18 }), "Muster"),
    status && h("nav", { "aria-label": "Views" }, Object.entries(sections).map(([section, name]) =>
      h("a", { href: href(section), "aria-current": route().section === section && "page" }, name))),
    h("div", { class: "tools" },
      status && h("span", { id: "status", role: "status", "data-status": status }, statuses[status]),
      status && h("button", { id: "pause", onclick: togglePause }, status === "paused" ? "Resume" : "Pause"),
      select("Theme", dataset.theme, themes, setTheme)),
  ];
}
