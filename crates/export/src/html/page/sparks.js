// A row's distribution and its trend, small enough for a table's cell.

import { durationsOf, slicesOf } from "./data.js";
import { svg } from "./dom.js";
import { colourOf } from "./theme.js";
import { duration } from "./units.js";

/** @import { Operation } from "./types" */

const SPARK = { width: 96, height: 22 };

/** @param {Operation} row @param {string} label @param {Element[]} shapes */
function spark(row, label, ...shapes) {
  const size = { width: `${SPARK.width}`, height: `${SPARK.height}` };
  return svg(
    "svg",
    { ...size, class: "spark", role: "img", "aria-label": label, color: `var(--${colourOf(row)})` },
    ...shapes,
  );
}

/** @param {Operation} row */
export function distributionSpark(row) {
  const { profile, min_ns: min = 0, max_ns: max = 0 } = row;
  if (!profile || durationsOf(row) < 2) return undefined;
  const [bins] = profile;
  const [most, step] = [Math.max(...bins), SPARK.width / bins.length];
  const width = Math.min(step, 8);
  const bars = bins.map((weight, at) => {
    const height = weight > 0 ? Math.max(1.5, ((SPARK.height - 2) * weight) / most) : 0;
    return `M${(at + 0.5) * step - width / 2} ${SPARK.height}h${width}v${-height}h${-width}z`;
  });
  const base = svg("path", { d: `M0 ${SPARK.height - 0.5}H${SPARK.width}`, class: "base" });
  return spark(
    row,
    `From ${duration(min)} to ${duration(max)}`,
    base,
    svg("path", { d: bars.join(""), class: "bars" }),
  );
}

/** @param {Operation} row */
export function trendSpark(row) {
  const means = slicesOf(row).map((it) => it.mean);
  if (means.length < 2) return undefined;
  const most = Math.max(1, ...means);
  const points = means.map(
    (ns, at) => `${(at * SPARK.width) / (means.length - 1)} ${SPARK.height - 1 - ((SPARK.height - 3) * ns) / most}`,
  );
  const label = `${duration(means[0])} at first and ${duration(means[means.length - 1])} at last`;
  const area = svg("path", { d: `M0 ${SPARK.height}L${points.join("L")}V${SPARK.height}z`, class: "area" });
  return spark(row, label, area, svg("path", { d: `M${points.join("L")}`, class: "line" }));
}
