// What the page must show of CUDA programs.

import assert from "node:assert/strict";
import { cells, chosen, listed, press, texts } from "./reading.mjs";

/** Opens the first row of a name, and gives its facts. */
async function openRow(page, name) {
  const at = (await listed(page)).findIndex((it) => it.name === name);
  await page.locator("tr.row").nth(at).dispatchEvent("click");
  return Object.fromEntries(await cells(page, ".operation .facts div"));
}

export async function shortNames({ page, report }) {
  const [shown, rows] = [await texts(page, "tr.row .name"), report.operations.filter((it) => it.on_device)];
  const fitting = [...shown.keys()].filter((at) => rows[at].short_name?.length <= 56);
  assert.ok(fitting.length > 10);
  fitting.forEach((at) => assert.equal(shown[at], rows[at].short_name));
  assert.ok(shown.includes("multi_tensor_apply_k…<BinaryOpScalarFunctor, multiplies>"), `${shown}`);
  assert.equal(new Set(shown).size, shown.length, `${shown}`);
  await page.locator("#search").fill("reduce_kernel<sum_functor>");
  assert.deepEqual(await texts(page, "tr.row .name"), ["reduce_kernel<sum_functor>"]);
}

export async function launch({ page, report }) {
  const row = report.operations.find((it) => it.short_name);
  const facts = await openRow(page, row.name);
  assert.deepEqual(
    ["Grid", "Block", "Registers", "Shared memory"].map((it) => facts[it]),
    ["3 × 2 × 1", "128 × 1 × 1", `${row.launch.registers}`, "768 B"],
  );
  assert.equal(await page.locator(".full-name").textContent(), row.name);
  await page.locator("tr.row:has([aria-expanded=true])").dispatchEvent("click");
}

/** `tack` is only ever the last of a graph's three nodes. */
export async function graph({ page }) {
  await openRow(page, "tack");
  await page.getByRole("button", { name: "Show on the timeline" }).dispatchEvent("click");
  assert.equal((await chosen(page)).title, "tack");
  assert.match((await chosen(page)).On, /^Stream \d+$/);
  await press(page, "l");
  const call = await chosen(page);
  assert.deepEqual([call.title, call["Commands drawn"]], ["cudaGraphLaunch", "3"]);
  await press(page, "l");
  assert.equal((await chosen(page)).title, "tick");
}

/** `touch` spends 90% of its time on page faults, and one batch has 16 copies. */
export async function driverActivity({ page, data }) {
  assert.match((await texts(page, "tr.row small"))[0], /90% in page faults/);
  assert.deepEqual(await texts(page, "tr.row .share"), ["89%", "–", "–", "6%", "6%"]);
  for (const [name, fact, value] of [
    ["touch", "Serving page faults", "7.20 ms"],
    ["memcpy HtoD", "Timed in batches", "16 in 1"],
  ]) {
    assert.equal((await openRow(page, name))[fact], value);
    await page.locator("tr.row:has([aria-expanded=true])").dispatchEvent("click");
  }
  const segments = await cells(page, "#memory tbody tr");
  assert.deepEqual(
    segments.map((it) => [it[0], it[3]]),
    [
      ["held by pools", "33.6 MB"],
      ["handed out by pools", "1.05 MB"],
      ["all", "33.6 MB"],
    ],
  );
  const activities = data.page.lanes.flatMap((it) => it.activity ?? []);
  assert.deepEqual(activities.sort(), ["memory pools", "migrations", "page faults"]);
}
