// Questions to the HTTP API.
import { token } from "./token.js";

export class Problem extends Error {
  // The status is 0 if no answer came.
  constructor(message, status) {
    super(message);
    this.status = status;
    this.offline = status === 0;
  }
}

const requestTimeout = 60_000;
const unreachable = () => new Problem("Muster does not answer. The page keeps trying.", 0);

// queryString leaves out what is empty.
export function queryString(params) {
  const text = String(new URLSearchParams(Object.entries(params).filter(([, value]) => (value ?? "") !== "")));
  return text && `?${text}`;
}

export async function request(path, params, signal, headers = {}) {
  const url = new URL(`api/v1/${path}${queryString(params)}`, location.origin + location.pathname);
  const sent = token.value;
  const response = await fetch(url, {
    signal,
    credentials: "omit",
    cache: "no-store",
    headers: { ...headers, Authorization: `Bearer ${sent}` },
  }).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  if (response.status === 401) token.refuse(sent);
  const body = await response.json().catch(() => ({})); // a proxy's error is not JSON
  throw new Problem(body.detail ?? `The server answered ${response.status} ${response.statusText}.`, response.status);
}

export async function get(path, params, signal) {
  const response = await request(path, params, AbortSignal.any([signal, AbortSignal.timeout(requestTimeout)]));
  return response.json().catch(() => Promise.reject(unreachable()));
}

// getAll returns the items of every page.
export async function getAll(path, params, signal) {
  let items = [];
  let after = "";
  do {
    const page = await get(path, { ...params, after }, signal);
    items = items.concat(page.items);
    after = page.next;
  } while (after);
  return items;
}
