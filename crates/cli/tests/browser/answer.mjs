// What the page of a real training run must answer. `checkpoint.kscope` saves its model in every twentieth step.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { among } from "./marks.mjs";
import { cells, chosen, click, drawn, expectFigure, expectSaid, inView, press, sum, tabTo, texts } from "./reading.mjs";

const labelOf = (site) => `${site.file.split("/").at(-1)}:${site.line}`;

/** Holds the marks against NAME.events.json, which is the export of the same trace. */
export async function everyEvent({ page, marks, name }) {
  const { events } = JSON.parse(readFileSync(`${name}.events.json`, "utf8"));
  const commands = events.filter((it) => it.on_device && it.outcome === "timed");
  assert.deepEqual(
    among(marks, "queue")
      .map(({ start, end, peer }) => `${start} ${end} ${peer.start} ${peer.end}`)
      .sort(),
    commands.map((it) => `${it.start_ns} ${it.end_ns} ${it.call_begin_ns} ${it.call_end_ns}`).sort(),
  );
  // The page's own reading of the times, and a command's stack.
  await page.locator("tr.row").first().click();
  const row = await page.locator(".full-name").textContent();
  const longest = commands.filter((it) => it.name === row).reduce((a, b) => (b.duration_ns > a.duration_ns ? b : a));
  await click(page, "Show on the timeline");
  const { from, to } = await inView(page);
  assert.deepEqual([from, to], [longest.start_ns - longest.duration_ns, longest.end_ns + longest.duration_ns]);
  const facts = await chosen(page);
  assert.deepEqual([facts.Line, facts.Module], [labelOf(longest.site), longest.module]);
  assert.ok(facts.Operator.startsWith(longest.operator));
  assert.equal(
    (await texts(page, ".call-stack > .frames li"))[0],
    `${longest.site.function}${longest.site.file}:${longest.site.line}`,
  );
  await click(page, "Go to its call");
  expectFigure((await chosen(page))["Call took"], longest.call_end_ns - longest.call_begin_ns);
  await page.locator("tr.row").first().click();
}

export async function firstScreen({ page, report, table, marks }) {
  await page.evaluate(() => scrollTo(0, 0));
  for (const selector of ["#answer", ".finding"]) {
    const { y, height } = await page.locator(selector).first().boundingBox();
    assert.ok(y + height < 900, `${selector} is below the first screen`);
  }
  const said = Object.fromEntries(await cells(page, "#answer dl > div"));
  // The terminal's full report also has the shortest and the longest step.
  const [, median, rest] = /^(.*?) \(.*?\) (in steps .*)$/.exec(said.Step) ?? assert.fail(said.Step);
  expectFigure(median, report.steps.median_ns);
  expectSaid(table, rest);
  const { from, to } = await inView(page);
  const [step, ...others] = among(marks, "steps").filter((it) => it.start >= from && it.end <= to);
  assert.deepEqual(others, []);
  assert.ok(Math.abs(step.total / report.steps.median_ns - 1) < 0.01 && to - from < 1.1 * step.total);
}

export async function stall({ page, report }) {
  const [slowest] = report.steps.slow;
  await tabTo(page, ".finding button");
  await press(page, "Enter");
  const gap = await chosen(page);
  assert.deepEqual([gap.title, gap.Line], ["Idle: input and output", labelOf(report.findings[0].site)]);
  assert.match((await texts(page, ".call-stack > .frames li"))[0], /^checkpoint.*causes\.py:115$/);
  const named = report.steps.slow.find((it) => report.findings[0].message.includes(`Step ${it.step} took`));
  assert.ok(Math.abs((await inView(page)).length / named.ns - 1.08) < 0.001);

  // The first queue has no command then. Above it are the steps, two headings and two threads.
  const { x, y, width } = await page.locator(".scroller canvas").boundingBox();
  await page.mouse.move(x + 168 + 0.6 * (width - 168), y + 50 + 5.5 * 24);
  assert.deepEqual(await texts(page, ".tooltip h4"), ["No command"]);
  assert.equal(Object.fromEntries(await cells(page, ".tooltip .facts div")).Duration, gap["Whole gap"]);
  assert.match((await texts(page, ".tooltip li"))[0], /^input and output at causes\.py:115/);
  await page.mouse.move(0, 0);

  assert.equal(await page.locator(".slow-step").count(), report.steps.slow.length);
  await page.locator(".slow-step button").first().click();
  const step = await chosen(page);
  assert.equal(step.title, `Step ${slowest.step}`);
  expectFigure(step.Duration, slowest.ns);
  await page.locator("#steps .chart").focus();
  await press(page, "Home", ...Array(19).fill("ArrowRight"));
  assert.match((await texts(page, "#steps figcaption"))[0], /^Step 20 took .* extra for input and output/);
  await press(page, "Enter");
  assert.equal((await chosen(page)).title, "Step 20");
}

/** Some streams have a few commands at the start of the run, and none later. */
export async function keysKeepTheTime({ page }) {
  await click(page, "Typical step");
  await press(page, "Escape");
  const [step, titles] = [await inView(page), []];
  for (let strip = 0; strip < 9; strip++) {
    await press(page, "ArrowDown");
    titles.push((await chosen(page)).title);
    assert.deepEqual(await inView(page), step);
  }
  assert.ok(titles.includes("No command"), `${titles}`);
  await click(page, "Zoom in");
  await press(page, "w");
  assert.ok(Math.abs((await inView(page)).length / step.length - 1 / 4) < 0.01);
}

export async function flame({ page, report }) {
  const { steps, idle } = report;
  const figure = async () => (await texts(page, ".readout span"))[0].split(/ a step| in total/)[0];
  const read = async (...buttons) => {
    for (const name of buttons) await click(page, name, "#flame .tools");
    return figure();
  };
  expectFigure(
    await read("A step"),
    sum([...steps.sites, steps.without_site], (it) => it.device_ns) / steps.steady_count,
  );
  expectFigure(
    await read("In total"),
    sum(report.operations, (it) => (it.on_device ? it.total_ns : 0)),
  );
  expectFigure(await read("GPU idle", "Whole stack"), idle.total_ns);
  expectFigure(await read("A step", "Your code"), idle.steady_ns / steps.steady_count);

  const atLine = (line) => sum(idle.causes, (it) => (it.site?.line === line ? it.steady_ns : 0)) / steps.steady_count;
  await press(page, "/", ..."py:115");
  expectFigure(/^Matches: (.*) a step/.exec((await texts(page, ".finder .note"))[0])[1], atLine(115));
  await tabTo(page, ".flame button");
  await press(page, "ArrowDown", "ArrowDown", "Enter");
  assert.match((await texts(page, ".readout small"))[0], /causes\.py:115$/);
  expectFigure(await figure(), atLine(115));
  assert.equal(await page.locator(".flame .above").count(), 2);
  assert.equal(await page.evaluate(() => document.activeElement.style.width), "100%");
  await press(page, "Escape");
  assert.equal(await page.locator(".flame .above").count(), 0);
}

/** NAME.modules.json is the report with `--by module`. */
export async function lines({ page, report, name }) {
  const { steps } = report;
  const [top] = await cells(page, "#lines tbody tr");
  assert.ok(top[0].startsWith(`${labelOf(steps.sites[0].site)}backward`), top[0]);
  expectFigure(top[1], steps.sites[0].backward.device_ns / steps.steady_count);
  await click(page, "By module");
  await click(page, "In total", "#lines");
  const rows = JSON.parse(readFileSync(`${name}.modules.json`, "utf8")).operations.filter((it) => it.on_device);
  const shown = await cells(page, "#lines tbody tr");
  assert.equal(shown.length, new Set(rows.map((it) => it.module)).size);
  for (const [module, time] of shown) {
    expectFigure(
      time,
      sum(rows, (it) => ((it.module ?? "(no module)") === module ? it.total_ns : 0)),
    );
  }
  await click(page, "layer1.0.conv1", "#lines");
  assert.equal((await chosen(page)).Module, "layer1.0.conv1");
}

/** In `ddp.kscope`, rank 1 is late, so rank 0 waits in its all-reduce. */
export async function ranks({ page, report }) {
  const shown = await cells(page, "#ranks .card:first-of-type tbody tr");
  report.ranks.forEach((rank, at) => {
    const keys = ["compute_ns", "communication_ns", "exposed_communication_ns", "wait_ns", "late_ns"];
    keys.forEach((key, column) => expectFigure(shown[at][1 + column], rank[key]));
  });
  await click(page, "Show the evidence");
  const waiting = await chosen(page);
  assert.match(`${waiting.title} ${waiting.On}`, /AllReduce.* of rank 0$/);
  await press(page, "ArrowDown");
  assert.match((await chosen(page)).On, /of rank 1$/);
}

/** Nothing is cut off at 700 px, and no table needs scrolling. */
export async function narrow({ page }) {
  await page.setViewportSize({ width: 700, height: 900 });
  if ((await page.locator("tr.row").count()) > 0) await page.locator("tr.row").first().click();
  await drawn(page);
  const cut = await page.evaluate(() => {
    const all = [...document.querySelectorAll("main :is(table, .operation *, .chart, .chosen *, .finding *, button)")];
    return all.filter((it) => it.getBoundingClientRect().right > 700).map((it) => it.textContent.slice(0, 80));
  });
  assert.deepEqual(cut, []);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 700);
  await page.setViewportSize({ width: 1360, height: 900 });
}

/** With `--embed-source`. The file, the function and the line's text all have markup. */
export async function embedded({ page }) {
  await click(page, "<img src=z>.py:2", "#lines");
  assert.equal((await chosen(page)).Code, 'y = "</script><img src=c>"');
  assert.match((await texts(page, ".frames li"))[0], /^<img src=f>.*<img src=z>\.py:2$/);
  assert.ok((await texts(page, ".flame span")).includes("<img src=z>.py:2 <img src=f>"));
  assert.equal(await page.locator("img").count(), 0);
}
