import { href } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { number, plural } from "../../lib/format.js";
import { outcome, severity, VERDICTS } from "../../ui/badges.js";
import { button, empty, heading, loaded, muted, pager, tabs, time } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { filterForm, filtersIn, labelled } from "./filters.js";
import { rememberList } from "./trail.js";

/** @type {Page} */
export function incidentsPage(context) {
  const { me, query } = context;
  const filters = filtersIn(query);
  const list = context.watch("incidents", { ...filters, cursor: query.cursor }, 5);
  /** @type {Incident[]} */
  let shown = [];

  /**
   * Rows do not move while someone is pointing at them or stepping through them.
   * @param {Incident[]} latest
   * @returns {number} How many new ones are kept back.
   */
  function takeIn(latest) {
    const inUse = shown.length > 0 && document.querySelector("tbody:hover, tbody:focus-within");
    shown = inUse ? shown.map((old) => latest.find(({ id }) => id === old.id) ?? old) : latest;
    rememberList(query, shown);
    return latest.filter((incident) => !shown.includes(incident)).length;
  }

  function showNew() {
    shown = [];
    context.redraw();
  }

  return () => {
    const keptBack = list.data ? takeIn(list.data.incidents) : 0;
    return [
      heading("Incidents",
        keptBack > 0 && button(`Show ${plural(keptBack, "new incident")}`, showNew, { class: "quiet new" }),
        tabs(context, "verdict", [["", "All"], ...VERDICTS.map(labelled)], query.verdict ?? "")),
      filterForm(context, shown),
      loaded(list, ({ next_cursor }) => [
        shown.length > 0 ? h("section", { class: "panel incidents" }, incidentTable(me, shown)) : nothingFound(filters),
        pager(context, next_cursor),
      ]),
    ];
  };
}

/** @param {Record<string, string>} filters */
function nothingFound(filters) {
  if (Object.keys(filters).length === 0) {
    return empty("No incidents yet", "Send alerts to ", h("code", {}, "POST /v1/alerts"), ", or load a file with ", h("code", {}, "triage ingest"), ".");
  }
  return empty("No incident matches", "Widen the filters, or ", h("a", { href: href("incidents") }, "see all incidents"), ".");
}

/** @param {Me} me @param {Incident[]} incidents */
function incidentTable(me, incidents) {
  return table(incidents, ({ id }) => id, [
    { title: "Severity", cell: (incident) => severity(incident.severity) },
    { title: "Incident", kind: "main", cell: ({ id, title, group_key, rationale }) => [
      h("a", { class: "row-link cut", href: href(`incidents/${id}`), title }, title || `Incident ${id}`),
      h("small", { class: "cut" }, group_key, muted(group_key && rationale && " · ", rationale)),
    ] },
    { title: "Verdict", cell: outcome },
    me.tenant === null && { title: "Tenant", kind: "name", cell: ({ tenant }) => h("span", { title: tenant }, tenant) },
    { title: "Queue", kind: "name", cell: ({ queue }) => queue },
    { title: "Alerts", kind: "number", cell: (incident) => number(incident.alert_count) },
    { title: "Opened", kind: "number", cell: (incident) => time(incident.created_at) },
  ]);
}
