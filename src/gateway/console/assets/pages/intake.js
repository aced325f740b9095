import { messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, words } from "../lib/format.js";
import { empty, exactText, heading, loaded, muted, pager, panel, prose, tenantFilter, time } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @type {Page} */
export function intakePage(context) {
  const { tenant, cursor } = context.query;
  const list = context.watch("rejected", { tenant, cursor }, 30);
  const fields = context.watch("unread", { tenant }, 30);
  return () => [
    heading("Intake"),
    tenantFilter(context),
    panel("Fields that could not be read", loaded(fields, ({ unread }) => unread.length > 0
      ? unreadTable(unread)
      : empty("Every field was read", "An alert whose time, severity, rule or entity cannot be read shows here for a week."))),
    panel("Rejected records", loaded(list, ({ rejected }) => rejected.length > 0
      ? [muted("These could not be read as alerts. Mend them at the source and send them again."), h("div", { class: "records" }, rejected.map(entry))]
      : empty("Nothing was rejected", "A record that cannot be read as an alert is kept here, with the reason."))),
    pager(context, list.data?.next_cursor ?? null),
  ];
}

/** @param {Schemas["UnreadField"][]} unread */
function unreadTable(unread) {
  return table(unread, (row) => JSON.stringify([row.tenant, row.source, row.format, row.field]), [
    { title: "Field", cell: ({ field }) => words(field) },
    { title: "What to do", kind: "main", cell: ({ message }) => prose(messageOf(message)) },
    { title: "Tenant", kind: "name", cell: ({ tenant }) => tenant },
    { title: "Source", kind: "name", cell: ({ source }) => source },
    { title: "Alerts", kind: "number", cell: ({ alerts }) => number(alerts) },
    { title: "Last", kind: "number", cell: ({ last_at }) => time(last_at) },
  ]);
}

/** @param {Schemas["RejectedRow"]} record */
function entry({ id, tenant, source, line, reason, text, rejected_at }) {
  const origin = [tenant, source, `line ${number(line)}`].filter(Boolean).join(" · ");
  return exactText([time(rejected_at), h("span", { class: "title" }, reason), muted(origin)], text, { key: id });
}
