// The section of the hardware counters, for a real network with many kernels.

import assert from "node:assert/strict";
import { cells, drawn, expectFigure, texts } from "./reading.mjs";

/** The centred texts that the chart draws at a width of the page, each with its box. */
async function chartTexts(page, width) {
  await page.evaluate(() => {
    const pen = document.querySelector("#limits canvas").getContext("2d");
    const all = (window.drawnTexts = new Map());
    pen.fillText = (text, x, y) => {
      if (!/%|share of peak/.test(text)) all.set(`${x} ${y}`, { text, x, y, across: pen.measureText(text).width / 2 });
    };
    pen.clearRect = () => all.clear();
  });
  await page.setViewportSize({ width, height: 900 });
  await drawn(page);
  await drawn(page);
  return page.evaluate(() => [...window.drawnTexts.values()]);
}

export async function manyKernels({ page, report }) {
  const largest = report.operations.find(
    (it) => it.counters?.compute_share_of_peak && it.counters.memory_share_of_peak,
  );
  for (const width of [700, 1280]) {
    const all = await chartTexts(page, width);
    // The three areas' captions come first.
    assert.ok(all[3].text.startsWith((largest.short_name ?? largest.name).slice(0, 6)), all[3].text);
    for (const one of all) {
      const overlaps = (it) => Math.abs(it.x - one.x) < it.across + one.across && Math.abs(it.y - one.y) < 11;
      assert.deepEqual(all.filter(overlaps), [one]);
    }
    const excess = (boxes) => boxes.filter((it) => it.scrollWidth > it.clientWidth).length;
    assert.equal(await page.locator("#limits .wide").evaluateAll(excess), 0);
  }
  const kernels = await cells(page, "#limits .card:has(h3:text('by kernel')) tbody tr");
  kernels[0].forEach((_, column) => assert.ok(kernels.some((it) => it[column] !== "–")));
  assert.doesNotMatch((await texts(page, "#limits"))[0], /~<|~unknown/);

  const { steps, sites, modules } = report.utilisation;
  for (const [title, rows] of Object.entries({
    "in the steps": steps ? [steps] : [],
    "by line": sites,
    "by module": modules,
  })) {
    const shown = await cells(page, `#limits .card:has(h3:text('${title}')) tbody tr`);
    assert.equal(shown.length, rows.length);
    rows.forEach((row, at) => {
      expectFigure(shown[at][1], row.kernel_ns);
      expectFigure(shown[at][3], row.dram_share_of_peak, true);
    });
  }
  assert.ok(steps && sites.length > 0 && modules.length > 0);
}
