// With hardware counters, each kernel against the limits of its device.

import { CHART_FONT, axis, chart } from "./charts.js";
import { operations } from "./data.js";
import { button, card, el, measuredTable, meter, note, section, swatch } from "./dom.js";
import { titleOf } from "./names.js";
import { shortfallOf } from "./operation.js";
import { colourOf, ink } from "./theme.js";
import { ABSENT, counted, figure, marked, percent, rate } from "./units.js";
import { utilisationCards } from "./utilisation.js";

/** @import Chart from "uplot" */
/** @import { Counters, Operation } from "./types" */

/** A hardware unit at this share of its peak is the bottleneck, as in the report's `bound_by`. */
const SATURATED = 0.6;
const MOST_KERNELS = 100;
const LIMIT_ROWS = 16;
const MOST_LABELS = 12;
/** Dots coincide if their shares differ by less than this. */
const COINCIDING = 0.015;
const MOST_RINGS = 3;
/** How many lines above or below its dot a label may be, the nearest first. */
const LABEL_OFFSETS = Array.from({ length: 21 }, (_, at) => (at % 2 === 0 ? at / 2 : -(at + 1) / 2));

/** @typedef {{row: Operation, memory: number, compute: number, estimated: boolean}} Placed */

/** @param {Placed} one @param {Placed} other */
function coincide(one, other) {
  return Math.hypot(one.memory - other.memory, one.compute - other.compute) < COINCIDING;
}

/** @param {Placed} kernel */
function limitWords({ row, memory, compute, estimated }) {
  return `${titleOf(row, 40)}: memory ${figure(memory, percent, estimated)}, compute ${figure(compute, percent, estimated)}`;
}

/** @param {Chart} plot @param {Placed[]} kernels In order of decreasing time. */
function paintKernels(plot, kernels) {
  const [pen, unit] = [plot.ctx, devicePixelRatio];
  const at = (/** @type {number} */ memory, /** @type {number} */ compute) => [
    plot.valToPos(memory, "x", true),
    plot.valToPos(compute, "y", true),
  ];
  const [[left, bottom], [knee, shoulder], [right, top]] = [0, SATURATED, 1].map((it) => at(it, it));
  pen.save();
  pen.fillStyle = `${ink("muted")}14`;
  pen.fillRect(left, shoulder, knee - left, bottom - shoulder);
  pen.strokeStyle = ink("line");
  pen.lineWidth = unit;
  pen.stroke(new Path2D(`M${left} ${shoulder}H${knee}V${bottom}M${knee} ${shoulder}L${right} ${top}`));
  [pen.font, pen.textBaseline, pen.textAlign, pen.fillStyle] = [
    CHART_FONT.replace("11", `${11 * unit}`),
    "middle",
    "center",
    ink("muted"),
  ];
  // A kernel below both shares is bound by latency, or by something that the counters do not show.
  /** @type {[text: string, x: number, y: number, inward: number][]} */
  const captions = [
    ["no unit near its peak", left, shoulder + 11 * unit, 1],
    ["bound by compute", left, top + 11 * unit, 1],
    ["bound by memory", right, bottom - 11 * unit, -1],
  ];
  const captioned = captions.map(([text, edge, y, inward]) => {
    const across = pen.measureText(text).width / 2;
    const x = edge + inward * (across + 6 * unit);
    pen.fillText(text, x, y);
    return [x, y, across + 4 * unit, 7 * unit];
  });

  const longest = kernels[0].row.total_ns || 1;
  const dotted = kernels.map((it, index) => {
    const [x, y] = at(it.memory, it.compute);
    // A dot that another dot would hide is drawn as a ring around that dot.
    const rings = Math.min(MOST_RINGS, kernels.slice(0, index).filter((other) => coincide(it, other)).length);
    const size = rings > 0 ? 8 + 2.5 * rings : 3.5 + 4 * Math.sqrt((it.row.total_ns ?? 0) / longest);
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [
      ink(colourOf(it.row)),
      ink(colourOf(it.row)) + (it.estimated ? "20" : "b0"),
      1.5 * unit,
    ];
    pen.beginPath();
    pen.arc(x, y, unit * size, 0, 2 * Math.PI);
    if (rings === 0) pen.fill();
    pen.stroke();
    return [x, y, unit * size, unit * size];
  });
  /** The boxes that a label must avoid: each is a centre, a half-width and a half-height. */
  const taken = [...dotted, ...captioned];
  kernels.slice(0, MOST_LABELS).forEach(({ row }, index) => {
    const [label, [x, y, radius]] = [titleOf(row, right - left > 900 * unit ? 36 : 22), dotted[index]];
    const [across, down] = [pen.measureText(label).width / 2, 6.5 * unit];
    const isFree = (/** @type {number[]} */ [middle, height]) =>
      middle - across > left &&
      middle + across < right + 30 * unit &&
      height > top &&
      height < bottom - down &&
      taken.every((it) => Math.abs(it[0] - middle) >= it[2] + across || Math.abs(it[1] - height) >= it[3] + down);
    const places = LABEL_OFFSETS.flatMap((lines) =>
      [1, -1].map((side) => [
        x + side * (Math.max(radius, 10 * unit) + 14 * unit + across),
        y + 2.1 * lines * down,
        side,
      ]),
    );
    const others = dotted.filter((_, at) => !coincide(kernels[at], kernels[index]));
    const crossesNoDot = (/** @type {number[]} */ [middle, height, side]) =>
      [0.4, 0.6, 0.8, 1].every((part) => {
        const [lineX, lineY] = [x + part * (middle - side * across - x), y + part * (height - y)];
        return others.every((it) => Math.hypot(it[0] - lineX, it[1] - lineY) > it[2]);
      });
    const free = places.filter(isFree);
    const [middle, height, side] = free.find(crossesNoDot) ?? free[0] ?? [];
    if (middle === undefined) return;
    taken.push([middle, height, across, down]);
    // A line in the kernel's colour says which dot the label belongs to.
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [ink(colourOf(row)), ink("text"), unit];
    pen.stroke(new Path2D(`M${x} ${y}L${middle - side * (across + 2 * unit)} ${height}`));
    pen.fillText(label, middle, height);
  });
  pen.restore();
}

/** Many kernels share a column, so the pointer's height counts too. @param {Chart} plot @param {Placed[]} kernels */
function nearestKernel(plot, kernels) {
  const { left = 0, top = 0 } = plot.cursor;
  const away = kernels.map((it) =>
    Math.hypot(plot.valToPos(it.memory, "x") - left, plot.valToPos(it.compute, "y") - top),
  );
  return away.indexOf(Math.min(...away));
}

/** @param {Placed[]} kernels */
function limitsChart(kernels) {
  const across = [...kernels].sort((a, b) => a.memory - b.memory);
  const shares = (/** @type {string} */ label, /** @type {number} */ size) =>
    axis(percent, { label, size, incrs: [0.2], space: 10, splits: [0, 0.2, 0.4, 0.6, 0.8, 1] });
  return chart({
    label: "Each kernel's share of the peak of memory and of compute",
    caption: "A larger dot took more time; a hollow one is an estimate. A ring is a kernel at the same place.",
    height: kernels.length > 4 ? 440 : 320,
    columns: [across.map((it) => it.memory), across.map((it) => it.compute)],
    describe: (at) => {
      const others = kernels.filter((it) => it !== across[at] && coincide(it, across[at]));
      return [across[at], ...others].map(limitWords).join("; ");
    },
    options: {
      cursor: { x: false, dataIdx: (plot) => nearestKernel(plot, across) },
      scales: { x: { time: false, range: [0, 1] }, y: { range: [0, 1] } },
      axes: [shares("Memory, share of peak", 28), shares("Compute, share of peak", 46)],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [(plot) => paintKernels(plot, kernels)] },
    },
  });
}

/** @param {Operation} row @param {Counters} it @param {string | false} why @param {(row: Operation) => void} open */
function limitCells(row, it, why, open) {
  const share = (/** @type {number | undefined} */ value, estimated = it.estimated) =>
    figure(value, percent, estimated);
  const bar = (/** @type {number | undefined} */ value, /** @type {string} */ colour) =>
    value === undefined ? ABSENT : [meter(value, colour), el("span", { class: "share" }, share(value))];
  return [
    [
      button([swatch(colourOf(row)), titleOf(row, 48)], () => open(row), { class: "link", title: row.name }),
      why && el("small", { class: "why" }, why),
    ],
    it.bound_by ? marked(it.bound_by, it.estimated) : ABSENT,
    bar(it.compute_share_of_peak, "series-0"),
    bar(it.memory_share_of_peak, "upload"),
    figure(it.dram_gb_per_s, rate, it.estimated),
    share(it.cache_hit_rate),
    share(it.coalescing_efficiency, it.estimated || it.coalescing_estimated),
    share(it.occupancy),
  ];
}

/** @param {(row: Operation) => void} open Shows a row's details. */
export function limitsSection(open) {
  const all = operations.flatMap((row) => (row.counters ? [{ row, counters: row.counters }] : []));
  if (all.length === 0) return undefined;
  const listed = all.slice(0, MOST_KERNELS);
  const placed = listed.flatMap(
    ({ row, counters: { memory_share_of_peak: memory, compute_share_of_peak: compute, estimated } }) =>
      memory === undefined || compute === undefined ? [] : [{ row, memory, compute, estimated }],
  );
  const headings = ["Kernel", "Bound by", "Compute", "Memory", "DRAM", "L2 hits", "Coalescing", "Occupancy"];
  const whys = listed.map(({ counters }) => counters.limited_by.length > 0 && shortfallOf(counters).join(" "));
  // Most estimates have the same reason as the largest, which is given once.
  const usual = whys[listed.findIndex((it) => it.counters.estimated)];
  const cells = listed.map(({ row, counters }, at) => limitCells(row, counters, whys[at] !== usual && whys[at], open));
  return section(
    "limits",
    "Limits",
    placed.length > 0 && card("Kernels against the device's peaks", limitsChart(placed)),
    card(
      "Counters, by kernel",
      measuredTable(headings, cells, LIMIT_ROWS),
      note(
        `Compute and memory are each the busiest unit's share of its peak. ~ is an estimate, and ${ABSENT} could not be measured.`,
        usual && ` Unless a row gives its own reason, figures with ~ are ${usual.replace("Estimated", "estimated")}.`,
      ),
      all.length > listed.length &&
        note(`--format json has the counters of ${counted(all.length - listed.length, "more kernel")}.`),
    ),
    utilisationCards(),
  );
}
