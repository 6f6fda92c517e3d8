// How much of the device the kernels of the steady steps, of each line and of each module use.

import { answer } from "./data.js";
import { card, el, measuredTable, note } from "./dom.js";
import { counted, duration, figure, percent, rate } from "./units.js";

/** @import { Uses } from "./types" */

const USE_HEADINGS = ["Kernel time", "DRAM", "Of its peak", "Tensor cores", "Compute", "Memory"];
const USE_ROWS = 8;

/** @param {string} title @param {string} heading @param {Uses} uses */
function useCard(title, heading, { rows, count: all }) {
  // These figures come from a fit, so they are all estimates.
  const cells = rows.map(({ name, direction, figures: it }) => [
    [name, direction && el("span", { class: "direction" }, direction)],
    duration(it.kernel_ns),
    figure(it.dram_gb_per_s, rate, true),
    ...[it.dram_share_of_peak, it.tensor_share_of_peak, it.compute_share_of_peak, it.memory_share_of_peak].map(
      (share) => figure(share, percent, true),
    ),
  ]);
  const unlisted = all > rows.length && note(`--format json has ${counted(all - rows.length, "more row")}.`);
  return rows.length > 0 && card(title, measuredTable([heading, ...USE_HEADINGS], cells, USE_ROWS), unlisted);
}

export function utilisationCards() {
  if (!answer.utilisation) return [];
  const { steps, sites, modules } = answer.utilisation;
  return [
    steps &&
      useCard("Counters, in the steps", "Steps", { rows: [{ name: "All steady steps", figures: steps }], count: 1 }),
    useCard("Counters, by line", "Line", sites),
    useCard("Counters, by module", "Module", modules),
  ];
}
