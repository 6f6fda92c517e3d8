// Opens pages in Chromium and checks them: `node run.mjs NAME[:CHECK,...]...`
//
// Each NAME.html is held against NAME.json and NAME.txt, which are the JSON and the table of the same command.
// It must also raise no error and ask for nothing. The further checks are those of the other files.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import * as address from "./address.mjs";
import * as answer from "./answer.mjs";
import { findBrowser } from "./browsers.mjs";
import * as comparison from "./comparison.mjs";
import * as cuda from "./cuda.mjs";
import * as evidence from "./evidence.mjs";
import { figures } from "./figures.mjs";
import * as imported from "./imported.mjs";
import * as interaction from "./interaction.mjs";
import * as large from "./large.mjs";
import * as limits from "./limits.mjs";
import { marksOf } from "./marks.mjs";
import * as situations from "./situations.mjs";

const CHECKS = {
  ...address,
  ...answer,
  ...comparison,
  ...cuda,
  ...evidence,
  ...imported,
  ...interaction,
  ...large,
  ...limits,
  ...situations,
};

const executablePath = findBrowser("KERNELSCOPE_TEST_CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
try {
  for (const argument of process.argv.slice(2)) {
    const [name, checks] = argument.split(":");
    console.log(`checking ${argument}`);
    const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, offline: true });
    const [own, complaints] = [pathToFileURL(name).href, []];
    const isOwn = (url) => [`${own}.html`, `${own}-notebook.html`].includes(url.split("#")[0]);
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => complaints.push(error.stack));
    page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
    page.on("request", (request) => isOwn(request.url()) || complaints.push(`asked for ${request.url()}`));
    await page.goto(`${own}.html`);
    await page.waitForSelector("main").finally(() => assert.deepEqual(complaints, []));

    const report = JSON.parse(readFileSync(`${name}.json`, "utf8"));
    const [data, table] = [JSON.parse(await page.locator("#data").textContent()), readFileSync(`${name}.txt`, "utf8")];
    const marks = data.marks && marksOf(data);
    for (const check of [
      marks ? figures : comparison.compared,
      ...(checks?.split(",").map((it) => CHECKS[it]) ?? []),
    ]) {
      await check({ page, report, table, data, marks, name, complaints });
      assert.deepEqual(complaints, []);
    }
    await page.close();
  }
} finally {
  await browser.close();
}
