// The timeline's keyboard shortcuts.

import { page } from "../data.js";
import { bisect, firstAfter, gapAround, nearestMark, peerOf } from "./marks.js";
import { typicalSpan } from "./steps.js";
import { stripOf, strips } from "./strips.js";
import { starts } from "./unpack.js";
import { spanOf } from "./view.js";

/** @import { Sample, Strip } from "./strips.js" */
/** @import { Choice, View } from "./view.js" */

/** The share of a step's length that is shown on each side of it. */
export const STEP_MARGIN = 0.04;

const choosable = strips.filter((it) => it.lists ?? it.curve);

/** The index of the first sample that starts after a time. @param {Sample[]} samples @param {number} ns */
function sampleAfter(samples, ns) {
  return bisect(0, samples.length, (at) => samples[at].start <= ns);
}

/**
 * The mark or sample in a strip that is nearest to a time, if it reaches into `near`. Otherwise the gap at that time.
 * @param {View} view @param {Strip} strip @param {number} ns @param {[number, number]} near @returns {Choice}
 */
export function choiceAt(view, strip, ns, [from, to]) {
  const { lists = [], curve: { samples = [] } = {} } = strip;
  const [last, next] = [-1, 0].map((by) => samples[sampleAfter(samples, ns) + by]);
  const sample = last && (!next || ns - last.end < next.start - ns) ? last : next;
  const choice = { strip, mark: nearestMark(lists, ns), sample };
  const [start, end] = spanOf(choice);
  if (end >= from && start <= to) return choice;
  return { strip, gap: gapAround(lists, ns, [last?.end ?? view.bounds[0], next?.start ?? view.bounds[1]]) };
}

/** Goes to another strip. The view and the time stay, even where that strip has nothing. @param {View} view @param {number} by */
function stepAcross(view, by) {
  const [strip, ns] = [choosable[view.chosen ? choosable.indexOf(view.chosen.strip) + by : 0], view.focus];
  if (!strip) return;
  view.choose(choiceAt(view, strip, ns, [view.from, view.to]));
  view.anchor = ns;
}

/** The mark before or after a choice, in the order of the starts. @param {Choice} choice @param {number} by */
function markBeside(choice, by) {
  const [{ mark = -1 }, [ns]] = [choice, spanOf(choice)];
  const near = (choice.strip.lists ?? []).flatMap((list) => {
    const isOwn = mark >= list.first && mark < list.after;
    const other = isOwn ? mark + by : by > 0 ? firstAfter(list, ns) : firstAfter(list, ns - 1) - 1;
    return other >= list.first && other < list.after ? [other] : [];
  });
  return near.sort((a, b) => by * (starts[a] - starts[b])).at(0);
}

/** @param {View} view @param {number} by */
function stepAlong(view, by) {
  if (!view.chosen) return view.choose(choosable[0] && choiceAt(view, choosable[0], view.from, [view.from, view.to]));
  const { strip, sample: own } = view.chosen;
  const samples = strip.curve?.samples ?? [];
  const at = own ? samples.indexOf(own) + by : sampleAfter(samples, view.focus) - Number(by < 0);
  const [mark, sample] = [markBeside(view.chosen, by), samples[at]];
  if (mark !== undefined || sample) view.choose({ strip, mark, sample });
}

/** Goes from a call to its command or back, or from idle time to the next command. @param {View} view */
export function followLink(view) {
  const mark = view.chosen?.mark === undefined ? undefined : peerOf(view.chosen.mark);
  if (mark !== undefined) view.choose({ strip: stripOf(mark), mark });
}

/** @param {View} view */
function clearChoice(view) {
  view.highlight = undefined;
  view.choose(undefined);
}

/** Each shortcut's label and description in the help, and its keys with their actions. @type {[string, string, Record<string, (view: View) => void>][]} */
export const TIMELINE_KEYS = [
  [
    "W S",
    "zoom",
    {
      w: (it) => it.zoom(0.5),
      "+": (it) => it.zoom(0.5),
      "=": (it) => it.zoom(0.5),
      s: (it) => it.zoom(2),
      "-": (it) => it.zoom(2),
    },
  ],
  ["A D", "pan", { a: (it) => it.pan(-it.length / 5), d: (it) => it.pan(it.length / 5) }],
  ["← →", "event", { arrowleft: (it) => stepAlong(it, -1), arrowright: (it) => stepAlong(it, 1) }],
  ["↑ ↓", "lane", { arrowup: (it) => stepAcross(it, -1), arrowdown: (it) => stepAcross(it, 1) }],
  ["F", "fit", { f: (it) => it.fit() }],
  ["L", "follow link", { l: followLink }],
  ["T", "typical step", { t: (it) => typicalSpan && it.frame(typicalSpan, STEP_MARGIN) }],
  ["0", "all", { 0: (it) => it.show(...page.span_ns) }],
  ["Esc", "clear", { escape: clearChoice }],
];

/** The keys work while the focus is in the section. So do the letters while nothing has the focus and the section shows. @param {HTMLElement} section @param {View} view */
export function listenToKeys(section, view) {
  document.addEventListener("keydown", (event) => {
    const act = TIMELINE_KEYS.map((it) => it[2][event.key.toLowerCase()]).find(Boolean);
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    const { top, bottom } = section.getBoundingClientRect();
    const isLoose = event.target === document.body && event.key.length === 1 && bottom > 0 && top < innerHeight;
    if (!isLoose && !(event.target instanceof Node && section.contains(event.target))) return;
    event.preventDefault();
    act(view);
  });
}
