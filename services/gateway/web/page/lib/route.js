// The address's fragment holds all that a view shows: #/SECTION[/GANG][?PARAMS].
import { queryString } from "./api.js";

export function route() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [section, ...rest] = path.split("/");
  const id = rest.join("/");
  return { path: path || "queues", section: section || "queues", id, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(path, params = {}) {
  return `#/${path}${queryString(params)}`;
}

// hrefWith is the open view's address, with some parameters changed.
export function hrefWith(changes) {
  const { path, params } = route();
  return href(path, { ...params, ...changes });
}

// go changes some parameters of the open view.
export function go(changes) {
  location.hash = hrefWith(changes);
}

// goWithoutHistory is like go, but adds no entry to the browser's history. It suits a change such as one typed letter.
export function goWithoutHistory(changes) {
  history.replaceState(null, "", hrefWith(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
