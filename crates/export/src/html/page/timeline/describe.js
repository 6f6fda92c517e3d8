// Describes a mark, a gap or a sample, for the tooltip and for the panel below the timeline.

import { report, sources, subjects } from "../data.js";
import { el, facts, note, swatch, withCode } from "../dom.js";
import { elided, titleOf } from "../names.js";
import { stackView } from "../stacks.js";
import { colourOf } from "../theme.js";
import { bytes, capitalised, count, counted, duration, moment, percent, rate, words } from "../units.js";
import { blockOf, commandsOf, eachWithin, listOf, peerOf, shapeOf, stackOf, subjectOf, timeOfMark } from "./marks.js";
import { isSteady, slowSteps, stepNumber } from "./steps.js";
import { stripOf } from "./strips.js";
import { ends, markLists, starts } from "./unpack.js";

/** @import { Child } from "../dom.js" */
/** @import { Span, Subject } from "../types" */
/** @import { Strip } from "./strips.js" */
/** @import { Block } from "./unpack.js" */
/** @import { Choice } from "./view.js" */

/** @type {Record<string, string>} */
const STATE_WORDS = {
  untimed: "This event was not timed.",
  failed: "This event ended in an error.",
  unfinished: "This call's command was still pending when the recording ended.",
  invalid: "The timestamps of this call's command are missing or impossible.",
  refused: "The driver refused the call.",
  open: "This event was still open when the recording ended.",
};
const MOST_PARTS = 3;

/** @param {number} start @param {number} end */
function startOf(start, end) {
  return moment(start, Math.min(end - start || Infinity, Math.abs(start) / 10) / 100);
}

/** A subject's name, and for a cause of idle time its site. @param {Subject | undefined} subject @param {number} letters */
function subjectWords(subject, letters) {
  if (!subject) return "(not listed)";
  return titleOf(subject, letters) + (subject.cause && subject.site ? ` at ${elided(subject.site, letters)}` : "");
}

/** The subjects with the most time. @param {[Subject | undefined, number][]} parts @param {(value: number) => string} format @param {number} letters */
function largestParts(parts, format, letters) {
  const largest = parts.sort((a, b) => b[1] - a[1]).slice(0, MOST_PARTS);
  const items = largest.map(([subject, value]) =>
    el("li", {}, subject && swatch(colourOf(subject)), subjectWords(subject, letters), el("small", {}, format(value))),
  );
  return el("ul", { class: "parts" }, items);
}

/** @param {number} mark @param {Block} block @param {number} letters @returns {Child[]} */
function describeBlock(mark, block, letters) {
  const [subject, { sort }] = [subjectOf(mark), listOf(mark).lane];
  const [name, isCounted] = [subjectWords(subject, letters), sort === "counted"];
  const title =
    sort === "steps"
      ? `Steps ${count(stepNumber(mark))} to ${count(stepNumber(mark) + block.count - 1)}`
      : block.mixed
        ? counted(block.count, sort === "idle" ? "stretch" : "event")
        : `${count(block.count)} × ${name}`;
  /** @type {[Subject, number][]} */
  const parts = block.parts.flatMap((it, at) => (at % 2 === 0 ? [[subjects[it], block.parts[at + 1]]] : []));
  return [
    el("h4", { title: subject?.name }, subject && swatch(colourOf(subject)), title),
    facts([
      ["On", stripOf(mark).label],
      ["From", startOf(starts[mark], ends[mark])],
      ["Over", duration(ends[mark] - starts[mark])],
      ["Their time", !isCounted && duration(block.total)],
      ["Longest", !isCounted && `${duration(block.longest)}${block.mixed ? `, ${name}` : ""}`],
      ["Failed, refused or invalid", block.faults > 0 && count(block.faults)],
    ]),
    !isCounted && parts.length > 0 && largestParts(parts, duration, letters),
    note(isCounted ? "These events were counted, not timed." : "These are merged, to keep this file small."),
  ];
}

/** @param {number} mark @returns {Child[]} */
function describeStep(mark) {
  const [step, ns, median] = [stepNumber(mark), ends[mark] - starts[mark], report.steps?.median_ns];
  const slow = slowSteps.get(step);
  return [
    el("h4", {}, swatch(slow ? "warning" : "step"), `Step ${count(step)}`),
    facts([
      ["Start", startOf(starts[mark], ends[mark])],
      ["Duration", duration(ns)],
      ["Median step", median !== undefined && duration(median)],
    ]),
    slow && el("p", {}, `${capitalised(slow.text)}.`),
    !isSteady(step) && note("This step is not among the steady steps, which the summary is about."),
  ];
}

/** @param {string | undefined} site @param {number} letters @returns {[string, Child][]} */
function siteFacts(site, letters) {
  const source = site && sources.get(site);
  return [
    ["Line", site && elided(site, letters)],
    ["Code", source && el("code", {}, elided(source, letters))],
  ];
}

/** @param {number} mark @param {number} letters @returns {Child[]} */
function describeIdle(mark, letters) {
  const [subject, { first, after }, next] = [subjectOf(mark), listOf(mark), peerOf(mark)];
  let [earliest, latest] = [mark, mark];
  while (earliest > first && ends[earliest - 1] === starts[earliest]) earliest--;
  while (latest + 1 < after && starts[latest + 1] === ends[latest]) latest++;
  const isMixed = (subject?.pooled?.length ?? 0) > 1;
  return [
    el(
      "h4",
      {},
      subject && swatch(colourOf(subject)),
      `Idle: ${isMixed ? "mostly " : ""}${subject?.name ?? "(not listed)"}`,
    ),
    facts([
      ["Start", startOf(starts[mark], ends[mark])],
      ["Duration", duration(ends[mark] - starts[mark])],
      ["Whole gap", earliest < latest && duration(ends[latest] - starts[earliest])],
      ...siteFacts(subject?.site, letters),
      ["Next command", next !== undefined && !blockOf(next) && subjectWords(subjectOf(next), letters)],
    ]),
    subject?.pooled &&
      note("This stretch is too short to have enough samples. The samples of all stretches like it show:"),
    subject?.pooled && largestParts([...subject.pooled], percent, letters),
    subject?.cause === "unknown" && report.idle?.missing && note(withCode(report.idle.missing)),
  ];
}

/** @param {number} mark @param {number} letters @returns {Child[]} */
function describeEvent(mark, letters) {
  const [subject, shape, stack, peer] = [subjectOf(mark), shapeOf(mark), stackOf(mark), peerOf(mark)];
  const [ns, isCommand, nodes] = [
    ends[mark] - starts[mark],
    listOf(mark).lane.sort === "queue",
    commandsOf(mark).length,
  ];
  const hasRate = isCommand && ns > 0 && /_to_|fill/.test(subject?.kind ?? "");
  const isCall = !isCommand && subject?.kind !== "range";
  return [
    el("h4", { title: subject?.name }, subject && swatch(colourOf(subject)), subjectWords(subject, letters)),
    facts([
      ["Kind", nodes <= 1 && subject && words(subject.kind)],
      ["On", stripOf(mark).label],
      ["Start", startOf(starts[mark], ends[mark])],
      [shape.state === "open" ? "Open for" : isCall ? "Call took" : "Duration", duration(ns)],
      ["Call", isCall && shape.call !== subject?.name && shape.call],
      ["Size", shape.bytes !== undefined && bytes(shape.bytes)],
      ["Bandwidth", hasRate && shape.bytes !== undefined && rate(shape.bytes / ns)],
      ["Commands drawn", nodes > 1 && count(nodes)],
      [
        isCommand ? "Called from" : nodes > 1 ? "The first ran on" : "Ran on",
        peer !== undefined && stripOf(peer).label,
      ],
      ["Call to start", peer !== undefined && !blockOf(peer) && duration(Math.abs(starts[peer] - starts[mark]))],
      ...siteFacts(stack?.site, letters),
      ["Operator", stack?.operator && elided(stack.operator, letters) + (stack.backward ? ", backward" : "")],
      ["Module", stack?.module && elided(stack.module, letters)],
    ]),
    shape.state !== "timed" && note(STATE_WORDS[shape.state ?? ""]),
  ];
}

/** Why a queue had no command: the causes of its device's idle time. @param {string | undefined} device @param {Span} gap @param {number} letters */
function gapCauses(device, [from, to], letters) {
  const idle = markLists.find((it) => it.lane.sort === "idle" && it.lane.device === device);
  if (!idle) return [note("The cause is not known, because this trace lacks some calls or times.")];
  /** @type {Map<string, [Subject | undefined, number]>} */
  const causes = new Map();
  /** @type {Map<number, number>} */
  const times = new Map();
  const add = (/** @type {number} */ subject, /** @type {number} */ ns) =>
    times.set(subject, (times.get(subject) ?? 0) + ns);
  let idleNs = 0;
  eachWithin(idle, from, to, (mark) => {
    const share = (Math.min(to, ends[mark]) - Math.max(from, starts[mark])) / Math.max(1, ends[mark] - starts[mark]);
    const block = blockOf(mark);
    idleNs += share * timeOfMark(mark);
    if (!block?.mixed) add(shapeOf(mark).subject, share * timeOfMark(mark));
    block?.parts.forEach((subject, at) => at % 2 === 0 && add(subject, share * block.parts[at + 1]));
  });
  for (const [index, ns] of times) {
    for (const [subject, share] of subjects[index]?.pooled ?? [[subjects[index], 1]]) {
      const key = subjectWords(subject, Infinity);
      if (ns > 0) causes.set(key, [subject, (causes.get(key)?.[1] ?? 0) + share * ns]);
    }
  }
  const busyNs = to - from - idleNs;
  return [
    causes.size > 0 && largestParts([...causes.values()], duration, letters),
    !report.window &&
      busyNs > 0.01 * (to - from) &&
      note(`The device ran other commands for ${duration(busyNs)} of this time.`),
  ];
}

/** @param {Strip} strip @param {Span} gap @param {number} letters @returns {Child[]} */
function describeGap(strip, gap, letters) {
  const lane = strip.lists?.[0].lane;
  const isQueue = lane?.sort === "queue" && !lane.activity && strip.ruled;
  const absent = !lane
    ? "No sample"
    : lane.sort === "idle"
      ? "Not idle"
      : strip.ruled
        ? "No event"
        : "No overlapping event";
  return [
    el("h4", {}, isQueue ? "No command" : absent),
    facts([
      ["On", strip.label],
      ["Start", startOf(...gap)],
      ["Duration", duration(gap[1] - gap[0])],
    ]),
    ...(isQueue ? gapCauses(lane.device, gap, letters) : []),
  ];
}

/** @param {Choice} choice @param {number} letters The most that a name may take. @returns {Child[]} */
export function describeChoice({ strip, mark, sample, gap }, letters) {
  if (gap) return describeGap(strip, gap, letters);
  if (mark !== undefined) {
    const [block, { sort }] = [blockOf(mark), listOf(mark).lane];
    if (block) return describeBlock(mark, block, letters);
    return sort === "steps"
      ? describeStep(mark)
      : sort === "idle"
        ? describeIdle(mark, letters)
        : describeEvent(mark, letters);
  }
  if (!sample || !strip.curve) return [];
  return [
    el("h4", {}, swatch(strip.curve.colour), `${strip.label}: ${strip.curve.format(sample.value)}`),
    facts([
      [sample.end > sample.start ? "From" : "At", startOf(sample.start, sample.end)],
      ["Over", sample.end > sample.start && duration(sample.end - sample.start)],
    ]),
    note(strip.curve.remark),
  ];
}

/** @param {number} mark */
export function describeStack(mark) {
  const stack = stackOf(mark);
  return stack && stackView(listOf(mark).lane.sort === "idle" ? "The stack that shows the cause" : "Stack", stack);
}
