const RETRY_SECONDS = 3;

/**
 * Loads something again and again until `signal` aborts. A hidden tab asks nothing of the gateway.
 * @template T
 * @param {(last?: T) => Promise<T>} load
 * @param {number | ((last?: T) => number)} seconds How long to wait after a reply.
 * @param {() => void} changed
 * @param {AbortSignal} signal
 */
export function keepLoading(load, seconds, changed, signal) {
  /** @type {Live<T>} */
  const live = { refresh };
  let latestRequest = 0;
  let timer = 0;

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const request = ++latestRequest;
    const outcome = await load(live.data).then(
      (data) => ({ data, error: undefined, loadedAt: Date.now() }),
      (error) => ({ error }),
    );
    // A slow reply from before a change must not replace the one from after it.
    if (signal.aborted || request !== latestRequest) return;
    Object.assign(live, outcome);
    const usualWait = typeof seconds === "number" ? seconds : seconds(live.data);
    timer = window.setTimeout(refreshIfVisible, 1000 * (live.error ? RETRY_SECONDS : usualWait));
    changed();
  }

  function refreshIfVisible() {
    if (!document.hidden) void refresh();
  }

  document.addEventListener("visibilitychange", refreshIfVisible, { signal });
  void refresh();
  return live;
}
