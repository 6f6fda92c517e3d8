// Lays a flame graph's boxes out as buttons, with the root on top.

import { el } from "../dom.js";
import { duration, percent, signedDuration, signedPercent } from "../units.js";
import { pathTo } from "./tree.js";

/** @import { Box } from "./tree.js" */

const BOX_HEIGHT = 21;
/** A box with less of the width is left out until a zoom widens it. */
const NARROWEST_SHARE = 0.001;

/** The box above a module's box has the rest of the module's path. @param {Box} box */
function boxTitle({ level: { name, place, role } }) {
  // An index alone, as in `layers.3`, would run into the figure after it.
  if (role === "module") return /[^.]*(\.\d+)*$/.exec(name)?.[0] ?? name;
  return role === "user" && place ? `${place} ${name}` : name;
}

/** A box's figures. @param {Box} box @param {boolean} isComparison @param {string} each What the times are of. */
export function boxFigures(box, isComparison, each) {
  const { ns, baseNs } = box;
  if (!isComparison) return `${duration(ns)} ${each}, ${percent(ns / pathTo(box)[0].ns)}`;
  const change = baseNs === 0 ? "new" : ns === 0 ? "gone" : signedPercent(ns / baseNs - 1);
  return `${duration(baseNs)} → ${duration(ns)} ${each}: ${signedDuration(ns - baseNs)} (${change})`;
}

/** @param {Box} box @param {boolean} isComparison */
function boxElement(box, isComparison) {
  const change = (box.ns - box.baseNs) / box.width;
  const tone = isComparison ? (change > 0 ? "slower" : "faster") : box.level.role;
  const figure = isComparison ? signedDuration(box.ns - box.baseNs) : duration(box.ns);
  const element = el(
    "button",
    { type: "button", tabindex: "-1", class: tone, title: box.level.name },
    el("span", {}, boxTitle(box)),
    el("small", {}, figure),
  );
  // A change of a tenth must be easy to see.
  if (isComparison) element.style.setProperty("--strength", `${75 * Math.sqrt(Math.abs(change))}%`);
  return element;
}

/**
 * The buttons of `zoomed`, of the boxes above it and of those below it, each row from left to right.
 * @param {Box} zoomed @param {boolean} isComparison
 */
export function layOutBoxes(zoomed, isComparison) {
  /** @type {Map<Box, HTMLButtonElement>} */
  const elements = new Map();
  let depths = 0;
  /** @type {(box: Box, depth: number, left: number, share: number) => HTMLButtonElement} */
  const place = (box, depth, left, share) => {
    const element = boxElement(box, isComparison);
    Object.assign(element.style, { top: `${depth * BOX_HEIGHT}px`, left: `${100 * left}%`, width: `${100 * share}%` });
    elements.set(box, element);
    depths = Math.max(depths, depth + 1);
    return element;
  };
  /** @type {(box: Box, depth: number, left: number) => void} */
  const descend = (box, depth, left) => {
    place(box, depth, left, box.width / zoomed.width);
    for (const child of box.children.filter((it) => it.width >= NARROWEST_SHARE * zoomed.width)) {
      descend(child, depth + 1, left);
      left += child.width / zoomed.width;
    }
  };
  const above = pathTo(zoomed).slice(0, -1);
  above.forEach((box, depth) => place(box, depth, 0, 1).classList.add("above"));
  descend(zoomed, above.length, 0);
  return { elements, height: depths * BOX_HEIGHT };
}

/** Where an arrow key leads from a box. @param {Box} box @param {string} key @param {Box[]} shown In the order of `layOutBoxes`. */
export function boxBeside(box, key, shown) {
  if (key === "ArrowUp") return box.parent;
  if (key === "ArrowDown") return shown.find((it) => it.parent === box);
  const depth = pathTo(box).length;
  const row = shown.filter((it) => pathTo(it).length === depth);
  return row[row.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)];
}
