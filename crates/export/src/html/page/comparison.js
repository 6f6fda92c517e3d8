// Puts the page of a comparison together: the result, the differential flame graph, and the rows.

import { addressed, followAddress } from "./address.js";
import { card, el, foldedTable, meter, note, refill, section, statements, withCode } from "./dom.js";
import { embedded } from "./embedded.js";
import { flameSection } from "./flame/section.js";
import { boxFigures } from "./flame/boxes.js";
import { flameTree } from "./flame/tree.js";
import { searchBox, searchFor, showPage } from "./frame.js";
import { elided } from "./names.js";
import { stackData } from "./stacks.js";
import { ABSENT, capitalised, counted, signedDuration } from "./units.js";

/** @import { ComparedRow, ComparedSection, Comparison } from "./types" */

const { comparison } = /** @type {{comparison: Comparison}} */ (embedded);
const COMPARED_ROWS = 15;

/** @param {ComparedSection} part @param {ComparedRow[]} rows */
function comparedTable(part, rows) {
  const largest = Math.max(1, ...part.rows.map((it) => Math.abs(it.change_ns ?? 0)));
  const cells = rows.map(({ name, label, cells: figures, verdict, remarks, change_ns: ns }) => [
    [
      el("span", { class: "name", title: name }, elided(name, 120)),
      verdict && el("span", { class: `verdict ${verdict}` }, verdict),
      el("small", {}, [label ?? [], remarks].flat().join("; ")),
    ],
    ...figures.map((it) => (it === "-" ? ABSENT : it.replaceAll("-", "−"))),
    ns !== undefined && [
      el("span", { class: "change" }, signedDuration(ns)),
      meter(Math.abs(ns) / largest, ns > 0 ? "bad" : "series-0"),
    ],
  ]);
  const unlisted = part.count - part.rows.length;
  return el(
    "div",
    { class: "card compared" },
    foldedTable([part.title, ...comparison.headings.map(capitalised), "Difference"], cells, COMPARED_ROWS),
    unlisted > 0 && note(`--format json has ${counted(unlisted, "more row")}.`),
  );
}

/** The busy time and the idle time of a step, which the tables do not have. @returns {[string, string[]][]} */
function stepChanges() {
  if (!stackData.has_steps) return [];
  const sentences = [false, true].map((isIdle) => {
    const root = flameTree({ isIdle, isOfStep: true, grouping: "code" });
    return root.width > 0
      ? [
          `${root.level.name} ${stackData.estimated ? "~" : ""}${boxFigures(root, true, `a step${stackData.step_remark}`)}`,
        ]
      : [];
  });
  return [["Step", sentences.flat()]];
}

function resultSection() {
  const { inputs, result, regressions, warnings, sections } = comparison;
  const tone = regressions === undefined ? "warning" : regressions > 0 ? "bad" : "plain";
  return section(
    "summary",
    "Result",
    el("div", { class: `alert ${tone}`, id: "result" }, el("h3", {}, capitalised(result))),
    warnings.map((it) => el("div", { class: "alert warning" }, el("h3", {}, "Warning"), el("p", {}, withCode(it)))),
    card(
      "What was compared",
      statements([
        ...inputs.map(([label, text]) => /** @type {[string, string[]]} */ ([label, [text]])),
        ...stepChanges(),
      ]),
    ),
    comparedTable(sections[0], sections[0].rows),
  );
}

function changesSection() {
  const tables = el("div", { class: "column" });
  const render = () => {
    const test = searchFor(addressed("q") ?? "") || (() => true);
    const parts = comparison.sections.slice(1).map((part) => {
      const rows = part.rows.filter((it) => test(`${it.name} ${it.label ?? ""} ${it.verdict}`));
      return rows.length > 0 && comparedTable(part, rows);
    });
    refill(tables, parts.some(Boolean) ? parts : note("No row matches."));
  };
  const search = searchBox({ at: "changes", key: "q", id: "search", label: "Search the rows" }, render);
  followAddress(render);
  return section("changes", "Changes", el("div", { class: "tools" }, search), tables, note(comparison.footnote));
}

const comparisonTitle = `${elided(comparison.programs, 80) || "Unknown program"}: base and new`;
showPage(comparisonTitle, el("h1", {}, comparisonTitle), [
  resultSection(),
  stackData.samples.length > 0 && flameSection(true),
  comparison.sections.length > 1 && changesSection(),
]);
