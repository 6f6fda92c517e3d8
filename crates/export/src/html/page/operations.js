// The table of operations, which can be sorted and searched, and whose rows open.

import { addressed, followAddress, remember } from "./address.js";
import { groupOf, groupTotals, operations, page, report, shareOf } from "./data.js";
import { button, el, meter, note, refill, section, swatch } from "./dom.js";
import { searchBox, searchFor } from "./frame.js";
import { elided, nameOf } from "./names.js";
import { operationDetails } from "./operation.js";
import { distributionSpark, trendSpark } from "./sparks.js";
import { colourOf } from "./theme.js";
import { count, counted, duration, figure, percent, words } from "./units.js";

/** @import { Group } from "./data.js" */
/** @import { Child } from "./dom.js" */
/** @import { Operation } from "./types" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [key] The column's key in the report.
 * @property {(row: Operation) => number | string | undefined} [value] The value that the column is sorted by.
 * @property {(row: Operation) => Child | Child[]} [cell]
 */

const ROWS_AT_ONCE = 25;
/** The length limit for a name, and the longer limit for names that would look the same when shortened. */
const [NAME_LETTERS, AMBIGUOUS_LETTERS] = [56, 160];
/** @type {[Group, string][]} */
const GROUP_TITLES = [
  ["device", "On the device"],
  ["host", "On the host"],
  ["ranges", "Ranges"],
];

/** @param {string} title @param {"total_ns" | "mean_ns" | "p50_ns" | "p95_ns" | "max_ns"} key @returns {Column} */
function timeColumn(title, key) {
  return { title, key, value: (row) => row[key], cell: (row) => figure(row[key], duration, row.estimated) };
}

/** @param {Operation} row */
function shareCell(row) {
  const share = shareOf(row);
  return [
    share !== undefined && meter(share, colourOf(row)),
    el("span", { class: "share" }, figure(share, percent, groupTotals[groupOf(row)].estimated)),
  ];
}

/** @type {Column} */
const NAME_COLUMN = { title: "Name", key: "name", value: (row) => row.short_name ?? row.name };
const TOTAL_COLUMN = timeColumn("Total", "total_ns");
/** @type {Column[]} */
const COLUMNS = [
  NAME_COLUMN,
  { title: "Count", key: "count", value: (row) => row.count, cell: (row) => count(row.count) },
  TOTAL_COLUMN,
  { title: "Share", value: shareOf, cell: shareCell },
  timeColumn("Mean", "mean_ns"),
  timeColumn("Median", "p50_ns"),
  timeColumn("p95", "p95_ns"),
  timeColumn("Longest", "max_ns"),
  { title: "Distribution", cell: distributionSpark },
  { title: "Trend", cell: trendSpark },
];

/** Rows without a value come last in either direction. @param {Column} column @param {number} direction */
function comparing({ value = () => 0 }, direction) {
  return (/** @type {Operation} */ one, /** @type {Operation} */ other) => {
    const [a, b] = [value(one), value(other)];
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return direction * (Number(a > b) - Number(a < b));
  };
}

/** Gives the name to show for each of `rows`. @param {Operation[]} rows */
function shownNames(rows) {
  const cut = rows.map((row) => nameOf(row, NAME_LETTERS));
  /** @type {Map<string, Set<string>>} */
  const wholes = new Map();
  rows.forEach((row, at) => wholes.set(cut[at], (wholes.get(cut[at]) ?? new Set()).add(row.name)));
  return rows.map((row, at) => (wholes.get(cut[at])?.size === 1 ? cut[at] : nameOf(row, AMBIGUOUS_LETTERS)));
}

/** @param {Operation} row @param {string} name */
function nameCell(row, name) {
  const lost = /** @type {const} */ (["failed", "unfinished", "invalid"]).filter((key) => row[key] > 0);
  const asides = [
    row.label,
    row.kind !== "range" && words(row.kind),
    row.device_ns !== undefined && `${duration(row.device_ns)} on the device`,
    row.page_fault_ns !== undefined && `${percent(row.page_fault_ns / (row.total_ns ?? 1))} in page faults`,
    report.devices.length > 1 && row.device,
    row.mixes_variants && "several variants",
  ];
  return [
    swatch(colourOf(row)),
    el("span", { class: "name" }, name),
    el("small", {}, asides.flatMap((it) => (it ? elided(it, 60) : [])).join(" · ")),
    ...lost.map((key) => el("small", { class: "lost" }, `${count(row[key])} ${key}`)),
  ];
}

/**
 * @param {Operation} row @param {string} name @param {Set<Operation>} opened
 * @param {(row: Operation) => void} showOnTimeline @param {() => void} toggled
 */
function operationRows(row, name, opened, showOnTimeline, toggled) {
  const details = el("tr", { class: "details" });
  const render = () => {
    details.hidden = !opened.has(row);
    toggle.setAttribute("aria-expanded", `${opened.has(row)}`);
    refill(
      details,
      opened.has(row) && el("td", { colspan: `${COLUMNS.length}` }, operationDetails(row, showOnTimeline)),
    );
  };
  const toggle = el("button", { type: "button", class: "link", title: row.name }, nameCell(row, name));
  const cells = COLUMNS.map(({ key, cell }) =>
    el("td", { "data-key": key, class: cell ? undefined : "text" }, cell ? cell(row) : toggle),
  );
  const line = el("tr", { class: "row" }, cells);
  line.addEventListener("click", () => {
    if (!opened.delete(row)) opened.add(row);
    render();
    toggled();
  });
  render();
  return [line, details];
}

function tableNotes() {
  const unlisted = page.operation_count - operations.length;
  return [
    operations.some((it) => it.estimated) &&
      note("~ marks an estimate from sampling, which can miss a kernel's rare, slow launches."),
    operations.some((it) => it.kind === "page_fault") &&
      note("Page faults, and the migrations that serve them, have no share, because the kernels' time includes them."),
    operations.some((it) => it.kind === "range") &&
      note(
        "A range's share is of the wall time, as the mean of the threads that have the range. Ranges nest, so their shares can add up to more than 100%.",
      ),
    operations.some((it) => it.batches > 0) &&
      note("Copies in a batch were timed together. A row's mean, percentiles and charts count a batch as one."),
    !report.percentiles_exact && note("With this many events, percentiles are estimates, within 0.5%."),
    unlisted > 0 &&
      note(
        `To keep this file small, the table leaves out ${counted(unlisted, "row")} with the least time. Shares include those rows, and --format json lists them.`,
      ),
  ];
}

/** @param {(row: Operation) => void} showOnTimeline */
export function operationsSection(showOnTimeline) {
  const groups = GROUP_TITLES.filter(([it]) => operations.some((row) => groupOf(row) === it));
  let [group, sorted, direction, shown] = [groups[0]?.[0], TOTAL_COLUMN, -1, ROWS_AT_ONCE];
  /** @type {Set<Operation>} */
  const opened = new Set();
  const save = () => {
    const isSorted = sorted !== TOTAL_COLUMN || direction > 0;
    remember("operations", {
      q: search.value || undefined,
      group: group === groups[0]?.[0] ? undefined : group,
      sort: isSorted ? `${direction < 0 ? "-" : ""}${sorted.title}` : undefined,
      rows: shown > ROWS_AT_ONCE ? `${shown}` : undefined,
      open: [...opened].map((row) => operations.indexOf(row)).join(".") || undefined,
    });
  };
  const restore = () => {
    const sort = addressed("sort") ?? "";
    const column = COLUMNS.find((it) => it.value && it.title === sort.replace("-", ""));
    group = groups.find(([it]) => it === addressed("group"))?.[0] ?? groups[0]?.[0];
    [sorted, direction] = column ? [column, sort.startsWith("-") ? -1 : 1] : [TOTAL_COLUMN, -1];
    shown = Math.max(ROWS_AT_ONCE, Number(addressed("rows")) || 0);
    opened.clear();
    (addressed("open")?.split(".") ?? [])
      .flatMap((at) => operations[Number(at)] ?? [])
      .forEach((row) => opened.add(row));
    render();
  };
  /** @param {() => void} change */
  const changing = (change) => () => {
    shown = ROWS_AT_ONCE;
    change();
    render();
    save();
  };

  const search = searchBox({ at: "operations", key: "q", id: "search", label: "Search the operations" }, () =>
    onSearch(),
  );
  const tabs = groups.map(([it]) =>
    button(
      "",
      changing(() => (group = it)),
      { "data-group": it },
    ),
  );
  const headings = COLUMNS.map((column) => {
    const sort = changing(
      () => ([sorted, direction] = [column, column === sorted ? -direction : column === NAME_COLUMN ? 1 : -1]),
    );
    return el(
      "th",
      { scope: "col", class: column.cell ? undefined : "text" },
      column.value ? button(column.title, sort, { class: "link" }) : column.title,
    );
  });
  const [body, status] = [el("tbody"), el("span", { class: "note", role: "status" })];
  const more = button("Show more", () => {
    const next = shown;
    shown += 4 * ROWS_AT_ONCE;
    render();
    save();
    body
      .querySelectorAll("button[aria-expanded]")
      .forEach((it, at) => at === next && it instanceof HTMLElement && it.focus());
  });

  const matching = () => {
    const test = searchFor(search.value);
    if (!test) return operations;
    const device = (/** @type {Operation} */ row) => (report.devices.length > 1 ? row.device : "");
    return operations.filter((row) =>
      test([row.name, row.short_name, row.label, words(row.kind), device(row)].join(" ")),
    );
  };
  const render = () => {
    const found = matching();
    const within = (/** @type {Group} */ it) => found.filter((row) => groupOf(row) === it);
    groups.forEach(([it, title], at) => {
      refill(tabs[at], title, el("small", {}, count(within(it).length)));
      tabs[at].setAttribute("aria-pressed", `${it === group}`);
    });
    COLUMNS.forEach(
      (it, at) =>
        it.value &&
        headings[at].setAttribute("aria-sort", it !== sorted ? "none" : direction > 0 ? "ascending" : "descending"),
    );
    const rows = within(group).sort(comparing(sorted, direction));
    const names = shownNames(rows.slice(0, shown));
    refill(
      body,
      names.flatMap((name, at) => operationRows(rows[at], name, opened, showOnTimeline, save)),
    );
    more.hidden = rows.length <= shown;
    status.textContent =
      rows.length > shown ? `${count(shown)} of ${counted(rows.length, "row")}` : counted(rows.length, "row");
  };

  const onSearch = changing(() => {
    const found = matching();
    if (found.length > 0 && !found.some((row) => groupOf(row) === group)) group = groupOf(found[0]);
  });
  followAddress(restore);

  const content = el(
    "div",
    { class: "card flush" },
    el(
      "div",
      { class: "tools" },
      el("div", { class: "tabs", role: "group", "aria-label": "Which operations" }, tabs),
      search,
    ),
    el("div", { class: "wide" }, el("table", { class: "operations" }, el("thead", {}, el("tr", {}, headings)), body)),
    el("div", { class: "tools" }, status, more),
  );
  return {
    element: groups.length > 0 && section("operations", "Operations", content, tableNotes()),
    /** Opens a row, and scrolls to the row. @param {Operation} row */
    open(row) {
      const rank = operations.filter((it) => groupOf(it) === groupOf(row)).indexOf(row);
      [group, sorted, direction, shown] = [groupOf(row), TOTAL_COLUMN, -1, ROWS_AT_ONCE];
      search.value = rank < ROWS_AT_ONCE ? "" : row.name;
      shown = Math.max(
        shown,
        matching()
          .filter((it) => groupOf(it) === group)
          .indexOf(row) + 1,
      );
      opened.clear();
      opened.add(row);
      render();
      save();
      const toggle = body.querySelector("[aria-expanded=true]");
      toggle?.scrollIntoView({ block: "center" });
      if (toggle instanceof HTMLElement) toggle.focus();
    },
  };
}
