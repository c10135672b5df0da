// The first page: is the cache protecting the database?

import { h, render } from "../dom.js";
import * as feeds from "../feeds.js";
import { bytes, count, micros, percent, plural, rate, short, sum } from "../format.js";
import { chart } from "../parts/chart.js";
import { COLUMNS, scopeOf } from "../parts/namespaces.js";
import { table } from "../parts/table.js";
import { verdict } from "../parts/verdict.js";
import { heading, latest, segments } from "../parts/widgets.js";

/** @type {[string, string][]} */
const SPANS = [
  ["5", "5 min"],
  ["15", "15 min"],
  ["60", "1 hour"],
];

/** The headline figures are means over this many points, so that they can be read. */
const STEADY_POINTS = 5;
const BUSIEST_NAMESPACES = 5;

/** @param {{hits: number, misses: number}} rates */
const hitRatio = ({ hits, misses }) => (hits + misses > 0 ? hits / (hits + misses) : null);

/** @type {import("../parts/chart.js").Chart[]} */
const CHARTS = [
  {
    title: "Requests a second",
    format: short,
    series: [
      { label: "Reads", colour: "teal", value: (it) => it.reads },
      { label: "Writes", colour: "violet", value: (it) => it.writes },
      { label: "Other", colour: "amber", value: (it) => it.others },
    ],
  },
  {
    title: "Hit ratio",
    format: percent,
    top: () => 1,
    steps: [0.25],
    series: [{ label: "Reads that found their key", colour: "green", value: hitRatio }],
  },
  {
    title: "Loads a second",
    format: short,
    series: [
      { label: "Saved", colour: "green", value: (it) => it.loads_saved },
      { label: "To the database", colour: "amber", value: (it) => it.loads },
      { label: "Shed", colour: "red", value: (it) => it.shed },
    ],
  },
  {
    title: "Latency within the server",
    format: micros,
    series: [
      { label: "p50", colour: "teal", value: (it) => it.p50_us },
      { label: "p99", colour: "violet", value: (it) => it.p99_us },
      { label: "p99.9", colour: "amber", value: (it) => it.p999_us },
    ],
  },
  {
    title: "Memory",
    format: bytes,
    steps: Array.from({ length: 48 }, (_, power) => 2 ** power),
    series: [
      { label: "Used", colour: "blue", value: (it) => it.used_bytes },
      // A limit that is far off would flatten the rest.
      {
        label: "Limit, once near",
        colour: "red",
        value: (it) => (it.max_bytes > 0 && it.max_bytes < 3 * it.used_bytes ? it.max_bytes : null),
      },
    ],
  },
  {
    title: "Keys dropped a second",
    format: short,
    series: [
      { label: "Evicted", colour: "red", value: (it) => it.evictions },
      { label: "Expired", colour: "blue", value: (it) => it.expirations },
    ],
  },
];

let minutes = SPANS[0][0];

/** @param {Visit} visit */
export function overviewPage({ signal }) {
  const verdicts = h("div", { class: "stack" });
  const tiles = h("dl", { class: "tiles" });
  const busiest = h("section", { class: "card" });
  const charts = CHARTS.map((it) => chart(it, signal));
  const grid = h("div", { class: "charts" }, ...charts.map((it) => it.element));

  function showOverview() {
    const [overview, { namespaces, advice }] = [feeds.overview.value, feeds];
    const judge = (/** @type {Overview} */ it) =>
      !feeds.overview.error && verdict(it, namespaces.value ?? [], advice.value ?? []);
    render(verdicts, latest(feeds.overview, judge));
    grid.hidden = !overview;
    if (overview?.server) render(tiles, headlines(overview.server, overview.history));
    charts.forEach((it) => it.show(overview?.history ?? [], Number(minutes) * 60_000));
  }
  feeds.overview.watch(signal, showOverview);
  feeds.namespaces.watch(signal, () => render(busiest, ranking(feeds.namespaces.value ?? [])));

  const span = segments("Time shown", SPANS, minutes, (chosen) => {
    minutes = chosen;
    showOverview();
  });
  const about = "What the cache is taking, and what reaches the database.";
  return [heading("Overview", about, span), verdicts, tiles, grid, busiest];
}

/**
 * @param {Server} server
 * @param {Point[]} history
 */
function headlines(server, history) {
  const recent = history.slice(-STEADY_POINTS);
  const mean = (/** @type {Rate} */ name) => sum(recent.map((it) => it[name])) / recent.length;
  const [hits, misses, last] = [mean("hits"), mean("misses"), history.at(-1)];
  const requests = mean("reads") + mean("writes") + mean("others");
  const limit = server.max_bytes ? `of ${bytes(server.max_bytes)}` : "with no limit";
  return [
    ["Requests", rate(requests), `from ${plural(server.clients, "client")}`],
    ["Hit ratio", percent(hitRatio({ hits, misses })), `${rate(misses)} miss`],
    ["Loads saved", rate(mean("loads_saved")), `${rate(mean("loads"))} get through`],
    ["Latency, p99", micros(last?.p99_us), `p50 is ${micros(last?.p50_us)}`],
    ["Memory", bytes(server.used_bytes), limit],
    ["Keys", count(sum(Object.values(server.keys_by_db))), `${rate(mean("evictions"))} evicted`],
  ].map(([name, figure, note]) =>
    h("div", { class: "card" }, h("dt", {}, name), h("dd", {}, figure, h("small", {}, note))),
  );
}

/** @param {Namespace[]} all */
function ranking(all) {
  // Totals change places less often than rates do.
  const reads = (/** @type {Namespace} */ { stats }) => stats.hits + stats.misses;
  const rows = all.toSorted((a, b) => reads(b) - reads(a)).slice(0, BUSIEST_NAMESPACES);
  const link = h("a", { href: "#/namespaces" }, "All namespaces");
  /** @type {import("../parts/namespaces.js").Column} */
  const name = ["Namespace", (it) => [h("b", {}, it.name), scopeOf(it)], "lead"];
  return (
    all.length > 0 && [
      h("header", {}, h("h2", {}, "Busiest namespaces"), link),
      table([name, ...COLUMNS], rows, (it) => it.name),
    ]
  );
}
