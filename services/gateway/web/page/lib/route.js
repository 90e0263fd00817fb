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

export function go(changes) {
  location.hash = hrefWith(changes);
}

// amend is go with no step for Back, for a change such as one typed letter.
export function amend(changes) {
  history.replaceState(null, "", hrefWith(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
