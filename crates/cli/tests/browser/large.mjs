// What the page keeps of a large trace.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { among } from "./marks.mjs";
import { click, drawn, inView, packedRows, press, sum } from "./reading.mjs";

/** Leaves the command that the page suggests in NAME.command. */
export async function merged({ page, name }) {
  await click(page, "Show all");
  await page.locator("#merged", { hasText: /merged into blocks.*one by one/ }).waitFor();
  writeFileSync(`${name}.command`, await page.locator("#detail-command").textContent());
}

export async function unmerged({ report, data, marks }) {
  assert.equal(data.grain_ns, null);
  assert.ok(report.operations[0].count > 1000, `only ${report.operations[0].count} launches`);
  assert.ok(among(marks, "queue").every((it) => it.peer));
}

/** The typical step and the slow steps have no block. */
export async function wholeSteps({ page, report, marks }) {
  const expectWhole = async () => {
    const { from, to } = await inView(page);
    const [step] = among(marks, "steps").filter((it) => it.start >= from && it.end <= to);
    const inside = marks.filter((it) => it.end > step.start && it.start < step.end);
    assert.ok(among(inside, "queue").length >= 100 && inside.every((it) => !it.parts));
    assert.ok(among(inside, "queue").every((it) => !it.peer.parts));
  };
  await expectWhole();
  assert.ok(report.steps.slow.length > 0 && marks.some((it) => it.parts));
  for (const button of await page.locator(".slow-step button").all()) {
    await button.dispatchEvent("click");
    await expectWhole();
  }
}

/** A highlighted kernel is drawn with its own time, though it shares its blocks with others. */
export async function ownTime({ page, report, data, marks }) {
  for (const [subject, row] of packedRows(data).entries()) {
    const own = (it) => it.parts?.find((part) => part[0] === subject)?.[1] ?? (it.subject === subject ? it.total : 0);
    assert.equal(sum(among(marks, "queue"), own), row.total_ns);
    await page.locator("tr.row").nth(subject).click();
    await click(page, "Show on the timeline");
    await press(page, "0");
    await drawn(page);
    // Above the queue's 18 pixels are the steps, two headings and the thread.
    const solid = await page.locator(".scroller canvas").evaluate((canvas) => {
      const { data: pixels } = canvas.getContext("2d").getImageData(200, 50 + 4 * 24 + 3, canvas.width - 230, 18);
      return pixels.filter((value, at) => at % 4 === 3 && value > 200).length / (pixels.length / 4);
    });
    const share = Math.max(2 / 18, row.total_ns / report.wall_ns);
    assert.ok(Math.abs(solid - share) < 0.07, `${row.name} fills ${solid} of its lane, and took ${share}`);
    await page.locator("tr.row").nth(subject).click();
  }
}
