// Holds what every page shows against the JSON report.

import assert from "node:assert/strict";
import { among } from "./marks.mjs";
import { cells, expectFigure, expectSaid, listed, packedRows, sum, texts } from "./reading.mjs";

/** How many of a row's copies have no mark or duration of their own, because they share a batch's. */
const sharing = (row) => (row.batched ?? 0) - (row.batches ?? 0);

/** The page sets commands as code. */
const shownMessage = (it) => it.message.replaceAll("`", "");

async function summary(page, report, table) {
  const tiles = Object.fromEntries(await cells(page, ".tile"));
  expectFigure(tiles["Wall time"], report.wall_ns);
  expectFigure(tiles["Peak memory"] ?? "–", report.peak_memory_bytes);
  const kernels = report.operations.filter((it) => it.kind === "kernel");
  expectFigure(tiles["Kernel launches"] ?? "–", kernels.length > 0 ? sum(kernels, (it) => it.count) : null);
  if (report.devices.length === 1)
    expectFigure(tiles["Device busy"] ?? "–", report.devices[0].busy_ns, report.devices[0].busy_estimated);

  const parts = await page
    .locator("#wall-time li")
    .evaluateAll((all) => all.map((it) => [it.dataset.key, it.children[1].textContent]));
  parts.forEach(([key, text]) => expectFigure(text, report.wall_time[key]));
  assert.equal(
    sum(parts, ([key]) => report.wall_time[key]),
    report.wall_time ? report.wall_ns : 0,
  );

  const findings = await texts(page, ".finding h3 + p");
  assert.equal(findings.length, report.findings.length);
  report.findings.forEach((it, at) => expectSaid(table, `Finding ${findings[at]} Fix ${it.remedy}`));
  expectSaid(table, `Program ${(await texts(page, "#answer p"))[0]}`);
  assert.deepEqual(await texts(page, ".warning p"), report.warnings.map(shownMessage));
  assert.deepEqual(await texts(page, ".diagnosis h3 + p"), report.diagnoses.map(shownMessage));
  const refusals = await texts(page, ".refusal small");
  assert.deepEqual(
    refusals.map((it) => it.split(",")[0]),
    report.errors.map((it) => `${it.call} gave ${it.code}`),
  );
}

async function operations(page, report) {
  const groupOf = (it) => (it.kind === "range" ? "ranges" : it.on_device ? "device" : "host");
  for (const group of ["host", "ranges", "device"]) {
    const rows = report.operations.filter((it) => groupOf(it) === group).slice(0, 25);
    const tab = page.locator(`[data-group=${group}]`);
    assert.equal(await tab.count(), Math.min(1, rows.length));
    if (rows.length === 0) continue;
    await tab.click();
    const shown = await listed(page);
    assert.equal(shown.length, rows.length);
    rows.forEach((row, at) => {
      // A page cuts the middle out of a name that has more letters than this.
      const [head, tail = ""] = row.name.length > 4096 ? shown[at].name.split("…") : [row.name];
      if (tail) assert.ok(row.name.startsWith(head) && row.name.endsWith(tail));
      else if (/^[ -~]*$/.test(row.name)) assert.equal(shown[at].name, row.name);
      expectFigure(shown[at].count, row.count);
      for (const key of ["total_ns", "mean_ns", "p50_ns", "p95_ns", "max_ns"])
        expectFigure(shown[at][key], row[key], row.estimated);
    });
  }
}

async function memory(page, report, data) {
  const [shown, rows] = [await cells(page, "#transfers tbody tr"), report.memory?.transfers ?? []];
  assert.equal(shown.length, rows.length);
  rows.forEach((row, at) => {
    ["count", "timed", "bytes", "total_ns"].forEach((key, column) => expectFigure(shown[at][2 + column], row[key]));
    expectFigure(shown[at][6], row.gb_per_s, row.estimated);
  });
  for (const dot of data.page.bandwidths) {
    const row = rows.find(
      (it) =>
        it.kind === dot.kind &&
        dot.mean_bytes >= it.size_from_bytes &&
        dot.mean_bytes < (it.size_below_bytes ?? Infinity),
    );
    if (row.timed === dot.timed)
      assert.ok(Math.abs(dot.gb_per_s / row.gb_per_s - 1) < 1e-5, JSON.stringify([dot, row]));
  }
  assert.equal(Math.max(0, ...data.page.held.map((it) => it[1])), report.peak_memory_bytes ?? 0);
}

/** The charts and the timeline come from a reading of their own, which must have met the report's events. */
function drawings(report, data, marks) {
  for (const row of packedRows(data)
    .slice(0, 20_000)
    .filter((it) => it.timed > 0)) {
    const [bins, slices] = row.profile ?? assert.fail(`${row.name} has no profile`);
    if (!row.estimated) assert.equal(sum(bins), row.timed - sharing(row));
    assert.equal(Math.max(...slices.map((it) => it.at(-1))), row.max_ns);
    assert.equal(Math.min(...slices.map((it) => it[2] ?? it[1])), row.min_ns);
  }
  assert.equal(
    sum(among(marks, "idle"), (it) => it.total),
    report.idle?.total_ns ?? 0,
  );
  // A window's timeline also has what began before it.
  if (report.window) return;
  const events = (...sorts) => sum(among(marks, ...sorts), (it) => it.count);
  assert.equal(events("steps"), report.steps?.count ?? 0);
  const commands = report.operations.filter((it) => it.on_device);
  assert.equal(
    events("queue"),
    sum(commands, (it) => it.timed - sharing(it)),
  );
  // The nodes of a graph share their call.
  const calls = among(marks, "queue").flatMap(({ peer }) => (peer && !peer.parts ? [peer] : []));
  const byDriver = among(marks, "queue").filter((it) => it.lane.activity);
  assert.equal(
    events("calls", "ranges", "counted") + calls.length - new Set(calls).size + sum(byDriver, (it) => it.count),
    sum([...report.operations, ...report.errors], (it) => it.count - sharing(it)),
  );
  if (commands.some((it) => it.estimated)) return;
  assert.equal(
    sum(among(marks, "queue"), (it) => it.total),
    sum(commands, (it) => it.total_ns),
  );
}

export async function figures({ page, report, table, data, marks }) {
  await summary(page, report, table);
  await operations(page, report);
  await memory(page, report, data);
  drawings(report, data, marks);
  assert.equal(await page.locator("#limits").count(), Number(report.operations.some((it) => it.counters)));
  assert.equal(await page.locator("#merged").count(), Number(data.grain_ns !== null));
  assert.doesNotMatch(await page.locator("main").innerText(), /\b(undefined|NaN|Infinity)\b/);
}
