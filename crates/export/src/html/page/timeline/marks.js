// What a mark is, and how marks are found by time.

import { subjects } from "../data.js";
import { stackAt } from "../stacks.js";
import { STACK_OF_PEER, blocks, ends, markLists, peers, reaches, shapeIds, shapes, starts } from "./unpack.js";

/** @import { Span, Subject } from "../types" */
/** @import { MarkList } from "./unpack.js" */

/** @param {number} mark */
export function shapeOf(mark) {
  return shapes[shapeIds[mark]];
}

/** @param {number} mark @returns {Subject | undefined} */
export function subjectOf(mark) {
  return subjects[shapeOf(mark).subject];
}

/** @param {number} mark */
export function stackOf(mark) {
  const { stack } = shapeOf(mark);
  return stackAt(stack === STACK_OF_PEER ? shapeOf(peers[mark]).stack : stack);
}

/** @param {number} mark */
export function blockOf(mark) {
  return shapeOf(mark).state === undefined ? blocks.get(mark) : undefined;
}

/** The number of events that a mark stands for. @param {number} mark */
export function eventsIn(mark) {
  return blockOf(mark)?.count ?? 1;
}

/** The time that a mark's events took. @param {number} mark */
export function timeOfMark(mark) {
  return blockOf(mark)?.total ?? ends[mark] - starts[mark];
}

/** The share of a mark's length in which its events ran. @param {number} mark */
export function densityOf(mark) {
  const block = blockOf(mark);
  return block ? Math.min(1, block.total / Math.max(1, ends[mark] - starts[mark])) : 1;
}

/** The first index from `low` up to `high` that is not before what is sought. @param {number} low @param {number} high @param {(index: number) => boolean} isBefore */
export function bisect(low, high, isBefore) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {number} mark */
export function listOf(mark) {
  return markLists[bisect(0, markLists.length, (at) => markLists[at].after <= mark)];
}

/** The first mark of a list that starts after `ns`, or the list's end. @param {MarkList} list @param {number} ns */
export function firstAfter({ first, after }, ns) {
  return bisect(first, after, (mark) => starts[mark] <= ns);
}

/** The first mark that may overlap a time, and the mark after the last. @param {MarkList} list @param {number} from @param {number} to */
export function marksNear(list, from, to) {
  return [bisect(list.first, list.after, (mark) => reaches[mark] < from), firstAfter(list, to)];
}

/** @param {MarkList} list @param {number} from @param {number} to @param {(mark: number) => void} visit */
export function eachWithin(list, from, to, visit) {
  const [first, after] = marksNear(list, from, to);
  for (let mark = first; mark < after; mark++) if (ends[mark] >= from) visit(mark);
}

/** @param {MarkList[]} lists @param {number} ns @returns {number | undefined} */
export function nearestMark(lists, ns) {
  const away = (/** @type {number} */ mark) => Math.max(starts[mark] - ns, ns - ends[mark], 0);
  const near = lists.flatMap((list) => {
    const [first, after] = marksNear(list, ns, ns);
    return [first, after - 1, after].filter((mark) => mark >= list.first && mark < list.after);
  });
  return near.sort((a, b) => away(a) - away(b))[0];
}

/** The time around `ns` in which some lists have no mark, within `bounds`. @param {MarkList[]} lists @param {number} ns @param {Span} bounds @returns {Span} */
export function gapAround(lists, ns, [from, to]) {
  for (const list of lists) {
    const next = firstAfter(list, ns);
    if (next > list.first) from = Math.max(from, reaches[next - 1]);
    if (next < list.after) to = Math.min(to, starts[next]);
  }
  return [Math.min(from, to), to];
}

/** By call, its first command, or 0 if it has none: no command is the first mark. @type {Uint32Array | undefined} */
let firstCommands;
/** By command, the next command of the same call, or 0. @type {Uint32Array | undefined} */
let nextCommands;

/** The commands that a call enqueued, in order, except merged commands. A graph launch enqueues many. @param {number} call */
export function commandsOf(call) {
  if (listOf(call).lane.sort !== "calls" || blockOf(call)) return [];
  if (!firstCommands || !nextCommands) {
    [firstCommands, nextCommands] = [new Uint32Array(peers.length), new Uint32Array(peers.length)];
    for (const { first, after } of markLists.filter((it) => it.lane.sort === "queue")) {
      for (let command = first; command < after; command++) {
        if (peers[command] < 0) continue;
        nextCommands[command] = firstCommands[peers[command]];
        firstCommands[peers[command]] = command;
      }
    }
  }
  const commands = [];
  for (let command = firstCommands[call]; command !== 0; command = nextCommands[command]) commands.push(command);
  return commands.sort((a, b) => starts[a] - starts[b] || a - b);
}

/** The first command of a call, the call of a command, or the command after some idle time. @param {number} mark @returns {number | undefined} */
export function peerOf(mark) {
  return listOf(mark).lane.sort === "steps" ? undefined : peers[mark] >= 0 ? peers[mark] : commandsOf(mark)[0];
}
