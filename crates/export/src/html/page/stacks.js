// The call stacks, and the time of each.

import { el, note } from "./dom.js";
import { embedded, inflated } from "./embedded.js";
import { counted } from "./units.js";

/** @import { Frame, Stack, Stacks } from "./types" */

/** @type {Stacks} */
export const stackData = JSON.parse(
  new TextDecoder().decode(await inflated(/** @type {{stacks: string}} */ (embedded).stacks)),
);

/** @param {number | null} index */
export function stackAt(index) {
  return stackData.stacks[index ?? -1] ?? undefined;
}

/** A frame's file and line, such as `train.py:41`, with the whole path if `isWhole`. @param {Frame} frame */
export function placeOf({ path = "", line }, isWhole = false) {
  return (isWhole ? path : path.slice(path.lastIndexOf("/") + 1)) + (line === undefined ? "" : `:${line}`);
}

/** The frames in the user's code, outermost first, or else the innermost frame outside the driver. @param {Stack} stack */
export function ownFrames(stack) {
  const owned = (/** @type {string} */ owner) =>
    stack.frames.map((it) => stackData.frames[it]).filter((it) => it.owner === owner);
  const own = owned("user");
  return own.length > 0 ? own : owned("installed").slice(-1);
}

/** @param {Frame[]} frames Outermost first. */
function frameList(frames) {
  const items = frames.map((it) =>
    el("li", { class: it.owner }, el("b", {}, it.name), el("small", {}, placeOf(it, true))),
  );
  return el("ol", { class: "frames" }, items.reverse());
}

/** A stack, innermost frame first: the user's own frames, and all frames on request. @param {string} title @param {Stack} stack */
export function stackView(title, stack) {
  const [own, all] = [ownFrames(stack), stack.frames.map((it) => stackData.frames[it])];
  return el(
    "div",
    { class: "call-stack" },
    note(title),
    frameList(own),
    all.length > own.length &&
      el("details", {}, el("summary", {}, `All ${counted(all.length, "frame")}`), frameList(all)),
    stack.cut && note("The outer frames of this stack are missing."),
  );
}
