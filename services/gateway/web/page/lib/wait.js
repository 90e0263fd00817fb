// Waits that end early when their signal is aborted.

export function sleep(ms, signal) {
  return until(AbortSignal.timeout(Math.ceil(ms)), "abort", signal);
}

// untilVisible returns once the tab is visible.
export async function untilVisible(signal) {
  while (document.hidden && !signal.aborted) await until(document, "visibilitychange", signal);
}

function until(target, event, signal) {
  return new Promise((resolve) => {
    const done = () => {
      target.removeEventListener(event, done);
      signal.removeEventListener("abort", done);
      resolve();
    };
    target.addEventListener(event, done);
    signal.addEventListener("abort", done);
    if (signal.aborted) done();
  });
}
