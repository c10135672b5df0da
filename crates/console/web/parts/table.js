// A table, which on a narrow screen becomes a stack of cards.

import { h } from "../dom.js";

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Content, kind?: string]} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} [idOf] For rows that come, go and move.
 */
export function table(columns, rows, idOf) {
  const titles = columns.map(([title, , kind]) =>
    h("th", { scope: "col", class: kind }, h("span", {}, title)),
  );
  const cells = (/** @type {Row} */ row) =>
    columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-id": idOf?.(row) }, cells(row)));
  return h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body));
}
