// Server-sent events, read with fetch because EventSource cannot send a header.
import { request } from "./api.js";
import { sleep, untilVisible } from "./wait.js";

// follow reads until its signal is aborted, and resumes after a break. It holds no
// connection while the tab is hidden. onChange is called when a connection opens or breaks.
// With skipWhileHidden, the events that came while the tab was hidden are not read.
export async function follow(params, signal, { onData, onChange, skipWhileHidden = false }) {
  let lastID = "";
  let failures = 0;
  while (true) {
    await untilVisible(signal);
    if (signal.aborted) return;
    const hidden = new AbortController();
    const hide = () => hidden.abort();
    document.addEventListener("visibilitychange", hide);
    try {
      const headers = lastID ? { "Last-Event-ID": lastID } : {};
      const response = await request("events", params, AbortSignal.any([signal, hidden.signal]), headers);
      if (response.status === 204) return; // a gang's final event was read
      failures = 0;
      onChange();
      await read(response.body, (id, data) => {
        lastID = id;
        if (data) onData(data);
      });
    } catch (error) {
      failures++; // the error is not shown, since the view's own load reports what is wrong
      if (error.status === 410) {
        if (!lastID) return; // a gang's events have expired
        lastID = "";
      }
    } finally {
      document.removeEventListener("visibilitychange", hide);
    }
    if (!hidden.signal.aborted) {
      onChange();
      await sleep(Math.min(500 * 2 ** failures, 8000), signal);
    } else if (skipWhileHidden) {
      lastID = "";
    }
  }
}

// onAnyEvent calls back whenever something may have changed. It parses no event, since the view just loads again.
export function onAnyEvent(signal, callback) {
  return follow({}, signal, { onData: callback, onChange: callback, skipWhileHidden: true });
}

async function read(body, onEvent) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let id = "";
  let data = "";
  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id:")) id = line.slice(3).trim();
      else if (line.startsWith("data:")) data += line.slice(5);
      else if (line === "" && id) {
        onEvent(id, data);
        data = "";
      }
    }
  }
}
