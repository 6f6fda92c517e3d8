// Draws a counter, a sensor or the memory in use. Time that was not sampled stays blank.

import { ink } from "../theme.js";
import { bisect } from "./marks.js";

/** @import { Curve, Sample, Strip } from "./strips.js" */
/** @import { View } from "./view.js" */

/** The value is unknown between readings that are further apart than this. */
const LONGEST_READING_GAP_NS = 1e9;

/** @param {View} view @param {Strip} strip @param {Curve} curve @param {number} value */
export function heightOf(view, strip, curve, value) {
  return view.y(strip) + strip.height - 1 - (strip.height - 6) * Math.min(1, value / curve.ceiling);
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Strip} strip @param {Curve} curve */
export function paintCurve(pen, view, strip, curve) {
  const floor = heightOf(view, strip, curve, 0);
  const [line, area, points] = [new Path2D(), new Path2D(), new Path2D()];
  const [margin, pixel] = [curve.reading ? LONGEST_READING_GAP_NS : 0, view.length / view.plotWidth];
  const x = (/** @type {number} */ ns) => Math.max(-1e5, Math.min(1e5, view.x(ns)));
  /** @type {Sample | undefined} */
  let last;
  const { samples } = curve;
  const first = bisect(0, samples.length, (at) => samples[at].end < view.from - margin);
  const after = bisect(first, samples.length, (at) => samples[at].start <= view.to + margin);
  samples.slice(first, after).forEach((sample) => {
    const [left, right, y] = [x(sample.start), x(sample.end), heightOf(view, strip, curve, sample.value)];
    if (!last || sample.start - last.end > Math.max(margin, pixel / 2)) {
      if (last) area.lineTo(x(last.end), floor);
      area.moveTo(left, floor);
      line.moveTo(left, y);
    }
    for (const path of [line, area]) {
      path.lineTo(left, y);
      path.lineTo(right, y);
    }
    if (curve.reading && view.length < 10 * margin) points.rect(left - 1.5, y - 1.5, 3, 3);
    last = sample;
  });
  if (last) area.lineTo(x(last.end), floor);
  pen.fillStyle = pen.strokeStyle = ink(curve.colour);
  pen.lineWidth = 1;
  pen.stroke(line);
  pen.fill(points);
  pen.globalAlpha = curve.reading ? 0.12 : 0.3;
  pen.fill(area);
  pen.globalAlpha = 1;
}
