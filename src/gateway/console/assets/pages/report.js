import { download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, duration, NOTHING, number, words } from "../lib/format.js";
import { act } from "../ui/notice.js";
import { button, callout, empty, field, heading, loaded, panel, stats, tenantFilter } from "../ui/parts.js";
import { table } from "../ui/table.js";

const MONEY = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 });

/** @type {Page} */
export function reportPage(context) {
  const { tenant, month = new Date().toISOString().slice(0, 7) } = context.query;
  const report = context.watch("report", { tenant, month }, 60);
  const save = () => act(context, "download the report", () => download("report/csv", { tenant, month }, `report-${month}.csv`));
  return () => [
    heading("Cost and waits", button("Download CSV", save)),
    tenantFilter(context, field("Month, in UTC", h("input", { name: "month", type: "month", defaultValue: month }))),
    loaded(report, ({ tenants, total }) => tenants.length === 0
      ? empty("Nothing in this month", "Incidents and calls are counted here by tenant.")
      : [summary(total), panel("By tenant", tenantTable(tenants))]),
  ];
}

/** @param {Schemas["TenantReport"]} total */
function summary(total) {
  return panel("Total",
    total.unpriced_tokens > 0 && callout("warning", `${compact(total.unpriced_tokens)} tokens are not in the cost. Set spec.price on their TriageModel.`),
    stats([
      ["Incidents", number(total.incidents)],
      ["Calls", number(total.calls)],
      ["Tokens", compact(total.input_tokens + total.output_tokens)],
      ["Cost", MONEY.format(Number(total.cost))],
    ]),
    total.waits.length > 0 && table(total.waits, ({ severity }) => severity, [
      { title: "Wait for a verdict", kind: "main", cell: ({ severity }) => words(severity) },
      { title: "Verdicts", kind: "number", cell: ({ verdicts }) => number(verdicts) },
      { title: "Median", kind: "number", cell: ({ p50_seconds }) => duration(p50_seconds) },
      { title: "95th percentile", kind: "number", cell: ({ p95_seconds }) => duration(p95_seconds) },
    ]));
}

/** @param {Schemas["TenantReport"][]} tenants */
function tenantTable(tenants) {
  return table(tenants, ({ tenant }) => tenant ?? "", [
    { title: "Tenant", kind: "main", cell: ({ tenant }) => tenant || "(canaries and evaluations)" },
    { title: "Incidents", kind: "number", cell: (row) => number(row.incidents) },
    { title: "True positive", kind: "number", cell: (row) => number(row.true_positive) },
    { title: "Cleared", kind: "number", cell: (row) => number(row.false_positive + row.benign) },
    { title: "Needs review", kind: "number", cell: (row) => number(row.needs_review) },
    { title: "Slowest 95th percentile", kind: "number", cell: ({ waits }) => waits.length > 0 ? duration(Math.max(...waits.map((wait) => wait.p95_seconds))) : NOTHING },
    { title: "Tokens", kind: "number", cell: (row) => compact(row.input_tokens + row.output_tokens) },
    { title: "Cost", kind: "number", cell: (row) => MONEY.format(Number(row.cost)) },
  ]);
}
