import { h } from "../../lib/dom.js";
import { duration, number, words } from "../../lib/format.js";
import { severity } from "../../ui/badges.js";
import { exactText, muted, panel, time } from "../../ui/parts.js";
import { table } from "../../ui/table.js";

/** @param {IncidentDetail} incident */
export function evidencePanel({ alerts, alert_count }) {
  return panel("Evidence",
    alerts.length < alert_count && h("p", { class: "muted" }, `The first ${number(alerts.length)} of ${number(alert_count)} alerts.`),
    h("div", { class: "records" }, alerts.map((alert) => exactText(
      [time(alert.event_time), severity(alert.severity), h("span", { class: "title" }, alert.title), muted(`${alert.format} · ${alert.rule}`)],
      JSON.stringify(alert.original, null, 2),
      { open: alerts.length === 1 }))));
}

/** @param {Attempt[]} attempts */
export function attemptsPanel(attempts) {
  return attempts.length > 0 && panel("Attempts", table(attempts, ({ at }) => at, [
    { title: "When", cell: ({ at }) => time(at) },
    { title: "Outcome", kind: "main", cell: ({ outcome, message }) => [words(outcome), message && muted(` · ${message}`)] },
    { title: "Took", kind: "number", cell: ({ seconds }) => duration(seconds) },
  ]));
}
