// What a change to a namespace would do to the keys that there are.

import { request } from "../api.js";
import { h } from "../dom.js";
import * as feeds from "../feeds.js";
import { bytes, plural, sum } from "../format.js";
import { keyName, notice } from "../parts/widgets.js";

/** @typedef {Record<string, string>} Options */

/** @type {Record<string, number>} */
const SIZE_UNITS = { gb: 2 ** 30, mb: 2 ** 20, kb: 2 ** 10, g: 1e9, m: 1e6, k: 1e3 };

/** @param {string} size As the server gives it. */
export function spellSize(size) {
  const unit = ["gb", "mb", "kb"].find((it) => Number(size) % SIZE_UNITS[it] === 0);
  return unit ? Number(size) / SIZE_UNITS[unit] + unit : size;
}

/** @param {string} text */
const readSize = (text) =>
  parseFloat(text) * (SIZE_UNITS[text.toLowerCase().replace(/^[\d.]+/, "")] ?? 1);

/**
 * A warning, if a namespace with these options could not hold so much.
 * @param {string} name
 * @param {Options} options
 * @param {number} heldBytes
 */
export function eviction(name, { maxmemory }, heldBytes) {
  const excess = heldBytes - (readSize(maxmemory) || Infinity);
  const warning = `About ${bytes(excess)} will be evicted, to fit the quota of ${name}.`;
  return excess > 0 && notice("warn", warning);
}

/**
 * The keys that a namespace would have under these options, and whose they are now.
 * @param {string} name
 * @param {Options} options
 * @param {AbortSignal} signal
 */
export async function arrival(name, { prefix, db }, signal) {
  /** @type {Preview[]} */
  const previews = [];
  for (const number of db.toLowerCase() === "none" ? feeds.databasesInUse() : [db]) {
    const params = { by: "prefix", value: prefix, db: number };
    previews.push(await request("GET", "purge", { params, signal }));
  }
  // One with a longer prefix keeps its keys.
  const others = (feeds.namespaces.value ?? []).filter((it) => it.name !== name);
  const inner = others.filter((it) => it.options.prefix.length > prefix.length);
  const parts = previews
    .flatMap((preview) => preview.namespaces)
    .filter((part) => !inner.some((it) => it.name === part.name));
  const keysOf = (/** @type {string | null} */ owner) =>
    sum(parts.filter((part) => part.name === owner).map((part) => part.keys));
  const losers = others.filter((it) => keysOf(it.name) > 0);
  const largest = previews.flatMap((preview) => preview.largest).slice(0, 5);
  const summary = [
    notice(
      keysOf(null) + losers.length > 0 ? "warn" : "plain",
      `${plural(keysOf(null), "key")} in no namespace will become a cache, which levee may drop `,
      "at any time. ",
      losers.map((it) => `It takes ${plural(keysOf(it.name), "key")} from ${it.name}. `),
      "Every client waits while keys are moved.",
    ),
    largest.length > 0 && h("p", { class: "examples" }, "The largest: ", largest.map(keyName)),
  ];
  return { summary, bytes: sum(parts.map((part) => part.bytes)) };
}

/**
 * What becomes of the keys that a namespace gives up, if that is all of them.
 * @param {string} name
 * @param {string} [which] Narrows "keys" in the sentence.
 */
export async function departure(name, which = "") {
  await feeds.namespaces.refresh();
  const all = feeds.namespaces.value ?? [];
  const own = all.find((it) => it.name === name);
  if (!own) throw new Error(`The namespace ${name} has gone`);
  const { prefix, db } = own.options;
  const isAround = (/** @type {Namespace} */ { options }) =>
    prefix.startsWith(options.prefix) && (options.db === db || [db, options.db].includes("none"));
  const heir = all
    .filter((it) => it !== own && isAround(it))
    .sort((a, b) => b.options.prefix.length - a.options.prefix.length)[0];
  const fate = heir
    ? `pass to ${heir.name}, and to its quota and its priority of ${heir.options.priority}`
    : "stay as ordinary keys, which only maxmemory-policy can evict";
  return [
    h("p", {}, `It has ${plural(own.stats.keys, "key")}. The keys ${which}will ${fate}.`),
    heir && eviction(heir.name, heir.options, heir.stats.bytes + own.stats.bytes),
  ];
}
