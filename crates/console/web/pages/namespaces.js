// Every namespace, and what can be done to it.

import { editNamespace, newNamespace } from "../actions/define.js";
import { prewarm } from "../actions/prewarm.js";
import { purge, shed } from "../actions/purge.js";
import { h, render } from "../dom.js";
import * as feeds from "../feeds.js";
import { bytes, count, rate } from "../format.js";
import { openDialog } from "../parts/dialog.js";
import { COLUMNS, scopeOf } from "../parts/namespaces.js";
import { table } from "../parts/table.js";
import { button, code, empty, heading, input, latest } from "../parts/widgets.js";

const MAX_ROWS = 100;

/** The figures that only grow, and so have a rate. */
const COUNTERS =
  /^(hits|misses|evictions|loads.*|load_errors|refreshes|fills.*|leases_lapsed|shed)$/;

/** @type {import("../parts/namespaces.js").Column[]} */
const ALL_COLUMNS = [
  [
    "Namespace",
    (it) => [button(it.name, () => details(it.name), { kind: "link" }), scopeOf(it)],
    "lead",
  ],
  ["Priority", (it) => it.options.priority, "number"],
  ...COLUMNS,
  [
    "Actions",
    (it) => [
      button("Prewarm", () => prewarm(it), { kind: "small", of: it.name }),
      button("Purge", () => purge(it.name), { kind: "small", of: it.name }),
      button("Edit", () => editNamespace(it), { kind: "small", of: it.name }),
    ],
    "buttons",
  ],
];

/** @param {Visit} visit */
export function namespacesPage({ signal }) {
  const list = h("section", { class: "card" });
  const show = () =>
    render(
      list,
      latest(feeds.namespaces, (all) => rows(all, filter.value)),
    );
  const label = "Filter by name or prefix";
  const filter = input({ type: "search", placeholder: label, "aria-label": label, oninput: show });
  feeds.namespaces.watch(signal, show);
  return [
    heading(
      "Namespaces",
      "The keys that are a cache. Rates are over the last ten seconds.",
      filter,
      button("Purge…", purge),
      button("Shed…", shed),
      button("New namespace", newNamespace, { kind: "primary", icon: "plus" }),
    ),
    list,
  ];
}

/**
 * @param {Namespace[]} all
 * @param {string} filter
 */
function rows(all, filter) {
  if (all.length === 0) {
    return empty(
      "There are no namespaces",
      "A namespace says that the keys under a prefix are a cache, and how to protect the database ",
      "behind them. Create one here, or with a line in the configuration:",
      h("p", {}, code("namespace product prefix product: jitter 10% cache-aside yes")),
    );
  }
  const wanted = all.filter((it) => `${it.name} ${it.options.prefix}`.includes(filter.trim()));
  if (wanted.length === 0) return empty("No namespace matches");
  return [
    table(ALL_COLUMNS, wanted.slice(0, MAX_ROWS), (it) => it.name),
    wanted.length > MAX_ROWS &&
      h("footer", {}, `These are the first ${MAX_ROWS} of ${count(wanted.length)}.`),
  ];
}

/** @param {string} name */
function details(name) {
  const content = h("div", { class: "card compact" });
  feeds.namespaces.watch(openDialog(`Figures of ${name}`, content).signal, () => {
    const { stats = {}, rates = {} } = feeds.namespaces.value?.find((it) => it.name === name) ?? {};
    /** @type {import("../parts/table.js").Column<string>[]} */
    const columns = [
      ["Figure", code],
      ["Value", (it) => (it === "bytes" ? bytes : count)(stats[it]), "number"],
      ["Rate", (it) => COUNTERS.test(it) && rate(rates[it]), "number"],
    ];
    render(content, table(columns, Object.keys(stats)));
  });
}
