// The commands that took longest.

import { request } from "../api.js";
import { h, render } from "../dom.js";
import { Feed } from "../feed.js";
import { micros, moment } from "../format.js";
import { table } from "../parts/table.js";
import { code, empty, heading, latest } from "../parts/widgets.js";

/** @param {string} arg */
const quoted = (arg) => (/^[^\s"]+$/.test(arg) ? arg : `"${arg.replaceAll('"', '\\"')}"`);

/** @type {import("../parts/table.js").Column<SlowCommand>[]} */
const COLUMNS = [
  ["Command", (it) => code(it.args.map(quoted).join(" ")), "wide lead"],
  ["Took", (it) => h("b", {}, micros(it.duration_us)), "number"],
  ["At", (it) => moment(it.time), "number"],
  ["Client", (it) => [it.name && h("div", {}, code(it.name)), h("small", {}, it.address)]],
];

/** @param {Visit} visit */
export function slowLogPage({ signal }) {
  /** @type {Feed<SlowCommand[]>} */
  const log = new Feed(
    () => 2000,
    () => request("GET", "slow-log"),
  );
  const list = h("section", { class: "card" });
  const show = (/** @type {SlowCommand[]} */ rows) =>
    rows.length > 0 ? table(COLUMNS, rows, (it) => it.id) : empty("No command has been slow");
  log.watch(signal, () => render(list, latest(log, show)));
  const about = [
    "The latest commands that took longer than ",
    code("slowlog-log-slower-than"),
    ".",
  ];
  return [heading("Slow log", about), list];
}
