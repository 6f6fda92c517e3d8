// The pages of the test kit's `TrainingJob`, which is a trace of PyTorch's profiler.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { cells, click, expectFigure, sum, texts } from "./reading.mjs";

/** Two ranks, each with a GPU. The terminal's tables are those of the mean GPU. */
export async function meanOfDevices({ page, report, table }) {
  assert.equal(report.steps.devices, 2);
  const terminalRows = (title) => table.split(`${title}, mean of 2 GPUs`)[1].split("\n\n")[0].split("\n").slice(1);
  for (const title of ["GPU busy, by line", "GPU idle, by cause"]) {
    const [, ...figures] = (
      await cells(page, `#summary .card:has(h3:text-is("${title}, mean of 2 GPUs")) tbody tr`)
    )[0];
    const [row, said] = [terminalRows(title)[0].replace(/ +/g, " "), figures.join(" ").trim()];
    assert.ok(row.endsWith(` ${said}`), `${row} does not end in ${said}`);
  }
  const perStep = (ns) => ns / report.steps.steady_count / 2;
  const busyNs = perStep(sum([...report.steps.sites, report.steps.without_site], (it) => it.device_ns));
  for (const [measure, ns] of Object.entries({ "GPU busy": busyNs, "GPU idle": perStep(report.idle.steady_ns) })) {
    await click(page, measure, "#flame .tools");
    expectFigure((await texts(page, ".readout span"))[0].split(" a step")[0], ns);
  }
  assert.ok((await texts(page, "#flame [aria-pressed=true]")).includes("A step, mean of 2 GPUs"));
  const largest = await cells(page, ".ranking li:has(button)");
  assert.deepEqual(largest[0].slice(0, 2), ["backward_gemm", "2 devices"]);
  assert.equal(new Set(largest.map((it) => it[0])).size, largest.length);

  await page.locator("[data-group=ranges]").click();
  const steps = report.operations.find((it) => it.name === "ProfilerStep");
  const share = await page.locator("tr.row:has(button[title=ProfilerStep]) .share").textContent();
  expectFigure(share, steps.total_ns / report.wall_ns / 2);
  assert.doesNotMatch(await page.locator("main").innerText(), /`/);
}

/** The trace has operators, and no stacks. */
export async function operatorsAlone({ page }) {
  assert.deepEqual(await texts(page, "#lines th:first-child"), ["Operator"]);
}

/** Both sides have two GPUs. job.json is the base's own report. */
export async function meanOfComparedDevices({ page }) {
  const { steps, idle } = JSON.parse(readFileSync("job.json", "utf8"));
  const said = (await texts(page, ".statements p")).find((it) => it.startsWith("GPU idle"));
  expectFigure(/^GPU idle (.*) → .* a step, mean of 2 GPUs:/.exec(said)[1], idle.steady_ns / steps.steady_count / 2);
  assert.match(said, /\(−99\.\d%\)$/);
}
