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

/** A test of an event. A block's events have no stack and no state. @typedef {(subject: Subject, stack?: Stack, state?: string) => boolean} Test */

/**
 * @typedef {object} Highlight
 * @property {string} key
 * @property {string} title
 * @property {string} [caption] What a finding says.
 * @property {number} [step] The step that a finding gives as its example.
 * @property {Uint8Array} shapes By shape, whether its events pass the test.
 * @property {Uint8Array} [atSite] By shape, whether its events are at a finding's site, and so are the best examples.
 * @property {Uint8Array} subjects By subject, whether all its events do.
 */

const TRANSFERS = ["host_to_device", "device_to_host", "device_to_device", "map", "unmap"];

/**
 * The evidence of the findings: the causes of idle time and the kinds of event that each is about, and whether only
 * those at the finding's site count. Any other finding is about the operations that its text names, or else its site.
 * @type {[ids: string[], evidence: {causes?: string[], kinds?: string[], atSite?: boolean, test?: Test}][]}
 */
const EVIDENCE = [
  [["hidden_sync"], { causes: ["sync"], kinds: ["wait", ...TRANSFERS], atSite: true }],
  [["wait_per_launch"], { causes: ["sync"], kinds: ["wait"] }],
  [["periodic_stall"], { kinds: ["idle"], atSite: true }],
  [["data_loading"], { causes: ["data_loading"] }],
  [["garbage_collection"], { causes: ["garbage_collection"] }],
  [["host_blocked"], { causes: ["io", "sleep", "lock", "descheduled"] }],
  [["host_bound"], { causes: ["host_compute", "launch_overhead"] }],
  [["graph_candidates", "launch_bound"], { causes: ["launch_overhead"] }],
  [
    ["recompilation", "repeated_compilation", "cold_cache", "deferred_compilation"],
    { causes: ["compilation"], kinds: ["compile"] },
  ],
  [["small_transfers", "pageable_copies", "transfer_bound", "no_overlap"], { kinds: TRANSFERS }],
  [["mapped_host_work"], { kinds: ["map", "unmap"] }],
  [["page_faults"], { kinds: ["page_fault", "migrate"] }],
  [["allocation_churn", "pool_churn"], { kinds: ["allocate", "free"] }],
  [["memory_leak"], { kinds: ["allocate"], atSite: true }],
  [["out_of_memory"], { test: (_subject, _stack, state) => state === "refused" }],
  [["straggler", "rank_imbalance", "exposed_communication"], { test: (subject) => subject.communicates === true }],
];

/** @param {Subject} subject @param {Stack} [stack] */
function siteOf(subject, stack) {
  return subject.cause ? subject.site : stack?.site;
}

/** The tests for a finding's evidence, from the most exact to the least. @param {Finding} finding @returns {Test[]} */
function evidenceTests({ id, text, site }) {
  const { causes = [], kinds = [], atSite, test } = EVIDENCE.find(([ids]) => ids.includes(id))?.[1] ?? {};
  /** @type {Test} */
  const isOfKind = (subject) => causes.includes(subject.cause ?? "") || kinds.includes(subject.kind);
  /** @type {Test} */
  const isAtSite = (subject, stack) => site !== undefined && siteOf(subject, stack) === site;
  const spaced = ` ${text.replace(/[,.:;]( |$)/g, " ")}`;
  // A finding gives only the start of a long name.
  const beginnings = spaced.match(/\S+(?=…)/g) ?? [];
  const isNamed = (/** @type {Subject} */ { name, short_name: shown = name }) =>
    spaced.includes(` ${shown.replace(/[,.:;] /g, " ")} `) || beginnings.some((it) => shown.startsWith(it));
  /** @type {Set<Subject>} */
  const named = new Set(operations.filter((it) => it.on_device && isNamed(it)));
  return [
    test ?? ((subject, stack) => isOfKind(subject) && (!atSite || isAtSite(subject, stack))),
    isOfKind,
    (subject) => named.has(subject),
    (subject, stack) => subject.kind === "kernel" && isAtSite(subject, stack),
    isAtSite,
    (subject) => subject.kind === "kernel",
  ];
}

/** @param {string} sort @param {string} name @returns {[title: string, tests: Test[]] | undefined} */
function highlightTests(sort, name) {
  const [row, finding] = [operations[Number(name)], answer.findings[Number(name)]];
  if (sort === "row" && row) return [titleOf(row, 24), [(subject) => subject === row]];
  if (sort === "finding" && finding) return [words(finding.id), evidenceTests(finding)];
  if (sort === "line") return [name, [(subject, stack) => !subject.cause && stack?.site === name]];
  if (sort === "module" || sort === "operator")
    return [name, [(subject, stack) => !subject.cause && stack?.[sort] === name]];
  if (sort !== "idle") return undefined;
  const isIt = (/** @type {Subject} */ it) => `${it.cause}:${it.site ?? ""}` === name;
  const cause = answer.idle?.find(isIt);
  // Short stretches are shown under the largest cause of their pool.
  return [cause?.name ?? "idle time", [isIt, (subject) => subject.pooled?.some(([part]) => isIt(part)) ?? false]];
}

/** @param {string | undefined} key @returns {Highlight | undefined} */
export function highlightOf(key = "") {
  const [, sort, name] = /^(\w+):(.*)$/s.exec(key) ?? [];
  const [title, tests] = highlightTests(sort, name) ?? [];
  if (!title || !tests) return undefined;
  const passes = (/** @type {Test} */ test) =>
    Uint8Array.from(shapes, ({ subject, stack, state }) =>
      Number(subject >= 0 && test(subjects[subject], stackAt(stack), state)),
    );
  const finding = sort === "finding" ? answer.findings[Number(name)] : undefined;
  const test = tests.find((it) => passes(it).includes(1)) ?? tests[0];
  return {
    key,
    title: elided(title, 32),
    caption: finding?.text,
    step: Number(/\bStep ([\d,]+) took/.exec(finding?.text ?? "")?.[1].replaceAll(",", "")) || undefined,
    atSite:
      finding?.site === undefined ? undefined : passes((subject, stack) => siteOf(subject, stack) === finding.site),
    shapes: passes(test),
    subjects: Uint8Array.from(subjects, (it) => Number(test(it))),
  };
}

/** The time of a mark's highlighted events, or -1 if none is known to be. @param {Highlight} highlight @param {number} mark */
export function highlightedTime(highlight, mark) {
  const block = blockOf(mark);
  if (!block) return highlight.shapes[shapeIds[mark]] ? ends[mark] - starts[mark] : -1;
  if (!block.mixed) return highlight.subjects[shapeOf(mark).subject] ? block.total : -1;
  let ns = -1;
  for (let at = 0; at < block.parts.length; at += 2) {
    if (highlight.subjects[block.parts[at]]) ns = Math.max(ns, 0) + block.parts[at + 1];
  }
  return ns;
}
