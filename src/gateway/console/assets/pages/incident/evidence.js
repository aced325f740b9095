import { h } from "../../lib/dom.js";
import { duration, number, plural, words } from "../../lib/format.js";
import { SEVERITIES, severity } from "../../ui/badges.js";
import { exactText, muted, panel, time } from "../../ui/parts.js";
import { table } from "../../ui/table.js";

/** @param {IncidentDetail} incident */
export function evidencePanel({ alerts, alert_count }) {
  return panel("Evidence",
    alerts.length < alert_count && h("p", { class: "muted" }, `${number(alerts.length)} of ${number(alert_count)} alerts, the gravest of each rule first.`),
    h("div", { class: "records" }, byRule(alerts).map((group) => group.length > 1 ? repeats(group) : group.map((alert) => entry(alert, alerts.length === 1)))));
}

/** The gravest rule first, so that one rule's repeats cannot bury another. @param {Alert[]} alerts */
function byRule(alerts) {
  const gravestFirst = alerts.toSorted((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
  return [...Map.groupBy(gravestFirst, ({ rule }) => rule).values()];
}

/** @param {Alert[]} group */
function repeats(group) {
  return h("details", { "data-key": group[0]?.rule },
    h("summary", {}, group.slice(0, 1).map(describe), h("span", { class: "badge plain" }, plural(group.length, "alert"))),
    group.map((alert) => entry(alert, false)));
}

/** @param {Alert} alert @param {boolean} open */
function entry(alert, open) {
  return exactText(describe(alert), JSON.stringify(alert.original, null, 2), { open, "data-key": alert.id });
}

/** @param {Alert} alert */
function describe(alert) {
  return [time(alert.event_time), severity(alert.severity), h("span", { class: "title" }, alert.title), muted(`${alert.format} · ${alert.rule}`)];
}

/** @param {Attempt[]} attempts */
export function attemptsPanel(attempts) {
  return attempts.length > 0 && panel("Attempts", table(attempts, ({ at }) => at, [
    { title: "When", cell: ({ at }) => time(at) },
    { title: "Outcome", kind: "main", cell: ({ outcome, message }) => [words(outcome), message && muted(` · ${message}`)] },
    { title: "Took", kind: "number", cell: ({ seconds }) => duration(seconds) },
  ]));
}
