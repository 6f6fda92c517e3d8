// Charts, drawn by uPlot: they follow the theme and their container's width. The pointer or the keys select a value.

import { el } from "./dom.js";
import { ink, onThemeChange } from "./theme.js";
import { moment } from "./units.js";

/** @import Chart from "uplot" */

export const CHART_FONT = '11px Inter, system-ui, -apple-system, "Segoe UI", sans-serif';

/** The steps between ticks: 1, 2, 5, 10 and so on, which labels can show exactly. */
const WHOLE_STEPS = Array.from({ length: 57 }, (_, at) => [1, 2, 5][at % 3] * 10 ** Math.floor(at / 3));

/** @type {Set<Chart>} */
const liveCharts = new Set();
onThemeChange(() => liveCharts.forEach((it) => it.redraw(true, true)));

/** @param {string} colour @param {string} opacity Two hexadecimal digits. */
export function inked(colour, opacity = "") {
  return () => ink(colour) + opacity;
}

/** @param {(value: number, step: number, largest: number) => string} format @param {Chart.Axis} more @returns {Chart.Axis} */
export function axis(format, more = {}) {
  return {
    font: CHART_FONT,
    labelFont: CHART_FONT,
    labelSize: 16,
    stroke: inked("muted"),
    grid: { stroke: inked("grid"), width: 1 },
    ticks: { show: false },
    incrs: WHOLE_STEPS,
    values: (_, splits, _axis, _space, step) =>
      splits.map((it) => (it === null ? "" : format(it, step, splits[splits.length - 1]))),
    ...more,
  };
}

/** An axis with ticks at the powers of `base`. @param {(value: number) => string} format @param {number} base @param {Chart.Axis} more */
export function logAxis(format, base, more) {
  /** @type {Chart.Axis.Splits} */
  const splits = (_, _axis, min, max) => {
    const [first, last] = [min, max].map((it) => Math.log(it) / Math.log(base));
    const length = Math.floor(last + 1e-9) - Math.ceil(first - 1e-9) + 1;
    return Array.from({ length }, (_value, at) => base ** (Math.ceil(first - 1e-9) + at));
  };
  return axis(format, { splits, filter: (_, all) => all, ...more });
}

/** The axis of the time since the run's start. */
export function runAxis() {
  return axis(moment, { space: 90, size: 28 });
}

/** A scale from zero to a little above the data. @type {Chart.Scale} */
export const FROM_ZERO = { range: (_, _min, max) => [0, Math.max(1, 1.08 * max)] };

/** A series of dots. @param {string} colour @param {number} size @returns {Chart.Series} */
export function dots(colour, size) {
  return { paths: () => null, points: { show: true, size, stroke: inked(colour), fill: inked(colour) } };
}

/**
 * @typedef {object} Plot
 * @property {string} label The chart's description, for screen readers.
 * @property {number} height
 * @property {Chart.AlignedData} columns
 * @property {Omit<Chart.Options, "width" | "height">} options
 * @property {(index: number) => string} describe The values at one position of the columns.
 * @property {string} caption The text shown while no position is selected.
 * @property {(index: number) => void} [pick] What a click, or Enter, does with a position.
 */

/** @param {Plot} plot */
export function chart({ label, height, columns, options, describe, caption, pick }) {
  const box = el("div", {
    class: "chart",
    tabindex: "0",
    role: "img",
    "aria-label": `${label}. The arrow keys read out its values.`,
  });
  const readout = el("figcaption", { "aria-live": "polite" }, caption);
  box.style.height = `${height}px`;
  /** @type {Chart | undefined} */
  let drawn;
  let chosen = -1;
  const read = (/** @type {number} */ index) => (readout.textContent = index < 0 ? caption : describe(index));

  const observer = new ResizeObserver(() => {
    const size = { width: box.clientWidth, height };
    if (!box.isConnected && drawn) {
      liveCharts.delete(drawn);
      drawn.destroy();
      observer.disconnect();
    } else if (drawn) {
      drawn.setSize(size);
    } else if (size.width > 0) {
      /** @type {Chart.Options} */
      const whole = {
        ...size,
        padding: [10, 34, 0, 0],
        legend: { show: false },
        ...options,
        cursor: { y: false, drag: { x: false, y: false }, points: { show: false }, ...options.cursor },
        hooks: {
          setCursor: [(it) => read(it.cursor.idx === null ? -1 : (it.cursor.idxs?.[0] ?? -1))],
          ...options.hooks,
        },
      };
      liveCharts.add((drawn = new uPlot(whole, columns, box)));
    }
  });
  observer.observe(box);

  if (pick) box.style.cursor = "pointer";
  box.addEventListener("click", () => typeof drawn?.cursor.idx === "number" && pick?.(drawn.cursor.idx), {
    capture: true,
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && chosen >= 0) pick?.(chosen);
    const last = columns[0].length - 1;
    const wanted = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: last }[event.key];
    if (wanted === undefined || !drawn) return;
    event.preventDefault();
    chosen = Math.max(0, Math.min(last, wanted));
    drawn.setCursor({ left: drawn.valToPos(columns[0][chosen], "x"), top: 0 }, false);
    read(chosen);
  });
  return el("figure", {}, box, readout);
}
