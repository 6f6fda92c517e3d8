// Writes names on a strip's marks. Adjacent marks of the same name share a label if each mark is too narrow.

import { nameOf } from "../names.js";
import { ink } from "../theme.js";
import { count } from "../units.js";
import { blockOf, densityOf, eachWithin, eventOf, eventsIn, subjectOf } from "./model.js";

/** @import { Mark, Strip } from "./model.js" */
/** @import { View } from "./view.js" */

/**
 * Marks that share a label.
 * @typedef {object} Run
 * @property {Mark} first
 * @property {number} events
 * @property {number} left
 * @property {number} right
 * @property {number} solid The run's pixels in which events ran.
 * @property {boolean} mixed
 */

const LETTER_WIDTH = 6.3;
/** A mark of this many pixels has a label of its own. */
const ROOMY = 56;
/** A gap of this many pixels ends a run of marks. */
const RUN_GAP = 3;

/** The candidate labels for a run of marks, longest first. @param {Run} run @param {Strip} strip @param {number} letters */
function labelsOf({ first, events, mixed }, strip, letters) {
  const [subject, call, times] = [subjectOf(first), eventOf(first)?.call, `${count(events)} ×`];
  if (mixed || !subject) return events > 1 ? [`${count(events)} events`] : [];
  // A few letters from each end of a name say nothing.
  const name = nameOf(subject, Math.max(10, letters));
  if (events > 1) return [`${times} ${name}`, name];
  return strip.lane?.sort === "calls" && call && call !== subject.name ? [`${call} ${name}`, name] : [name];
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip} strip @param {Mark[]} marks */
export function paintMarkLabels(pen, view, strip, marks) {
  /** @type {Run | undefined} */
  let run;
  let labelledUntil = 0;
  const write = () => {
    if (!run || run.left < labelledUntil) return;
    const width = run.right - run.left;
    const letters = Math.floor((width - 7) / LETTER_WIDTH);
    const label = letters >= 3 && labelsOf(run, strip, letters).find((it) => it.length <= letters);
    if (!label) return;
    const isDimmed = view.highlighted !== undefined && run.first.subject !== view.highlighted;
    pen.fillStyle = ink(isDimmed ? "muted" : run.solid > 0.6 * width ? "on-mark" : "text");
    pen.fillText(label, run.left + 4, view.y(strip) + strip.height / 2 + 0.5, width - 6);
    labelledUntil = run.left + LETTER_WIDTH * label.length;
  };

  let wasRoomy = false;
  eachWithin(marks, view.from, view.to, (mark) => {
    const [left, right] = [Math.max(view.gutter, view.x(mark.start)), Math.min(view.width, view.x(mark.end))];
    const [mixed, isRoomy] = [blockOf(mark)?.mixed ?? false, right - left >= ROOMY];
    const isAlike = run?.first.subject === mark.subject && run.mixed === mixed;
    if (!run || !isAlike || isRoomy || wasRoomy || left - run.right >= RUN_GAP) {
      write();
      run = { first: mark, events: 0, left, right, solid: 0, mixed };
    }
    run.events += eventsIn(mark);
    run.solid += (right - left) * densityOf(mark);
    run.right = Math.max(run.right, right);
    wasRoomy = isRoomy;
  });
  write();
}
