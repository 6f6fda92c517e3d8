// The device's time by line, module and operator, the idle time by cause, and the host's waits by line.

import { followAddress } from "./address.js";
import { answer, report, sources } from "./data.js";
import { button, el, foldedTable, meter, note, refill, section, swatch, withCode } from "./dom.js";
import { periods } from "./flame/section.js";
import { switcher } from "./frame.js";
import { stackAt, stackData } from "./stacks.js";
import { colourOf } from "./theme.js";
import { count, duration, figure, percent } from "./units.js";

/** @import { Child } from "./dom.js" */
/** @import { Timeline } from "./timeline/section.js" */
/** @import { Line } from "./types" */

/** What a table needs besides its rows. @typedef {{timeline: Timeline, isOfStep: boolean, most: number}} Asked */

/** A total over the steady steps and the devices as that of the mean step on the mean device, if that is asked for. @param {Asked} asked @param {number} total */
function each({ isOfStep }, total) {
  return isOfStep && report.steps ? total / (report.steps.steady_count * report.steps.devices) : total;
}

/** @param {Asked} asked */
function timeHeading({ isOfStep }) {
  return isOfStep ? "A step" : "Total";
}

/** @param {Asked} asked @param {string} key The key of a highlight. @param {Child[]} label */
function exampleLink({ timeline, isOfStep }, key, ...label) {
  return button(label, () => timeline.showExample(key, isOfStep), { class: "link", title: "Show on the timeline" });
}

/** @param {number | undefined} ns @param {number} allNs @param {string} colour */
function shareOfAll(ns, allNs, colour) {
  const share = ns === undefined || allNs === 0 ? undefined : ns / allNs;
  return [share !== undefined && meter(share, colour), el("span", { class: "share" }, figure(share, percent))];
}

/** The text of a site's line if the page has it, or else the site's function. @param {string | undefined} site @param {string} [fallback] */
function codeOf(site, fallback) {
  const source = site && sources.get(site);
  return source ? el("code", { class: "aside" }, source) : fallback && el("small", {}, fallback);
}

/** @param {Asked} asked @param {"line" | "waits"} sort @param {Line} line */
function lineCell(asked, sort, { site, name, function: within, direction }) {
  const label =
    site === undefined ? name : exampleLink(asked, `${sort}${direction ? `_${direction}` : ""}:${site}`, site);
  return [label, direction && el("span", { class: "direction" }, direction), codeOf(site, within)];
}

/** A count in the mean step can be a fraction. @param {Asked} asked @param {number} total */
function countEach(asked, total) {
  const mean = each(asked, total);
  return mean === 0 ? "" : mean < 0.95 ? Math.max(0.01, mean).toFixed(2) : count(Math.round(mean));
}

/** @param {Asked} asked @param {"device_ns" | "wait_ns"} key @param {(line: Line) => boolean} has */
function linesBy(asked, key, has) {
  const lines = (answer.lines[asked.isOfStep ? "step" : "whole"] ?? []).filter(has);
  const allNs = lines.reduce((sum, it) => sum + (it.work[key] ?? 0), 0);
  return lines
    .sort((a, b) => (b.work[key] ?? 0) - (a.work[key] ?? 0))
    .map((line) => {
      const [ns, isWait] = [line.work[key], key === "wait_ns"];
      const time = figure(ns && each(asked, ns), duration, !isWait && line.work.estimated);
      return {
        ...line.work,
        cells: [
          lineCell(asked, isWait ? "waits" : "line", line),
          time,
          shareOfAll(ns, allNs, isWait ? "download" : "series-0"),
        ],
      };
    });
}

/** @param {Asked} asked */
export function busyByLine(asked) {
  const lines = linesBy(asked, "device_ns", ({ work }) => work.launches + work.copies > 0 || work.device_ns !== 0);
  const rows = lines.map((it) => [...it.cells, countEach(asked, it.launches), countEach(asked, it.copies)]);
  return rows.length > 0 && foldedTable(["Line", timeHeading(asked), "Share", "Launches", "Copies"], rows, asked.most);
}

/** @param {Asked} asked */
function waitsByLine(asked) {
  const rows = linesBy(asked, "wait_ns", (it) => it.work.waits > 0).map((it) => [
    ...it.cells,
    countEach(asked, it.waits),
  ]);
  return rows.length > 0 && foldedTable(["Line", timeHeading(asked), "Share", "Waits"], rows, asked.most);
}

/** @param {Asked} asked */
export function idleByCause(asked) {
  const key = asked.isOfStep ? "steady_ns" : "ns";
  const allNs = (asked.isOfStep ? report.idle?.steady_ns : report.idle?.total_ns) ?? 0;
  const causes = (answer.idle ?? []).filter((it) => it[key]).sort((a, b) => (b[key] ?? 0) - (a[key] ?? 0));
  const rows = causes.map((it) => [
    [
      exampleLink(
        asked,
        `idle:${it.cause}:${it.site ?? ""}`,
        swatch(colourOf(it)),
        it.name,
        it.site && el("small", {}, it.site),
      ),
      codeOf(it.site),
    ],
    duration(each(asked, it[key] ?? 0)),
    shareOfAll(it[key], allNs, colourOf(it)),
  ]);
  return (
    rows.length > 0 && [
      ...foldedTable(["Cause", timeHeading(asked), "Share"], rows, asked.most),
      report.idle?.missing && note(withCode(report.idle.missing)),
    ]
  );
}

/** @param {Asked} asked @param {"module" | "operator"} key */
function busyByLabel(asked, key) {
  /** Each label's forward time and backward time. @type {Map<string | undefined, number[]>} */
  const times = new Map();
  for (const [index, leaf, own] of stackData.samples) {
    const [stack, ns] = [stackAt(index), own[Number(asked.isOfStep)]];
    if (stackData.leaves[leaf].idle || ns === 0) continue;
    const parts = times.get(stack?.[key]) ?? [0, 0];
    parts[Number(stack?.backward ?? false)] += ns;
    times.set(stack?.[key], parts);
  }
  const all = [...times].map(([name, parts]) => ({ name, parts, ns: parts[0] + parts[1] })).sort((a, b) => b.ns - a.ns);
  const [allNs, hasBackward] = [all.reduce((sum, it) => sum + it.ns, 0), all.some((it) => it.parts[1] > 0)];
  const time = (/** @type {number} */ ns) => (ns === 0 ? "" : figure(ns, duration, stackData.estimated));
  const rows = all.map(({ name, parts, ns }) => [
    name === undefined ? `(no ${key})` : exampleLink(asked, `${key}:${name}`, name),
    time(ns),
    shareOfAll(ns, allNs, "series-0"),
    ...(hasBackward ? parts.map(time) : []),
  ]);
  const headings = [
    key === "module" ? "Module" : "Operator",
    timeHeading(asked),
    "Share",
    ...(hasBackward ? ["Forward", "Backward"] : []),
  ];
  return rows.length > 0 && foldedTable(headings, rows, asked.most);
}

/** @param {Timeline} timeline */
export function linesSection(timeline) {
  const hasLabel = (/** @type {"module" | "operator"} */ key) => stackData.stacks.some((it) => it?.[key] !== undefined);
  const hasSites = answer.lines.whole?.some((it) => it.site !== undefined);
  /** @type {[string, string, unknown, (asked: Asked) => Child | Child[]][]} */
  const all = [
    ["line", "GPU busy, by line", hasSites, busyByLine],
    ["module", "By module", hasLabel("module"), (asked) => busyByLabel(asked, "module")],
    ["operator", "By operator", hasLabel("operator"), (asked) => busyByLabel(asked, "operator")],
    ["idle", "GPU idle, by cause", answer.idle, idleByCause],
    ["waits", "Host waiting, by line", hasSites, waitsByLine],
  ];
  // The summary has the idle time too.
  if (!all.some(([key, , has]) => has && key !== "idle")) return undefined;
  const [at, tables, body] = ["lines", all.filter((it) => it[2]), el("div", { class: "padded by-line" })];
  const render = () => {
    const build = tables.find((it) => it[0] === which.value())?.[3];
    refill(body, build?.({ timeline, isOfStep: period.value() === "step", most: 15 }) || note("None in this period."));
  };
  const which = switcher(
    { at, key: "by", label: "Which table" },
    tables.map(([key, title]) => [key, title]),
    render,
  );
  const period = switcher({ at, key: "of", label: "Of which period" }, periods(), render);
  followAddress(render);
  return section(
    at,
    "Lines",
    el("div", { class: "card flush" }, el("div", { class: "tools" }, which.element, period.element), body),
    answer.stack_notes.map((it) => note(withCode(`Some work has no line: ${it}`))),
  );
}
