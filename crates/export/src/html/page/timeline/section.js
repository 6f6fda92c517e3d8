// The timeline's part of the page: its canvas, its buttons, and the panel for the selection.

import { addressed, followAddress, remember } from "../address.js";
import { operations, page } from "../data.js";
import { button, el, note, refill, section } from "../dom.js";
import { onThemeChange } from "../theme.js";
import { addressOfView, restoreView } from "./address.js";
import { describeChoice, describeStack } from "./describe.js";
import { mergeNotice } from "./detail.js";
import { showEvidence, showLongest } from "./evidence.js";
import { highlightOf } from "./highlight.js";
import { STEP_MARGIN, TIMELINE_KEYS, followLink, listenToKeys } from "./keys.js";
import { listOf, peerOf, shapeOf } from "./marks.js";
import { paintTimeline } from "./paint.js";
import { listenToPointer } from "./pointer.js";
import { markOfStep, typicalSpan } from "./steps.js";
import { deviceSpan, stripOf, strips, stripsHeight } from "./strips.js";
import { ends, starts } from "./unpack.js";
import { HEADER_HEIGHT, View } from "./view.js";

/** @import { Operation } from "../types" */
/** @import { Choice } from "./view.js" */

/** What the other sections can ask of the timeline. @typedef {Omit<ReturnType<typeof timelineSection>, "element">} Timeline */

/** @type {Record<string, string>} */
const LINK_TITLES = { queue: "Go to its call", calls: "Go to its command", idle: "Go to the next command" };

/** @param {View} view @param {HTMLElement} scroller @param {(row: Operation) => void} open */
function choicePanel(view, scroller, open) {
  if (!view.chosen)
    return [
      note(
        "Click an event or a gap for its details. Drag to pan, Ctrl+wheel to zoom, or drag along the ruler to zoom to a time range.",
      ),
    ];
  const { mark } = view.chosen;
  const follow = () => {
    followLink(view);
    // This button is about to be replaced.
    scroller.focus({ preventScroll: true });
  };
  const row = mark !== undefined && operations[shapeOf(mark).subject];
  const actions = [
    button("Zoom to it", () => view.fit()),
    mark !== undefined && peerOf(mark) !== undefined && button(LINK_TITLES[listOf(mark).lane.sort], follow),
    row && button("Open its row", () => open(row)),
  ];
  return [
    el("div", {}, describeChoice(view.chosen, 160)),
    el("div", { class: "tools" }, actions),
    mark !== undefined && describeStack(mark),
  ];
}

/** @param {View} view @param {HTMLElement} unhighlight */
function timelineTools(view, unhighlight) {
  const shortcuts = TIMELINE_KEYS.filter(([keys]) => keys !== "T" || typicalSpan);
  const help = shortcuts.map(([keys, what]) =>
    el(
      "span",
      {},
      keys.split(" ").map((key) => el("kbd", {}, key)),
      ` ${what} `,
    ),
  );
  const [work, typical] = [deviceSpan(), typicalSpan];
  return el(
    "div",
    { class: "tools" },
    button("Zoom in", () => view.zoom(0.5)),
    button("Zoom out", () => view.zoom(2)),
    typical && button("Typical step", () => view.frame(typical, STEP_MARGIN)),
    work && button("Show device work", () => view.frame(work, STEP_MARGIN)),
    button("Show all", () => view.show(...page.span_ns)),
    unhighlight,
    el("p", { class: "note keys", id: "timeline-keys" }, help),
  );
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
  const caption = el("p", { class: "caption" });
  const unhighlight = button("", () => {
    view.highlight = undefined;
    scroller.focus({ preventScroll: true });
    view.changed();
  });

  let [frame, settling, span] = [0, 0, ""];
  /** The view that the address stands for, unless the address has only just been read. @type {string | undefined} */
  let remembered;
  /** @type {Choice | undefined | null} */
  let described = null;
  const draw = () => {
    frame = 0;
    // The panel and the caption take their room from the strips.
    const isNewChoice = described !== view.chosen;
    if (isNewChoice) refill(panel, choicePanel(view, scroller, open));
    described = view.chosen;
    caption.hidden = !view.highlight?.caption;
    caption.textContent = view.highlight?.caption ?? "";
    unhighlight.hidden = !view.highlight;
    unhighlight.textContent = `Stop highlighting ${view.highlight?.title ?? ""}`;
    if (remembered === undefined) scroller.scrollTop = Number(addressed("y")) || 0;
    else if (isNewChoice && view.chosen) view.reveal(view.chosen.strip);
    Object.assign(view, { width: scroller.clientWidth, height: scroller.clientHeight, scroll: scroller.scrollTop });
    Object.assign(canvas.style, { width: `${view.width}px`, height: `${view.height}px` });
    paintTimeline(canvas, view);
    const address = addressOfView(view);
    if (remembered !== undefined && remembered !== JSON.stringify(address)) remember("timeline", address);
    remembered = JSON.stringify(address);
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
  followAddress(() => {
    remembered = undefined;
    restoreView(view);
  });
  notice?.update(view);
  const content = el(
    "div",
    { class: "card flush" },
    timelineTools(view, unhighlight),
    caption,
    scroller,
    panel,
    notice?.element,
  );
  const element = section("timeline", "Timeline", content, tooltip);
  new ResizeObserver(view.changed).observe(scroller);
  scroller.addEventListener("scroll", view.changed);
  onThemeChange(view.changed);
  listenToKeys(element, view);
  listenToPointer(canvas, tooltip, view);

  /** Sets the highlight, and brings the timeline on the screen. @param {string} [key] */
  const arrive = (key) => {
    scroller.scrollTop = 0;
    element.scrollIntoView();
    scroller.focus({ preventScroll: true });
    view.changed();
    return (view.highlight = highlightOf(key));
  };
  return {
    element: strips.length > 0 && element,
    /** Highlights a row's events, and zooms to the longest. @param {Operation} row */
    showRow(row) {
      const highlight = arrive(`row:${operations.indexOf(row)}`);
      if (highlight) showLongest(view, highlight, row);
    },
    /** Goes to an example of what a highlight's key stands for. @param {string} key @param {boolean} isOfSteps */
    showExample(key, isOfSteps) {
      const highlight = arrive(key);
      if (highlight) showEvidence(view, highlight, isOfSteps);
    },
    /** The ranks' strips are at the top. */
    showRanks() {
      arrive();
      view.choose(undefined);
      view.frame(typicalSpan ?? deviceSpan() ?? page.span_ns, STEP_MARGIN);
    },
    /** @param {number | undefined} step */
    showStep(step) {
      const mark = markOfStep(step);
      arrive();
      if (mark === undefined) return;
      view.frame([starts[mark], ends[mark]], STEP_MARGIN);
      view.choose({ strip: stripOf(mark), mark });
    },
  };
}
