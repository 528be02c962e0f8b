// `--format svg`, as Chromium draws it.

import assert from "node:assert/strict";
import { HOSTILE, check } from "./browser.js";

const WIDTH = 1176;

/** For each graph, its boxes. */
function graphs(page) {
  return page.evaluate(() => [...document.querySelectorAll(".graph")].map((graph) => [...graph.children].map((frame) => {
    const [title, rect, text] = frame.children, [name, figures] = title.textContent.split("\n");
    const [red, , blue] = getComputedStyle(rect).fill.match(/\d+/g).map(Number), { x, y, width } = rect.getBBox();
    return { name, figures, x, y, width, warmth: red - blue, label: text.getBBox().width, faint: frame.classList.contains("faint") };
  })));
}

const find = (boxes, name) => boxes.find((box) => box.name === name);
const box = (page, name) => page.locator(`[data-label="${name}"] rect`);
const words = (page) => page.evaluate(() => [...document.querySelectorAll(".note")].map((line) => line.textContent).join(""));
const near = (value, expected) => assert.ok(Math.abs(value - expected) < 0.01, `${value} is not ${expected}`);

await check({
  "widths are inclusive times, and zoom and search work": (visit) => visit("server.svg", async (page) => {
    let [boxes] = await graphs(page);
    near(find(boxes, "json::parse").width, (WIDTH * 25800) / 41470);
    assert.equal(find(boxes, "json::parse").figures, "25,800 instructions (62.21%), self 25,800 instructions, calls 200");
    assert.ok(boxes.every(({ label, width }) => label <= width));
    const flush = find(boxes, "app::flush");
    await box(page, "app::flush").dblclick();
    page.once("dialog", (dialog) => dialog.accept("SEND"));
    await page.keyboard.press("/");
    [boxes] = await graphs(page);
    near(find(boxes, "app::flush").width, WIDTH);
    assert.deepEqual(boxes.filter(({ faint }) => !faint).map(({ name }) => name), ["net::send", "net::send"]);
    await page.keyboard.press("Escape");
    near(find((await graphs(page))[0], "app::flush").width, flush.width);
  }),

  "each box stands on another, and those left out are counted": (visit) => visit("forest.svg", async (page) => {
    const [boxes] = await graphs(page), below = new Map();
    for (const box of boxes) {
      const parent = below.get(box.y + 18);
      assert.ok(parent ? parent.x <= box.x + 0.01 && box.x + box.width <= parent.x + parent.width + 0.01 : box.y === boxes[0].y);
      below.set(box.y, box);
    }
    const narrow = await page.evaluate(() => document.documentElement.textContent.match(/too narrow to draw: ([\d,]+)\./)[1].replaceAll(",", ""));
    assert.equal(boxes.length + Number(narrow), 19_999);
  }),

  "the sheet is as wide as the window": (visit) => visit("server.svg", async (page) => {
    const { x, width } = await page.locator(".graph").boundingBox();
    assert.ok(x + width <= 700 && width > 660, `${x} + ${width}`);
  }, { viewport: { width: 700, height: 500 } }),

  "estimates are marked": (visit) => visit("bare.svg", async (page) => {
    const [boxes] = await graphs(page);
    assert.ok(boxes.length > 3 && boxes.every(({ figures }) => figures.endsWith("all estimated")));
  }),

  "a narrowed graph states the run's overhead": (visit) => visit("focused.svg", async (page) => {
    assert.match(await words(page), /^35,800 instructions of work.*5,670 instructions of other work.*12,310 instructions of profiler overhead/);
  }),

  "time off the CPU is drawn by path, with the wait for a CPU apart": (visit) => visit("off-cpu.svg", async (page) => {
    const [boxes] = await graphs(page);
    near(find(boxes, "sched::sleep").width, (WIDTH * 1700) / 1780);
    near(find(boxes, "<waiting for a CPU>").width, (WIDTH * 500) / 1780);
    assert.equal(find(boxes, "<waiting for a CPU>").y, find(boxes, "sched::sleep").y - 18);
    assert.match(find(boxes, "disk::read").figures, /here 0 instructions, waits 1$/);
  }),

  "a zoomed diff keeps both runs to one scale": (visit) => visit("diff.svg", async (page) => {
    const widths = async (name) => (await graphs(page)).map((boxes) => Math.round(find(boxes, name)?.width ?? 0));
    for (const run of [0, 1]) {
      await box(page, "grew").nth(run).click();
      assert.deepEqual([await widths("grew"), await widths("same")], [[WIDTH / 2, WIDTH], [0, 0]]);
      await page.keyboard.press("Escape");
    }
    await box(page, "went").click();
    assert.deepEqual([await widths("went"), await widths("main")], [[WIDTH, 0], [WIDTH, 0]]);
  }),

  "names stay text": (visit) => visit("hostile.svg", async (page) => {
    const names = (await graphs(page))[0].map(({ name }) => name);
    assert.deepEqual(new Set(names), new Set([...HOSTILE, "bell\\u{7}\\u{1b}[31m\ufffd", "f", "f:two\\nlines\\u{0}"]));
    assert.equal(await page.evaluate(() => window.pwned), undefined);
  }),

  "a diff draws both runs to one scale, red for more and blue for less": (visit) => visit("diff.svg", async (page) => {
    const [before, after] = await graphs(page), same = find(after, "same").warmth;
    near(find(before, "main").width, WIDTH);
    near(find(after, "main").width, WIDTH / 2);
    assert.ok(find(after, "grew").warmth > find(after, "came").warmth && find(after, "came").warmth > same);
    assert.ok(find(after, "shrank").warmth < find(before, "went").warmth && find(before, "went").warmth < same);
    assert.equal(find(before, "went").figures, "300 instructions before, not there after, self -300 instructions");
    assert.equal(find(after, "grew").figures, "100 instructions before, 200 instructions after, self +100 instructions");
  }),
});
