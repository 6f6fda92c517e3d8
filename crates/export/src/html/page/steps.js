// The time of each step, with the slow steps marked.

import { axis, chart, inked } from "./charts.js";
import { answer, page, report } from "./data.js";
import { button, card, el, firstOf, section, swatch } from "./dom.js";
import { blockOf } from "./timeline/marks.js";
import { isSteady, slowSteps, stepList, stepNumber } from "./timeline/steps.js";
import { ends, starts } from "./timeline/unpack.js";
import { capitalised, count, duration } from "./units.js";

/** @import { Timeline } from "./timeline/section.js" */
/** @import { MarkList } from "./timeline/unpack.js" */

const MOST_BARS = 300;
/** The report lists no more slow steps than this. */
const MOST_SLOW = 100;
/** Each sort of step has a series: its title and its colour. */
const STEP_SERIES = [
  ["Steady", "series-0"],
  [answer.slow.length < MOST_SLOW ? "Slow" : `The ${MOST_SLOW} slowest`, "warning"],
  ["Warm-up, or the last step", "wait"],
];

/** A bar for each step, or for some successive steps, of which the bar shows the longest. @param {MarkList} list */
function stepBars({ first, after }) {
  const each = Math.ceil((stepNumber(after) - stepNumber(first)) / MOST_BARS);
  /** @type {{first: number, last: number, longest: number, ns: number}[]} */
  const bars = [];
  for (let mark = first; mark < after; mark++) {
    const step = stepNumber(mark);
    const ns = blockOf(mark)?.longest ?? ends[mark] - starts[mark];
    let bar = bars[bars.length - 1];
    // Warm-up would hide the steady steps in its bar.
    if (!bar || step - bar.first >= each || isSteady(step) !== isSteady(bar.first))
      bars.push((bar = { first: step, last: step, longest: step, ns }));
    if (ns > bar.ns) Object.assign(bar, { longest: step, ns });
    bar.last = stepNumber(mark + 1) - 1;
  }
  return bars;
}

/** @param {MarkList} list @param {number} ceiling @param {Timeline} timeline */
function stepChart(list, ceiling, timeline) {
  const bars = stepBars(list);
  const seriesOf = (/** @type {number} */ step) => (slowSteps.has(step) ? 1 : isSteady(step) ? 0 : 2);
  const isEach = bars.every((it) => it.first === it.last);
  // The axis then has its ticks at round numbers of steps.
  const xs = bars.map((it, at) => (isEach ? it.first : at));
  const isCut = bars.some((it) => it.ns > ceiling);
  const width = Math.max(...bars.map((it) => it.last - it.first + 1));
  return chart({
    label: "The time of each step",
    caption: `${isEach ? "Each step" : `The longest of every ${count(width)} steps`}.${isCut ? " Grey bars are cut off at the top." : ""} Click a bar, or press Enter, to see it on the timeline.`,
    height: 170,
    columns: [
      xs,
      ...STEP_SERIES.map((_, series) =>
        bars.map((it) => (seriesOf(it.longest) === series ? Math.min(it.ns, ceiling) : null)),
      ),
    ],
    describe: (at) => {
      const { first, last, longest, ns } = bars[at];
      const own =
        first === last
          ? `Step ${count(first)}: ${duration(ns)}`
          : `Steps ${count(first)} to ${count(last)}: up to ${duration(ns)}`;
      return capitalised(slowSteps.get(longest)?.text ?? own);
    },
    pick: (at) => timeline.showStep(bars[at].longest),
    options: {
      scales: { x: { time: false, range: [xs[0] - 0.6, xs[0] + bars.length - 0.4] }, y: { range: [0, ceiling] } },
      axes: [
        axis((x) => (bars[x - xs[0]] ? count(bars[x - xs[0]].first) : ""), { size: 28, space: 70 }),
        axis(duration, { size: 68 }),
      ],
      series: [
        {},
        ...STEP_SERIES.map(([, colour]) => ({
          fill: inked(colour),
          width: 0,
          points: { show: false },
          paths: uPlot.paths.bars?.({
            disp: {
              x0: { unit: 1, values: () => xs.map((x) => x - 0.42) },
              size: { unit: 1, values: () => bars.map(() => 0.84) },
            },
          }),
        })),
      ],
    },
  });
}

/** @param {Timeline} timeline */
export function stepsSection(timeline) {
  if (!stepList || !report.steps) return undefined;
  const legend = STEP_SERIES.map(([title, colour]) => el("span", {}, swatch(colour), title));
  const slow = answer.slow.map(({ step, text }) =>
    el(
      "p",
      { class: "slow-step" },
      button([swatch("warning"), capitalised(text)], () => timeline.showStep(step), { class: "link" }),
    ),
  );
  return section(
    "steps",
    "Steps",
    card(
      `The median step takes ${duration(report.steps.median_ns)}`,
      el(
        "div",
        { class: "tools" },
        el("p", { class: "legend" }, legend),
        button("Show the typical step", () => timeline.showStep(page.typical_step)),
      ),
      stepChart(stepList, 1.1 * report.steps.max_ns, timeline),
      firstOf(slow, 5),
    ),
  );
}
