// The keys that are read most, and the largest.

import { request } from "../api.js";
import { h, render } from "../dom.js";
import { Feed } from "../feed.js";
import { bytes, clock, rate } from "../format.js";
import { table } from "../parts/table.js";
import { bar, button, empty, failure, heading, keyLink, latest } from "../parts/widgets.js";

/** @param {Visit} visit */
export function rankingsPage({ signal }) {
  /** @type {Feed<(Listed & {reads: number})[]>} */
  const hotKeys = new Feed(
    () => 1000,
    () => request("GET", "hot-keys"),
  );
  const hot = h("div", { class: "compact" });
  const showHot = (/** @type {(Listed & {reads: number})[]} */ rows) =>
    ranking(rows, "Reads", (it) => it.reads, rate) || empty("No key is being read often");
  // A list that reorders itself each second cannot be clicked on.
  const isInUse = () => hot.matches(":focus-within") || hot.querySelector("a:hover") !== null;
  hotKeys.watch(signal, () => isInUse() || render(hot, latest(hotKeys, showHot)));

  const about = "It looks at every key, in small steps that hold no client up.";
  const big = h("div", { class: "compact" }, empty("Not yet measured", about));
  const measure = button("Find big keys", findBig, { kind: "small" });
  let isMeasuring = false;
  async function findBig() {
    if (isMeasuring) return;
    isMeasuring = true;
    render(big, empty("Measuring…", about));
    try {
      /** @type {(Listed & {bytes: number})[]} */
      const rows = await request("GET", "big-keys", { signal });
      const found = ranking(rows, "Memory", (it) => it.bytes, bytes) || empty("There are no keys");
      render(big, found, h("footer", {}, `As of ${clock(Date.now() / 1000)}`));
    } catch (error) {
      render(big, failure(error));
    }
    isMeasuring = false;
  }

  const card = (
    /** @type {string} */ title,
    /** @type {Content} */ aside,
    /** @type {Node} */ body,
  ) => h("section", { class: "card" }, h("header", {}, h("h2", {}, title), aside), body);
  return [
    heading("Hot and big keys", "Over every database. Reads are estimated from a sample."),
    h(
      "div",
      { class: "split" },
      card("Hot keys", "In the last second", hot),
      card("Big keys", measure, big),
    ),
  ];
}

/**
 * @template {Listed} Row
 * @param {Row[]} rows The highest first.
 * @param {string} title
 * @param {(row: Row) => number} figure
 * @param {(figure: number) => string} format
 */
function ranking(rows, title, figure, format) {
  /** @type {import("../parts/table.js").Column<Row>[]} */
  const columns = [
    ["Key", keyLink, "wide"],
    ["Share", (row) => bar(figure(row) / figure(rows[0])), "share optional"],
    [title, (row) => format(figure(row)), "number"],
  ];
  return rows.length > 0 && table(columns, rows, (row) => row.key);
}
