// The visible part of the timeline, and the selection.

import { page } from "../data.js";
import { ends, starts } from "./unpack.js";

/** @import { Span } from "../types" */
/** @import { Highlight } from "./highlight.js" */
/** @import { Sample, Strip } from "./strips.js" */

/** A mark, a sample, or a time in which a strip has neither. @typedef {{strip: Strip, mark?: number, sample?: Sample, gap?: Span}} Choice */

/** The heights of the overview and of the ruler, which stay in place while the strips scroll. */
export const OVERVIEW_HEIGHT = 26;
export const HEADER_HEIGHT = OVERVIEW_HEIGHT + 24;
const NARROWEST_NS = 20;

/** @param {Choice} choice @returns {Span} */
export function spanOf({ mark, sample, gap = [0, 0] }) {
  return mark !== undefined ? [starts[mark], ends[mark]] : sample ? [sample.start, sample.end] : gap;
}

export class View {
  /** @type {Span} */
  bounds = [page.reach_ns[0], Math.max(page.reach_ns[1], page.reach_ns[0] + NARROWEST_NS)];
  from = 0;
  to = 0;
  width = 0;
  height = 0;
  scroll = 0;
  /** @type {Choice | undefined} */
  chosen;
  /** @type {Choice | undefined} */
  hovered;
  /** The interval that the user is dragging out. @type {Span | undefined} */
  brush;
  /** @type {Highlight | undefined} */
  highlight;
  /** The time that the selection stays at while it moves across the strips. @type {number | undefined} */
  anchor;

  /** @param {() => void} changed @param {(strip: Strip) => void} reveal Scrolls to a strip. */
  constructor(changed, reveal) {
    this.changed = changed;
    this.reveal = reveal;
    this.#place(...page.span_ns);
  }

  /** The width of the labels. */
  get gutter() {
    return this.width < 640 ? 104 : 168;
  }

  get plotWidth() {
    return Math.max(1, this.width - this.gutter);
  }

  get length() {
    return this.to - this.from;
  }

  /** @param {number} ns */
  x(ns) {
    return this.gutter + ((ns - this.from) / this.length) * this.plotWidth;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + ((x - this.gutter) / this.plotWidth) * this.length;
  }

  /** @param {Strip} strip */
  y(strip) {
    return HEADER_HEIGHT + strip.top - this.scroll;
  }

  /** @param {number} from @param {number} to */
  #place(from, to) {
    const [first, last] = this.bounds;
    const length = Math.min(last - first, Math.max(NARROWEST_NS, to - from));
    this.from = Math.max(first, Math.min(last - length, (from + to - length) / 2));
    this.to = this.from + length;
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    this.#place(from, to);
    this.anchor = undefined;
    this.changed();
  }

  /** Shows a time, and on each side `margin` of its length. @param {Span} span @param {number} margin */
  frame([from, to], margin) {
    this.show(from - margin * (to - from), to + margin * (to - from));
  }

  /** @param {number} factor Above 1 to zoom out. @param {number} about The time that stays fixed on the screen. */
  zoom(factor, about = this.focus) {
    const limited = Math.max(factor, NARROWEST_NS / this.length);
    this.show(about - (about - this.from) * limited, about + (this.to - about) * limited);
  }

  /** @param {number} ns */
  pan(ns) {
    this.show(this.from + ns, this.to + ns);
  }

  /** The middle of the selection's visible part, or else the middle of the view. */
  get focus() {
    const [start, end] = this.chosen ? spanOf(this.chosen) : [this.from, this.to];
    const [from, to] = end >= this.from && start <= this.to ? [start, end] : [this.from, this.to];
    return this.anchor ?? (Math.max(from, this.from) + Math.min(to, this.to)) / 2;
  }

  /** Selects something, and brings the selection into view. @param {Choice | undefined} choice */
  choose(choice) {
    [this.chosen, this.anchor] = [choice, undefined];
    this.changed();
    if (!choice) return;
    const [start, end] = spanOf(choice);
    this.reveal(choice.strip);
    if (end < this.from || start > this.to) this.pan(start - (this.from + this.to) / 2);
  }

  /** Zooms to the selection, with a margin. */
  fit() {
    if (this.chosen) this.frame(spanOf(this.chosen), 1);
  }
}
