import { h } from "../../lib/dom.js";
import { duration, number, words } from "../../lib/format.js";
import { severity } from "../../ui/badges.js";
import { muted, panel, time } from "../../ui/parts.js";
import { table } from "../../ui/table.js";

/** Text to be read exactly, folded under a summary. @param {Child} summary @param {string} text @param {boolean} [open] */
export function exactText(summary, text, open = false) {
  return h("details", { open }, h("summary", {}, summary), h("pre", { tabindex: 0 }, text));
}

/** @param {unknown} value */
function json(value) {
  return JSON.stringify(value, null, 2);
}

/** @param {IncidentDetail} incident */
export function evidencePanel({ alerts, alert_count, payload }) {
  return panel("Evidence",
    payload !== null && exactText("Payload", json(payload), true),
    alerts.length < alert_count && h("p", { class: "muted" }, `The first ${number(alerts.length)} of ${number(alert_count)} alerts.`),
    h("div", { class: "alerts" }, alerts.map((alert) => exactText(
      [time(alert.event_time), severity(alert.severity), h("span", { class: "title" }, alert.title), muted(`${alert.format} · ${alert.rule}`)],
      json(alert.original),
      alerts.length === 1))));
}

/** @param {Attempt[]} attempts */
export function attemptsPanel(attempts) {
  return attempts.length > 0 && panel("Attempts", table(attempts, ({ at }) => at, [
    { title: "When", cell: ({ at }) => time(at) },
    { title: "Outcome", kind: "main", cell: ({ outcome, message }) => [words(outcome), message && muted(` · ${message}`)] },
    { title: "Took", kind: "number", cell: ({ seconds }) => duration(seconds) },
  ]));
}
