// The recorded programs and their devices: the page's heading, and its last section.

import { page, report } from "./data.js";
import { card, el, facts, firstOf, note, section, table } from "./dom.js";
import { elided } from "./names.js";
import { ABSENT, bytes, count, counted, duration, figure, significant } from "./units.js";

/** @import { Device, Recording } from "./types" */

export const programName =
  elided([...new Set(report.recordings.flatMap((it) => it.script ?? it.program ?? []))].join(", "), 80) ||
  "Unknown program";

/** @param {Recording} it */
function endingOf({ exit_code: code, signal }) {
  return signal !== undefined ? `killed by signal ${signal}` : code !== undefined ? `exit status ${code}` : undefined;
}

function windowWords() {
  const part = report.window;
  if (!part) return undefined;
  const edge = (/** @type {string | undefined} */ asked, /** @type {number} */ ns) =>
    asked?.includes("#") ? `${elided(asked, 40)} (${duration(ns)})` : duration(ns);
  const [from, to] = [edge(part.from, part.from_ns), edge(part.to, part.to_ns)];
  if (part.range === undefined) return `Window: from ${from} to ${to}`;
  return `Window: range ${elided(part.range, 40)}, ${counted(part.occurrences ?? 0, "time")} between ${from} and ${to}`;
}

export function pageHeading() {
  const { recordings, devices } = report;
  const traces = recordings.length + page.omitted.recordings;
  const chip = (/** @type {string | undefined | false} */ text, tone = "") => text && el("li", { class: tone }, text);
  const chips = [
    ...(devices.length > 2
      ? [chip(counted(devices.length, "device"))]
      : devices.map((it) => chip(elided(it.name, 64)))),
    traces === 1
      ? chip(endingOf(recordings[0]), recordings[0].exit_code === 0 ? "" : "bad")
      : chip(counted(traces, "trace")),
    chip(!report.complete && "incomplete recording", "bad"),
    chip(windowWords(), "accent"),
  ];
  return el("div", { class: "heading" }, el("h1", {}, programName), el("ul", { class: "chips" }, chips));
}

/** @param {Device} it */
function deviceCard(it) {
  /** @param {number | undefined} value @param {string} unit */
  const reading = (value, unit) => value !== undefined && `${significant(value)} ${unit}`;
  const { sensors = {} } = it;
  const pairs = facts([
    ["API", it.api],
    ["Vendor", it.vendor],
    ["Driver", it.driver],
    ["Busy", figure(it.busy_ns, duration, it.busy_estimated)],
    ["Peak memory", it.peak_memory_bytes !== undefined && bytes(it.peak_memory_bytes)],
    ["Clock aligned to", it.clock_error_ns !== undefined && `±${duration(it.clock_error_ns)}`],
    ["Mean power", reading(sensors.power_mean_w, "W")],
    ["Highest power", reading(sensors.power_max_w, "W")],
    ["Energy", reading(sensors.energy_j, "J")],
    ["Mean clock", reading(sensors.clock_mean_mhz, "MHz")],
    ["Hottest", sensors.temperature_max_c !== undefined && `${sensors.temperature_max_c} °C`],
    ["Throttled for", sensors.throttled_ns ? duration(sensors.throttled_ns) : undefined],
  ]);
  return card(it.name, pairs);
}

export function runSection() {
  const rows = report.recordings.map((it) => [
    it.path,
    it.program ?? ABSENT,
    it.host ?? ABSENT,
    endingOf(it) ?? ABSENT,
    figure(it.rank, String),
    count(it.processes),
  ]);
  const traces = table(["Trace", "Program", "Host", "Ending", "Rank", "Processes"], rows, 4);
  return section(
    "run",
    "Run",
    firstOf(report.devices.map(deviceCard), 4),
    card(
      "Recordings",
      rows.length > 8 ? el("details", {}, el("summary", {}, counted(rows.length, "trace")), traces) : traces,
    ),
    page.omitted.recordings > 0 && note(`${counted(page.omitted.recordings, "more trace")} not listed.`),
    note(`Made by kernelscope ${page.version}. ${ABSENT} was not measured, and ~ is an estimate. GB is 10⁹ bytes.`),
  );
}
