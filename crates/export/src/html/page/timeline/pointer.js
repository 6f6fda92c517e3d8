// Handles mouse, touchpad and touch input on the timeline.

import { refill } from "../dom.js";
import { describeChoice } from "./describe.js";
import { choiceAt } from "./keys.js";
import { strips } from "./model.js";
import { HEADER_HEIGHT, OVERVIEW_HEIGHT } from "./view.js";

/** @import { View } from "./view.js" */

/** How many pixels a pointer may be off, and may move in a click. */
const POINTER_SLACK = 4;

/** @param {View} view @param {MouseEvent} event */
function choiceUnder(view, { offsetX: x, offsetY: y }) {
  const strip = strips.find((it) => y < view.y(it) + it.height);
  if (!strip || x < view.gutter || y < HEADER_HEIGHT) return undefined;
  const choice = choiceAt(strip, view.timeAt(x));
  const [it, slack] = [choice.mark ?? choice.sample, strip.curve?.reading ? 40 : POINTER_SLACK];
  return it && x > view.x(it.start) - slack && x < view.x(it.end) + slack ? choice : undefined;
}

/** @param {HTMLElement} tooltip @param {View} view @param {MouseEvent} event */
function placeTooltip(tooltip, view, { clientX: x, clientY: y }) {
  tooltip.hidden = !view.hovered;
  if (!view.hovered) return;
  refill(tooltip, describeChoice(view.hovered, 70));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(0, x + width + 32 > innerWidth ? x - width - 14 : x + 14)}px`;
  tooltip.style.top = `${Math.max(0, y + height + 20 > innerHeight ? y - height - 14 : y + 16)}px`;
}

/** @param {HTMLCanvasElement} canvas @param {HTMLElement} tooltip @param {View} view */
export function listenToPointer(canvas, tooltip, view) {
  /** @type {{mode: "overview" | "brush" | "pan", x: number, ns: number, moved: boolean} | undefined} */
  let drag;
  const timeOf = (/** @type {MouseEvent} */ event) =>
    view.timeAt(Math.max(view.gutter, Math.min(view.width, event.offsetX)));
  const centreOn = (/** @type {MouseEvent} */ event) => {
    const [[first, last], share] = [view.bounds, (event.offsetX - view.gutter) / view.plotWidth];
    view.pan(first + share * (last - first) - (view.from + view.to) / 2);
  };
  const hover = (/** @type {MouseEvent} */ event, isOver = true) => {
    const before = view.hovered?.mark ?? view.hovered?.sample;
    view.hovered = isOver ? choiceUnder(view, event) : undefined;
    placeTooltip(tooltip, view, event);
    canvas.style.cursor = event.offsetY < HEADER_HEIGHT ? "col-resize" : view.hovered ? "pointer" : "grab";
    if (before !== (view.hovered?.mark ?? view.hovered?.sample)) view.changed();
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.offsetX < view.gutter) return;
    const mode =
      event.offsetY < OVERVIEW_HEIGHT ? "overview" : event.offsetY < HEADER_HEIGHT || event.shiftKey ? "brush" : "pan";
    drag = { mode, x: event.offsetX, ns: timeOf(event), moved: false };
    canvas.setPointerCapture(event.pointerId);
    if (mode === "overview") centreOn(event);
  });
  canvas.addEventListener("pointermove", (event) => {
    hover(event, !drag);
    if (!drag || !(drag.moved ||= Math.abs(event.offsetX - drag.x) > POINTER_SLACK)) return;
    if (drag.mode === "overview") centreOn(event);
    if (drag.mode === "pan") view.pan(drag.ns - view.timeAt(event.offsetX));
    if (drag.mode === "brush") view.brush = [drag.ns, timeOf(event)];
    view.changed();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (view.brush) view.show(Math.min(...view.brush), Math.max(...view.brush));
    else if (drag?.mode === "pan" && !drag.moved) view.choose(choiceUnder(view, event));
  });
  canvas.addEventListener("lostpointercapture", () => {
    drag = view.brush = undefined;
    view.changed();
  });
  canvas.addEventListener("pointerleave", (event) => hover(event, false));
  canvas.addEventListener("dblclick", () => view.fit());

  const onWheel = (/** @type {WheelEvent} */ event) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    hover(event, false);
    // A pinch arrives as a wheel event with Control. A plain wheel event still scrolls.
    if (event.ctrlKey || event.metaKey) view.zoom(Math.exp(Math.max(-50, Math.min(50, down)) / 100), timeOf(event));
    else if (event.shiftKey || Math.abs(across) > Math.abs(down))
      view.pan(((across || down) / view.plotWidth) * view.length);
    else return;
    event.preventDefault();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
