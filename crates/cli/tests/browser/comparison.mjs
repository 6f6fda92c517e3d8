// What the page of a comparison must show.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { cells, click, expectFigure, expectSaid, press, sum, texts } from "./reading.mjs";

/** A range that both sides have gets a row for its host time, and one for its device time if it has commands. */
function partsOf(row) {
  if (!row.host_time || !row.base || !row.new) return [row];
  const hasCommands = [row.device_time.base, row.device_time.new].some((it) => it.total_ns > 0);
  return ["device", "host"]
    .slice(hasCommands ? 0 : 1)
    .map((part) => ({ name: row.name, part, ...row[`${part}_time`] }));
}

/** Holds the page against the JSON and the table. */
export async function compared({ page, report, table }) {
  expectSaid(table.toLowerCase(), `result ${(await texts(page, "#result h3"))[0].toLowerCase()}`);
  const rows = await cells(page, ".compared tbody tr");
  assert.ok(rows.every((row) => !row.slice(1).join().includes("-")));
  const operations = report.operations.flatMap(partsOf);
  for (const { name, short_name: short, part = "", base, new: next } of [
    { name: "device time", ...report.total },
    ...operations,
  ]) {
    const row = rows.find(
      (it) =>
        it[0].startsWith((short ?? name).slice(0, 70)) &&
        it[0].includes(part) &&
        Number(it[1].replaceAll(",", "")) === (next ?? base).count &&
        [base, next].every((side, at) => (it[2 + at] === "–") === !side),
    );
    assert.ok(row, `${name} has no row`);
    if (name.length < 40) [base, next].forEach((side, at) => expectFigure(row[2 + at], side?.total_ns ?? null));
  }
  assert.equal(rows.length, 2 + operations.length + report.groups.length);
  assert.doesNotMatch(await page.locator("main").innerText(), /\b(undefined|NaN|Infinity)\b/);
}

/** The new run multiplies with tensor cores, in other kernels. base.json and new.json are the runs' own reports. */
export async function mended({ page }) {
  const [, base, next, sign] = /^(.*) → (.*) a step: (.)/.exec((await texts(page, ".readout span"))[0]);
  for (const [side, text] of Object.entries({ base, new: next })) {
    const { steps } = JSON.parse(readFileSync(`${side}.json`, "utf8"));
    expectFigure(text, sum([...steps.sites, steps.without_site], (it) => it.device_ns) / steps.steady_count);
  }
  assert.equal(sign, "−");
  assert.ok((await texts(page, "#flame .tabs button")).includes("The whole run"));
  await click(page, "Bottom up");
  const boxes = (tone) => texts(page, `.flame .${tone} span`);
  assert.ok((await boxes("slower")).some((it) => it.includes("tf32")));
  assert.ok((await boxes("faster")).some((it) => it.includes("f32f32_f32f32") || it.includes("sgemm")));
  await press(page, "/", ..."tf32");
  assert.match((await texts(page, ".finder .note"))[0], /^Matches: 0 ns → .* \(new\)$/);
}

export async function regressed({ page }) {
  assert.match(await page.locator("#result").getAttribute("class"), /\bbad\b/);
  assert.deepEqual(await texts(page, "#changes tr:has(.regression) .name"), ["<img src=k>"]);
  // The line has moved in a file that has changed, and is still one box.
  const slower = await texts(page, ".flame .slower span");
  assert.deepEqual([slower.filter((it) => it.includes("model.py")), slower.at(-1)], [["model.py step"], "<img src=k>"]);
  assert.equal(await page.locator("img").count(), 0);
}
