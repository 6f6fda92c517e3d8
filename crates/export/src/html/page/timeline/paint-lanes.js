// Draws the marks of a lane's strip, and the links from calls to their commands.

import { subjectColours } from "../data.js";
import { ink } from "../theme.js";
import { blockOf, densityOf, eachWithin, eventOf, peerOf, stripOf } from "./model.js";

/** @import { Mark, Strip } from "./model.js" */
/** @import { View } from "./view.js" */

const MARK_INSET = 3;
/** A mark that is narrower than this many pixels only shades its column. */
const THINNEST = 2;
const FAULTS = ["failed", "invalid", "refused", "open"];

/** @param {Mark} mark */
function markColour(mark) {
  const isFault = FAULTS.includes(eventOf(mark)?.state ?? "") || Boolean(blockOf(mark)?.faults);
  return isFault ? "bad" : (subjectColours[mark.subject] ?? "driver");
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip} strip @param {Mark[]} marks */
export function paintMarks(pen, view, strip, marks) {
  const [top, height] = [view.y(strip) + MARK_INSET, strip.height - 2 * MARK_INSET];
  const scale = view.plotWidth / view.length;
  const isCounted = strip.lane?.sort === "counted";
  const strength = (/** @type {Mark} */ it) =>
    view.highlighted === undefined || it.subject === view.highlighted ? 1 : 0.15;
  // Each column of pixels gets the time that thin marks spend in the column, and the foremost mark's colour.
  const covered = new Float32Array(Math.ceil(view.width) + 1);
  const claims = new Float32Array(covered.length);
  /** @type {Mark[]} */
  const foremost = [];

  eachWithin(marks, view.from, view.to, (mark) => {
    const [left, right] = [Math.max(view.gutter, view.x(mark.start)), Math.min(view.width, view.x(mark.end))];
    const block = blockOf(mark);
    const share = densityOf(mark);
    if ((mark.end - mark.start) * scale < THINNEST) {
      for (let column = Math.floor(left); column <= right; column++) {
        const part = share * (Math.min(right, column + 1) - Math.max(left, column));
        const claim = part + (mark.subject === view.highlighted ? 4 : 0) + (markColour(mark) === "bad" ? 2 : 0);
        covered[column] += part;
        if (claim >= claims[column]) [claims[column], foremost[column]] = [claim, mark];
      }
      return;
    }
    const width = Math.max(1, right - left - (right - left > 4 ? 1 : 0));
    pen.fillStyle = ink(markColour(mark));
    pen.globalAlpha = strength(mark) * (block ? 0.35 : 1);
    pen.beginPath();
    pen.roundRect(left, top, width, height, block || width < 6 ? 0 : 2.5);
    pen.fill();
    if (block && !isCounted) {
      pen.globalAlpha = strength(mark) * 0.6;
      pen.fillRect(left, top + height * (1 - share), width, height * share);
    }
  });

  foremost.forEach((mark, column) => {
    const solid = isCounted ? 0 : height * Math.min(1, covered[column]);
    pen.fillStyle = ink(markColour(mark));
    pen.globalAlpha = 0.55 * strength(mark);
    pen.fillRect(column, top, 1, height - solid);
    pen.globalAlpha = strength(mark);
    pen.fillRect(column, top + height - solid, 1, solid);
  });
  pen.globalAlpha = 1;
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Mark} mark */
export function outlineMark(pen, view, mark) {
  const strip = stripOf(mark);
  const [left, right] = [Math.max(-9, view.x(mark.start)), Math.min(view.width + 9, view.x(mark.end))];
  if (right >= left)
    pen.strokeRect(left - 1, view.y(strip) + MARK_INSET - 1, right - left + 2, strip.height - 2 * MARK_INSET + 2);
}

/** Draws an arrow from a call to its command, given either mark. @param {CanvasRenderingContext2D} pen @param {View} view @param {Mark} mark */
export function paintLink(pen, view, mark) {
  const peer = peerOf(mark);
  if (!peer) return;
  const ends = [{ mark, ns: mark.start }, peer];
  if (stripOf(mark).lane?.sort === "queue") ends.reverse();
  const [from, to] = ends.map((it) => stripOf(it.mark));
  const down = to.top > from.top ? 1 : -1;
  // A canvas loses precision far outside its bounds.
  const [x0, x1] = ends.map((it) => Math.max(-1e5, Math.min(1e5, view.x(it.ns))) + 0.5);
  const y0 = view.y(from) + from.height / 2 + down * (from.height / 2 - MARK_INSET);
  const y1 = view.y(to) + to.height / 2 - down * (to.height / 2 - MARK_INSET);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1 - 4 * down);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.lineTo(x1 - 3, y1 - 5 * down);
  pen.lineTo(x1 + 3, y1 - 5 * down);
  pen.fill();
}
