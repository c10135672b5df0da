// Whether the cache is protecting the database, in words.

import { h } from "../dom.js";
import { count, percent, plural, rate, sum } from "../format.js";
import { healthOf } from "./namespaces.js";
import { notice } from "./widgets.js";

const MAX_NAMED = 4;
const NEARLY_FULL = 0.9;

/** Below this, most reads are reaching the database. */
const LOW_HIT_RATIO = 0.5;

/**
 * @param {Overview} overview
 * @param {Namespace[]} namespaces
 * @param {Advice[]} advice
 */
export function verdict({ server, history }, namespaces, advice) {
  const troubles = [...serverTroubles(server), ...namespaceTroubles(namespaces)];
  const link = h("a", { href: "#/advice" }, "See what would stop it");
  const subject = advice.length === 1 ? "One prefix has" : `${advice.length} prefixes have`;
  return [
    troubles.length > 0 ? troubles : summary(history.slice(-60)),
    advice.length > 0 &&
      notice("warn", `${subject} had stampedes, or keys that expire in bursts. `, link),
  ];
}

/** @param {Point[]} minute */
function summary(minute) {
  const total = (/** @type {Rate} */ name) => sum(minute.map((point) => point[name]));
  const [hits, misses, saved] = [total("hits"), total("misses"), total("loads_saved")];
  if (hits + misses === 0) return notice("plain", "No key has been read in the last minute.");
  const ratio = hits / (hits + misses);
  const isLow = ratio < LOW_HIT_RATIO;
  return notice(
    isLow ? "warn" : "good",
    h("b", {}, isLow ? "Most reads are missing the cache. " : "The cache is taking the load. "),
    `In the last minute it answered ${percent(ratio)} of ${plural(hits + misses, "read")}`,
    saved > 0 ? `, and spared the database ${count(saved)} more loads.` : ".",
  );
}

/**
 * @param {import("./widgets.js").Tone} tone
 * @param {string} title
 * @param {string} consequence
 */
const trouble = (tone, title, consequence) => notice(tone, h("b", {}, `${title} `), consequence);

/** @param {Server | null} server */
function* serverTroubles(server) {
  if (!server) {
    yield trouble(
      "bad",
      "A script is holding the server.",
      "SCRIPT KILL or FUNCTION KILL ends it.",
    );
    return;
  }
  if (server.loading_percent !== null) {
    yield trouble("warn", "The data is being loaded.", `${server.loading_percent}% is in.`);
  }
  if (!server.is_saving_ok) {
    yield trouble("bad", "The last snapshot failed.", "Writes may be refused. The log says why.");
  }
  if (!server.is_log_ok) {
    yield trouble("bad", "The log cannot be written.", "Writes outside namespaces are refused.");
  }
  yield* replicationTroubles(server);
  if (server.clients > NEARLY_FULL * server.max_clients) {
    const held = `${count(server.clients)} of ${count(server.max_clients)} are connected.`;
    yield trouble("warn", "There is little room for more clients.", held);
  }
  const isFull = server.max_bytes > 0 && server.used_bytes > NEARLY_FULL * server.max_bytes;
  if (isFull && server.policy === "noeviction") {
    const consequence = "Once no namespace has anything to give up, writes will be refused.";
    yield trouble("warn", "Memory is nearly full.", consequence);
  }
}

/** @param {Server} server */
function* replicationTroubles({ upstream, group }) {
  if (upstream && !upstream.is_up) {
    const reason = upstream.error ? `The last try failed: ${upstream.error}.` : "";
    yield trouble("bad", "This replica is following no primary.", reason);
  }
  if (group?.etcd_error) {
    const consequence = `No primary can be elected meanwhile: ${group.etcd_error}.`;
    yield trouble("bad", "etcd is out of reach.", consequence);
  } else if (group?.in_sync_replicas === 0) {
    yield trouble("warn", "No replica is in sync.", "The primary has the group's only copy.");
  }
}

/** @param {Namespace[]} all */
function* namespaceTroubles(all) {
  /** @param {(namespace: Namespace) => boolean} isAffected */
  function names(isAffected) {
    const affected = all.filter(isAffected).map((it) => it.name);
    const rest = affected.length > MAX_NAMED ? ` and ${affected.length - MAX_NAMED} more` : "";
    return affected.slice(0, MAX_NAMED).join(", ") + rest;
  }
  for (const [health, tone, title, consequence] of /** @type {const} */ ([
    ["Down", "bad", "is down", "Misses get an error, unless a stale value covers them."],
    ["Not following", "bad", "is not being followed", "Nothing is cached until it is again."],
    ["Failing", "warn", "is failing some loads", "The server's log has its message."],
  ])) {
    const affected = names((it) => healthOf(it)[1] === health);
    if (affected) yield trouble(tone, `The origin of ${affected} ${title}.`, consequence);
  }
  const shedding = names((it) => it.rates.shed > 0);
  if (shedding) {
    const shed = rate(sum(all.map((it) => it.rates.shed ?? 0)));
    const consequence = `Their loads are not keeping up, and ${shed} get no value.`;
    yield trouble("warn", `Readers of ${shedding} are being turned away.`, consequence);
  }
}
