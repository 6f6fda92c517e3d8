// The timeline's part of the address: its time, its selection and its highlight.

import { addressed } from "../address.js";
import { page, report } from "../data.js";
import { highlightOf } from "./highlight.js";
import { STEP_MARGIN, choiceAt } from "./keys.js";
import { typicalSpan } from "./steps.js";
import { deviceSpan, strips } from "./strips.js";

/** @import { Choice, View } from "./view.js" */

/** Goes to the typical step, or else to the device's work, because a run often begins with seconds of imports. @param {View} view */
function showOpening(view) {
  const work = deviceSpan();
  // What hangs, crashes or faults is at the end.
  if (work && !report.window && report.diagnoses.length > 0) view.frame([work[0], page.reach_ns[1]], STEP_MARGIN);
  else if (typicalSpan) view.frame(typicalSpan, STEP_MARGIN);
  else if (work && !report.window) view.frame(work, STEP_MARGIN);
  else view.show(...page.span_ns);
}

/** Such as `4.m1200`: the strip's index, and a mark, a sample's index or a time in a gap. @param {Choice} choice */
function choiceKey({ strip, mark, sample, gap }) {
  const what = gap
    ? `g${Math.round((gap[0] + gap[1]) / 2)}`
    : sample
      ? `s${strip.curve?.samples.indexOf(sample)}`
      : `m${mark}`;
  return `${strips.indexOf(strip)}.${what}`;
}

/** @param {View} view @param {string} key @returns {Choice | undefined} */
function choiceOfKey(view, key) {
  const [, index, sort, digits] = /^(\d+)\.([gsm])(-?\d+)$/.exec(key) ?? [];
  const [strip, number] = [strips[Number(index)], Number(digits)];
  if (!strip?.lists && !strip?.curve) return undefined;
  if (sort === "g") return choiceAt(view, strip, number, [number, number]);
  if (sort === "s") return strip.curve?.samples[number] && { strip, sample: strip.curve.samples[number] };
  return strip.lists?.some((it) => it.first <= number && number < it.after) ? { strip, mark: number } : undefined;
}

/** @param {View} view */
export function addressOfView({ from, to, chosen, highlight, scroll }) {
  return {
    time: [from, to].map((ns) => Math.round(10 * ns) / 10).join("_"),
    select: chosen && choiceKey(chosen),
    highlight: highlight?.key,
    y: scroll >= 1 ? `${Math.round(scroll)}` : undefined,
  };
}

/** Sets the view to what the address says. What the address lacks, or has wrong, gets its default. @param {View} view */
export function restoreView(view) {
  const [from, to] = (addressed("time") ?? "").split("_").map(Number);
  if (from < to && Number.isFinite(to - from)) view.show(from, to);
  else showOpening(view);
  view.chosen = choiceOfKey(view, addressed("select") ?? "");
  if (view.highlight?.key !== addressed("highlight")) view.highlight = highlightOf(addressed("highlight"));
}
