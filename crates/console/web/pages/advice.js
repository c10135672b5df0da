// What the sampled traffic shows, and the line that would stop it.

import { applyAdvice } from "../actions/define.js";
import { h, render } from "../dom.js";
import * as feeds from "../feeds.js";
import { count, moment, plural } from "../format.js";
import { badge, button, code, empty, heading, latest, toast } from "../parts/widgets.js";

/** @param {Visit} visit */
export function advicePage({ signal }) {
  const list = h("div", { class: "stack" });
  feeds.advice.watch(signal, () => render(list, latest(feeds.advice, cards)));
  return [heading("Advice", "Drawn from a sample of the last day's traffic."), list];
}

/** @param {Advice[]} all */
function cards(all) {
  if (all.length > 0) return all.map(card);
  const about =
    "levee watches for stampedes, in which many clients load one missing key, and for keys that " +
    "expire in bursts. It has seen neither among the keys that are not yet protected.";
  return h("div", { class: "card" }, empty("Nothing to advise", about));
}

/** @param {Advice} advice */
function card(advice) {
  const { name, prefix, line, stampedes, bursts } = advice;
  return h(
    "section",
    { class: "card advice", "data-id": name },
    h("header", {}, h("h2", {}, code(`${prefix}*`)), !advice.is_new && `In the namespace ${name}`),
    stampedes &&
      finding(
        plural(stampedes.count, "stampede"),
        stampedes.last_time,
        [
          `The database did at least ${plural(stampedes.wasted_loads, "load")} that it need not have. `,
          ["At worst ", code(stampedes.worst_key), ` was loaded ${count(stampedes.worst_loads)} `],
          "times at once.",
        ],
        [code("cache-aside yes"), " has one reader load a missing key while the others wait."],
      ),
    bursts &&
      finding(
        plural(bursts.count, "burst"),
        bursts.last_time,
        `At worst about ${count(bursts.worst_keys)} keys expired within ${plural(bursts.worst_seconds, "second")}.`,
        [
          code("jitter 10%"),
          " spreads those that are stored from now on over a tenth of their life.",
        ],
      ),
    h(
      "div",
      { class: "remedy" },
      h("pre", { class: "value" }, line),
      button("Copy", () => copy(line), { of: `the line for ${name}` }),
      button("Apply…", () => applyAdvice(advice), { kind: "primary", of: name }),
    ),
    h("footer", {}, "Only for values that can be loaded again: not locks, counters or logins."),
  );
}

/**
 * @param {string} title
 * @param {number} lastTime
 * @param {Content} evidence
 * @param {Content} remedy
 */
const finding = (title, lastTime, evidence, remedy) =>
  h(
    "div",
    { class: "finding" },
    h("div", {}, badge("warn", title), h("small", {}, `Last at ${moment(lastTime)}`)),
    h("div", {}, h("p", {}, evidence), h("p", { class: "dim" }, remedy)),
  );

/** @param {string} line */
async function copy(line) {
  try {
    await navigator.clipboard.writeText(line);
    toast("Copied.");
  } catch {
    toast("The browser allows copying only on localhost or HTTPS. Select the line instead.");
  }
}
