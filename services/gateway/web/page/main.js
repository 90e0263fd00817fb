// Opens the view that the address names, and keeps it fresh.
//
// A view is a function of { id, signal, redraw, refreshSoon, paused }, whose signal is aborted when the view closes. It returns:
//   title()       the tab's title
//   load(signal)  fetches what it shows; never called twice at once
//   draw()        describes what it shows, before the first load too
//   follow()      optional: reads the events that concern it, in place of all events
//   period        optional: milliseconds between loads when no event comes
import { token } from "./lib/token.js";
import { h, render } from "./lib/dom.js";
import { clock } from "./lib/format.js";
import { Refresher } from "./lib/refresher.js";
import { route } from "./lib/route.js";
import { onAnyEvent } from "./lib/stream.js";
import { advice } from "./views/advice.js";
import { gang } from "./views/gang.js";
import { gangs } from "./views/gangs.js";
import { header } from "./views/header.js";
import { missing } from "./views/missing.js";
import { nodes } from "./views/nodes.js";
import { queues } from "./views/queues.js";
import { signIn } from "./views/signin.js";

const views = new Map(Object.entries({ queues, gangs, nodes, advice }));
const main = document.getElementById("main");

// The open view: { path, after, view, lifetime, refresher, error, loaded }. It is null with no token.
let current = null;
let paused = false;
let frame = 0;

function redraw() {
  if (!frame) frame = requestAnimationFrame(draw);
}

function draw() {
  cancelAnimationFrame(frame);
  frame = 0;
  document.title = `${current?.view.title() ?? "Sign in"} · Muster`;
  render(document.getElementById("header"), header({ status: status(), togglePause, redraw }));
  render(main, current
    ? h("div", { key: current.path }, current.error && problem(current), current.view.draw())
    : signIn());
}

function status() {
  if (!current) return null;
  if (paused) return "paused";
  if (current.error?.offline) return "offline";
  return current.error ? "failing" : "live";
}

function problem({ error, loaded }) {
  return h("p", { key: "problem", class: "problem", role: "alert" },
    error.message,
    loaded && h("span", { class: "quiet" }, ` What is shown is from ${clock(loaded)}.`));
}

function togglePause() {
  paused = !paused;
  current.refresher.pause(paused);
  draw();
}

function open({ section, id, path, params }) {
  const lifetime = new AbortController();
  const opened = { path, after: params.after, lifetime };
  const refreshSoon = () => opened.refresher.refreshSoon();
  const make = section === "gangs" && id ? gang : views.get(section) ?? missing;
  opened.view = make({ id, signal: lifetime.signal, redraw, refreshSoon, paused: () => paused });
  opened.refresher = new Refresher(opened.view, lifetime.signal, (error) => {
    opened.error = error;
    if (!error) opened.loaded = new Date();
    redraw();
  });
  if (opened.view.follow) opened.view.follow();
  else onAnyEvent(lifetime.signal, refreshSoon);
  return opened;
}

function navigate() {
  token.takeFromAddress();
  const here = route();
  if (token.value && current?.path === here.path) {
    if (current.after !== here.params.after) scrollTo(0, 0); // another page of a list
    current.after = here.params.after;
    current.refresher.reload();
    draw();
    return;
  }
  const replacesView = main.hasChildNodes();
  current?.lifetime.abort();
  paused = false;
  current = token.value ? open(here) : null;
  draw();
  if (replacesView) {
    (main.querySelector("#token") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

document.getElementById("skip").addEventListener("click", (event) => {
  event.preventDefault(); // the fragment names the view
  main.focus();
});
addEventListener("hashchange", navigate);
addEventListener("online", () => current?.refresher.reload());
token.onChange = navigate;
navigate();
