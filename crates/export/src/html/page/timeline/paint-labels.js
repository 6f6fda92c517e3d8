// Writes names on a strip's marks. Adjacent marks of the same name share a label if each mark is too narrow.

import { nameOf } from "../names.js";
import { ink } from "../theme.js";
import { count, counted, duration } from "../units.js";
import { highlightedTime } from "./highlight.js";
import { blockOf, densityOf, eventsIn, marksNear, shapeOf, subjectOf } from "./marks.js";
import { slowSteps, stepNumber } from "./steps.js";
import { ends, starts } from "./unpack.js";

/** @import { Strip } from "./strips.js" */
/** @import { MarkList } from "./unpack.js" */
/** @import { View } from "./view.js" */

/**
 * Marks that share a label.
 * @typedef {object} Run
 * @property {number} first
 * @property {number} subject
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
  const [subject, { call }, times] = [subjectOf(first), shapeOf(first), `${count(events)} ×`];
  if (strip.lane?.sort === "steps") {
    const [step, ns] = [stepNumber(first), ends[first] - starts[first]];
    const name = `${slowSteps.has(step) ? "Slow step" : "Step"} ${count(step)}`;
    return events > 1 ? [counted(events, "step")] : [`${name} · ${duration(ns)}`, name, count(step)];
  }
  if (mixed || !subject) return events > 1 && strip.lane?.sort !== "idle" ? [`${count(events)} events`] : [];
  // Between thin stretches of idle time, a label cannot be read.
  if (subject.cause) return events > 1 ? [] : [[subject.name, subject.site ?? []].flat().join(" · "), subject.name];
  // A few letters from each end of a name say nothing.
  const name = nameOf(subject, Math.max(10, letters));
  if (events > 1) return [`${times} ${name}`, name];
  return strip.lane?.sort === "calls" && call && call !== subject.name ? [`${call} ${name}`, name] : [name];
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip} strip @param {MarkList} list */
export function paintMarkLabels(pen, view, strip, list) {
  /** @type {Run | undefined} */
  let run;
  let labelledUntil = 0;
  const isSteps = list.lane.sort === "steps";
  const write = () => {
    if (!run || run.left < labelledUntil) return;
    const width = run.right - run.left;
    const letters = Math.floor((width - 7) / LETTER_WIDTH);
    const label = letters >= 2 && labelsOf(run, strip, letters).find((it) => it.length <= letters);
    if (!label) return;
    const isDimmed = !isSteps && view.highlight !== undefined && highlightedTime(view.highlight, run.first) < 0;
    pen.fillStyle = ink(isDimmed ? "muted" : run.solid > 0.6 * width ? "on-mark" : "text");
    pen.fillText(label, run.left + 4, view.y(strip) + strip.height / 2 + 0.5, width - 6);
    labelledUntil = run.left + LETTER_WIDTH * label.length;
  };

  const { from, gutter, width } = view;
  const [[first, after], scale] = [marksNear(list, from, view.to), view.plotWidth / view.length];
  let wasRoomy = false;
  for (let mark = first; mark < after; mark++) {
    if (ends[mark] < from) continue;
    const left = gutter + Math.max(0, (starts[mark] - from) * scale);
    const right = Math.min(width, gutter + (ends[mark] - from) * scale);
    const { subject } = shapeOf(mark);
    const mixed = blockOf(mark)?.mixed ?? false;
    const isRoomy = right - left >= (isSteps ? ROOMY / 2 : ROOMY);
    if (!run || run.subject !== subject || run.mixed !== mixed || isRoomy || wasRoomy || left - run.right >= RUN_GAP) {
      write();
      run = { first: mark, subject, events: 0, left, right, solid: 0, mixed };
    }
    run.events += eventsIn(mark);
    run.solid += (right - left) * densityOf(mark);
    run.right = Math.max(run.right, right);
    wasRoomy = isRoomy;
  }
  write();
}
