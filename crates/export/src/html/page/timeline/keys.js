// The timeline's keyboard shortcuts.

import { page } from "../data.js";
import { firstReaching, nearest, peerOf, stripOf, strips } from "./model.js";

/** @import { Mark, Sample, Strip } from "./model.js" */
/** @import { Choice, View } from "./view.js" */

const choosable = strips.filter((it) => it.marks ?? it.curve);

/** The mark or sample in a strip that is nearest to a time. @param {Strip} strip @param {number} ns @returns {Choice} */
export function choiceAt(strip, ns) {
  return { strip, mark: nearest(strip.marks ?? [], ns), sample: nearest(strip.curve?.samples ?? [], ns) };
}

/** @param {View} view @param {number} by */
function stepAcross(view, by) {
  const strip = choosable[view.chosen ? choosable.indexOf(view.chosen.strip) + by : 0];
  if (strip) view.choose(choiceAt(strip, view.focus));
}

/**
 * @template {Mark | Sample} T
 * @param {T[] | undefined} items @param {T | undefined} item @param {number} by
 */
function neighbour(items, item, by) {
  return items && item && (items[items.indexOf(item, firstReaching(items, item.end)) + by] ?? item);
}

/** @param {View} view @param {number} by */
function stepAlong(view, by) {
  if (!view.chosen) return view.choose(choosable[0] && choiceAt(choosable[0], view.from));
  const { strip, mark, sample } = view.chosen;
  view.choose({ strip, mark: neighbour(strip.marks, mark, by), sample: neighbour(strip.curve?.samples, sample, by) });
}

/** Goes from a call to its command, or back. @param {View} view */
export function followLink(view) {
  const peer = view.chosen?.mark && peerOf(view.chosen.mark);
  if (peer) view.choose({ strip: stripOf(peer.mark), mark: peer.mark });
}

/** @param {View} view */
function clearChoice(view) {
  view.highlighted = undefined;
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
  ["0", "all", { 0: (it) => it.show(...page.span_ns) }],
  ["Esc", "clear", { escape: clearChoice }],
];

/** @param {HTMLElement} element @param {View} view */
export function listenToKeys(element, view) {
  element.addEventListener("keydown", (event) => {
    const act = TIMELINE_KEYS.map((it) => it[2][event.key.toLowerCase()]).find(Boolean);
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act(view);
  });
}
