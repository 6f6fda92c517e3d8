// Says which events the timeline has merged, and gives the command that makes a page with those events unmerged.

import { data, page } from "../data.js";
import { button, el } from "../dom.js";
import { count, duration, moment } from "../units.js";
import { eachWithin, eventsIn } from "./marks.js";
import { ends, markLists, starts } from "./unpack.js";

/** @import { Span } from "../types" */
/** @import { View } from "./view.js" */

/** This many calls and commands fit in a page, even with the longest table. */
const MARKS_THAT_FIT = 200_000;

/** @param {number} from @param {number} to @param {(mark: number) => void} visit */
function eachTimed(from, to, visit) {
  for (const list of markLists)
    if (["calls", "ranges", "queue"].includes(list.lane.sort)) eachWithin(list, from, to, visit);
}

/** The widest interval from `start` whose events fit a page, within the view. @param {View} view @param {number} start @returns {Span} */
function stretchThatFits(view, start) {
  const eventsUntil = (/** @type {number} */ end) => {
    let events = 0;
    eachTimed(
      start,
      end,
      (it) => (events += eventsIn(it) * Math.min(1, (end - starts[it] + 1) / (ends[it] - starts[it] + 1))),
    );
    return events;
  };
  let length = Math.max(1, view.to - start);
  for (let events; (events = eventsUntil(start + length)) > MARKS_THAT_FIT && length > 1; ) {
    length *= Math.min(0.8, MARKS_THAT_FIT / events);
  }
  return [start, start + length];
}

/** @param {Span} span */
function commandFor([from, to]) {
  const step = 10 ** Math.max(0, Math.floor(Math.log10(to - from)) - 2);
  const edge = (/** @type {number} */ ns) => moment(ns, step, to).replace(" ", "").replace("µ", "u");
  return `${page.command} --from ${edge(Math.floor(from / step) * step)} --to ${edge(Math.ceil(to / step) * step)} -o detail.html`;
}

/** Gives the notice, and the function that updates the notice. There is no notice if nothing is merged. */
export function mergeNotice() {
  const grain = data.grain_ns;
  if (grain === null) return undefined;
  const [text, command] = [el("span"), el("code", { id: "detail-command" })];
  const copy = button("Copy", () => {
    getSelection()?.selectAllChildren(command);
    // If the browser refuses clipboard access, the user can still copy the selection by hand.
    navigator.clipboard?.writeText(command.textContent ?? "").catch(() => undefined);
  });
  const line = el("div", { class: "command" }, command, copy);
  const update = (/** @type {View} */ view) => {
    let [merged, first] = [0, Infinity];
    eachTimed(view.from, view.to, (mark) => {
      if (eventsIn(mark) > 1) [merged, first] = [merged + eventsIn(mark), Math.min(first, starts[mark])];
    });
    const spared = page.typical_step === undefined ? "" : "the typical step, the slow steps and ";
    const rule = `To keep this file small, neighbouring events shorter than ${duration(grain)} are merged into blocks, except ${spared}each row's longest event. The tables count every event.`;
    line.hidden = merged === 0;
    if (merged === 0) {
      text.textContent = `${rule} No event in view is merged.`;
      return;
    }
    const stretch = stretchThatFits(view, Math.max(0, view.from, first));
    const part = stretch[1] < view.to ? `the first ${duration(stretch[1] - stretch[0])} of them` : "them";
    text.textContent = `${rule} The blocks in view hold ${count(merged)} calls and commands. To see ${part} one by one:`;
    command.textContent = commandFor(stretch);
  };
  return { element: el("div", { class: "merged", id: "merged" }, text, line), update };
}
