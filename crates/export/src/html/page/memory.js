// The memory that the program held over the run, and what it allocated and leaked.

import { FROM_ZERO, axis, chart, inked, runAxis } from "./charts.js";
import { heldUntil, page, report } from "./data.js";
import { card, el, note, section, table } from "./dom.js";
import { bytes, count, figure, moment } from "./units.js";

/** @import { Allocated } from "./types" */

/** @type {Record<string, string>} */
const SEGMENT_NAMES = { pool: "held by pools", from_pool: "handed out by pools", shared: page.shared_segment };

function heldChart() {
  const [[from, to], [lastChange, lastBytes]] = [page.span_ns, page.held[page.held.length - 1]];
  const points = [
    ...(page.held[0][0] > from ? [[from, 0]] : []),
    ...page.held,
    [Math.max(lastChange, heldUntil), lastBytes],
  ];
  const peak = points.reduce((most, it) => Math.max(most, it[1]), 0);
  return chart({
    label: "Memory held over the run",
    caption: `The peak is ${bytes(peak)}. Where changes are too close to draw, the chart shows the highest and the last.`,
    height: 220,
    columns: [points.map((it) => it[0]), points.map((it) => it[1])],
    describe: (at) => `From ${moment(points[at][0], (to - from) / 1e4)}: ${bytes(points[at][1])}`,
    options: {
      scales: { x: { time: false, range: [from, to] }, y: FROM_ZERO },
      axes: [runAxis(), axis(bytes, { size: 76 })],
      series: [
        {},
        {
          stroke: inked("memory"),
          fill: inked("memory", "40"),
          width: 1.5,
          points: { show: false },
          paths: uPlot.paths.stepped?.({ align: 1 }),
        },
      ],
    },
  });
}

/** @param {string} name @param {Allocated} it */
function allocatedCells(name, it) {
  return [
    name,
    count(it.count),
    figure(it.bytes, bytes),
    figure(it.peak_bytes, bytes),
    figure(it.leaked_count, count),
    figure(it.leaked_bytes, bytes),
  ];
}

export function memorySection() {
  const all = report.memory?.allocations;
  if (!all) return undefined;
  const rows = [
    ...all.by_segment.map((it) => allocatedCells(SEGMENT_NAMES[it.segment ?? ""] ?? it.segment ?? "not known", it)),
    allocatedCells("all", all),
  ];
  const segments = card(
    "Allocations",
    table(["Segment", "Count", "Bytes", "Peak", "Never released", "Their bytes"], rows),
    all.by_segment.some((it) => it.segment === "pool") &&
      note('In "all", the peak counts what pools held; the other columns count what pools handed out.'),
  );
  return section(
    "memory",
    "Memory",
    page.held.length > 0 ? el("div", { class: "pair" }, card("Memory in use", heldChart()), segments) : segments,
  );
}
