// What a finding's button and a table's links highlight and select.

import assert from "node:assert/strict";
import { chosen, click, inView, packedRows, texts } from "./reading.mjs";

const UNIT_NS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };
const FLOAT32_PRODUCT = /sgemm|gemm_f32f32_f32f32/;
/** The title of each finding's example. */
const EXAMPLES = {
  periodic_stall: /^Idle: input and output$/,
  unused_tensor_cores: FLOAT32_PRODUCT,
  straggler: /AllReduce/,
  data_loading: /^Idle: .*data/,
  host_bound: /^Idle: (mostly )?(launch overhead|computing on the host)$/,
  graph_candidates: /^Idle: (mostly )?launch overhead$/,
  hidden_sync: /^Idle: (mostly )?waiting for results$/,
};

/** The selection's time is in view, and so is the panel that describes the selection. */
async function expectInView(page) {
  const [{ Start: start }, { from, to }] = [await chosen(page), await inView(page)];
  const [digits, unit] = start.split(" ");
  const ns = Number(digits) * UNIT_NS[unit];
  assert.ok(from <= ns && ns <= to, `${start} is not from ${from} to ${to}`);
  const { y, height } = await page.locator("#chosen").boundingBox();
  assert.ok(y >= 0 && y + height <= page.viewportSize().height, `the panel ends at ${y + height}`);
}

export async function evidence({ page, report }) {
  assert.ok(report.findings.length > 0);
  for (const width of [700, 1360]) {
    await page.setViewportSize({ width, height: 900 });
    for (const [at, { id, message }] of report.findings.entries()) {
      await page.locator(".finding button").nth(at).dispatchEvent("click");
      await expectInView(page);
      assert.match(await page.locator("#chosen h4").evaluate((it) => it.title || it.textContent), EXAMPLES[id], id);
      assert.ok((await texts(page, "#timeline .caption"))[0].startsWith(message));
    }
  }
}

/** The finding names one kernel, and is about all that multiply in float32. */
export function everyProduct({ report, data }) {
  const index = report.findings.findIndex((it) => it.id === "unused_tensor_cores");
  const names = (rows) => rows.map((it) => it.name).sort();
  const products = names(report.operations.filter((it) => FLOAT32_PRODUCT.test(it.name)));
  assert.equal(products.length, 3);
  assert.deepEqual(names(packedRows(data).filter((it) => it.findings?.includes(index))), products);
}

/** Every link of the tables by line selects an event of its own row. */
export async function links({ page }) {
  const follow = async (table) => {
    await click(page, table, "#lines .tools");
    const [rows, found] = [page.locator("#lines tbody tr:has(button)"), []];
    for (const row of await rows.all()) {
      await row.locator("button").dispatchEvent("click");
      const [label, direction] = await row.locator("button, .direction").allTextContents();
      found.push({ label, direction, ...(await chosen(page)), caption: (await texts(page, "#timeline .caption"))[0] });
    }
    assert.ok(found.length > 0);
    return found;
  };
  await click(page, "A step", "#lines");
  for (const { label, Kind, Line, On } of await follow("Host waiting"))
    assert.deepEqual([Kind, Line, On.split(" ")[0]], ["wait", label, "Thread"]);
  for (const { label, title, caption } of await follow("GPU idle")) {
    assert.match(title ?? "nothing", /^Idle: /, label);
    const isOwn = label.startsWith(title.replace(/^Idle: (mostly )?/, ""));
    assert.ok(isOwn || label.startsWith(/their time is (.*)\.$/.exec(caption)[1]), `${label} selects ${title}`);
  }
  const busy = await follow("GPU busy");
  assert.ok(busy.some((it) => it.direction === "forward"));
  for (const { label, direction, Line, Operator = "" } of busy)
    assert.deepEqual([Line, Operator.endsWith(", backward")], [label, direction === "backward"]);
}
