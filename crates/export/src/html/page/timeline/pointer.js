// Handles mouse, touchpad and touch input on the timeline.

import { refill } from "../dom.js";
import { describeChoice } from "./describe.js";
import { choiceAt } from "./keys.js";
import { strips } from "./strips.js";
import { HEADER_HEIGHT, OVERVIEW_HEIGHT, spanOf } from "./view.js";

/** @import { Choice, View } from "./view.js" */

/** How many pixels a pointer may be off, and may move in a click. */
const POINTER_SLACK = 4;

/** @param {View} view @param {MouseEvent} event */
function choiceUnder(view, { offsetX: x, offsetY: y }) {
  const strip = strips.find((it) => y < view.y(it) + it.height);
  if (!strip || !(strip.lists ?? strip.curve) || x < view.gutter || y < HEADER_HEIGHT) return undefined;
  const slack = strip.curve?.reading ? 40 : POINTER_SLACK;
  const choice = choiceAt(view, strip, view.timeAt(x), [view.timeAt(x - slack), view.timeAt(x + slack)]);
  // Only a queue's gaps have causes. Its further strips have only the commands that overlap others.
  return choice.gap && !(strip.ruled && strip.lists?.[0].lane.sort === "queue") ? undefined : choice;
}

/** @param {Choice | undefined} one @param {Choice | undefined} other */
function isSameChoice(one, other) {
  if (!one || !other) return one === other;
  return one.strip === other.strip && one.mark === other.mark && spanOf(one)[0] === spanOf(other)[0];
}

/** @param {HTMLElement} tooltip @param {MouseEvent} event */
function placeTooltip(tooltip, { clientX: x, clientY: y }) {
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
    const choice = isOver ? choiceUnder(view, event) : undefined;
    if (!isSameChoice(choice, view.hovered)) {
      view.hovered = choice;
      tooltip.hidden = !choice;
      refill(tooltip, choice && describeChoice(choice, 60));
      view.changed();
    }
    placeTooltip(tooltip, event);
    canvas.style.cursor = event.offsetY < HEADER_HEIGHT ? "col-resize" : choice && !choice.gap ? "pointer" : "grab";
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
