// Builds elements. A string is always a text node, so a program's names can never be markup.

import { ABSENT } from "./units.js";

/** @typedef {Node | string | false | undefined | null} Child */
/** @typedef {Record<string, string | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {(Child | Child[])[]} children */
export function refill(element, ...children) {
  element.replaceChildren();
  filled(element, {}, children);
}

/** @param {Child | Child[]} label @param {() => void} act @param {Attributes} attributes */
export function button(label, act, attributes = {}) {
  const element = el("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/** @param {string} id @param {string} title @param {(Child | Child[])[]} children */
export function section(id, title, ...children) {
  return el("section", { id, "aria-labelledby": `${id}-title` }, el("h2", { id: `${id}-title` }, title), ...children);
}

/** @param {string} title @param {(Child | Child[])[]} children */
export function card(title, ...children) {
  return el("div", { class: "card" }, el("h3", {}, title), ...children);
}

/** @param {(Child | Child[])[]} children */
export function note(...children) {
  return el("p", { class: "note" }, ...children);
}

/** A message, in which backticks around plain words mark a command. @param {string} text */
export function withCode(text) {
  return text.split(/(?<=[ (])`([\w -]+)`/).map((part, at) => (at % 2 === 0 ? part : el("code", {}, part)));
}

/** @param {string} colour The name of a theme colour. */
export function swatch(colour) {
  const element = el("span", { class: "swatch" });
  element.style.background = `var(--${colour})`;
  return element;
}

/** A bar that is `share` full. @param {number} share @param {string} colour */
export function meter(share, colour) {
  const bar = el("span");
  Object.assign(bar.style, { width: `${100 * Math.min(1, share)}%`, background: `var(--${colour})` });
  return el("span", { class: "meter" }, bar);
}

/** A list of terms and values. A term without a value is left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return el(
    "dl",
    { class: "facts" },
    known.map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value))),
  );
}

/** Labels, each beside its sentences, as in the terminal's summary. @param {[string, string[]][]} all */
export function statements(all) {
  const items = all.map(([label, sentences]) =>
    el(
      "div",
      {},
      el("dt", {}, label),
      el(
        "dd",
        {},
        sentences.map((it) => el("p", {}, it)),
      ),
    ),
  );
  return el("dl", { class: "statements" }, items);
}

/** A table whose first `textColumns` are text and the rest figures. @param {string[]} headings @param {(Child | Child[])[][]} rows */
export function table(headings, rows, textColumns = 1) {
  const align = (/** @type {number} */ column) => (column < textColumns ? "text" : undefined);
  const head = el(
    "tr",
    {},
    headings.map((it, at) => el("th", { scope: "col", class: align(at) }, it)),
  );
  const body = rows.map((cells) =>
    el(
      "tr",
      {},
      cells.map((it, at) => el("td", { class: align(at) }, it)),
    ),
  );
  return el("div", { class: "wide" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

/** A table whose rows past the first `most` are folded away. @param {string[]} headings @param {(Child | Child[])[][]} rows @param {number} most */
export function foldedTable(headings, rows, most, textColumns = 1) {
  const whole = table(headings, rows, textColumns);
  const rest = rows.length > most + 2 ? [...whole.querySelectorAll("tbody tr")].slice(most) : [];
  const fold = () => {
    const isOpen = toggle.getAttribute("aria-expanded") === "false";
    toggle.setAttribute("aria-expanded", `${isOpen}`);
    toggle.textContent = isOpen ? "Show fewer" : `Show ${rest.length} more`;
    rest.forEach((row) => row.toggleAttribute("hidden", !isOpen));
  };
  const toggle = button("", fold, { class: "more" });
  fold();
  return [whole, rest.length > 0 && toggle];
}

/** A folded table without the columns in which every figure is absent. @param {string[]} headings @param {(Child | Child[])[][]} rows @param {number} most */
export function measuredTable(headings, rows, most) {
  const isMeasured = (/** @type {unknown} */ _, /** @type {number} */ column) =>
    rows.some((it) => it[column] !== ABSENT);
  return foldedTable(
    headings.filter(isMeasured),
    rows.map((it) => it.filter(isMeasured)),
    most,
  );
}

/** The first `most` of some elements, and the rest folded away. @param {Element[]} items @param {number} most */
export function firstOf(items, most) {
  const rest = items.slice(most);
  return [
    ...items.slice(0, most),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), rest),
  ];
}
