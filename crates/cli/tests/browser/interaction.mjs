// Works the page of `clwork pipeline` by keyboard and by mouse.

import assert from "node:assert/strict";
import { chosen, drawn, expectFigure, inView, listed, press, tabTo, texts } from "./reading.mjs";

function near(value, wanted) {
  assert.ok(Math.abs(value / wanted - 1) < 0.02, `${value} is not near ${wanted}`);
}

export async function keyboard({ page, report }) {
  const scale = report.operations.find((it) => it.name === "scale");
  const names = async () => (await listed(page)).map((it) => it.name);
  const before = await names();
  await tabTo(page, "th button", "Name");
  await press(page, "Enter");
  assert.deepEqual(await names(), [...before].sort());
  await press(page, "Space");
  assert.deepEqual(await names(), [...before].sort().reverse());

  await press(page, "/", ..."FINISH");
  assert.deepEqual(
    await names(),
    report.operations.filter((it) => /finish/i.test(it.name)).map((it) => it.name),
  );
  await press(page, "Control+a", ..."scale");
  assert.deepEqual(await names(), ["scale"]);
  await tabTo(page, "tr.row button");
  await press(page, "Enter");
  await tabTo(page, ".operation .pair > :last-child .chart");
  const durations = [];
  for (let launch = 0; launch < scale.count; launch++) {
    await press(page, "ArrowRight");
    durations.push((await texts(page, ".operation figcaption"))[1].split(": ")[1]);
  }
  assert.ok(durations.includes((await listed(page))[0].max_ns), `${durations}`);

  await press(page, "Shift+Tab", "Shift+Tab", "Enter");
  const longest = await chosen(page);
  assert.deepEqual([longest.title, longest.On], ["scale", "Queue 1"]);
  expectFigure(longest.Duration, scale.max_ns);
  await press(page, "l");
  const call = await chosen(page);
  assert.deepEqual(
    [call.Call, call.On, call["Call to start"]],
    ["clEnqueueNDRangeKernel", longest["Called from"], longest["Call to start"]],
  );
  await press(page, "l");
  assert.deepEqual(await chosen(page), longest);
  await press(page, "ArrowRight");
  assert.equal((await chosen(page)).title, "clEnqueueCopyBuffer");
  await press(page, "ArrowLeft", "f");
  const fitted = await inView(page);
  near(fitted.length, 3 * scale.max_ns);
  await press(page, "w", "a");
  const moved = await inView(page);
  near(moved.length, fitted.length / 2);
  near(fitted.from + fitted.length / 4 - moved.from, moved.length / 5);
  await press(page, "ArrowUp");
  assert.match((await chosen(page)).On, /^Thread/);
  await press(page, "0", "Escape");
  near((await inView(page)).length, report.wall_ns);
  assert.equal((await chosen(page)).title, undefined);
}

export async function mouse({ page, report }) {
  await page.getByRole("button", { name: "Show on the timeline" }).click();
  await press(page, "f", "Escape");
  const { x, y, width } = await page.locator(".scroller canvas").boundingBox();
  const [plot, fitted] = [width - 168, await inView(page)];
  // Below the overview and the ruler come any steps, a heading, the thread, a heading and the queue.
  const [middle, ruler, queue] = [x + 168 + plot / 2, y + 38, y + 50 + (report.steps ? 4.5 : 3.5) * 24];
  await page.mouse.move(middle, queue);
  assert.deepEqual(await texts(page, ".tooltip h4"), ["scale"]);
  await page.mouse.click(middle, queue);
  expectFigure((await chosen(page)).Duration, report.operations.find((it) => it.name === "scale").max_ns);

  const drag = async (height, pixels) => {
    await page.mouse.move(middle, height);
    await page.mouse.down();
    await page.mouse.move(middle + pixels, height, { steps: 3 });
    await page.mouse.up();
    return inView(page);
  };
  near(fitted.from - (await drag(queue, plot / 4)).from, fitted.length / 4);
  const brushed = await drag(ruler, plot / 4);
  near(brushed.length, fitted.length / 4);
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
  await page.waitForFunction(
    (span) => document.querySelector(".scroller").dataset.span !== span,
    `${brushed.from} ${brushed.to}`,
  );
  assert.ok((await inView(page)).length < 0.9 * brushed.length);
}

export async function themes({ page }) {
  const lightness = async () => {
    await drawn(page);
    return page.evaluate(() => {
      const background = Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)[0]);
      const [red] = document.querySelector(".scroller canvas").getContext("2d").getImageData(1, 1, 1, 1).data;
      return [background > 128, red > 128];
    });
  };
  assert.deepEqual(await lightness(), [true, true]);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.getByRole("button", { name: "Light theme" }).focus();
  assert.deepEqual(await lightness(), [false, false]);
  await press(page, "Enter");
  assert.deepEqual(await lightness(), [true, true]);
}

export async function phone({ page }) {
  await page.setViewportSize({ width: 390, height: 800 });
  await drawn(page);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
}
