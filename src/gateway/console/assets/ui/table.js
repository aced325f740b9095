import { h } from "../lib/dom.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {Child} [head] In place of the title.
 * @property {(row: Row) => Child} cell
 * @property {"number" | "main" | "name"} [kind] The main column takes the spare width; a name is cut to fit.
 */

/**
 * At phone width each row becomes a block, whose cells are labelled from `data-title`.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {(Column<Row> | false)[]} optionalColumns
 */
export function table(rows, key, optionalColumns) {
  const columns = optionalColumns.filter((column) => column !== false);
  return h("div", { class: "table", key: "table" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(({ title, head, kind }) => h("th", { scope: "col", class: kind }, head ?? title)))),
    h("tbody", {}, rows.map((row) => h("tr", { key: key(row) },
      columns.map(({ title, kind, cell }) => h("td", { class: kind, "data-title": title }, cell(row))))))));
}
