// Figures in the units that people read, written as the terminal's report writes them.

/** The placeholder for a figure that was not measured. */
export const ABSENT = "–";

/** @param {number} value */
export function significant(value) {
  return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : value >= 0.09995 ? 2 : 3);
}

/** @param {number} value @param {string[]} units */
function scaled(value, units) {
  let [rest, unit] = [Math.abs(value), 0];
  while (rest >= 999.5 && unit + 1 < units.length) [rest, unit] = [rest / 1000, unit + 1];
  return `${value < 0 ? "−" : ""}${unit === 0 ? rest.toFixed(0) : significant(rest)} ${units[unit]}`;
}

/** @param {number} ns */
export function duration(ns) {
  return ns >= 36e12 ? `${significant(ns / 36e11)} h` : scaled(ns, ["ns", "µs", "ms", "s"]);
}

/** A change of a duration. @param {number} ns */
export function signedDuration(ns) {
  return (ns > 0 ? "+" : "") + duration(ns);
}

/** @param {number} size */
export function bytes(size) {
  return scaled(size, ["B", "kB", "MB", "GB", "TB", "PB", "EB"]);
}

/** A power of two, such as `64 KiB`. @param {number} size */
export function binaryBytes(size) {
  const unit = Math.max(0, Math.min(4, Math.floor(Math.log2(size) / 10)));
  return `${size / 1024 ** unit} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** @param {number} gbPerS */
export function rate(gbPerS) {
  return `${gbPerS > 0 && gbPerS < 0.01 ? gbPerS.toPrecision(2) : significant(gbPerS)} GB/s`;
}

const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number} number */
export function count(number) {
  return GROUPED.format(number);
}

/** @param {number} number @param {string} noun */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : /(s|ch)$/.test(noun) ? "es" : "s"}`;
}

/** A percentage. A share above zero never reads as 0%. @param {number} share From 0 to 1. */
export function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${(100 * share).toFixed(0)}%`;
}

/**
 * A figure that may be absent or an estimate.
 * @param {number | undefined} value @param {(value: number) => string} format
 */
export function figure(value, format, estimated = false) {
  return value === undefined ? ABSENT : marked(format(value), estimated);
}

/** Marks an estimate, unless the text is vague already. @param {string} text @param {boolean} estimated */
export function marked(text, estimated) {
  return estimated && !text.startsWith("<") && text !== "unknown" ? `~${text}` : text;
}

/** A relative change, in which what is left never reads as nothing. @param {number} share Above -1. */
export function signedPercent(share) {
  const size = share < -0.994 ? `${Math.min(99.9, -100 * share).toFixed(1)}%` : percent(Math.abs(share));
  return (share < 0 ? "−" : "+") + size;
}

/**
 * A time in the run, with enough digits to differ from a time `step` away.
 * @param {number} ns @param {number} step @param {number} largest The time that decides the unit.
 */
export function moment(ns, step, largest = ns) {
  const unit = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(largest)) / 3)));
  const decimals = Math.max(0, 3 * unit - Math.floor(Math.log10(Math.max(1, step)) + 1e-9));
  return `${(ns / 1000 ** unit).toFixed(decimals)} ${["ns", "µs", "ms", "s"][unit]}`;
}

/** The least of 1, 2, 5, 10 and so on that reaches `least`. @param {number} least */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((it) => it * power >= least) ?? 10);
}

/** An id of the report, such as `launch_bound`, as words. @param {string} id */
export function words(id) {
  return id.replaceAll("_", " ");
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
