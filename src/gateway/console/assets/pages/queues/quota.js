import { h } from "../../lib/dom.js";
import { compact, sum } from "../../lib/format.js";
import { bar, empty, muted, prose, seriesClass } from "../../ui/parts.js";

/** @type {[title: string, use: Exclude<keyof Schemas["QueueUse"], "queue">, limit: keyof Model["limits"]][]} */
const MEASURES = [
  ["Calls at once", "in_flight", "concurrency"],
  ["Requests/min", "requests_per_minute", "requests_per_minute"],
  ["Tokens/min", "tokens_per_minute", "tokens_per_minute"],
];

/** @param {Model[]} models */
export function quotaUse(models) {
  if (models.length === 0) return empty("No models", "Apply the TriageModel that the queues name.");
  return models.map((model) => h("div", { class: "table quota", key: model.name }, h("table", {},
    h("caption", {}, h("strong", {}, model.name), " ", muted(model.model, " · ", spending(model), model.outage && prose(` · Out: ${model.outage}`))),
    h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "Queue"), MEASURES.map(([title]) => h("th", { scope: "col", class: "number" }, title)))),
    h("tbody", {}, model.queues.map((use, index) => h("tr", {},
      h("td", { class: "main" }, h("span", { class: `swatch ${seriesClass(index)}` }), use.queue),
      MEASURES.map(([title, measure]) => h("td", { class: "number", "data-title": title }, compact(use[measure])))))),
    h("tfoot", {}, h("tr", {}, h("td", { class: "main" }, "Total / limit"), MEASURES.map((measure) => total(model, measure)))))));
}

/** @param {Model} model */
function spending({ tokens_today, limits: { tokens_per_day: cap } }) {
  return `${compact(tokens_today)}${cap === null ? "" : ` of ${compact(cap)}`} tokens today`;
}

/** @param {Model} model @param {typeof MEASURES[number]} measure */
function total(model, [title, measure, limitName]) {
  const declared = model.limits[limitName] ?? Infinity;
  const learned = (limitName === "concurrency" && model.learned_concurrency) || Infinity;
  const limit = Math.min(declared, learned);
  const used = h("strong", {}, compact(sum(model.queues, (use) => use[measure])));
  return h("td", { class: "number", "data-title": title }, used, limit === Infinity
    ? muted(" / none")
    : [muted(` / ${compact(limit)}`, learned < declared && " learned"), bar(model.queues.map((use) => use[measure]), limit)]);
}
