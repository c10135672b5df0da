// Showing a value: JSON laid out, other text as it is, and anything else in hexadecimal.

import { h } from "../dom.js";
import { bytes } from "../format.js";

const BYTES_PER_LINE = 16;
const MAX_BRIEF_BYTES = 64;

/** Deeper JSON is indented no further, or its layout could be as long as the square of its text. */
const MAX_INDENT = 24;

const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;

/** @param {Excerpt} excerpt */
export function formOf({ text, is_cut }) {
  if (text === undefined) return "Binary";
  return !is_cut && isJson(text) ? "JSON" : "Text";
}

/** @param {string} text */
function isJson(text) {
  try {
    return /^\s*[[{]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/**
 * @param {Excerpt} excerpt
 * @param {boolean} [isRaw] Whether to leave JSON as it was stored.
 */
export function valueView(excerpt, isRaw = false) {
  const { text = "", hex = "", is_cut } = excerpt;
  const form = formOf(excerpt);
  const content = form === "Binary" ? dump(hex) : form === "JSON" && !isRaw ? layOut(text) : text;
  const attributes = { tabindex: 0, role: "group", "aria-label": "Value" };
  return [
    h("pre", { class: `value ${form.toLowerCase()}`, ...attributes }, content),
    is_cut && h("p", { class: "dim" }, `This is only the beginning of ${bytes(excerpt.bytes)}.`),
  ];
}

/**
 * For a cell of a table. It opens if it is JSON, or long.
 * @param {Excerpt} excerpt
 */
export function elementView(excerpt) {
  const { text, hex = "" } = excerpt;
  const brief = text?.slice(0, MAX_BRIEF_BYTES) ?? `0x${hex.slice(0, MAX_BRIEF_BYTES)}`;
  const isWhole = (text ?? hex).length <= MAX_BRIEF_BYTES;
  const shown = h("code", { class: text === undefined && "binary" }, brief, !isWhole && "…");
  if (isWhole && formOf(excerpt) !== "JSON") return shown;
  const details = h("details", {}, h("summary", {}, shown));
  details.addEventListener("toggle", () => details.append(h("div", {}, valueView(excerpt))), {
    once: true,
  });
  return details;
}

/**
 * It works on the text, since parsing would round long numbers and drop repeated names.
 * @param {string} json
 */
function layOut(json) {
  const tokens = json.match(TOKEN) ?? [];
  let depth = 0;
  const newLine = (step = 0) => "\n" + "  ".repeat(Math.min((depth += step), MAX_INDENT));
  return tokens.map((token, at) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine();
    if (token === ":") return ": ";
    const kind = tokens[at + 1] === ":" ? "name" : token[0] === '"' ? "string" : "literal";
    return h("span", { class: kind }, token);
  });
}

/** @param {string} hex */
function dump(hex) {
  const lines = hex.match(new RegExp(`.{1,${2 * BYTES_PER_LINE}}`, "g")) ?? [];
  const lineOf = (/** @type {string} */ line, /** @type {number} */ number) => {
    const pairs = line.match(/../g) ?? [];
    const text = String.fromCharCode(...pairs.map((pair) => parseInt(pair, 16)));
    const offset = (number * BYTES_PER_LINE).toString(16).padStart(6, "0");
    return `${offset}  ${pairs.join(" ").padEnd(3 * BYTES_PER_LINE)} ${text.replace(/[^ -~]/g, ".")}`;
  };
  return lines.map(lineOf).join("\n");
}
