// Which marks stand out: those of a row, a line, a module, an operator, a cause of idle time, or a finding.
//
// A highlight has a key, such as `line:train.py:41`, by which the address and the other sections name it.

import { answer, operations, subjects } from "../data.js";
import { elided, titleOf } from "../names.js";
import { stackAt } from "../stacks.js";
import { words } from "../units.js";
import { blockOf, shapeOf } from "./marks.js";
import { ends, shapeIds, shapes, starts } from "./unpack.js";

/** @import { Finding, Stack, Subject } from "../types" */

/**
 * Whether an event is highlighted, or what share of its time is. A block's events have no stack and no state.
 * @typedef {(subject: Subject, stack?: Stack, state?: string) => boolean | number} Test
 */

/**
 * What a key stands for.
 * @typedef {object} Meaning
 * @property {string} title
 * @property {Test[]} tests The first test that some event passes is used.
 * @property {Test} [isBest] Which of the highlighted events are the best examples.
 * @property {string} [caption]
 * @property {number} [step] The step that a finding gives as its example.
 * @property {boolean} [isOfLongest] Whether the longest event is a better example than a typical one.
 * @property {boolean} [isOnHost] Whether a call is a better example than its command.
 */

/**
 * @typedef {object} Shares
 * @property {string} key
 * @property {Float32Array} shapes By shape, the share of its events' time that is highlighted.
 * @property {Float32Array} subjects By subject, that share in a block.
 * @property {Float32Array} [best] By shape, whether its events are the best examples.
 */

/** @typedef {Omit<Meaning, "tests" | "isBest"> & Shares} Highlight */

const NO_EVENT = "No single event on the timeline shows this.";

/** The share of a subject's time that has some causes. @param {Subject} subject @param {(cause: Subject) => boolean} isIt */
function idleShare(subject, isIt) {
  return subject.pooled?.reduce((sum, [part, share]) => sum + (isIt(part) ? share : 0), 0) ?? Number(isIt(subject));
}

/** @param {Finding} finding @param {number} index @returns {Meaning} */
function findingMeaning({ id, text, site, causes, at_site: atSite, refusals, of_longest: isOfLongest, step }, index) {
  /** @type {(subject: Subject, stack?: Stack) => boolean} */
  const isAtSite = (subject, stack) => (subject.cause ? subject.site : stack?.site) === site;
  /** @type {(subject: Subject, stack?: Stack) => boolean} */
  const isIt = (subject, stack) =>
    (subject.cause ? causes.includes(subject.cause) : (subject.findings?.includes(index) ?? false)) &&
    (!atSite || isAtSite(subject, stack));
  return {
    title: words(id),
    tests: [
      (subject, stack, state) => (refusals ? state === "refused" : isIt(subject, stack)),
      (it) => idleShare(it, isIt),
    ],
    // The idle time is what a finding that has causes would save.
    isBest: (subject, stack) =>
      2 * Number(subject.cause !== undefined) + Number(site !== undefined && isAtSite(subject, stack)),
    caption: text,
    step,
    isOfLongest,
  };
}

/** @param {string} name A cause's id and its site. @returns {Meaning} */
function causeMeaning(name) {
  const isIt = (/** @type {Subject} */ it) => `${it.cause}:${it.site ?? ""}` === name;
  const title = answer.idle?.find(isIt)?.name ?? "idle time";
  const isPooled = subjects.some((it) => it.pooled && !isIt(it) && idleShare(it, isIt) > 0);
  const caption = `Some highlighted stretches are too short to sample one by one, and only a part of their time is ${title}.`;
  return { title, tests: [(it) => idleShare(it, isIt)], isBest: isIt, caption: isPooled ? caption : undefined };
}

/** @param {string} sort `line` or `waits`. @param {string} site @param {string} [direction] @returns {Meaning} */
function lineMeaning(sort, site, direction) {
  /** @type {(isOfKind: (subject: Subject) => boolean) => Test} */
  const atLine = (isOfKind) => (subject, stack) =>
    stack?.site === site && (!direction || stack.backward === (direction === "backward")) && isOfKind(subject);
  const title = direction ? `${site} ${direction}` : site;
  const commands = atLine((it) => it.on_device === true);
  if (sort === "line") return { title, tests: [commands] };
  // A line that has no call just for waiting waits in its copies and maps.
  const tests = [atLine((it) => it.kind === "wait"), atLine((it) => /_to_|^map$/.test(it.kind)), commands];
  return { title: `waits at ${title}`, tests, isOnHost: true };
}

/** @param {string} key @returns {Meaning | undefined} */
function meaningOf(key) {
  const [, sort, direction, name] = /^([a-z]+)(?:_(forward|backward))?:(.*)$/s.exec(key) ?? [];
  const [row, finding] = [operations[Number(name)], answer.findings[Number(name)]];
  if (sort === "row" && row) return { title: titleOf(row, 24), tests: [(subject) => subject === row] };
  if (sort === "finding" && finding) return findingMeaning(finding, Number(name));
  if (sort === "line" || sort === "waits") return lineMeaning(sort, name, direction);
  if (sort === "module" || sort === "operator")
    return { title: name, tests: [(subject, stack) => !subject.cause && stack?.[sort] === name] };
  return sort === "idle" ? causeMeaning(name) : undefined;
}

/** @param {string | undefined} key @returns {Highlight | undefined} */
export function highlightOf(key = "") {
  const meaning = meaningOf(key);
  if (!meaning) return undefined;
  const { title, tests, isBest, caption, ...example } = meaning;
  const passes = (/** @type {Test} */ test) =>
    Float32Array.from(shapes, ({ subject, stack, state }) =>
      Number(subject >= 0 && test(subjects[subject], stackAt(stack), state)),
    );
  const test = tests.find((it) => passes(it).some(Boolean));
  return {
    ...example,
    key,
    title: elided(title, 32),
    caption: test ? caption : `${caption ?? ""} ${NO_EVENT}`.trim(),
    best: isBest && passes(isBest),
    shapes: passes(test ?? tests[0]),
    subjects: Float32Array.from(subjects, (it) => Number((test ?? tests[0])(it))),
  };
}

/** The highlighted time in a mark, or -1 if none of its events is known to be highlighted. @param {Highlight} highlight @param {number} mark */
export function highlightedTime(highlight, mark) {
  const block = blockOf(mark);
  if (!block?.mixed) {
    const share = block ? highlight.subjects[shapeOf(mark).subject] : highlight.shapes[shapeIds[mark]];
    return share > 0 ? share * (block ? block.total : ends[mark] - starts[mark]) : -1;
  }
  let ns = -1;
  for (let at = 0; at < block.parts.length; at += 2) {
    const share = highlight.subjects[block.parts[at]];
    if (share > 0) ns = Math.max(ns, 0) + share * block.parts[at + 1];
  }
  return ns;
}
