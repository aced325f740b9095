import { href } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { NOTHING, words } from "../lib/format.js";
import { empty, heading, loaded, pager, time } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @type {Page} */
export function actionsPage(context) {
  const log = context.watch("actions", { cursor: context.query.cursor }, 10);
  return () => [
    heading("Action log"),
    loaded(log, ({ actions, next_cursor }) => [
      actions.length > 0
        ? h("section", { class: "panel" }, actionTable(context.me, actions))
        : empty("No actions yet", "Valve changes, pauses, connected tenants and reviews are listed here with who made them."),
      pager(context, next_cursor),
    ]),
  ];
}

/** @param {Me} me @param {Schemas["LoggedAction"][]} actions */
function actionTable(me, actions) {
  return table(actions, ({ id }) => id, [
    { title: "When", cell: ({ at }) => time(at) },
    { title: "Who", kind: "name", cell: ({ actor }) => actor },
    { title: "Action", cell: ({ action }) => words(action) },
    { title: "On", kind: "name", cell: target },
    me.tenant === null && { title: "Tenant", kind: "name", cell: ({ tenant }) => tenant ?? NOTHING },
    { title: "Detail", kind: "main", cell: ({ detail }) => detail },
  ]);
}

/** @param {Schemas["LoggedAction"]} action */
function target({ action, target }) {
  const incident = ["review", "retriage"].includes(action) && /\d+/.exec(target)?.[0];
  return incident ? h("a", { class: "row-link", href: href(`incidents/${incident}`) }, `Incident ${incident}`) : target;
}
