// Reads the page as a person would, without any of its own code.

import assert from "node:assert/strict";

const UNITS = { "": 1, ns: 1, µs: 1e3, ms: 1e6, s: 1e9, B: 1, kB: 1e3, MB: 1e6, GB: 1e9, "GB/s": 1, "%": 0.01 };

/** Expects `text` to be `value` to its last digit, marked if it is an estimate and no bound, and a dash if it is absent. */
export function expectFigure(text, value, estimated = false) {
  if (value === null) return assert.equal(text, "–");
  const [, mark, below, digits, decimals = "", unit] =
    /^(~?)(<?)([\d,]+(?:\.(\d+))?) ?(\S*)$/.exec(text) ?? assert.fail(`no figure: ${text}`);
  const [shown, step] = [Number(digits.replaceAll(",", "")) * UNITS[unit], UNITS[unit] / 10 ** decimals.length];
  assert.ok(below ? value > 0 && value < shown : Math.abs(shown - value) <= 0.501 * step, `${text} is not ${value}`);
  assert.equal(mark === "~", estimated && !below, `whether ${text} is an estimate`);
}

/** Expects a terminal's text to have a sentence, wherever its lines break. */
export function expectSaid(table, sentence) {
  assert.ok(table.replace(/\s/g, "").includes(sentence.replace(/\s/g, "")), `${sentence} is not in\n${table}`);
}

export function texts(page, selector) {
  return page.locator(selector).allTextContents();
}

/** The text of each cell of each row. */
export function cells(page, rows) {
  return page.locator(rows).evaluateAll((all) => all.map((row) => [...row.children].map((it) => it.textContent)));
}

/** The rows of the table of operations, by the report's keys. */
export function listed(page) {
  return page.locator("tr.row").evaluateAll((rows) =>
    rows.map((row) => ({
      ...Object.fromEntries([...row.querySelectorAll("[data-key]")].map((it) => [it.dataset.key, it.textContent])),
      name: row.querySelector("button").title,
    })),
  );
}

/** Waits until the timeline has drawn what was just done. */
export function drawn(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  await drawn(page);
}

/** The times at the timeline's two edges. */
export async function inView(page) {
  await drawn(page);
  const [from, to] = (await page.locator(".scroller").getAttribute("data-span")).split(" ").map(Number);
  return { from, to, length: to - from };
}

/** What the panel below the timeline says. */
export async function chosen(page) {
  await drawn(page);
  return {
    title: (await texts(page, "#chosen h4"))[0],
    ...Object.fromEntries(await cells(page, "#chosen .facts div")),
  };
}

export function sum(items, of = (it) => it) {
  return items.reduce((total, it) => total + of(it), 0);
}

/** The rows in the page's data. */
export function packedRows({ rows, forms }) {
  return rows.map(([form, ...values]) => ({
    ...forms[form][0],
    ...Object.fromEntries(forms[form][1].map((key, at) => [key, values[at]])),
  }));
}

/** Presses Tab until the focus is on such an element. */
export async function tabTo(page, selector, text = "") {
  const isThere = ([wanted, start]) =>
    document.activeElement.matches(wanted) && document.activeElement.textContent.startsWith(start);
  for (let presses = 0; !(await page.evaluate(isThere, [selector, text])); presses++) {
    assert.ok(presses < 150, `Tab never reaches ${selector}`);
    await page.keyboard.press("Tab");
  }
}

/** Clicks the first button of this name. */
export async function click(page, name, within = "body") {
  await page.locator(within).getByRole("button", { name }).first().click();
  await drawn(page);
}
