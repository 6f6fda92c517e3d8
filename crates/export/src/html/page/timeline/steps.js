// The marks of the main loop's steps, and their numbers.

import { answer, page, report } from "../data.js";
import { bisect, eventsIn } from "./marks.js";
import { ends, markLists, starts } from "./unpack.js";

/** @import { Span } from "../types" */

export const stepList = markLists.find((it) => it.lane.sort === "steps");
const { first: firstStepMark = 0, after: afterStepMarks = 0 } = stepList ?? {};

/** The number of each mark's first step, and then the number after the last step. */
const stepNumbers = new Float64Array(afterStepMarks - firstStepMark + 1).fill(page.first_step ?? 1);
for (let at = 1; at < stepNumbers.length; at++)
  stepNumbers[at] = stepNumbers[at - 1] + eventsIn(firstStepMark + at - 1);

export const slowSteps = new Map(answer.slow.map((it) => [it.step, it]));

/** @param {number} mark */
export function stepNumber(mark) {
  return stepNumbers[mark - firstStepMark];
}

/** The mark that is, or holds, a step. @param {number | undefined} step */
export function markOfStep(step) {
  if (step === undefined || step < stepNumbers[0]) return undefined;
  const mark = bisect(firstStepMark, afterStepMarks, (it) => stepNumber(it + 1) <= step);
  return mark < afterStepMarks ? mark : undefined;
}

/** @param {number} step */
export function isSteady(step) {
  const { first_steady: first = 0, steady_count: steady = 0 } = report.steps ?? {};
  return step >= first && step < first + steady;
}

/** From the start of one step to the end of another. @param {number | undefined} first @returns {Span | undefined} */
export function spanOfSteps(first, last = first) {
  const [from, to] = [markOfStep(first), markOfStep(last)];
  return from === undefined || to === undefined ? undefined : [starts[from], ends[to]];
}

export const typicalSpan = spanOfSteps(page.typical_step);
export const steadySpan =
  report.steps && spanOfSteps(report.steps.first_steady, report.steps.first_steady + report.steps.steady_count - 1);
