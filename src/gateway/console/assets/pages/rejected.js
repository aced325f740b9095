import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { empty, exactText, heading, loaded, muted, pager, time } from "../ui/parts.js";

/** @type {Page} */
export function rejectedPage(context) {
  const list = context.watch("rejected", { cursor: context.query.cursor }, 30);
  return () => [
    heading("Rejected records"),
    loaded(list, ({ rejected, next_cursor }) => [
      rejected.length > 0
        ? h("section", { class: "panel" },
          h("p", { class: "muted" }, "These could not be read as alerts. Mend them at the source and send them again."),
          h("div", { class: "records" }, rejected.map(entry)))
        : empty("Nothing was rejected", "A record that cannot be read as an alert is kept here, with the reason."),
      pager(context, next_cursor),
    ]),
  ];
}

/** @param {RejectedRecord} record */
function entry({ id, tenant, source, line, reason, text, rejected_at }) {
  const origin = [tenant, source, `line ${number(line)}`].filter(Boolean).join(" · ");
  return exactText([time(rejected_at), h("span", { class: "title" }, reason), muted(origin)], text, { "data-key": id });
}
