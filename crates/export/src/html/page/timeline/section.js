// The timeline's part of the page: its canvas, its buttons, and the panel for the selection.

import { operations, page } from "../data.js";
import { button, el, note, refill, section } from "../dom.js";
import { titleOf } from "../names.js";
import { onThemeChange } from "../theme.js";
import { describeChoice } from "./describe.js";
import { mergeNotice } from "./detail.js";
import { TIMELINE_KEYS, followLink, listenToKeys } from "./keys.js";
import { deviceSpan, eachWithin, peerOf, stripOf, strips, stripsHeight } from "./model.js";
import { paintTimeline } from "./paint.js";
import { listenToPointer } from "./pointer.js";
import { HEADER_HEIGHT, View } from "./view.js";

/** @import { Operation } from "../types" */
/** @import { Choice } from "./view.js" */

/** The mark that is, or holds, a row's longest event. @param {Operation} row @param {number} subject */
function longestOf(row, subject) {
  const ns = row.profile?.[1];
  /** @type {Choice[]} */
  const there = [];
  for (const strip of strips) {
    if (ns === undefined || (strip.lane?.sort === "queue") !== row.on_device) continue;
    eachWithin(strip.marks ?? [], ns, ns, (mark) => there.push({ strip, mark }));
  }
  const own = there.filter((it) => it.mark?.subject === subject);
  return own.find((it) => it.mark?.start === ns) ?? own.at(0) ?? there.at(0);
}

/** @param {View} view @param {HTMLElement} scroller @param {(row: Operation) => void} open */
function choicePanel(view, scroller, open) {
  if (!view.chosen)
    return [
      note(
        "Click an event for its details. Drag to pan, Ctrl+wheel to zoom, or drag along the ruler to zoom to a time range.",
      ),
    ];
  const { mark } = view.chosen;
  const [row, peer] = [mark && operations[mark.subject], mark && peerOf(mark)];
  const follow = () => {
    followLink(view);
    // This button is about to be replaced.
    scroller.focus({ preventScroll: true });
  };
  const actions = [
    button("Zoom to it", () => view.fit()),
    peer && button(stripOf(peer.mark).lane?.sort === "queue" ? "Go to its command" : "Go to its call", follow),
    row && button("Open its row", () => open(row)),
  ];
  return [el("div", {}, describeChoice(view.chosen, 160)), el("div", { class: "tools" }, actions)];
}

/** @param {(row: Operation) => void} open Shows a row's details. */
export function timelineSection(open) {
  const [canvas, spacer, notice] = [el("canvas"), el("div"), mergeNotice()];
  const scroller = el(
    "div",
    {
      class: "scroller",
      tabindex: "0",
      role: "application",
      "aria-label": "Timeline",
      "aria-describedby": "timeline-keys",
    },
    el("div", { class: "sticky" }, canvas),
    spacer,
  );
  spacer.style.height = `${HEADER_HEIGHT + stripsHeight}px`;
  const tooltip = el("div", { class: "tooltip", hidden: "" });
  const panel = el("div", { class: "chosen", id: "chosen", "aria-live": "polite" });
  const unhighlight = button("", () => {
    view.highlighted = undefined;
    scroller.focus({ preventScroll: true });
    view.changed();
  });

  let [frame, settling, span] = [0, 0, ""];
  /** @type {Choice | undefined | null} */
  let described = null;
  const draw = () => {
    frame = 0;
    Object.assign(view, { width: scroller.clientWidth, height: scroller.clientHeight, scroll: scroller.scrollTop });
    Object.assign(canvas.style, { width: `${view.width}px`, height: `${view.height}px` });
    paintTimeline(canvas, view);
    if (described !== view.chosen) refill(panel, choicePanel(view, scroller, open));
    described = view.chosen;
    unhighlight.hidden = view.highlighted === undefined;
    if (span === (span = `${view.from} ${view.to}`)) return;
    scroller.dataset.span = span;
    clearTimeout(settling);
    settling = setTimeout(() => notice?.update(view), 100);
  };
  const view = new View(
    () => (frame ||= requestAnimationFrame(draw)),
    ({ top, height }) => {
      scroller.scrollTop = Math.min(
        top,
        Math.max(scroller.scrollTop, top + height + HEADER_HEIGHT - scroller.clientHeight),
      );
    },
  );
  notice?.update(view);
  new ResizeObserver(view.changed).observe(scroller);
  scroller.addEventListener("scroll", view.changed);
  onThemeChange(view.changed);
  listenToKeys(scroller, view);
  listenToPointer(canvas, tooltip, view);

  const help = TIMELINE_KEYS.map(([keys, what]) =>
    el(
      "span",
      {},
      keys.split(" ").map((key) => el("kbd", {}, key)),
      ` ${what} `,
    ),
  );
  const work = deviceSpan();
  const tools = el(
    "div",
    { class: "tools" },
    button("Zoom in", () => view.zoom(0.5)),
    button("Zoom out", () => view.zoom(2)),
    button("Show all", () => view.show(...page.span_ns)),
    work &&
      button("Show device work", () => view.show(1.02 * work[0] - 0.02 * work[1], 1.02 * work[1] - 0.02 * work[0])),
    unhighlight,
    el("p", { class: "note keys", id: "timeline-keys" }, help),
  );
  return {
    element:
      strips.length > 0 &&
      section(
        "timeline",
        "Timeline",
        el("div", { class: "card flush" }, tools, scroller, panel, notice?.element),
        tooltip,
      ),
    /** Highlights a row's events, and selects the longest event. @param {Operation} row */
    show(row) {
      view.highlighted = operations.indexOf(row);
      unhighlight.textContent = `Stop highlighting ${titleOf(row, 24)}`;
      view.show(...page.span_ns);
      view.choose(longestOf(row, view.highlighted));
      scroller.closest("section")?.scrollIntoView();
      scroller.focus({ preventScroll: true });
    },
  };
}
