// Describes a mark or a sample, for the tooltip and for the panel below the timeline.

import { el, facts, note, swatch } from "../dom.js";
import { titleOf } from "../names.js";
import { colourOf } from "../theme.js";
import { bytes, count, counted, duration, moment, rate, words } from "../units.js";
import { blockOf, commandsOf, eventOf, peerOf, stripOf, subjectOf } from "./model.js";

/** @import { Child } from "../dom.js" */
/** @import { Mark, Strip } from "./model.js" */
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

/** @param {{start: number, end: number}} it */
function startOf({ start, end }) {
  return moment(start, Math.min(end - start || Infinity, Math.abs(start) / 10) / 100);
}

/** @param {Mark} mark @param {Strip} strip @param {number} letters @returns {Child[]} */
function describeMark(mark, strip, letters) {
  const [subject, block, event, peer] = [subjectOf(mark), blockOf(mark), eventOf(mark), peerOf(mark)];
  const [name, ns] = [subject ? titleOf(subject, letters) : "(not listed)", mark.end - mark.start];
  const heading = (/** @type {string} */ text) =>
    el("h4", { title: subject?.name }, subject && swatch(colourOf(subject)), text);
  if (block) {
    const isCounted = strip.lane?.sort === "counted";
    return [
      heading(block.mixed ? counted(block.count, "event") : `${count(block.count)} × ${name}`),
      facts([
        ["On", strip.label],
        ["From", startOf(mark)],
        ["Over", duration(ns)],
        ["Their time", !isCounted && duration(block.total)],
        ["Longest", !isCounted && `${duration(block.longest)}${block.mixed ? `, ${name}` : ""}`],
        ["Failed, refused or invalid", block.faults > 0 && count(block.faults)],
      ]),
      note(isCounted ? "These events were counted, not timed." : "These events are merged, being too short to draw."),
    ];
  }
  const isCommand = strip.lane?.sort === "queue";
  const hasRate = isCommand && ns > 0 && /_to_|fill/.test(subject?.kind ?? "");
  const isCall = !isCommand && subject?.kind !== "range";
  const nodes = commandsOf(mark).length;
  return [
    heading(name),
    facts([
      ["Kind", nodes <= 1 && subject && words(subject.kind)],
      ["On", strip.label],
      ["Start", startOf(mark)],
      [event?.state === "open" ? "Open for" : isCall ? "Call took" : "Duration", duration(ns)],
      ["Call", isCall && event?.call !== subject?.name && event?.call],
      ["Size", event?.bytes !== undefined && bytes(event.bytes)],
      ["Bandwidth", hasRate && event?.bytes !== undefined && rate(event.bytes / ns)],
      ["Commands drawn", nodes > 1 && count(nodes)],
      [isCommand ? "Called from" : nodes > 1 ? "The first ran on" : "Ran on", peer && stripOf(peer.mark).label],
      ["Call to start", peer && duration(Math.abs(peer.ns - mark.start))],
    ]),
    event && event.state !== "timed" && note(STATE_WORDS[event.state]),
  ];
}

/** @param {Choice} choice @param {number} letters The most that a name may take. @returns {Child[]} */
export function describeChoice({ strip, mark, sample }, letters) {
  if (mark) return describeMark(mark, strip, letters);
  if (!sample || !strip.curve) return [];
  return [
    el("h4", {}, swatch(strip.curve.colour), `${strip.label}: ${strip.curve.format(sample.value)}`),
    facts([
      [sample.end > sample.start ? "From" : "At", startOf(sample)],
      ["Over", sample.end > sample.start && duration(sample.end - sample.start)],
    ]),
    note(strip.curve.remark),
  ];
}
