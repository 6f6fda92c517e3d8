// Unpacks the timeline's marks, as `marks/mod.rs` packed them. A page can have millions, so a mark is only a number:
// its index in a few typed arrays.

import { data, page } from "../data.js";
import { inflated } from "../embedded.js";

/** @import { Lane } from "../types" */

/**
 * What marks have in common that differ only in their times.
 * @typedef {object} Shape
 * @property {number} subject -1 if the marks have no name.
 * @property {string} [state] A block has none.
 * @property {string} [call]
 * @property {number} stack -1 for none, or `STACK_OF_PEER`.
 * @property {number} [bytes]
 */

/**
 * Events that were merged, or only counted.
 * @typedef {object} Block
 * @property {number} count
 * @property {number} total
 * @property {number} longest
 * @property {boolean} mixed
 * @property {number} faults
 * @property {number[]} parts In a mixed block, each large subject, and then its time.
 */

/** One row of a lane: the marks from `first` up to `after`, by their starts. @typedef {{lane: Lane, first: number, after: number}} MarkList */

export const STACK_OF_PEER = -2;

/** Reads the numbers of one column in turn. */
class ColumnReader {
  /** @param {Uint8Array} planes @param {number[]} positions Where each of the column's three planes begins. */
  constructor(planes, [first, second, later]) {
    this.planes = planes;
    this.first = first;
    this.second = second;
    this.later = later;
  }

  next() {
    let byte = this.planes[this.first++];
    const isNegative = byte & 1;
    let half = (byte & 127) >> 1;
    if (byte > 127) {
      byte = this.planes[this.second++];
      half += (byte & 127) << 6;
      for (let scale = 2 ** 13; byte > 127; scale *= 128) {
        byte = this.planes[this.later++];
        half += (byte & 127) * scale;
      }
    }
    return isNegative ? -half - 1 : half;
  }
}

/** @param {ColumnReader} column @returns {Block} */
function readBlock(column) {
  const [count, total, longest, mixed, faults] = [
    column.next(),
    column.next(),
    column.next(),
    column.next() === 1,
    column.next(),
  ];
  const parts = [];
  for (let left = 2 * column.next(); left > 0; left--) parts.push(column.next());
  return { count, total, longest, mixed, faults, parts };
}

/** @param {ColumnReader} column */
function readShapes(column) {
  /** @type {Shape[]} */
  const all = [];
  const [havePeers, usual] = [new Uint8Array(data.marks.shapes), new Float64Array(3 * data.marks.shapes)];
  for (let at = 0; at < data.marks.shapes; at++) {
    const [subject, state, call, stack, size] = [
      column.next(),
      column.next(),
      column.next(),
      column.next(),
      column.next(),
    ];
    all.push({ subject, state: page.states[state], call: page.calls[call], stack, bytes: size < 0 ? undefined : size });
    havePeers[at] = column.next();
    for (let which = 0; which < 3; which++) usual[3 * at + which] = column.next();
  }
  return { all, havePeers, usual };
}

const markCount = data.marks.strips.reduce((sum, it) => sum + it[1], 0);
export const starts = new Float64Array(markCount);
export const ends = new Float64Array(markCount);
/** The latest end among a mark and the earlier marks of its list, for searching. */
export const reaches = new Float64Array(markCount);
export const shapeIds = new Uint32Array(markCount);
/** For a command, its call. For idle time or a step, the next command. Otherwise -1. */
export const peers = new Int32Array(markCount).fill(-1);
/** @type {Map<number, Block>} */
export const blocks = new Map();
/** @type {MarkList[]} */
export const markLists = [];

/** @param {Uint8Array} planes */
function unpackMarks(planes) {
  let position = 0;
  const positions = data.marks.planes.map((length) => (position += length) - length);
  const [shapeTable, shapeColumn, peerColumn, leads, lengths, blockColumn] = [0, 1, 2, 3, 4, 5].map(
    (column) => new ColumnReader(planes, positions.slice(3 * column)),
  );
  const { all, havePeers, usual } = readShapes(shapeTable);
  let lastPeer = 0;
  /** @type {(list: MarkList) => void} */
  const unpackList = ({ lane, first, after }) => {
    const [isQueue, isIdle] = [lane.sort === "queue", lane.sort === "idle"];
    let [free, reach] = [0, -Infinity];
    for (let mark = first; mark < after; mark++) {
      const shape = (shapeIds[mark] = shapeColumn.next());
      const peer = havePeers[shape] ? (peers[mark] = lastPeer += peerColumn.next()) : -1;
      let from = free;
      if (isQueue && peer >= 0) from = Math.max(free, ends[peer]);
      if (isIdle && peer > 0 && ends[peer - 1] <= starts[peer]) from = Math.max(free, ends[peer - 1]);
      const start = (starts[mark] = from + usual[3 * shape + (from > free ? 1 : 0)] + leads.next());
      free = ends[mark] = (peer >= 0 && !isQueue ? starts[peer] : start) + usual[3 * shape + 2] + lengths.next();
      reach = reaches[mark] = Math.max(reach, free);
      if (all[shape].state === undefined) blocks.set(mark, readBlock(blockColumn));
    }
  };
  for (const [lane, length] of data.marks.strips) {
    const first = markLists.at(-1)?.after ?? 0;
    markLists.push({ lane: page.lanes[lane], first, after: first + length });
    unpackList(markLists[markLists.length - 1]);
  }
  return all;
}

export const shapes = unpackMarks(await inflated(data.marks.packed));
