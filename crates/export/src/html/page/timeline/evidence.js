// Finds where on the timeline a highlight is best seen.

import { report } from "../data.js";
import { highlightedTime } from "./highlight.js";
import { STEP_MARGIN } from "./keys.js";
import { blockOf, eachWithin, nearestMark, subjectOf } from "./marks.js";
import { spanOfSteps, steadySpan, stepList, typicalSpan } from "./steps.js";
import { rankStripOf, stripOf } from "./strips.js";
import { ends, markLists, shapeIds, starts } from "./unpack.js";

/** @import { Operation, Span } from "../types" */
/** @import { Highlight } from "./highlight.js" */
/** @import { MarkList } from "./unpack.js" */
/** @import { View } from "./view.js" */

/** The typical step is the example if it has this share of the mean step's highlighted time. Otherwise that time is rare. */
const TYPICAL_SHARE = 0.4;
/** An event is shown with its whole step if it takes this share of that step. */
const VISIBLE_SHARE = 0.02;
const LEAST_CONTEXT_NS = 200_000;

/** The highlighted time in the marks that start in a span, and the longest of those marks. @param {Highlight} highlight @param {MarkList[]} lists @param {Span} span */
function tally(highlight, lists, [from, to]) {
  /** @type {number | undefined} */
  let longest;
  let [total, bestRank, mostNs] = [0, -1, 0];
  for (const list of lists) {
    eachWithin(list, from, to, (mark) => {
      const ns = starts[mark] >= from && starts[mark] < to ? highlightedTime(highlight, mark) : -1;
      if (ns < 0) return;
      // Any event is a better example than a block.
      const rank = blockOf(mark) ? 0 : 1 + (highlight.best?.[shapeIds[mark]] ?? 0);
      total += ns;
      if (rank > bestRank || (rank === bestRank && ns > mostNs)) [bestRank, mostNs, longest] = [rank, ns, mark];
    });
  }
  return { total, longest };
}

/** @param {View} view @param {number | undefined} mark */
function select(view, mark) {
  if (mark === undefined) return view.choose(undefined);
  view.choose({ strip: (subjectOf(mark)?.communicates && rankStripOf(mark)) || stripOf(mark), mark });
}

/** Goes to a row's longest event. @param {View} view @param {Highlight} highlight @param {Operation} row */
export function showLongest(view, highlight, row) {
  const lists = markLists.filter((it) => (it.lane.sort === "queue") === row.on_device);
  // A window's timeline also has events from before the window, which can be longer.
  const exact = lists.flatMap(({ first, after }) => {
    for (let mark = first; mark < after; mark++) {
      if (highlight.shapes[shapeIds[mark]] && ends[mark] - starts[mark] === row.max_ns && !blockOf(mark)) return [mark];
    }
    return [];
  });
  const mark = exact.at(0) ?? tally(highlight, markLists, [-Infinity, Infinity]).longest;
  view.choose(mark === undefined ? undefined : { strip: stripOf(mark), mark });
  view.fit();
}

/**
 * Goes to the step that a finding names. Otherwise goes to the typical step if that step has its share of the highlighted time, and otherwise to the longest mark.
 * @param {View} view @param {Highlight} highlight @param {boolean} isOfSteps Whether only the steady steps count.
 */
export function showEvidence(view, highlight, isOfSteps) {
  const isOnDevice = (/** @type {MarkList} */ it) => it.lane.sort === "queue" || it.lane.sort === "idle";
  // What the device did says more than the call that asked for it, unless the call is a wait.
  const within = (/** @type {Span} */ span) => {
    const first = tally(
      highlight,
      markLists.filter((it) => isOnDevice(it) === !highlight.isOnHost),
      span,
    );
    return first.longest === undefined ? tally(highlight, markLists, span) : first;
  };
  const named = spanOfSteps(highlight.step);
  if (named) {
    view.frame(named, STEP_MARGIN);
    return select(view, within(named).longest);
  }
  const steady = isOfSteps && steadySpan ? within(steadySpan) : undefined;
  const typical = steady && typicalSpan && !highlight.isOfLongest ? within(typicalSpan) : undefined;
  if (
    typicalSpan &&
    typical?.longest !== undefined &&
    typical.total * (report.steps?.steady_count ?? 0) >= TYPICAL_SHARE * (steady?.total ?? 0)
  ) {
    view.frame(typicalSpan, STEP_MARGIN);
    return select(view, typical.longest);
  }
  const mark = steady?.longest ?? within([-Infinity, Infinity]).longest;
  select(view, mark);
  if (mark === undefined) return;
  const [start, end] = [starts[mark], ends[mark]];
  const step = stepList && nearestMark([stepList], start + (end - start) / 2);
  const isInStep = step !== undefined && starts[step] <= start && end <= ends[step];
  if (isInStep && end - start >= VISIBLE_SHARE * (ends[step] - starts[step]))
    view.frame([starts[step], ends[step]], STEP_MARGIN);
  else view.frame([start, end], Math.max(1, LEAST_CONTEXT_NS / Math.max(1, end - start)));
}
