import { h } from "../../lib/dom.js";
import { duration, number } from "../../lib/format.js";
import { empty, muted, time } from "../../ui/parts.js";
import { table } from "../../ui/table.js";

/** @param {Batch[]} batches */
export function batchTable(batches) {
  if (batches.length === 0) return empty("No batches yet", "A worker opens one when it takes an incident.");
  return table(batches, ({ id }) => id, [
    { title: "Queue", kind: "main", cell: ({ queue, worker }) => h("span", { class: "cut", title: worker }, queue, " ", muted(worker)) },
    { title: "Opened", cell: (batch) => time(batch.started_at) },
    { title: "Length", kind: "number", cell: took },
    { title: "Started", kind: "number", cell: (batch) => number(batch.started) },
    { title: "Succeeded", kind: "number", cell: (batch) => number(batch.succeeded) },
    { title: "Failed", kind: "number", cell: ({ failed }) => h("span", { class: failed ? "bad" : "muted" }, number(failed)) },
  ]);
}

/** @param {Batch} batch */
function took({ started_at, finished_at }) {
  return finished_at ? duration((Date.parse(finished_at) - Date.parse(started_at)) / 1000) : muted("open");
}
