// What the page must show of particular traces.

import assert from "node:assert/strict";
import { among } from "./marks.mjs";
import { cells, chosen, click, expectFigure, inView, listed, packedRows, press, sum, texts } from "./reading.mjs";

/** Opens each row of the table, and goes from it to the timeline. */
export async function everyRow({ page, data }) {
  const maxOf = (name) => Math.max(...packedRows(data).flatMap((it) => (it.name === name ? [it.max_ns ?? 0] : [])));
  const more = page.getByRole("button", { name: "Show more" });
  if (await more.isVisible()) await more.click();
  for (const [at, row] of (await listed(page)).entries()) {
    await page.locator("tr.row").nth(at).dispatchEvent("click");
    assert.equal(await page.locator(".full-name").textContent(), row.name);
    await page.getByRole("button", { name: "Show on the timeline" }).dispatchEvent("click");
    if (row.max_ns !== "–") {
      const longest = await chosen(page);
      assert.equal(longest.Duration, row.max_ns.replace("~", ""));
      assert.equal(await page.locator("#chosen h4").getAttribute("title"), row.name);
      const { length } = await inView(page);
      if (length > 20) assert.ok(length <= 3 * maxOf(row.name), `${length} ns are in view`);
    }
    assert.doesNotMatch(await page.locator("main").innerText(), /\b(undefined|NaN|Infinity)\b/);
    await page.locator("tr.row").nth(at).dispatchEvent("click");
  }
}

export async function hostile({ page, complaints }) {
  const names = (await listed(page)).map((it) => it.name);
  for (const name of [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>",
    String.raw`reversed\u{202e}txet`,
    String.raw`line\nbreak`,
    "核函数🚀",
  ]) {
    assert.ok(names.includes(name), `${name} is not among ${names}`);
  }
  assert.equal(await page.locator("img, iframe").count(), 0);
  assert.equal(await page.locator("script").count(), 3);
  assert.match(await page.title(), /^<img src=x> · /);
  const shown = await texts(page, "tr.row .name");
  assert.ok(shown.includes("elementwise_kernel<4, AddFunctor<…>, Array<…>>"), `${shown}`);
  assert.deepEqual(complaints, []);

  // Were a name ever taken for markup, the policy would still stop it.
  const refused = await page.evaluate(async () => {
    const attempts = [
      () => (document.body.innerHTML = "<b>"),
      () => (document.createElement("script").text = "1"),
      () => fetch("data:,"),
    ];
    return (await Promise.allSettled(attempts.map(async (it) => it()))).map((it) => it.status);
  });
  assert.deepEqual(refused, ["rejected", "rejected", "rejected"]);
  await press(page);
  complaints.length = 0;
}

export async function counters({ page, report, data }) {
  const [shown, kernels] = [
    await cells(page, "#limits .card:has(h3:text('by kernel')) tbody tr"),
    report.operations.filter((it) => it.counters),
  ];
  assert.ok(kernels.length > 1 && shown.length === kernels.length);
  const keys = [
    "compute_share_of_peak",
    "memory_share_of_peak",
    "dram_gb_per_s",
    "cache_hit_rate",
    "coalescing_efficiency",
    "occupancy",
  ];
  kernels.forEach(({ counters: it }, at) => {
    assert.equal(shown[at][1].replace("~", ""), it.bound_by ?? "–");
    keys.forEach((key, column) =>
      expectFigure(shown[at][2 + column], it[key], it.estimated || key === "coalescing_efficiency"),
    );
  });

  // The track is of the whole device, and so has the kernels' traffic and a little more.
  const track = (title) => data.page.tracks.find((it) => it.title === title).values;
  const [drawnBytes, ownBytes] = [
    sum(track("DRAM read"), (it) => it[1] * it[2]),
    sum(kernels, (it) => it.counters.dram_read_bytes),
  ];
  assert.ok(drawnBytes > 0.9 * ownBytes && drawnBytes < 1.2 * ownBytes, `${drawnBytes} against ${ownBytes}`);
  assert.equal(Math.max(...track("Power").map((it) => it[2])), report.devices[0].sensors.power_max_w);
  const clocks = track("Clock").map((it) => it[2]);
  assert.ok(Math.abs(sum(clocks) / clocks.length / report.devices[0].sensors.clock_mean_mhz - 1) < 0.02, `${clocks}`);
  await page.locator(".scroller").focus();
  const titles = [];
  for (let strip = 0; strip < 10; strip++) {
    await press(page, "ArrowDown");
    titles.push((await chosen(page)).title);
  }
  assert.ok(
    titles.some((it) => /^Multiprocessors active: [\d.]+%$/.test(it)),
    `${titles}`,
  );

  await page.locator("#limits tbody button").first().click();
  const facts = Object.fromEntries(await cells(page, ".operation .facts div"));
  assert.equal(facts["Bound by"], shown[0][1]);
  expectFigure(
    facts["Compute, share of peak"],
    kernels[0].counters.compute_share_of_peak,
    kernels[0].counters.estimated,
  );
}

/** Kernels whose dots coincide are read out together. */
export async function coinciding({ page, report }) {
  const placed = report.operations.filter(
    (it) => it.counters?.memory_share_of_peak && it.counters.compute_share_of_peak,
  );
  const isAt = (it, { counters }) =>
    ["memory", "compute"].every(
      (unit) => Math.abs(it.counters[`${unit}_share_of_peak`] - counters[`${unit}_share_of_peak`]) < 0.01,
    );
  const pairs = placed.flatMap((one) =>
    placed.filter((it) => it !== one && isAt(it, one)).map((other) => [one, other]),
  );
  assert.ok(pairs.length > 0);
  await page.locator("#limits .chart").focus();
  const readouts = [];
  while (readouts.length < placed.length) {
    await press(page, "ArrowRight");
    readouts.push((await texts(page, "#limits figcaption"))[0]);
  }
  for (const pair of pairs)
    assert.ok(
      readouts.some((text) => pair.every((it) => text.includes(`${it.name}:`))),
      `${readouts}`,
    );
}

export async function hang({ page, report, data }) {
  const [call] = report.diagnoses[0].open_calls;
  assert.match((await texts(page, ".diagnosis h3"))[0], /^Held up/);
  const steps = await page.locator(".chain").first().locator("li").allTextContents();
  assert.equal(steps.length, call.waits_for.steps.length);
  assert.match(steps.at(-1), /^waits for a user event/);
  await page.locator(".scroller").focus();
  await press(page, "ArrowDown", ...Array(40).fill("ArrowRight"));
  const last = await chosen(page);
  assert.equal(last.title, call.call);
  expectFigure(last["Open for"], call.open_ns);
  assert.equal(data.page.held.at(-1)[1], report.peak_memory_bytes, "a process that hangs still holds its memory");
}

export async function fault({ page, report }) {
  const first = page.locator("#summary .alert, #summary .tiles").first();
  assert.match(await first.locator("h3").textContent(), /^Fault/);
  const names = report.diagnoses[0].suspect_names.map((it) => `${it.count} × ${it.short_name ?? it.name}`);
  assert.deepEqual(await texts(page, ".suspects li"), names);
  assert.doesNotMatch(await first.textContent(), /oldest/i);
}

export async function windowed({ page, report, data, marks }) {
  await click(page, "Show all");
  const { from, to } = await inView(page);
  assert.deepEqual([from, to], [report.window.from_ns, report.window.to_ns]);
  assert.match((await texts(page, ".chips .accent"))[0], /^Window: /);
  assert.equal(to - from - sum(data.page.gaps_ns, (it) => it[1] - it[0]), report.wall_ns);
  const commands = among(marks, "queue");
  assert.equal(
    commands.length,
    sum(report.operations, (it) => (it.on_device ? it.timed : 0)),
  );
}

export async function labels({ page, report }) {
  const wanted = report.operations.filter((it) => it.on_device).map((it) => it.label ?? it.kind.replaceAll("_", " "));
  assert.ok(new Set(wanted).size > 1);
  const shown = await texts(page, "tr.row small:first-of-type");
  shown.forEach((text, at) => assert.ok(text.startsWith(wanted[at].slice(0, 30)), `${text} is not ${wanted[at]}`));
}

export async function crowded({ page, report, data }) {
  assert.equal(packedRows(data).length, report.operations.length);
  assert.ok(data.page.lanes.some((it) => it.shared));
  await page.getByRole("button", { name: "Show more" }).click();
  assert.equal((await listed(page)).length, 125);
  await page.locator("#search").fill("kernel_4321<");
  const [row, ...others] = await listed(page);
  assert.equal(others.length, 0);
  expectFigure(row.total_ns, report.operations.find((it) => it.name.includes("kernel_4321<")).total_ns);
}

export async function overfull({ page, report, data }) {
  const rows = packedRows(data);
  const missing = report.operations.length - rows.length;
  assert.ok(missing > 0 && rows.length > 10_000, `${rows.length} rows`);
  assert.ok(
    (await page.locator("#operations").innerText()).includes(`leaves out ${missing.toLocaleString("en-US")} rows`),
  );
  assert.equal(rows.at(-1).total_ns, report.operations[rows.length - 1].total_ns);
}

export async function rangesOnDevice({ page, report }) {
  const ranges = report.operations.filter((it) => it.kind === "range");
  assert.ok(ranges.some((it) => it.device_ns > 0));
  await page.locator("[data-group=ranges]").click();
  const asides = await texts(page, "tr.row small:first-of-type");
  ranges.forEach((row, at) => expectFigure(asides[at].replace(" on the device", "") || "–", row.device_ns));
  const shares = await texts(page, "tr.row .share");
  ranges.forEach((row, at) => expectFigure(shares[at], row.total_ns / report.wall_ns));
}
