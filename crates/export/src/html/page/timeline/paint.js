// Draws the timeline: its overview, its ruler, its labels, and the strips that are visible.

import { CHART_FONT } from "../charts.js";
import { isHostCopy, page, subjects } from "../data.js";
import { elided } from "../names.js";
import { ink } from "../theme.js";
import { duration, moment, roundStep } from "../units.js";
import { commandsOf, densityOf, listOf, marksNear, shapeOf } from "./marks.js";
import { paintMarkLabels } from "./paint-labels.js";
import { outline, paintLink, paintMarks } from "./paint-lanes.js";
import { heightOf, paintCurve } from "./paint-tracks.js";
import { strips } from "./strips.js";
import { ends, markLists, peers, starts } from "./unpack.js";
import { HEADER_HEIGHT, OVERVIEW_HEIGHT } from "./view.js";

/** @import { Strip } from "./strips.js" */
/** @import { View } from "./view.js" */

/** With more visible commands than this, the links would hide the marks. */
const MOST_LINKS = 100;
const OVERVIEW_CELLS = 600;

/** @type {Float64Array | undefined} */
let activity;

/** For each cell of the whole timeline, the share of the cell's length in which commands ran. @param {View} view */
function activityOf({ bounds: [first, last] }) {
  const cells = new Float64Array(OVERVIEW_CELLS);
  const cellAt = (/** @type {number} */ ns) =>
    Math.max(0, Math.min(OVERVIEW_CELLS, ((ns - first) / (last - first)) * OVERVIEW_CELLS));
  for (const list of markLists.filter((it) => it.lane.sort === "queue" && it.lane.activity !== "page faults")) {
    for (let mark = list.first; mark < list.after; mark++) {
      if (isHostCopy(subjects[shapeOf(mark).subject])) continue;
      const from = cellAt(starts[mark]);
      const to = cellAt(ends[mark]);
      const share = densityOf(mark);
      for (let cell = Math.floor(from); cell < to; cell++)
        cells[cell] += share * (Math.min(to, cell + 1) - Math.max(from, cell));
    }
  }
  return cells;
}

/** @param {CanvasRenderingContext2D} pen @param {View} view */
function paintOverview(pen, view) {
  const [first, last] = view.bounds;
  const [cell, room] = [view.plotWidth / OVERVIEW_CELLS, OVERVIEW_HEIGHT - 6];
  pen.fillStyle = ink("muted");
  pen.fillText("Device activity", 12, OVERVIEW_HEIGHT / 2);
  pen.fillStyle = ink("driver");
  pen.beginPath();
  (activity ??= activityOf(view)).forEach((share, at) => {
    const height = share > 0 ? Math.max(1, room * Math.min(1, share)) : 0;
    pen.rect(view.gutter + at * cell, OVERVIEW_HEIGHT - 2 - height, cell, height);
  });
  pen.fill();
  if (view.length >= last - first) return;
  const [left, right] = [view.from, view.to].map(
    (ns) => view.gutter + ((ns - first) / (last - first)) * view.plotWidth,
  );
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [`${ink("accent")}30`, ink("accent"), 1];
  pen.fillRect(left, 1, right - left, OVERVIEW_HEIGHT - 2);
  pen.strokeRect(left, 1.5, Math.max(1, right - left - 0.5), OVERVIEW_HEIGHT - 3);
}

/** @param {View} view */
function ticksOf(view) {
  const digits = Math.log10(Math.max(1, Math.abs(view.to) / view.length));
  const step = Math.max(1, roundStep((view.length * (84 + 7 * digits)) / view.plotWidth));
  const first = Math.ceil(view.from / step);
  const length = Math.floor(view.to / step) - first + 1;
  return { step, times: Array.from({ length }, (_, at) => (first + at) * step) };
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {ReturnType<typeof ticksOf>} ticks */
function paintHeader(pen, view, { step, times }) {
  pen.fillStyle = ink("card");
  pen.fillRect(0, 0, view.width, HEADER_HEIGHT);
  paintOverview(pen, view);
  pen.fillStyle = ink("line");
  for (const y of [OVERVIEW_HEIGHT, HEADER_HEIGHT - 1]) pen.fillRect(0, y, view.width, 1);
  for (const ns of times) pen.fillRect(Math.round(view.x(ns)), OVERVIEW_HEIGHT, 1, HEADER_HEIGHT - OVERVIEW_HEIGHT);
  const middle = (OVERVIEW_HEIGHT + HEADER_HEIGHT) / 2;
  pen.fillStyle = ink("muted");
  pen.fillText(`${duration(view.length)} in view`, 12, middle);
  for (const ns of times) {
    const [label, x] = [moment(ns, step, Math.max(-view.from, view.to)), view.x(ns) + 5];
    if (x + pen.measureText(label).width < view.width) pen.fillText(label, x, middle);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip} strip */
function paintLabel(pen, view, strip) {
  const [y, isHeading] = [view.y(strip), !strip.lists && !strip.curve];
  if (isHeading) {
    pen.fillStyle = ink("band");
    pen.fillRect(0, y, view.width, strip.height);
    pen.fillStyle = ink("text");
    pen.font = `600 ${CHART_FONT}`;
    pen.fillText(elided(strip.label, Math.floor(view.width / 7)), 12, y + strip.height / 2);
    pen.font = CHART_FONT;
  } else if (strip.ruled) {
    pen.fillStyle = ink("grid");
    pen.fillRect(0, y, view.width, 1);
    pen.fillStyle = ink((view.chosen?.strip.lane ?? view.chosen?.strip) === (strip.lane ?? strip) ? "accent" : "text");
    pen.fillText(strip.label, 20, y + 13, view.gutter - 26);
    pen.fillStyle = ink("muted");
    if (strip.curve) pen.fillText(`0 to ${strip.curve.format(strip.curve.ceiling)}`, 20, y + 27, view.gutter - 26);
  }
}

/** Dims the time that the window leaves out. @param {CanvasRenderingContext2D} pen @param {View} view */
function shadeOutside(pen, view) {
  if (!page.report.window) return;
  pen.fillStyle = `${ink("muted")}2c`;
  for (const [from, to] of [[-Infinity, page.span_ns[0]], ...page.gaps_ns, [page.span_ns[1], Infinity]]) {
    const [left, right] = [view.x(Math.max(from, view.from)), view.x(Math.min(to, view.to))];
    if (right > left) pen.fillRect(left, HEADER_HEIGHT, right - left, view.height);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip[]} inSight */
function paintLinksAndChoices(pen, view, inSight) {
  const queues = inSight.flatMap((it) => (it.lane?.sort === "queue" && it.lists) || []);
  const near = queues.map((list) => marksNear(list, view.from, view.to));
  pen.lineWidth = 1;
  pen.strokeStyle = pen.fillStyle = `${ink("muted")}70`;
  for (const [first, after] of near.reduce((sum, it) => sum + it[1] - it[0], 0) <= MOST_LINKS ? near : []) {
    for (let command = first; command < after; command++) {
      // Links are useless while a command and its call are too close to tell apart, or the call is out of view.
      const isDistinct = view.x(ends[command]) - view.x(starts[command]) >= 3;
      if (isDistinct && starts[peers[command]] >= view.from) paintLink(pen, view, command);
    }
  }
  pen.strokeStyle = pen.fillStyle = ink("text");
  for (const choice of [view.hovered, view.chosen]) {
    pen.lineWidth = choice === view.chosen ? 1.75 : 1;
    if (choice?.gap) {
      outline(pen, view, choice);
    } else if (choice?.mark !== undefined) {
      outline(pen, view, choice);
      const commands = listOf(choice.mark).lane.sort === "queue" ? [choice.mark] : commandsOf(choice.mark);
      if (choice.strip.lane) commands.slice(0, MOST_LINKS).forEach((it) => paintLink(pen, view, it));
    } else if (choice?.sample && choice.strip.curve) {
      const { start, end, value } = choice.sample;
      const [left, right] = [Math.max(0, view.x(start)), Math.min(view.width, view.x(end))];
      if (right >= left)
        pen.fillRect(left - 2, heightOf(view, choice.strip, choice.strip.curve, value) - 1.5, right - left + 4, 3);
    }
  }
}

/** @param {HTMLCanvasElement} canvas @param {View} view */
export function paintTimeline(canvas, view) {
  const pen = canvas.getContext("2d");
  if (!pen) return;
  [canvas.width, canvas.height] = [view.width, view.height].map((it) => Math.round(it * devicePixelRatio));
  pen.scale(devicePixelRatio, devicePixelRatio);
  [pen.font, pen.textBaseline] = [CHART_FONT, "middle"];
  const inSight = strips.filter((it) => view.y(it) + it.height > HEADER_HEIGHT && view.y(it) < view.height);
  const ticks = ticksOf(view);

  pen.fillStyle = ink("grid");
  for (const x of [view.gutter - 1, ...ticks.times.map((ns) => Math.round(view.x(ns)))])
    pen.fillRect(x, 0, 1, view.height);
  inSight.forEach((strip) => paintLabel(pen, view, strip));
  pen.save();
  pen.beginPath();
  pen.rect(view.gutter, HEADER_HEIGHT, view.plotWidth, view.height);
  pen.clip();
  for (const strip of inSight) {
    strip.lists?.forEach((list) => paintMarks(pen, view, strip, list));
    if (strip.lane) strip.lists?.forEach((list) => paintMarkLabels(pen, view, strip, list));
    if (strip.curve) paintCurve(pen, view, strip, strip.curve);
  }
  shadeOutside(pen, view);
  paintLinksAndChoices(pen, view, inSight);
  pen.restore();
  paintHeader(pen, view, ticks);

  if (!view.brush) return;
  const [left, right] = view.brush.map((ns) => view.x(ns));
  pen.fillStyle = `${ink("accent")}30`;
  pen.fillRect(left, OVERVIEW_HEIGHT, right - left, view.height);
  pen.fillStyle = ink("text");
  pen.textAlign = "center";
  pen.fillText(duration(Math.abs(view.brush[1] - view.brush[0])), (left + right) / 2, HEADER_HEIGHT + 12);
}
