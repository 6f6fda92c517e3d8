// The bandwidth of transfers against their size.

import { axis, chart, inked, logAxis } from "./charts.js";
import { page, report } from "./data.js";
import { card, el, section, swatch, table } from "./dom.js";
import { colourOf, ink } from "./theme.js";
import { binaryBytes, bytes, count, duration, figure, rate, roundStep, words } from "./units.js";

/** @import Chart from "uplot" */
/** @import { Bandwidth, Transfers } from "./types" */

/** @param {string} kind */
function directionColour(kind) {
  return colourOf({ kind, name: "" });
}

/** @param {string} kind */
function directionLabel(kind) {
  return el("span", {}, swatch(directionColour(kind)), words(kind));
}

/** @param {Bandwidth} it */
function bandwidthWords({ kind, timed, sizes_bytes: sizes, gb_per_s: mean, extremes_gb_per_s: extremes, estimated }) {
  const range = timed > 1 ? ` (${extremes.map(rate).join(" to ")})` : "";
  return `${words(kind)}, ${count(timed)} of ${[...new Set(sizes.map(bytes))].join(" to ")}: ${figure(mean, rate, estimated)}${range}`;
}

/** Draws a line from the slowest to the fastest transfer of each size class. @param {Chart} plot */
function paintWhiskers(plot) {
  for (const { kind, mean_bytes: size, extremes_gb_per_s: extremes } of page.bandwidths) {
    const [low, high] = extremes.map((it) => Math.max(plot.bbox.top, plot.valToPos(it, "y", true)));
    plot.ctx.fillStyle = `${ink(directionColour(kind))}60`;
    plot.ctx.fillRect(plot.valToPos(size, "x", true) - devicePixelRatio, high, 2 * devicePixelRatio, low - high);
  }
}

function bandwidthChart() {
  const all = page.bandwidths;
  const kinds = [...new Set(all.map((it) => it.kind))];
  const sizes = [...new Set(all.map((it) => it.mean_bytes))].sort((a, b) => a - b);
  const [smallest, largest] = [sizes[0] / 4, sizes[sizes.length - 1] * 4];
  const fastest = Math.max(...all.map((it) => it.extremes_gb_per_s[1]));
  const isEstimated = all.some((it) => it.estimated);
  const drawing = chart({
    label: "Bandwidth against size",
    caption: `A dot is bytes over time for transfers of about one size${isEstimated ? ", estimated from a sample" : ""}; its line runs from the slowest to the fastest.`,
    height: 250,
    columns: [
      sizes,
      ...kinds.map((kind) =>
        sizes.map((size) => all.find((it) => it.kind === kind && it.mean_bytes === size)?.gb_per_s ?? null),
      ),
    ],
    describe: (at) =>
      all
        .filter((it) => it.mean_bytes === sizes[at])
        .map(bandwidthWords)
        .join("; "),
    options: {
      scales: {
        x: { time: false, distr: 3, log: 2, range: () => [smallest, largest] },
        y: { range: [0, 1.08 * fastest] },
      },
      axes: [
        logAxis(binaryBytes, largest / smallest > 2 ** 14 ? 16 : largest / smallest > 64 ? 4 : 2, { size: 28 }),
        axis((it) => `${+it.toPrecision(6)} GB/s`, { size: 76, incrs: [roundStep(fastest / 5)], space: 10 }),
      ],
      series: [
        {},
        ...kinds.map(directionColour).map((it) => ({
          stroke: inked(it),
          width: 1.5,
          spanGaps: true,
          points: { show: true, size: 8, fill: inked(it) },
        })),
      ],
      hooks: { drawAxes: [paintWhiskers] },
    },
  });
  return card("Bandwidth against size", el("p", { class: "legend" }, kinds.map(directionLabel)), drawing);
}

/** @param {Transfers} it */
function sizeClass({ size_from_bytes: from, size_below_bytes: below }) {
  if (from === undefined) return "not known";
  if (below === undefined) return `${binaryBytes(from)} and more`;
  return from === 0 ? `under ${binaryBytes(below)}` : `${binaryBytes(from)} to ${binaryBytes(below)}`;
}

export function transfersSection() {
  const rows = (report.memory?.transfers ?? []).map((it) => [
    directionLabel(it.kind),
    sizeClass(it),
    count(it.count),
    count(it.timed),
    figure(it.bytes, bytes),
    figure(it.total_ns, duration),
    figure(it.gb_per_s, rate, it.estimated),
  ]);
  if (rows.length === 0) return undefined;
  const classes = card(
    "By size",
    table(["Direction", "Size", "Count", "Timed", "Bytes", "Time", "Bandwidth"], rows, 2),
  );
  return section(
    "transfers",
    "Transfers",
    page.bandwidths.length > 0 ? el("div", { class: "pair" }, bandwidthChart(), classes) : classes,
  );
}
