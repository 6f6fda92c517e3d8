// Works a training run's page and a comparison's page in Firefox: `node firefox.mjs REPORT COMPARISON`

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { findBrowser, notebookOf } from "./browsers.mjs";
import { drawn, expectFigure, press } from "./reading.mjs";

const [name, comparison] = process.argv.slice(2);
const report = JSON.parse(readFileSync(`${name}.json`, "utf8"));
const executablePath = findBrowser("KERNELSCOPE_TEST_FIREFOX", ["firefox-esr", "firefox"]);
const browser = await puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 });
try {
  const [page, complaints] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => complaints.push(error.message));
  await page.setViewport({ width: 1360, height: 900 });
  const text = async (selector, within = page) => {
    await within.waitForSelector("main");
    await drawn(within);
    return within.$eval(selector, (it) => it.textContent);
  };
  const length = () =>
    page.$eval(".scroller", (it) => Math.round(it.dataset.span.split(" ").reduce((from, to) => to - from)));

  await page.goto(pathToFileURL(`${name}.html`).href);
  assert.ok((await text(".finding h3 + p")).startsWith(report.findings[0].message));
  const opening = await length();
  assert.ok(opening > report.steps.median_ns && opening < 1.1 * report.steps.median_ns);
  await page.click(".finding button");
  assert.equal(await text("#chosen h4"), "Idle: input and output");
  const before = await length();
  await press(page, "w");
  assert.ok(Math.abs((await length()) - before / 2) < 2);
  const colours = await page.$eval(
    ".scroller canvas",
    (it) => new Set(new Uint32Array(it.getContext("2d").getImageData(0, 0, it.width, it.height).data.buffer)).size,
  );
  assert.ok(colours > 20, `the timeline has ${colours} colours`);

  await page.click("#flame .tabs button:nth-child(2)");
  await page.waitForFunction(() => location.hash.includes("flame=idle"));
  await page.reload();
  expectFigure((await text(".readout span")).split(" a step")[0], report.idle.steady_ns / report.steps.steady_count);
  assert.equal(await text("#chosen h4"), "Idle: input and output");
  await page.evaluate(() => history.back());
  await page.waitForFunction(() => document.querySelector(".readout b")?.textContent === "GPU busy");

  await page.goto(notebookOf(name));
  const frame = await (await page.waitForSelector("iframe")).contentFrame();
  await frame.waitForSelector("main");
  await frame.$eval(".finding button", (it) => it.click());
  assert.equal(await text("#chosen h4", frame), "Idle: input and output");

  await page.goto(pathToFileURL(`${comparison}.html`).href);
  assert.match(await text(".readout span"), /→ .* a step: −/);
  assert.deepEqual(complaints, []);
} finally {
  await browser.close();
}
