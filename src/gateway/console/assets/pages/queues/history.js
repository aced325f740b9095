import { messageOf } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { chart } from "../../ui/chart.js";
import { button } from "../../ui/parts.js";

/** @typedef {Schemas["Point"]} HistoryPoint */
/** @typedef {Schemas["History"]} QueueHistory */

const QUEUES_CHARTED_UNASKED = 6;
const HOUR_MS = 3_600_000;
const SHORTEST_SPAN_MS = 120_000;
const MISSED_STEPS_IN_A_GAP = 3;

/** @type {[title: string, series: string, measure: Exclude<keyof HistoryPoint, "at">][]} */
const CHARTS = [
  ["Waiting", "series-0", "waiting"],
  ["Replicas", "series-2", "replicas"],
  ["Verdicts/min", "series-1", "rate_per_minute"],
  ["429s/min", "series-3", "throttled_per_minute"],
];

/**
 * Returns the function that draws one queue's charts. All of them share a time axis and a cursor.
 * @param {PageContext} context
 * @param {number} hours
 */
export function historyCharts(context, hours) {
  const history = context.watch("history", (last) => ({ hours: hoursWorthAsking(last, hours) }), 10);
  /** @type {Set<string>} */
  const askedFor = new Set();
  /** @type {number | null} */
  let cursor = null;

  /** @param {number | null} time */
  function point(time) {
    cursor = time;
    context.redraw();
  }

  /** @param {Queue} queue @param {number} rank */
  return (queue, rank) => {
    if (rank >= QUEUES_CHARTED_UNASKED && !askedFor.has(queue.name)) {
      return button("Show charts", () => askedFor.add(queue.name) && point(null), { class: "quiet" });
    }
    if (!history.data && history.error) return h("p", { class: "muted", key: "charts" }, `No charts. ${messageOf(history.error)}`);
    const { queues = [], step_seconds = 0 } = history.data ?? {};
    const axis = { ...span(queues, hours), gap: 1000 * step_seconds * MISSED_STEPS_IN_A_GAP, cursor, point };
    const points = queues.find(({ name }) => name === queue.name)?.points ?? [];
    /** @type {Partial<HistoryPoint>} */
    const present = { waiting: queue.waiting, replicas: queue.replicas };
    return h("div", { class: "charts" }, CHARTS.map(([title, series, measure]) => {
      const samples = points.map((each) => ({ at: Date.parse(each.at), value: each[measure] })).filter(({ at }) => at >= axis.from);
      // A count ends on its present figure, in step with the number above it; a rate on its last step.
      const value = present[measure] ?? samples.at(-1)?.value ?? 0;
      return chart(title, series, [...samples, { at: axis.to, value }], axis);
    }));
  };
}

/**
 * The last `hours`, or as much of them as has been recorded. The browser's clock may be behind the database's.
 * @param {QueueHistory["queues"]} queues
 * @param {number} hours
 */
function span(queues, hours) {
  const ends = queues.flatMap(({ points }) => [points[0], points.at(-1)]).flatMap((each) => (each ? Date.parse(each.at) : []));
  const to = Math.max(Date.now(), ...ends);
  return { from: Math.max(to - hours * HOUR_MS, Math.min(to - SHORTEST_SPAN_MS, ...ends)), to };
}

/**
 * A reply has a fixed number of points, so a young installation asks for less time and gets finer ones.
 * @param {QueueHistory | undefined} last
 * @param {number} hours
 */
function hoursWorthAsking(last, hours) {
  if (!last) return hours;
  const { from, to } = span(last.queues, hours);
  return Math.min(hours, (2 * (to - from)) / HOUR_MS).toFixed(2);
}
