import { h } from "../../lib/dom.js";
import { duration, number } from "../../lib/format.js";
import { bar, muted } from "../../ui/parts.js";
import { table } from "../../ui/table.js";

/** The open jobs of a queue with a deferred model. @param {Queue["jobs"]} jobs */
export function jobTable(jobs) {
  return jobs.length > 0 && table(jobs, ({ id }) => id, [
    { title: "Job", kind: "main", cell: ({ provider_id, error }) => [provider_id ?? muted("Being submitted"), error && h("small", { class: "cut bad" }, error)] },
    { title: "Model", kind: "name", cell: ({ model }) => model },
    { title: "Age", kind: "number", cell: ({ opened_at }) => duration(Math.max(0, Date.now() - Date.parse(opened_at)) / 1000) },
    { title: "Calls done", kind: "number", cell: ({ done, lines }) => [`${number(done)} / ${number(lines)}`, bar([done], lines)] },
  ]);
}
