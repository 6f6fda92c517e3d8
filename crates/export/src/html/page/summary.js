// The summary: what went wrong, the terminal's answer with its findings, and where the time went.

import { answer, exclusiveTimeOf, groupOf, groupTotals, operations, page, report } from "./data.js";
import { diagnosisAlerts, faultAlerts } from "./diagnosis.js";
import { button, card, el, firstOf, meter, note, section, statements, swatch, withCode } from "./dom.js";
import { findingCards } from "./findings.js";
import { busyByLine, idleByCause } from "./lines.js";
import { elided, titleOf } from "./names.js";
import { stackData } from "./stacks.js";
import { colourOf } from "./theme.js";
import { bytes, count, counted, duration, figure, percent, words } from "./units.js";

/** @import { Timeline } from "./timeline/section.js" */
/** @import { Operation, WallTime } from "./types" */

/** The statements of the terminal's summary that open the page. The tiles have the figures of the others. */
const ANSWER_LABELS = ["Program", "Window", "Step", "Slow"];

/** A part's key, name and colour, and any sub-part that is worth naming. @type {[keyof WallTime, string, string, [keyof WallTime, string]?][]} */
const WALL_PARTS = [
  ["kernel_wait_ns", "Waiting on kernels", "series-0"],
  ["transfer_wait_ns", "Waiting on transfers", "upload"],
  ["unknown_wait_ns", "Waiting on commands that have no times", "copy"],
  ["compilation_ns", "Compilation", "compile", ["deferred_compilation_ns", "in first launches (inferred)"]],
  ["driver_ns", "In the driver", "driver"],
  ["host_ns", "Host work", "wait", ["before_first_call_ns", "before the first call"]],
];

/** @param {string} label @param {string} value @param {string} detail */
function tile(label, value, detail) {
  return el(
    "div",
    { class: "tile" },
    el("dt", { title: label }, label),
    el("dd", {}, value),
    el("dd", { class: "note" }, detail),
  );
}

/** @param {{low_ns: number, high_ns: number}} cost */
function costTile({ low_ns: low, high_ns: high }) {
  const bounds = low > 0 ? `at most; at least ~${duration(low)}` : "at most";
  const detail = high < 1.25 * low ? "estimated, over all threads" : bounds;
  return tile("Profiler's cost", figure(high, duration, true), detail);
}

function tiles() {
  const { wall_ns: wall, window: part, peak_memory_bytes: peak, overhead } = report;
  const ofWall = (/** @type {number} */ ns) => (wall ? `${percent(ns / wall)} of wall time` : "");
  const kernels = page.totals.find((it) => it.kind === "kernel");
  const transfers = report.memory?.transfers ?? [];
  const sum = (/** @type {"bytes" | "count"} */ key) => transfers.reduce((all, it) => all + (it[key] ?? NaN), 0);
  const isCut = report.warnings.some(({ id }) => id === "size_limit");
  const busy = report.devices.slice(0, 2).map(({ name, busy_ns: ns, busy_estimated: estimated }) => {
    const label = report.devices.length > 1 ? `Busy: ${elided(name, 24)}` : "Device busy";
    const share = isCut ? "before the size limit" : `${estimated ? "~" : ""}${ofWall(ns ?? 0)}`;
    return ns !== undefined && tile(label, figure(ns, duration, estimated), share);
  });
  return el(
    "dl",
    { class: "tiles" },
    wall !== undefined &&
      tile("Wall time", duration(wall), part ? `of a run of ${duration(part.run_ns)}` : "the whole run"),
    busy,
    kernels &&
      tile(
        "Kernel launches",
        count(kernels.count),
        kernels.total_ns === undefined
          ? "none timed"
          : `${figure(kernels.total_ns, duration, kernels.estimated)} on the device`,
      ),
    transfers.length > 0 &&
      !Number.isNaN(sum("bytes")) &&
      tile("Transferred", bytes(sum("bytes")), `in ${counted(sum("count"), "transfer")}`),
    peak !== undefined && tile("Peak memory", bytes(peak), "held by the program"),
    overhead && costTile(overhead),
  );
}

function wallTimeCard() {
  const [title, { wall_time: time, wall_ns: wall }] = ["Where the wall time went", report];
  if (!time || !wall) {
    return card(
      title,
      note("Not known: calls are missing, because of a library session, --max-overhead, a size limit or damage."),
    );
  }
  const parts = WALL_PARTS.filter(([key]) => time[key] > 0).sort((a, b) => time[b[0]] - time[a[0]]);
  const bar = parts.map(([key, name, colour]) => {
    const piece = el("span", { title: `${name}: ${duration(time[key])}` });
    Object.assign(piece.style, { flexGrow: 100 * (time[key] / wall), background: `var(--${colour})` });
    return piece;
  });
  const lines = parts.map(([key, name, colour, within]) => {
    const aside =
      within && time[within[0]] >= 0.05 * wall && el("small", {}, `${duration(time[within[0]])} ${within[1]}`);
    const cells = [
      el("span", { class: "what" }, swatch(colour), name, aside),
      el("span", {}, duration(time[key])),
      el("b", {}, percent(time[key] / wall)),
    ];
    return el("li", { "data-key": key }, cells);
  });
  return card(title, el("div", { class: "stack" }, bar), el("ul", { class: "ranking", id: "wall-time" }, lines));
}

/** The operations with the most device time, each with its rows on all devices. */
function largestOperations() {
  /** @type {Map<string, {rows: Operation[], ns: number}>} */
  const all = new Map();
  for (const row of operations) {
    const [key, ns] = [JSON.stringify([row.kind, row.name, row.label]), exclusiveTimeOf(row)];
    if (groupOf(row) !== "device" || ns === undefined) continue;
    const own = all.get(key) ?? { rows: [], ns: 0 };
    own.rows.push(row);
    own.ns += ns;
    all.set(key, own);
  }
  return [...all.values()].sort((a, b) => b.ns - a.ns).slice(0, 6);
}

/** @param {(row: Operation) => void} open */
function largestCard(open) {
  const lines = largestOperations().map(({ rows, ns }) => {
    const [[row], share] = [rows, ns / Math.max(1, groupTotals.device.ns)];
    const devices = rows.length > 1 ? counted(rows.length, "device") : elided(row.device ?? "", 24);
    const estimated = rows.some((it) => it.estimated);
    return el(
      "li",
      {},
      button([swatch(colourOf(row)), titleOf(row, 44)], () => open(row), { class: "what link", title: row.name }),
      report.devices.length > 1 && el("small", {}, devices),
      meter(share, colourOf(row)),
      el("span", {}, figure(ns, duration, estimated)),
      el("b", {}, figure(share, percent, groupTotals.device.estimated)),
    );
  });
  return card(
    "Where the device time went",
    lines.length > 0 ? el("ul", { class: "ranking" }, lines) : note("No command was timed."),
  );
}

/** @param {import("./types").Site} [site] */
function siteLine(site) {
  const place = site?.file && [site.file, site.line].filter(Boolean).join(":");
  const text = [place, site?.function].filter(Boolean).join(" in ");
  return text !== "" && el("p", {}, el("b", {}, "At "), text);
}

function troubleAlerts() {
  const refusals = report.errors.map(({ call, code, count: times, detail, site }) =>
    el(
      "div",
      { class: "alert bad refusal" },
      el("h3", {}, "Refused", el("small", {}, `${call} gave ${code}${times > 1 ? `, ${count(times)} times` : ""}`)),
      siteLine(site),
      detail && el("pre", { tabindex: "0" }, detail),
    ),
  );
  const warnings = report.warnings.map(({ id, message }) =>
    el(
      "div",
      { class: "alert warning" },
      el("h3", {}, "Warning", el("small", {}, words(id))),
      el("p", {}, withCode(message)),
    ),
  );
  const unlisted = (/** @type {number} */ more, /** @type {string} */ noun) =>
    more > 0 && note(`${counted(more, noun)} not listed here; --format json has them all.`);
  return [
    ...diagnosisAlerts(),
    ...firstOf(refusals, 2),
    unlisted(page.omitted.errors, "more refused call"),
    ...firstOf(warnings, 4),
    unlisted(page.omitted.warnings, "more warning"),
  ];
}

/** The largest lines and the largest causes of idle time, in the steady steps if there are any. @param {Timeline} timeline */
function causeCards(timeline) {
  const asked = { timeline, isOfStep: report.steps !== undefined, most: 5 };
  const [busy, idle] = [answer.lines.whole?.some((it) => it.site) && busyByLine(asked), idleByCause(asked)];
  const remark = stackData.step_remark;
  const cards = [busy && card(`GPU busy, by line${remark}`, busy), idle && card(`GPU idle, by cause${remark}`, idle)];
  return el("div", { class: busy && idle ? "pair by-line" : "by-line" }, cards);
}

/** @param {(row: Operation) => void} open Shows a row's details. @param {Timeline} timeline */
export function summarySection(open, timeline) {
  const said = answer.run.filter((it) => ANSWER_LABELS.includes(it.label));
  return section(
    "summary",
    "Summary",
    faultAlerts(),
    el("div", { class: "card", id: "answer" }, statements(said.map((it) => [it.label, it.sentences]))),
    troubleAlerts(),
    findingCards(timeline),
    causeCards(timeline),
    tiles(),
    el("div", { class: "pair" }, wallTimeCard(), largestCard(open)),
  );
}
