// The view is in the address, and the page works where it has no address.

import assert from "node:assert/strict";
import { notebookOf } from "./browsers.mjs";
import { chosen, click, drawn, inView, listed, press, texts } from "./reading.mjs";

async function viewOf(page) {
  const { from, to } = await inView(page);
  return {
    time: [from, to].map(Math.round),
    chosen: await chosen(page),
    highlight: await page.getByRole("button", { name: "Stop highlighting" }).allTextContents(),
    theme: await texts(page, "#theme"),
    rows: (await listed(page)).map((it) => it.name),
    opened: await texts(page, ".full-name"),
    pressed: await texts(page, "[aria-pressed=true]"),
    zoomed: await texts(page, ".flame .above"),
    searches: await page.locator("input").evaluateAll((all) => all.map((it) => it.value)),
  };
}

async function reopen(page, address) {
  await page.goto("about:blank");
  await page.goto(address);
  await page.waitForSelector("main");
}

export async function address({ page }) {
  const bare = page.url().split("#")[0];
  await reopen(page, bare);
  const views = [await viewOf(page)];
  for (const act of [
    () => click(page, "Dark theme"),
    () => click(page, "Show the evidence"),
    () => click(page, "Zoom in"),
    () => click(page, "GPU idle", "#flame"),
    () => page.locator(".flame button").nth(2).click(),
    () => click(page, "Count", "#operations"),
    () => page.locator("tr.row").nth(1).click(),
  ]) {
    await act();
    views.push(await viewOf(page));
    assert.notDeepEqual(views.at(-1), views.at(-2));
  }
  await press(page, "/", ..."bn_");
  await page.waitForURL(/q=bn_/);
  const [last, address] = [await viewOf(page), page.url()];
  await page.reload();
  await page.waitForSelector("main");
  assert.deepEqual(await viewOf(page), last);
  assert.ok(Math.abs((await page.locator("#operations").boundingBox()).y) < 900, "the section is not on the screen");

  // Typing shares the last click's entry if it came soon enough.
  while (new URL(page.url()).hash.includes("open=")) await page.goBack();
  for (const view of views.slice(1, -1).reverse()) {
    assert.deepEqual(await viewOf(page), view);
    await page.goBack();
  }
  assert.deepEqual(await viewOf(page), views[0]);
  await reopen(page, address);
  assert.deepEqual(await viewOf(page), last);

  const wrong =
    "time=x_1&select=2.m99999999&highlight=row:-1&theme=%3Cb%3E&zoom=99.x&open=1e9&sort=?&flame=&group=no&y=x";
  await reopen(page, `${bare}#${wrong}`);
  assert.deepEqual(await viewOf(page), views[0]);
}

export async function notebook({ page, name }) {
  const [own, outer] = [page.url(), notebookOf(name)];
  await page.goto(outer);
  const frame = await (await page.waitForSelector("iframe")).contentFrame();
  await click(frame, "Show the evidence");
  const before = await inView(frame);
  await page.keyboard.press("w");
  assert.ok((await inView(frame)).length < 0.6 * before.length);
  await frame.getByRole("link", { name: "Flame graph" }).click();
  await click(frame, "GPU idle", "#flame");
  await click(frame, "Dark theme");
  await drawn(frame);
  assert.deepEqual([await texts(frame, ".readout b"), await texts(frame, "#theme")], [["GPU idle"], ["Light theme"]]);
  assert.deepEqual([page.url(), await frame.evaluate(() => location.href)], [outer, "about:srcdoc"]);
  await reopen(page, own);
}

/** A link far down the page leads to the timeline, and Back leads to the link. */
export async function backToThePlace({ page }) {
  await reopen(page, page.url().split("#")[0]);
  const link = page.locator("#lines tbody button").first();
  await link.scrollIntoViewIfNeeded();
  await drawn(page);
  const { y } = await link.boundingBox();
  await link.click();
  await page.waitForURL(/highlight=/);
  assert.ok((await link.boundingBox()).y > 900);
  await page.goBack();
  await drawn(page);
  assert.ok(Math.abs((await link.boundingBox()).y - y) < 2);
}
