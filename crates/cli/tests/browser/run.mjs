// Opens reports in Chromium and checks them: `node run.mjs NAME[:CHECK,...]...`
//
// Each NAME.html is held against NAME.json, which is `report --format json` with the same options.
// It must also raise no error and ask for nothing. The further checks are those of the other files.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import * as cuda from "./cuda.mjs";
import { figures } from "./figures.mjs";
import * as interaction from "./interaction.mjs";
import * as situations from "./situations.mjs";

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const paths = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((it) => join(it, name)),
  );
  return (
    process.env.KERNELSCOPE_TEST_CHROMIUM ??
    paths.find(existsSync) ??
    assert.fail("Chromium is not installed: run scripts/test")
  );
}

const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
try {
  for (const argument of process.argv.slice(2)) {
    const [name, checks] = argument.split(":");
    console.log(`checking ${argument}`);
    const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, offline: true });
    const [address, complaints] = [pathToFileURL(`${name}.html`).href, []];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => complaints.push(error.stack));
    page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
    page.on("request", (request) => request.url() === address || complaints.push(`asked for ${request.url()}`));
    await page.goto(address);
    assert.deepEqual(complaints, []);

    const report = JSON.parse(readFileSync(`${name}.json`, "utf8"));
    const data = JSON.parse(await page.locator("#data").textContent());
    for (const check of [
      figures,
      ...(checks?.split(",").map((it) => interaction[it] ?? situations[it] ?? cuda[it]) ?? []),
    ]) {
      await check({ page, report, data, name, complaints });
      assert.deepEqual(complaints, []);
    }
    await page.close();
  }
} finally {
  await browser.close();
}
