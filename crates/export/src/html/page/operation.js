// One row's details: its figures, its distribution, and its trend over the run.

import { FROM_ZERO, axis, chart, dots, inked, logAxis, runAxis } from "./charts.js";
import { durationsOf, page, slicesOf } from "./data.js";
import { button, el, facts, note } from "./dom.js";
import { colourOf } from "./theme.js";
import { bytes, capitalised, count, duration, figure, marked, moment, percent, rate, words } from "./units.js";

/** @import { Operation } from "./types" */

/** A duration with enough digits to differ from the neighbouring ticks. @param {number} ns @param {number} step */
function finely(ns, step) {
  return step < ns / 100 ? moment(ns, step) : duration(ns);
}

/** @param {Operation} row @param {number[]} bins */
function distributionChart(row, bins) {
  const [low, high] = [row.min_ns, row.max_ns].map((ns) => Math.log1p(ns ?? 0));
  const edge = (/** @type {number} */ at) => Math.expm1(low + ((high - low) * at) / bins.length);
  const at = (/** @type {number} */ position) =>
    finely(edge(position), edge(position + 1) - edge(position) || Infinity);
  const splits = () =>
    bins.length < 4 ? [...bins.keys()].map((it) => it + 0.5) : [0, 1, 2, 3, 4].map((it) => (it * bins.length) / 4);
  const fill = inked(colourOf(row));
  // A single outlier among millions must still show, so a bar that is too low to see gets a dot.
  const faint = [...bins.keys()].filter((it) => bins[it] > 0 && bins[it] < Math.max(...bins) / 50);
  return chart({
    label: "The distribution of durations",
    caption: `Distribution of durations, on a logarithmic scale${row.estimated ? "; counts are estimated from a sample" : ""}`,
    height: 190,
    columns: [bins.map((_, bin) => bin + 0.5), bins],
    describe: (bin) => `${figure(bins[bin], count, row.estimated)} from ${at(bin)} to ${at(bin + 1)}`,
    options: {
      scales: { x: { time: false, range: [0, bins.length] }, y: FROM_ZERO },
      axes: [axis(at, { splits, size: 28 }), axis(count, { size: 72 })],
      series: [
        {},
        {
          fill,
          width: 0,
          paths: uPlot.paths.bars?.({ size: [0.88, 48] }),
          points: { show: true, size: 4, width: 0, fill, filter: () => faint },
        },
      ],
    },
  });
}

/** @param {Operation} row */
function trendChart(row) {
  const slices = slicesOf(row).sort((a, b) => a.start - b.start);
  const [colour, isEach] = [colourOf(row), slices.length === durationsOf(row)];
  const column = (/** @type {keyof typeof slices[0]} */ key) => slices.map((it) => it[key]);
  const [first, last] = [slices[0].start, slices[slices.length - 1].start];
  const [least, most] = [Math.min(...column("min")), Math.max(...column("max"))];
  const isWide = least > 0 && most > 30 * least;
  const bound = { stroke: inked(colour, "00"), points: { show: false } };
  const perSlice = [
    ...new Set([Math.floor, Math.ceil].map((round) => count(round(durationsOf(row) / slices.length)))),
  ].join(" or ");
  const margin = Math.max(5, (last - first) / 40);
  const each = row.estimated ? "Each timed event over the run" : "Each event over the run";
  return chart({
    label: "The duration over the run",
    caption: isEach
      ? each
      : `Over the run: the mean and the range of every ${perSlice}${row.estimated ? " that were timed" : ""}`,
    height: 190,
    columns: [column("start"), column("mean"), column("max"), column("min")],
    describe: (at) => {
      const { start, mean, min, max } = slices[at];
      const when = moment(start, (last - first) / 1000);
      return isEach
        ? `At ${when}: ${duration(mean)}`
        : `From ${when}: mean ${figure(mean, duration, row.estimated)}, from ${duration(min)} to ${duration(max)}`;
    },
    options: {
      scales: { x: { time: false, range: [first - margin, last + margin] }, y: isWide ? { distr: 3 } : FROM_ZERO },
      axes: [runAxis(), isWide ? logAxis(duration, 10, { size: 72 }) : axis(duration, { size: 72 })],
      series: [
        {},
        isEach ? dots(colour, 5) : { stroke: inked(colour), width: 1.5, points: { show: false } },
        bound,
        bound,
      ],
      bands: [{ series: [2, 3], fill: inked(colour, "30") }],
    },
  });
}

/** @param {Operation} row */
function operationFacts(row) {
  /** @param {number | undefined} value @param {(value: number) => string} format */
  const known = (value, format = duration, estimated = false) =>
    value !== undefined && figure(value, format, estimated);
  const some = (/** @type {number} */ number) => number > 0 && count(number);
  const { variant, launch, first_launches: first, estimated, total_low_ns: low, total_high_ns: high } = row;
  return facts([
    ["Kind", words(row.kind)],
    ["Device", row.device],
    ["Timed", count(row.timed)],
    ["Timed in batches", row.batches > 0 && `${count(row.batched)} in ${count(row.batches)}`],
    ["Only counted", some(row.untimed)],
    ["Failed", some(row.failed)],
    ["Unfinished", some(row.unfinished)],
    ["Invalid times", some(row.invalid)],
    ["95% interval of the total", low !== undefined && high !== undefined && `${duration(low)} to ${duration(high)}`],
    ["On the device", known(row.device_ns)],
    ["Serving page faults", known(row.page_fault_ns)],
    ["Shortest", known(row.min_ns, duration, estimated)],
    ["p99", known(row.p99_ns, duration, estimated)],
    ["Standard deviation", known(row.stddev_ns, duration, estimated)],
    ["Bytes", known(row.bytes, bytes)],
    ["Bandwidth", known(row.gb_per_s, rate, estimated)],
    ["Mean call", known(row.call_mean_ns, duration, estimated)],
    ["Mean latency", known(row.latency_mean_ns, duration, estimated)],
    ["First launches", first && count(first.count)],
    ["First launches, calls", known(first?.call_ns)],
    ["First launches, latency", known(first?.latency_ns)],
    ["Program", variant?.program_hash],
    ["Build options", variant?.build_options],
    [capitalised(page.size_words[0]), !launch && variant?.global_size?.join(" × ")],
    [capitalised(page.size_words[1]), !launch && variant?.local_size?.join(" × ")],
    ["Grid", launch?.grid?.join(" × ")],
    ["Block", launch?.block?.join(" × ")],
    ["Registers", known(launch?.registers, count)],
    ["Shared memory", known(launch?.shared_memory_bytes, (it) => `${count(it)} B`)],
  ]);
}

/** Why a kernel's counters were not measured in full: a heading, and the reasons if there are any. @param {import("./types").Counters} counters @returns {[string, string]} */
export function shortfallOf({ estimated, limited_by: reasons }) {
  return [estimated ? "Estimated because" : "Incomplete because", reasons.map((it) => page.limits[it]).join("; ")];
}

/** @param {Operation} row */
function counterFacts({ counters: it }) {
  if (!it) return undefined;
  const share = (/** @type {number | undefined} */ value, estimated = it.estimated) =>
    value !== undefined && figure(value, percent, estimated);
  return facts([
    ["Bound by", it.bound_by && marked(it.bound_by, it.estimated)],
    ["Compute, share of peak", share(it.compute_share_of_peak)],
    ["Memory, share of peak", share(it.memory_share_of_peak)],
    ["DRAM", it.dram_gb_per_s !== undefined && figure(it.dram_gb_per_s, rate, it.estimated)],
    ["Tensor units, share of peak", share(it.tensor_share_of_peak)],
    ["L2 hits", share(it.cache_hit_rate)],
    ["Coalescing", share(it.coalescing_efficiency, it.estimated || it.coalescing_estimated)],
    ["Occupancy", share(it.occupancy)],
    shortfallOf(it),
  ]);
}

/** @param {Operation} row @param {(row: Operation) => void} showOnTimeline */
export function operationDetails(row, showOnTimeline) {
  const { profile } = row;
  const differences = row.launch
    ? "grids, blocks, or amounts of registers or shared memory"
    : "programs, build options or sizes";
  return el(
    "div",
    { class: "operation" },
    el(
      "div",
      { class: "tools" },
      el("code", { class: "full-name" }, row.name),
      button("Show on the timeline", () => showOnTimeline(row)),
    ),
    operationFacts(row),
    counterFacts(row),
    row.mixes_variants && note(`This name covers several ${differences}. --by variant gives each a row.`),
    profile &&
      durationsOf(row) > 1 &&
      el("div", { class: "pair" }, distributionChart(row, profile[0]), trendChart(row)),
    !profile &&
      durationsOf(row) > 1 &&
      note("No charts: this row's events look like another row's, or the row is among the smallest of very many."),
  );
}
