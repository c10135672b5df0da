// One key: its value, its lifetime, and deleting it.

import { request } from "../api.js";
import { h } from "../dom.js";
import * as feeds from "../feeds.js";
import { bytes, count, lifetime, plural } from "../format.js";
import { openAction } from "./dialog.js";
import { table } from "./table.js";
import { elementView, formOf, valueView } from "./value.js";
import {
  button,
  code,
  empty,
  facts,
  failure,
  field,
  input,
  notice,
  segments,
  select,
} from "./widgets.js";

/** @type {Record<string, string>} */
export const TYPES = {
  string: "String",
  hash: "Hash",
  list: "List",
  set: "Set",
  zset: "Sorted set",
  stream: "Stream",
  "MBbloom--": "Bloom filter",
};

/** @type {[string, string][]} */
const UNITS = [
  ["1000", "seconds"],
  ["60000", "minutes"],
  ["3600000", "hours"],
  ["86400000", "days"],
  ["", "No expiry"],
];

/** @param {string} type */
export const typeBadge = (type) =>
  h("span", { class: "badge type", "data-type": type }, TYPES[type] ?? type);

/**
 * @param {AbortSignal} signal
 * @param {(key: string, facts: Facts | null) => void} onchange
 */
export function keyPanel(signal, onchange) {
  const element = h("section", { class: "card key", tabindex: -1, "aria-label": "The open key" });
  let opening = new AbortController();

  /** @param {Content[]} content */
  const show = (...content) => element.replaceChildren(h("div", {}, content));

  function close() {
    opening.abort();
    opening = new AbortController();
    show(empty("No key is open", "Choose one to see its value."));
  }

  /**
   * @param {number} db
   * @param {string} key
   */
  async function open(db, key) {
    opening.abort();
    opening = new AbortController();
    const own = AbortSignal.any([signal, opening.signal]);
    /** @type {(cursor?: string | null) => Promise<Key>} */
    const read = (cursor) => request("GET", "key", { params: { db, key, cursor }, signal: own });
    const title = h("h2", {}, code(key || '""'));
    try {
      const found = await read();
      const reopen = () => open(db, key);
      const deleted = () => {
        onchange(key, null);
        close();
        setTimeout(() => element.focus());
      };
      onchange(key, found);
      show(
        h("header", {}, title, typeBadge(found.type)),
        facts([
          ["Database", db],
          ["Lifetime", lifetime(found.ttl_ms)],
          ["Memory", bytes(found.bytes)],
          found.value
            ? ["Length", plural(found.length, "byte")]
            : ["Elements", count(found.length)],
        ]),
        h(
          "div",
          { class: "actions" },
          button("Refresh", reopen, { kind: "small" }),
          button("Change lifetime…", () => changeLifetime(db, key, found, reopen), {
            kind: "small",
          }),
          button("Delete…", () => deleteKey(db, key, found, deleted), { kind: "small" }),
        ),
        found.error
          ? notice("warn", found.error)
          : found.value
            ? stringView(found.value)
            : elementsView(found, read),
      );
    } catch (error) {
      if (own.aborted) return;
      show(h("header", {}, title), h("p", { class: "dim" }, `In database ${db}`), failure(error));
    }
    element.focus();
  }

  /**
   * For a key that is known only by its name. It asks which is meant, if several databases have it.
   * @param {string} key
   * @param {(db: number) => void} choose
   */
  async function locate(key, choose) {
    await feeds.overview.refresh();
    /** @type {[number, Key][]} */
    const places = [];
    for (const db of feeds.databasesInUse()) {
      const found = await request("GET", "key", { params: { db, key }, signal }).catch(() => null);
      if (found) places.push([db, found]);
    }
    if (signal.aborted) return;
    if (places.length <= 1) return choose(places[0]?.[0] ?? 0);
    const choice = (/** @type {[number, Key]} */ [db, found]) =>
      button(`Database ${db}: ${bytes(found.bytes)}`, () => choose(db));
    show(
      h("header", {}, h("h2", {}, code(key))),
      h("p", {}, "Several databases have a key of this name."),
      h("div", { class: "actions" }, places.map(choice)),
    );
  }

  close();
  return { element, open, close, locate };
}

/** @param {Excerpt} value */
function stringView(value) {
  const view = h("div", {}, valueView(value));
  const choose = (/** @type {string} */ form) =>
    view.replaceChildren(h("div", {}, valueView(value, form === "raw")));
  /** @type {[string, string][]} */
  const forms = [
    ["json", "JSON"],
    ["raw", "As stored"],
  ];
  return [formOf(value) === "JSON" && segments("Form", forms, "json", choose), view];
}

/**
 * @param {Key} first
 * @param {(cursor?: string | null) => Promise<Key>} read
 */
function elementsView(first, read) {
  const { columns = [] } = first;
  /** @type {import("./table.js").Column<Excerpt[]>[]} */
  const cells = columns.map((title, at) => [title, (row) => elementView(row[at])]);
  const tableOf = (/** @type {Key} */ { rows = [] }) => table(cells, rows);
  const whole = tableOf(first);
  const footer = h(
    "footer",
    { hidden: !first.cursor },
    button("Show more", more, { kind: "small" }),
  );
  const card = h("div", { class: "card compact elements", tabindex: -1 }, whole, footer);
  let { cursor } = first;

  async function more() {
    const asked = cursor;
    try {
      const next = await read(asked);
      if (asked !== cursor) return;
      whole.tBodies[0].append(...tableOf(next).tBodies[0].rows);
      ({ cursor } = next);
      if (!cursor) card.focus({ preventScroll: true });
      footer.hidden = !cursor;
    } catch (error) {
      footer.replaceChildren(failure(error));
    }
  }
  return card;
}

/**
 * @param {number} db
 * @param {string} key
 * @param {Key} found
 * @param {() => void} done
 */
function changeLifetime(db, key, found, done) {
  const amount = input({ type: "number", min: 0.001, step: "any", value: 10, required: true });
  const unit = select(UNITS, "60000");
  unit.oninput = () => (amount.disabled = !unit.value);
  async function plan() {
    const ttl_ms = unit.value ? Math.ceil(amount.valueAsNumber * Number(unit.value)) : null;
    const fate = ttl_ms ? `will be dropped in ${lifetime(ttl_ms)}` : "will no longer expire";
    return {
      summary: h("p", {}, code(key), ` ${fate}. Its lifetime was: ${lifetime(found.ttl_ms)}.`),
      label: "Change the lifetime",
      isHarmless: ttl_ms === null || ttl_ms >= (found.ttl_ms ?? Infinity),
      async run() {
        const now = await request("PATCH", "key", { json: { db, key, ttl_ms } });
        done();
        return `Its lifetime is now: ${lifetime(now.ttl_ms)}.`;
      },
    };
  }
  const fields = h("div", { class: "row" }, field("Expire in", amount), field("Unit", unit));
  openAction({ title: "Change lifetime", fields, plan, isCheap: () => true });
}

/**
 * @param {number} db
 * @param {string} key
 * @param {Key} found
 * @param {() => void} done
 */
function deleteKey(db, key, found, done) {
  const size = found.error
    ? bytes(found.bytes)
    : plural(found.length, found.value ? "byte" : "element");
  const kind = (TYPES[found.type] ?? found.type).toLowerCase();
  const plan = async () => ({
    summary: notice(
      "warn",
      "This will drop ",
      code(key),
      `, a ${kind} of ${size}, from database ${db}.`,
    ),
    label: "Delete the key",
    async run() {
      await request("DELETE", "key", { params: { db, key } });
      done();
      return "Deleted.";
    },
  });
  openAction({ title: "Delete key", plan, isCheap: () => true });
}
