// Quantities, as people read them. One that is not known is a dash.

/** @typedef {number | null | undefined} Quantity */

const exactly = new Intl.NumberFormat("en");
const roughly = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/**
 * @param {(quantity: number) => string} spell
 * @returns {(quantity: Quantity) => string}
 */
const orDash = (spell) => (quantity) =>
  quantity == null || Number.isNaN(quantity) ? "–" : spell(quantity);

/**
 * @param {number} step
 * @param {string[]} units
 */
const scaled = (step, units) =>
  orDash((quantity) => {
    let power = 0;
    while (quantity >= 999.5 * step ** power && power < units.length - 1) power += 1;
    return roughly.format(Math.round((quantity / step ** power) * 100) / 100) + units[power];
  });

export const count = orDash((quantity) => exactly.format(Math.round(quantity)));
export const short = scaled(1000, ["", "k", "M", "G"]);
export const bytes = scaled(1024, [" B", " kB", " MB", " GB", " TB"]);
export const micros = scaled(1000, [" µs", " ms", " s"]);
export const rate = orDash((quantity) => `${short(quantity)}/s`);

/** It is never rounded up to 100%, since the last misses are the ones that matter. */
export const percent = orDash((ratio) => `${Math.floor(ratio * 1000 + 1e-6) / 10}%`);

export const duration = orDash((seconds) => {
  const whole = Math.floor(seconds);
  const amounts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60];
  const parts = amounts.map((amount, at) => `${Math.floor(amount)}${"dhms"[at]}`);
  const first = amounts.findIndex((amount) => amount >= 1);
  const shown = parts.slice(first, first + 2).filter((part) => !part.startsWith("0"));
  return shown.join(" ") || (seconds > 0 ? "under 1s" : "0s");
});

/** @param {number | null} ms */
export const lifetime = (ms) => (ms === null ? "No expiry" : duration(ms / 1000));

/**
 * @param {number} quantity
 * @param {string} noun
 */
export const plural = (quantity, noun) =>
  `${count(quantity)} ${noun}${Math.round(quantity) === 1 ? "" : "s"}`;

/** @param {number} unixSeconds */
export const clock = (unixSeconds) =>
  new Date(unixSeconds * 1000).toLocaleTimeString("en-GB", { hour12: false });

/**
 * With the date, unless that is today's.
 * @param {number} unixSeconds
 */
export function moment(unixSeconds) {
  const [then, now] = [new Date(unixSeconds * 1000), new Date()];
  const day = then.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return (then.toDateString() === now.toDateString() ? "" : `${day} `) + clock(unixSeconds);
}

/** @param {number[]} quantities */
export const sum = (quantities) => quantities.reduce((total, it) => total + it, 0);
