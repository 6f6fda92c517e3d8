// Opens a notebook's output in Chromium, and checks the report in its frame: `node notebook.mjs BROWSER FILE NAME`

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [executablePath, file, name] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
try {
  const [page, complaints] = [await browser.newPage({ offline: true }), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  await page.goto(pathToFileURL(file).href);
  const [, frame] = page.frames();
  const nameIsShown = () => frame.getByText(name).first().waitFor({ state: "attached" });

  await nameIsShown();
  await frame.locator('a[href^="#"]:visible').last().click();
  await frame.waitForFunction("scrollY > 0");
  assert.equal(await frame.evaluate("location.href"), "about:srcdoc");
  await nameIsShown();
  assert.deepEqual(complaints, []);
  await assert.rejects(frame.evaluate("parent.document.title"), /SecurityError/);
} finally {
  await browser.close();
}
