// Adds the times of the stacks up into the tree that a flame graph draws.

import { ownFrames, placeOf, stackAt, stackData } from "../stacks.js";

/** @import { Frame, Leaf, Stack } from "../types" */

/**
 * One level of a path through the tree. Levels with the same name, place and role are one box.
 * @typedef {object} Level
 * @property {string} name
 * @property {"root" | "user" | "library" | "module" | "operator" | "busy" | "idle"} role
 * @property {string} [place] A frame's file and line.
 * @property {string} [path] The same, with the whole path.
 */

/**
 * @typedef {object} Box
 * @property {Level} level
 * @property {Box} [parent]
 * @property {Box[]} children The widest first.
 * @property {number} ns The time, which in a comparison is the new runs'.
 * @property {number} baseNs
 * @property {number} width The sum of the larger of the two times, over the stacks. So a box shows what either side has.
 */

/** @typedef {"code" | "whole" | "inverted"} Grouping */

/** @param {Frame} frame @returns {Level} */
function frameLevel(frame) {
  const isUsers = frame.owner === "user";
  // A library's lines would split its functions into slivers.
  const shown = isUsers ? frame : { ...frame, line: undefined };
  return { name: frame.name, role: isUsers ? "user" : "library", place: placeOf(shown), path: placeOf(shown, true) };
}

/** @param {Stack | undefined} stack @param {Leaf} leaf @param {Grouping} grouping @returns {Level[]} */
function levelsOf(stack, leaf, grouping) {
  /** @type {Level} */
  const last = { name: leaf.name, role: leaf.idle ? "idle" : "busy" };
  if (!stack) return [last];
  /** @type {(name: string | false | undefined, role: Level["role"]) => Level[]} */
  const named = (name, role) => (name ? [{ name, role }] : []);
  const [direction, operator] = [named(stack.backward && "backward", "operator"), named(stack.operator, "operator")];
  if (grouping === "whole") return [...stack.frames.map((it) => frameLevel(stackData.frames[it])), ...operator, last];
  const own = ownFrames(stack).map(frameLevel);
  if (grouping === "inverted") return [last, ...operator, ...direction, ...own.reverse()];
  if (leaf.idle) return [...own, last, ...direction, ...operator];
  const modules = (stack.module?.split(".") ?? []).map((_, at, parts) => parts.slice(0, at + 1).join("."));
  return [...own, ...direction, ...modules.flatMap((it) => named(it, "module")), ...operator, last];
}

/** @param {{isIdle: boolean, isOfStep: boolean, grouping: Grouping}} wanted */
export function flameTree({ isIdle, isOfStep, grouping }) {
  /** @type {Map<Box, Map<string, Box>>} */
  const childrenByKey = new Map();
  /** @type {(level: Level, parent?: Box) => Box} */
  const newBox = (level, parent) => {
    const box = { level, parent, children: [], ns: 0, baseNs: 0, width: 0 };
    parent?.children.push(box);
    return box;
  };
  const root = newBox({ name: isIdle ? "GPU idle" : "GPU busy", role: "root" });
  for (const [stack, leaf, ...sides] of stackData.samples) {
    const [ns, baseNs] = sides.map((it) => it[Number(isOfStep)]);
    if (stackData.leaves[leaf].idle !== isIdle || ns + baseNs === 0) continue;
    let box = root;
    const add = () =>
      Object.assign(box, { ns: box.ns + ns, baseNs: box.baseNs + baseNs, width: box.width + Math.max(ns, baseNs) });
    add();
    for (const level of levelsOf(stackAt(stack), stackData.leaves[leaf], grouping)) {
      const [siblings, key] = [childrenByKey.get(box) ?? new Map(), `${level.role} ${level.place} ${level.name}`];
      childrenByKey.set(box, siblings);
      box = siblings.get(key) ?? newBox(level, box);
      siblings.set(key, box);
      add();
    }
  }
  for (const box of childrenByKey.keys()) box.children.sort((a, b) => b.width - a.width);
  return root;
}

/** The boxes from the root down to `box`. @param {Box} box @returns {Box[]} */
export function pathTo(box) {
  return box.parent ? [...pathTo(box.parent), box] : [box];
}

/** The outermost boxes that pass a test. No time is in two of them. @param {Box} box @param {(box: Box) => boolean} test @returns {Box[]} */
export function outermost(box, test) {
  return test(box) ? [box] : box.children.flatMap((it) => outermost(it, test));
}
