// Reads the page's data, and unpacks the report's rows.

import { embedded } from "./embedded.js";
import { colourOf } from "./theme.js";

/** @import { Data, Operation, Subject } from "./types" */

export const data = /** @type {Data} */ (embedded);
export const { page } = data;
export const { report, answer } = page;

/** The text of each site's line, if the page was made with `--embed-source`. */
export const sources = new Map(answer.sources);

/** The operations, in order of decreasing time. */
export const operations = data.rows.map(([form, ...values]) => {
  const [fixed, keys] = data.forms[form];
  const row = Object.assign({}, fixed);
  keys.forEach((key, at) => (row[key] = values[at]));
  return /** @type {Operation} */ (/** @type {unknown} */ (row));
});

/** The subjects, which marks refer to by index. @type {Subject[]} */
export const subjects = [...operations, ...page.others, ...page.causes];

// The largest kernels get their colours first, so that their colours differ.
operations.filter((it) => it.kind === "kernel").forEach(colourOf);
export const subjectColours = subjects.map(colourOf);

/** @typedef {"device" | "host" | "ranges"} Group */

/** @param {{kind: string, on_device: boolean}} row @returns {Group} */
export function groupOf(row) {
  return row.kind === "range" ? "ranges" : row.on_device && !isHostCopy(row) ? "device" : "host";
}

/** A queue orders and times a copy within host memory, but the device takes no part in the copy. @param {{kind: string}} [row] */
export function isHostCopy(row) {
  return row?.kind === "host_to_host";
}

/** @type {Record<Group, {ns: number, estimated: boolean}>} */
export const groupTotals = {
  device: { ns: 0, estimated: false },
  host: { ns: 0, estimated: false },
  ranges: { ns: 0, estimated: false },
};
for (const total of page.totals) {
  groupTotals[groupOf(total)].ns += total.total_ns ?? 0;
  groupTotals[groupOf(total)].estimated ||= total.estimated;
}

/** A row's time, less page faults and their migrations, which the kernels' time includes. @param {Operation} row */
export function exclusiveTimeOf({ kind, total_ns: total, page_fault_ns: faults }) {
  if (kind === "page_fault" || total === undefined) return undefined;
  return kind === "migrate" && faults !== undefined ? total - faults || undefined : total;
}

/** How many durations a row has. A batch of copies has one duration. @param {Operation} row */
export function durationsOf(row) {
  return row.timed - row.batched + row.batches;
}

/** A row's share of all commands, or of all calls. Ranges nest, so a range's share is of its threads' wall time. @param {Operation} row */
export function shareOf(row) {
  const [own, whole] = [
    exclusiveTimeOf(row),
    row.kind === "range" ? (report.wall_ns ?? 0) * (row.threads ?? 1) : groupTotals[groupOf(row)].ns,
  ];
  return own === undefined || whole === 0 ? undefined : own / whole;
}

/** A row's successive events, in slices. @param {Operation} row */
export function slicesOf(row) {
  let start = 0;
  return (row.profile?.[1] ?? []).map(([after, mean, min = mean, max = mean]) => ({
    start: (start += after),
    mean,
    min,
    max,
  }));
}

/** The time up to which the program's memory use is known. */
export const heldUntil = Math.min(page.held_until_ns ?? Infinity, page.span_ns[1]);
