// Lays the timeline's lanes and tracks out as strips from top to bottom.

import { answer, heldUntil, page, report } from "../data.js";
import { bytes, capitalised, rate, significant } from "../units.js";
import { listOf } from "./marks.js";
import { markLists, reaches, starts } from "./unpack.js";

/** @import { Lane, Process, Span, Track } from "../types" */
/** @import { MarkList } from "./unpack.js" */

/** @typedef {{start: number, end: number, value: number}} Sample */

/**
 * @typedef {object} Strip
 * @property {string} label
 * @property {number} top
 * @property {number} height
 * @property {boolean} ruled Whether a line separates the strip from the strip above.
 * @property {Lane} [lane] A rank's strip has none, since it has all of the rank's queues.
 * @property {MarkList[]} [lists]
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

const CLOCK_WORDS = {
  same: "",
  aligned: " · clocks aligned by the collectives",
  may_differ: " · the hosts' clocks may differ",
};
const STRIP_HEIGHT = { heading: 24, marks: 24, rank: 30, curve: 38 };

/** @param {Process | undefined} process */
const processKey = (process) => `${process?.recording} ${process?.pid}`;
const ranksByProcess = new Map(answer.ranks.rows.flatMap((it) => (it.process ? [[processKey(it.process), it]] : [])));

/** @param {Lane} lane */
function laneLabel({ sort, number, noun, shared, activity }) {
  if (activity) return capitalised(activity);
  if (sort === "steps" && report.steps?.rank !== undefined) return `Steps of rank ${report.steps.rank}`;
  if (sort === "idle" || sort === "steps") return capitalised(sort);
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
    return { start, end, value };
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
  const samples = page.held.map(([start, value], at) => ({
    start,
    end: Math.max(start, page.held[at + 1]?.[0] ?? heldUntil),
    value,
  }));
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
  if (sort === "queue" || sort === "idle" || device !== undefined) return device ?? "Device";
  const { host, rank: recorded } = (process && report.recordings[process.recording]) ?? {};
  const isOneOfMany = report.recordings.length > 1;
  const rank = ranksByProcess.get(processKey(process))?.rank ?? (isOneOfMany ? recorded : undefined);
  const where = [isOneOfMany && host && `on ${host}`, rank !== undefined && `rank ${rank}`];
  return process ? [process.name, `process ${process.pid}`, ...where].filter(Boolean).join(" · ") : "Host";
}

/** The lists of the threads and the devices, in the order in which they are drawn. */
function orderedLists() {
  const sorts = ["ranges", "calls", "queue", "counted"];
  const keyOf = (/** @type {MarkList} */ { lane }) => [
    Number(lane.sort === "idle"),
    Number(lane.shared),
    lane.process?.recording ?? 0,
    lane.process?.pid ?? 0,
    lane.number ?? 2 ** 32,
    sorts.indexOf(lane.sort),
  ];
  const all = markLists.filter((it) => it.lane.sort !== "steps");
  all.sort(
    (a, b) =>
      keyOf(a)
        .map((it, at) => it - keyOf(b)[at])
        .find(Boolean) ?? 0,
  );
  const isHost = (/** @type {MarkList} */ { lane }) =>
    !["queue", "idle"].includes(lane.sort) && lane.device === undefined;
  const [host, device] = [all.filter(isHost), all.filter((it) => !isHost(it))];
  // Devices matter most, and many threads would push the devices out of view.
  return new Set(host.map((it) => it.lane)).size > 8 ? [...device, ...host] : [...host, ...device];
}

/** One strip for each rank, with all the rank's commands. @returns {Omit<Strip, "top">[]} */
function rankStrips() {
  const queues = markLists.filter(({ lane }) => lane.sort === "queue" && !lane.activity);
  return [...ranksByProcess].flatMap(([key, { name }]) => {
    const lists = queues.filter((it) => processKey(it.lane.process) === key);
    return lists.length > 0 ? [{ label: capitalised(name), height: STRIP_HEIGHT.rank, ruled: true, lists }] : [];
  });
}

function layOut() {
  /** @type {Map<string, Omit<Strip, "top">[]>} */
  const groups = new Map();
  const add = (/** @type {string} */ heading, /** @type {Omit<Strip, "top">} */ strip) => {
    const group =
      groups.get(heading) ?? (heading ? [{ label: heading, height: STRIP_HEIGHT.heading, ruled: false }] : []);
    groups.set(heading, group);
    group.push(strip);
  };
  const manyProcesses = new Set(page.lanes.map((it) => it.process?.pid).filter(Boolean)).size > 1;
  const addList = (/** @type {string} */ heading, /** @type {MarkList} */ list) => {
    const { lane } = list;
    const rank = ranksByProcess.get(processKey(lane.process))?.rank;
    const isOwned = manyProcesses && lane.process && (lane.sort === "queue" || lane.device !== undefined);
    const label = laneLabel(lane) + (isOwned ? ` of ${rank === undefined ? lane.process?.pid : `rank ${rank}`}` : "");
    const ruled = groups.get(heading)?.at(-1)?.lane !== lane;
    add(heading, { label, height: STRIP_HEIGHT.marks, ruled, lane, lists: [list] });
  };
  const addCurve = (/** @type {string} */ heading, /** @type {string} */ label, /** @type {Curve} */ curve) => {
    if (curve.ceiling > 0) add(heading, { label, height: STRIP_HEIGHT.curve, ruled: true, curve });
  };
  markLists.filter((it) => it.lane.sort === "steps").forEach((list) => addList("", list));
  rankStrips().forEach((strip) =>
    add(`Ranks · computing above, communication below${CLOCK_WORDS[page.rank_clocks]}`, strip),
  );
  orderedLists().forEach((list) => addList(headingOf(list.lane), list));
  addCurve(report.devices.length === 1 ? report.devices[0].name : "All devices", "Memory held", heldCurve());
  page.tracks.forEach((track) => addCurve(track.device, track.title, curveOf(track)));

  let bottom = 0;
  return [...groups.values()]
    .flat()
    .map((it) => /** @type {Strip} */ ({ ...it, top: (bottom += it.height) - it.height }));
}

export const strips = layOut();
export const stripsHeight = strips.reduce((sum, it) => sum + it.height, 0);
const stripOfList = new Map(strips.filter((it) => it.lane).map((it) => [it.lists?.[0], it]));

/** From the start of the first command to the end of the last, if any command was timed. @returns {Span | undefined} */
export function deviceSpan() {
  const all = markLists.filter((it) => it.lane.sort === "queue");
  if (all.length === 0) return undefined;
  return [Math.min(...all.map((it) => starts[it.first])), Math.max(...all.map((it) => reaches[it.after - 1]))];
}

/** The strip of a mark's own lane. @param {number} mark */
export function stripOf(mark) {
  return /** @type {Strip} */ (stripOfList.get(listOf(mark)));
}

/** The strip of a command's rank, if the run has ranks. @param {number} mark */
export function rankStripOf(mark) {
  return strips.find((it) => !it.lane && it.lists?.includes(listOf(mark)));
}
