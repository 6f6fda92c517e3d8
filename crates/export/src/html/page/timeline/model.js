// Unpacks the timeline's lanes and tracks, and lays them out as strips from top to bottom.

import { data, heldUntil, page, report, subjects } from "../data.js";
import { bytes, capitalised, rate, significant } from "../units.js";

/** @import { Lane, Span, Track } from "../types" */

/**
 * An event, or a block of several.
 * @typedef {object} Mark
 * @property {number} start
 * @property {number} end
 * @property {number} reach The latest end among this mark and the strip's earlier marks, for searching.
 * @property {number} subject -1 if the mark has no name.
 * @property {number} lane
 * @property {number} depth The index of the mark's strip within the lane.
 * @property {number[]} packed The mark's numbers, as `lanes.rs` wrote them.
 */

/** @typedef {{start: number, end: number, reach: number, value: number}} Sample */

/**
 * @typedef {object} Strip
 * @property {string} label
 * @property {number} top
 * @property {number} height
 * @property {boolean} ruled Whether a line separates the strip from the strip above.
 * @property {Lane} [lane]
 * @property {Mark[]} [marks]
 * @property {Curve} [curve]
 */

/**
 * @typedef {object} Curve
 * @property {Sample[]} samples
 * @property {number} ceiling
 * @property {string} colour
 * @property {string} remark How the curve's values were measured.
 * @property {boolean} reading
 * @property {(value: number) => string} format
 */

const STRIP_HEIGHT = { heading: 24, marks: 24, curve: 38 };
/** Marks that overlap deeper than this are drawn over the last strip. */
const MOST_DEPTH = { ranges: 16, calls: 8, queue: 12, counted: 5 };
/** If two commands overlap by more than this, the overlap is drawn, however large the clock's error is. */
const MOST_SLACK_NS = 5000;

/** @param {Mark} mark */
export function blockOf({ packed }) {
  if (packed[3] >= 0) return undefined;
  return { count: -packed[3], total: packed[4], longest: packed[5], mixed: packed[6] === 1, faults: packed[7] };
}

/** The number of events that a mark stands for. @param {Mark} mark */
export function eventsIn({ packed }) {
  return packed[3] < 0 ? -packed[3] : 1;
}

/** The share of a mark's length in which its events ran. @param {Mark} mark */
export function densityOf({ packed }) {
  return packed[3] < 0 ? Math.min(1, packed[4] / Math.max(1, packed[1])) : 1;
}

/** @param {Mark} mark */
export function eventOf({ packed }) {
  if (packed[3] < 0) return undefined;
  return {
    state: page.states[packed[3]],
    call: packed[4] < 0 ? undefined : page.calls[packed[4]],
    bytes: packed.at(7),
  };
}

/** The position of the first item that may reach `ns`. @param {{reach: number}[]} items @param {number} ns */
export function firstReaching(items, ns) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle].reach < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @template {{start: number, end: number, reach: number}} T
 * @param {T[]} items @param {number} from @param {number} to @param {(item: T) => void} visit
 */
export function eachWithin(items, from, to, visit) {
  for (let at = firstReaching(items, from); at < items.length && items[at].start <= to; at++) {
    if (items[at].end >= from) visit(items[at]);
  }
}

/**
 * @template {{start: number, end: number, reach: number}} T
 * @param {T[]} items @param {number} ns @returns {T | undefined}
 */
export function nearest(items, ns) {
  const at = firstReaching(items, ns);
  const away = (/** @type {T} */ it) => Math.max(it.start - ns, ns - it.end, 0);
  return items.slice(Math.max(0, at - 1), at + 2).sort((a, b) => away(a) - away(b))[0];
}

/** Puts each mark in the first strip that is free at the mark's start. @param {number[][]} all @param {number} lane */
function stacked(all, lane) {
  const { sort, device } = page.lanes[lane];
  // Aligning a device's clock can make commands seem to overlap, by up to the alignment error.
  const error = report.devices.find((it) => it.name === device)?.clock_error_ns ?? 0;
  const slack = sort === "queue" ? Math.min(error, MOST_SLACK_NS) : 0;
  /** @type {Mark[][]} */
  const depths = [];
  let start = 0;
  for (const packed of all) {
    start += packed[0];
    const end = start + packed[1];
    let [depth, reach] = [0, end];
    for (; depth < depths.length; depth++) {
      const last = depths[depth][depths[depth].length - 1].reach;
      if (last > start + slack && depth < MOST_DEPTH[sort] - 1) continue;
      reach = Math.max(last, end);
      break;
    }
    (depths[depth] ??= []).push({ start, end, reach, subject: packed[2], lane, depth, packed });
  }
  return depths;
}

/** For each lane, the marks of each of its strips. */
export const laneMarks = data.marks.map(stacked);

/** @type {Map<number, Map<number, Mark[]>> | undefined} */
let commandsByCall;

/** The commands that a call enqueued, except merged commands. A graph launch enqueues many. @param {Mark} mark */
export function commandsOf(mark) {
  if (page.lanes[mark.lane].sort !== "calls" || blockOf(mark)) return [];
  if (!commandsByCall) {
    commandsByCall = new Map();
    for (const command of laneMarks.filter((_, at) => page.lanes[at].sort === "queue").flat(2)) {
      const [, , , state, , lane = -1, apart] = command.packed;
      if (state < 0 || lane < 0) continue;
      const calls = commandsByCall.get(lane) ?? new Map();
      const commands = calls.get(command.start + apart) ?? [];
      commands.push(command);
      commandsByCall.set(lane, calls.set(command.start + apart, commands));
    }
  }
  const found = commandsByCall.get(mark.lane)?.get(mark.start) ?? [];
  return found.filter((it) => it.packed[4] === mark.packed[4]);
}

/** The first command that a call enqueued, or the call of a command. @param {Mark} mark */
export function peerOf(mark) {
  const [, , , state, , lane = -1, apart] = mark.packed;
  if (state < 0 || lane < 0) return undefined;
  const ns = mark.start + apart;
  /** @type {Mark[]} */
  const there = [];
  laneMarks[lane].forEach((marks) => eachWithin(marks, ns, ns, (it) => there.push(it)));
  const isPeer = (/** @type {Mark} */ it) => it.start === ns && it.packed[5] === mark.lane && it.packed[6] === -apart;
  // A graph's launch names only its first node.
  const isItsCall = (/** @type {Mark} */ it) => it.start === ns && it.packed[4] === mark.packed[4];
  const events = there.filter((it) => !blockOf(it));
  const found = events.find(isPeer) ?? events.find(isItsCall) ?? there.find(blockOf);
  return found && { mark: found, ns };
}

/** @param {Mark} mark */
export function subjectOf(mark) {
  return mark.subject < 0 ? undefined : subjects[mark.subject];
}

/** @param {Lane} lane */
export function laneLabel({ sort, number, noun, shared, activity }) {
  if (activity) return capitalised(activity);
  if (shared)
    return { calls: "Other threads", ranges: "Other ranges", queue: `Other ${noun}s`, counted: "Others, counted" }[
      sort
    ];
  const name = `${sort === "calls" || sort === "ranges" ? "Thread" : capitalised(noun)}${number === undefined ? "" : ` ${number}`}`;
  if (sort === "counted") return number === undefined ? "Only counted" : `${name}, only counted`;
  return sort === "ranges" ? `${name} ranges` : name;
}

/** @param {Track} track @returns {Curve} */
function curveOf({ title, unit, values, reading, averaged }) {
  let [end, highest] = [0, 0];
  const samples = values.map(([after, length, value]) => {
    const start = end + after;
    [end, highest] = [start + length, Math.max(highest, value)];
    return { start, end, reach: end, value };
  });
  const plain = (/** @type {number} */ value) =>
    `${Number.isInteger(value) ? value : significant(value)}${unit === "%" ? "" : " "}${unit}`;
  return {
    samples,
    reading,
    // A hardware unit that was nearly idle throughout gets no track.
    ceiling: unit !== "%" ? highest : highest >= 1 ? 100 : 0,
    colour: reading ? "compile" : /^(DRAM|L\d)/.test(title) ? "upload" : "series-0",
    format: { B: bytes, "GB/s": rate }[unit] ?? plain,
    remark: `Of the whole device.${averaged ? " Neighbouring samples are averaged." : ""}`,
  };
}

/** @returns {Curve} */
function heldCurve() {
  const samples = page.held.map(([start, value], at) => {
    const end = Math.max(start, page.held[at + 1]?.[0] ?? heldUntil);
    return { start, end, reach: end, value };
  });
  const ceiling = samples.reduce((most, it) => Math.max(most, it.value), 0);
  return {
    samples,
    ceiling,
    colour: "memory",
    reading: false,
    format: bytes,
    remark: "By the sizes that the program asked for.",
  };
}

/** The heading that a lane goes under. @param {Lane} lane */
function headingOf({ sort, process, device }) {
  if (sort === "queue" || device !== undefined) return device ?? "Device";
  const { host, rank } = (process && report.recordings[process.recording]) ?? {};
  const where = report.recordings.length > 1 ? [host && `on ${host}`, rank !== undefined && `rank ${rank}`] : [];
  return process ? [process.name, `process ${process.pid}`, ...where].filter(Boolean).join(" · ") : "Host";
}

function layOut() {
  const sorts = ["ranges", "calls", "queue", "counted"];
  const isHost = (/** @type {Lane} */ it) => it.sort !== "queue" && it.device === undefined;
  const keys = page.lanes.map((it) => [
    Number(it.shared),
    it.process?.recording ?? 0,
    it.process?.pid ?? 0,
    it.number ?? 2 ** 32,
    sorts.indexOf(it.sort),
  ]);
  const order = [...page.lanes.keys()].sort((a, b) => keys[a].map((it, at) => it - keys[b][at]).find(Boolean) ?? 0);
  const hostLanes = order.filter((at) => isHost(page.lanes[at]));
  const deviceLanes = order.filter((at) => !isHost(page.lanes[at]));
  const manyProcesses = new Set(page.lanes.map((it) => it.process?.pid).filter(Boolean)).size > 1;

  /** @type {Map<string, Omit<Strip, "top">[]>} */
  const groups = new Map();
  const add = (/** @type {string} */ heading, /** @type {Omit<Strip, "top">} */ strip) => {
    const group = groups.get(heading) ?? [{ label: heading, height: STRIP_HEIGHT.heading, ruled: false }];
    groups.set(heading, group);
    group.push(strip);
  };
  // Devices matter most, and many threads would push the devices out of view.
  for (const at of hostLanes.length > 8 ? [...deviceLanes, ...hostLanes] : [...hostLanes, ...deviceLanes]) {
    const lane = page.lanes[at];
    const label = laneLabel(lane) + (manyProcesses && lane.process && !isHost(lane) ? ` of ${lane.process.pid}` : "");
    laneMarks[at].forEach((marks, depth) =>
      add(headingOf(lane), { label, height: STRIP_HEIGHT.marks, ruled: depth === 0, lane, marks }),
    );
  }
  const addCurve = (/** @type {string} */ heading, /** @type {string} */ label, /** @type {Curve} */ curve) => {
    if (curve.ceiling > 0) add(heading, { label, height: STRIP_HEIGHT.curve, ruled: true, curve });
  };
  addCurve(report.devices.length === 1 ? report.devices[0].name : "All devices", "Memory held", heldCurve());
  page.tracks.forEach((track) => addCurve(track.device, track.title, curveOf(track)));

  let bottom = 0;
  return [...groups.values()]
    .flat()
    .map((it) => /** @type {Strip} */ ({ ...it, top: (bottom += it.height) - it.height }));
}

export const strips = layOut();
export const stripsHeight = strips.reduce((sum, it) => sum + it.height, 0);
const stripOfMarks = new Map(strips.map((it) => [it.marks, it]));

/** From the start of the first command to the end of the last, if any command was timed. @returns {Span | undefined} */
export function deviceSpan() {
  const all = strips.flatMap(({ lane, marks }) => (lane?.sort === "queue" && marks ? [marks] : []));
  if (all.length === 0) return undefined;
  return [Math.min(...all.map((it) => it[0].start)), Math.max(...all.map((it) => it[it.length - 1].reach))];
}

/** @param {Mark} mark */
export function stripOf(mark) {
  return /** @type {Strip} */ (stripOfMarks.get(laneMarks[mark.lane][mark.depth]));
}
