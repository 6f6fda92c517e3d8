// Draws the marks of a strip, and the links from calls to their commands.

import { subjectColours, subjects } from "../data.js";
import { ink } from "../theme.js";
import { highlightedTime } from "./highlight.js";
import { blockOf, densityOf, marksNear, peerOf, shapeOf } from "./marks.js";
import { slowSteps, stepNumber } from "./steps.js";
import { stripOf } from "./strips.js";
import { ends, shapeIds, shapes, starts } from "./unpack.js";
import { spanOf } from "./view.js";

/** @import { Strip } from "./strips.js" */
/** @import { MarkList } from "./unpack.js" */
/** @import { Choice, View } from "./view.js" */

const MARK_INSET = 3;
/** A mark that is narrower than this many pixels only shades its column. */
const THINNEST = 2;
/** The opacity of what is not highlighted, and the least height of what is. */
const [DIMMED, LEAST_HIGHLIGHT] = [0.27, 2];
const FAULTS = ["failed", "invalid", "refused", "open"];
const faultyShapes = Uint8Array.from(shapes, (it) => Number(FAULTS.includes(it.state ?? "")));

/**
 * Where and how some marks are drawn.
 * @typedef {object} Band
 * @property {number} top
 * @property {number} height
 * @property {(mark: number) => string} colour
 * @property {(mark: number) => boolean} isUrgent Whether a thin mark gives its colour to its column, whatever its time.
 * @property {(mark: number) => boolean} [has] Which of the list's marks are drawn, if not all.
 */

/** @param {number} mark */
function isFaulty(mark) {
  return faultyShapes[shapeIds[mark]] === 1 || (blockOf(mark)?.faults ?? 0) > 0;
}

/** @param {View} view @param {Strip} strip @returns {Band[]} */
function bandsOf(view, strip) {
  const [top, height] = [view.y(strip) + MARK_INSET, strip.height - 2 * MARK_INSET];
  if (strip.lane?.sort === "steps") {
    const isUrgent = (/** @type {number} */ mark) => slowSteps.size > 0 && slowSteps.has(stepNumber(mark));
    return [{ top, height, isUrgent, colour: (mark) => (isUrgent(mark) ? "warning" : "step") }];
  }
  if (strip.lane) {
    const colour = (/** @type {number} */ mark) =>
      isFaulty(mark) ? "bad" : (subjectColours[shapeOf(mark).subject] ?? "driver");
    return [{ top, height, isUrgent: isFaulty, colour }];
  }
  return [false, true].map((communicates) => ({
    top: top + (communicates ? height / 2 + 0.5 : 0),
    height: height / 2 - 0.5,
    isUrgent: () => false,
    colour: () => (communicates ? "download" : "series-0"),
    has: (mark) => (subjects[shapeOf(mark).subject]?.communicates ?? false) === communicates,
  }));
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {MarkList} list @param {Band} band */
function paintBand(pen, view, list, { top, height, colour, isUrgent, has }) {
  const { from, gutter, width } = view;
  const [scale, isCounted] = [view.plotWidth / view.length, list.lane.sort === "counted"];
  const highlight = list.lane.sort === "steps" ? undefined : view.highlight;
  const strength = highlight ? DIMMED : 1;
  // Each column of pixels gets the time that thin marks spend in the column, and the foremost mark's colour.
  const [covered, claims, highlighted] = [0, 0, -1].map((value) => new Float32Array(Math.ceil(width) + 1).fill(value));
  const [foremost, foremostHighlighted] = [0, 0].map(() => new Int32Array(covered.length).fill(-1));
  /** @type {(mark: number, left: number, length: number, share: number) => void} */
  const paintHighlighted = (mark, left, length, share) => {
    // A mixed block has the colour of its longest event, which may not be highlighted.
    const { parts = [] } = blockOf(mark) ?? {};
    const subject = parts.find((it, at) => at % 2 === 0 && highlight?.subjects[it]);
    const solid = Math.max(LEAST_HIGHLIGHT, height * Math.min(1, share));
    [pen.fillStyle, pen.globalAlpha] = [ink(subject === undefined || has ? colour(mark) : subjectColours[subject]), 1];
    pen.fillRect(left, top + height - solid, length, solid);
    // A short event would otherwise be too small to find.
    pen.globalAlpha = 0.45;
    if (!blockOf(mark)) pen.fillRect(left, top, length, height - solid);
  };

  const [first, after] = marksNear(list, from, view.to);
  for (let mark = first; mark < after; mark++) {
    if (ends[mark] < from || (has && !has(mark))) continue;
    const ns = ends[mark] - starts[mark];
    const left = gutter + Math.max(0, (starts[mark] - from) * scale);
    const right = Math.min(width, gutter + (ends[mark] - from) * scale);
    const share = densityOf(mark);
    const own = highlight ? highlightedTime(highlight, mark) / Math.max(1, ns) : -1;
    if (ns * scale < THINNEST) {
      for (let column = Math.floor(left); column <= right; column++) {
        const part = Math.min(right, column + 1) - Math.max(left, column);
        const claim = share * part + (isUrgent(mark) ? 2 : 0);
        covered[column] += share * part;
        if (claim >= claims[column]) {
          claims[column] = claim;
          foremost[column] = mark;
        }
        if (own < 0) continue;
        highlighted[column] = Math.max(0, highlighted[column]) + own * part;
        foremostHighlighted[column] = mark;
      }
      continue;
    }
    const [block, length] = [blockOf(mark), Math.max(1, right - left - (right - left > 4 ? 1 : 0))];
    pen.fillStyle = ink(colour(mark));
    pen.globalAlpha = block ? 0.35 * strength : own >= 0 ? 1 : strength;
    pen.beginPath();
    pen.roundRect(left, top, length, height, block || length < 6 ? 0 : 2.5);
    pen.fill();
    if (!block) continue;
    pen.globalAlpha = 0.6 * strength;
    if (!isCounted) pen.fillRect(left, top + height * (1 - share), length, height * share);
    if (own >= 0) paintHighlighted(mark, left, length, own);
  }

  foremost.forEach((mark, column) => {
    if (mark < 0) return;
    const solid = isCounted ? 0 : height * Math.min(1, covered[column]);
    pen.fillStyle = ink(colour(mark));
    pen.globalAlpha = (list.lane.sort === "idle" ? 0.25 : 0.55) * strength;
    pen.fillRect(column, top, 1, height - solid);
    pen.globalAlpha = strength;
    pen.fillRect(column, top + height - solid, 1, solid);
    if (foremostHighlighted[column] >= 0) paintHighlighted(foremostHighlighted[column], column, 1, highlighted[column]);
  });
  pen.globalAlpha = 1;
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip} strip @param {MarkList} list */
export function paintMarks(pen, view, strip, list) {
  bandsOf(view, strip).forEach((band) => paintBand(pen, view, list, band));
}

/** Draws a line around a mark, or a dashed line around a gap. @param {CanvasRenderingContext2D} pen @param {View} view @param {Choice} choice */
export function outline(pen, view, choice) {
  const [[start, end], { strip }] = [spanOf(choice), choice];
  const [left, right] = [Math.max(-9, view.x(start)), Math.min(view.width + 9, view.x(end))];
  pen.setLineDash(choice.gap ? [3, 3] : []);
  if (right >= left)
    pen.strokeRect(left - 1, view.y(strip) + MARK_INSET - 1, right - left + 2, strip.height - 2 * MARK_INSET + 2);
  pen.setLineDash([]);
}

/** Draws an arrow to a command from its call. @param {CanvasRenderingContext2D} pen @param {View} view @param {number} command */
export function paintLink(pen, view, command) {
  const call = peerOf(command);
  if (call === undefined) return;
  const [from, to] = [stripOf(call), stripOf(command)];
  const down = to.top > from.top ? 1 : -1;
  // A canvas loses precision far outside its bounds.
  const [x0, x1] = [call, command].map((it) => Math.max(-1e5, Math.min(1e5, view.x(starts[it]))) + 0.5);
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
