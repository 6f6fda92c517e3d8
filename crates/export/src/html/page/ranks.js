// The ranks of a distributed job side by side, and their collectives.

import { answer, report } from "./data.js";
import { button, card, el, measuredTable, meter, note, section } from "./dom.js";
import { ABSENT, bytes, capitalised, count, counted, duration, figure, rate } from "./units.js";

/** @import { Timeline } from "./timeline/section.js" */
/** @import { Rank } from "./types" */

const RANK_ROWS = 16;

/** Each column's title, colour and figure. @type {[string, string, (rank: Rank) => number | undefined][]} */
const RANK_COLUMNS = [
  ["Compute", "series-0", (it) => it.compute_ns],
  ["Communication", "download", (it) => it.communication_ns],
  ["Not hidden", "download", (it) => it.exposed_communication_ns],
  ["Waiting", "driver", (it) => it.wait_ns],
  ["Late", "bad", (it) => it.late_ns],
  ["Late a step", "bad", (it) => it.steady_late_ns && it.steady_late_ns / (report.steps?.steady_count ?? 1)],
];

function rankTable() {
  const { rows } = answer.ranks;
  const mostOf = RANK_COLUMNS.map(([, , value]) => Math.max(1, ...rows.map((it) => value(it) ?? 0)));
  const cells = rows.map((rank) => [
    capitalised(rank.name),
    ...RANK_COLUMNS.map(([, colour, value], column) => {
      const ns = value(rank);
      return ns === undefined
        ? ABSENT
        : [el("span", { class: "change" }, duration(ns)), meter(ns / mostOf[column], colour)];
    }),
  ]);
  return measuredTable(["Rank", ...RANK_COLUMNS.map((it) => it[0])], cells, RANK_ROWS);
}

function collectiveTable() {
  const cells = answer.collectives.rows.map((it) => [
    it.name,
    it.communicator ?? ABSENT,
    figure(it.ranks, count),
    count(it.launches),
    figure(it.bytes, bytes),
    ...[it.total_ns, it.wait_ns, it.transfer_ns].map((ns) => figure(ns, duration)),
    figure(it.bus_gb_per_s, rate),
  ]);
  return measuredTable(
    ["Collective", "Communicator", "Ranks", "Launches", "Bytes", "Total", "Waiting", "Moving", "Bus bandwidth"],
    cells,
    RANK_ROWS,
  );
}

/** @param {Timeline} timeline */
export function ranksSection(timeline) {
  const { ranks, collectives } = answer;
  const unlisted = (/** @type {{rows: unknown[], count: number}} */ it, /** @type {string} */ noun) =>
    it.count > it.rows.length && note(`--format json has ${counted(it.count - it.rows.length, noun)}.`);
  if (ranks.count === 0) return undefined;
  return section(
    "ranks",
    "Ranks",
    card(
      "Each rank's time",
      rankTable(),
      unlisted(ranks, "more rank"),
      report.collectives_unmatched && note(report.collectives_unmatched),
      el(
        "p",
        {},
        button("Show them side by side", () => timeline.showRanks()),
      ),
    ),
    collectives.count > 0 && card("Collectives", collectiveTable(), unlisted(collectives, "more row")),
  );
}
