// A live chart of the history, with a legend that reads out the latest point or the one pointed at.

import { h, render } from "../dom.js";
import { clock } from "../format.js";

const HEIGHT = 168;
const MIN_SPAN_MS = 60_000;

/** Points further apart than this have an outage between them, and are not joined. */
const MAX_GAP_MS = 5000;

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {string} colour A class that sets `color`.
 * @property {(point: Point) => number | null} value
 *
 * @typedef {object} Chart
 * @property {string} title
 * @property {Series[]} series The first is filled.
 * @property {(value: number | null | undefined) => string} format
 * @property {(highest: number) => number} [top] Where the axis ends.
 * @property {number[]} [steps] The distances that its marks may have.
 */

/** @param {Element} element */
const colourOf = (element) => getComputedStyle(element).color;

/**
 * @param {Chart} chart
 * @param {AbortSignal} signal
 */
export function chart({ title, series, format, top, steps }, signal) {
  const swatches = series.map(({ colour }) => h("i", { class: colour }));
  const readings = series.map(() => h("b"));
  const time = h("span", { class: "dim" });
  const label = `${title}. The arrow keys read earlier values`;
  const area = h("div", { class: "plot", tabindex: 0, role: "img", "aria-label": label });
  const legend = series.map((it, at) => h("li", {}, swatches[at], it.label, readings[at]));
  const element = h(
    "section",
    { class: "card chart" },
    h("header", {}, h("h2", {}, title), time),
    area,
    h("ul", { class: "legend" }, legend),
  );

  /** @param {import("uplot")} plot */
  function readOut({ cursor, data }) {
    const at = cursor.idx ?? data[0].length - 1;
    render(time, cursor.idx != null && clock(data[0][at]));
    readings.forEach((reading, line) => render(reading, format(data[line + 1][at])));
  }

  let [fromSeconds, toSeconds] = [0, 1];
  const axis = {
    stroke: () => colourOf(time),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    ticks: { show: false },
  };
  const grid = { stroke: () => getComputedStyle(element).borderTopColor, width: 1 };
  const plot = new uPlot(
    {
      width: 0,
      height: HEIGHT,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: "history" }, points: { size: 6 } },
      scales: {
        x: { range: () => [fromSeconds, toSeconds] },
        y: { range: (_, __, highest) => [0, top?.(highest) ?? (highest * 1.15 || 4)] },
      },
      axes: [
        {
          ...axis,
          grid: { show: false },
          size: 24,
          space: 64,
          incrs: [15, 30, 60, 120, 300, 600, 900, 1800],
          values: (_, marks, __, ___, step) =>
            marks.map((it) => clock(it).slice(0, step < 60 ? 8 : 5)),
        },
        { ...axis, grid, size: 58, space: 32, incrs: steps, values: (_, it) => it.map(format) },
      ],
      series: [
        {},
        ...swatches.map((swatch, at) => ({
          stroke: () => colourOf(swatch),
          fill: () => `color-mix(in srgb, ${colourOf(swatch)} ${at ? 0 : 12}%, transparent)`,
          width: 1.5,
          pxAlign: 0,
          points: { show: false },
        })),
      ],
      hooks: { setCursor: [readOut], setData: [readOut] },
    },
    [[], ...series.map(() => [])],
    area,
  );

  const sizes = new ResizeObserver(() => plot.setSize({ width: area.clientWidth, height: HEIGHT }));
  sizes.observe(area);
  addEventListener("themechange", () => plot.redraw(), { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    plot.destroy();
  });
  area.onblur = () => plot.setCursor({ left: -10, top: -10 });
  area.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const [width, left] = [plot.over.clientWidth, plot.cursor.left ?? -1];
    const wanted = (left < 0 ? width : left) + (step * width) / 60;
    plot.setCursor({ left: Math.max(0, Math.min(wanted, width)), top: 0 });
  };

  /**
   * @param {Point[]} history
   * @param {number} spanMs
   */
  function show(history, spanMs) {
    const lastMs = history.at(-1)?.time_ms ?? Date.now();
    // A server that has just started fills the chart with what it has.
    const knownMs = Math.max(lastMs - (history[0]?.time_ms ?? lastMs), MIN_SPAN_MS);
    [fromSeconds, toSeconds] = [(lastMs - Math.min(spanMs, knownMs)) / 1000, lastMs / 1000];
    const points = history.filter((point) => point.time_ms >= lastMs - spanMs);
    const followsGap = (/** @type {number} */ at) =>
      at > 0 && points[at].time_ms - points[at - 1].time_ms > MAX_GAP_MS;
    plot.setData([
      points.map((point) => point.time_ms / 1000),
      ...series.map(({ value }) => points.map((it, at) => (followsGap(at) ? null : value(it)))),
    ]);
  }

  return { element, show };
}
