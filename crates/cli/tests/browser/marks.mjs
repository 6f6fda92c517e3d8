// Reads the timeline's marks from a page's data, by the description in `crates/export/src/html/marks/`.

import { inflateSync } from "node:zlib";

/** Gives the function that reads a column's next number. */
function columnOf(bytes, lengths, column) {
  const positions = [0, 1, 2].map((plane) => lengths.slice(0, 3 * column + plane).reduce((a, b) => a + b, 0));
  return () => {
    let [zigzag, group, byte] = [0, 0, 128];
    for (; byte >= 128; group++) zigzag += ((byte = bytes[positions[Math.min(group, 2)]++]) % 128) * 128 ** group;
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  };
}

/** Every mark, as `{lane, start, end, subject, peer, count, total}`. Only a block has `parts`. */
export function marksOf({ marks: { strips, shapes, planes, packed }, page }) {
  const bytes = inflateSync(Buffer.from(packed, "base64"));
  const [table, shapeOf, peerOf, leadOf, lengthOf, blockOf] = [0, 1, 2, 3, 4, 5].map((it) =>
    columnOf(bytes, planes, it),
  );
  const rows = Array.from({ length: shapes }, () => Array.from({ length: 9 }, table));
  const marks = [];
  let peerNumber = 0;
  for (const [index, length] of strips) {
    const lane = page.lanes[index];
    for (let at = 0; at < length; at++) {
      const row = rows[shapeOf()];
      const peer = row[5] ? marks[(peerNumber += peerOf())] : undefined;
      const free = at === 0 ? 0 : marks[marks.length - 1].end;
      const last = peer && (lane.sort === "queue" ? peer : lane.sort === "idle" && marks[peerNumber - 1]);
      const follows = last && last.end > free && (last === peer || last.end <= peer.start);
      const start = (follows ? last.end + row[7] : free + row[6]) + leadOf();
      const end = (peer && lane.sort !== "queue" ? peer.start : start) + row[8] + lengthOf();
      const mark = { lane, start, end, subject: row[0], peer, count: 1, total: end - start, parts: undefined };
      if (row[1] < 0) {
        const [count, total, , , , parts] = Array.from({ length: 6 }, blockOf);
        Object.assign(mark, { count, total, parts: Array.from({ length: parts }, () => [blockOf(), blockOf()]) });
      }
      marks.push(mark);
    }
  }
  return marks;
}

/** The marks of the lanes of some sorts. */
export function among(marks, ...sorts) {
  return marks.filter((it) => sorts.includes(it.lane.sort));
}
