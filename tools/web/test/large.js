// `--format html` on profiles that are too large for a page.

import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { check } from "./browser.js";
import { find, inked, press, tableNames, text } from "./page.js";

const { functions, paths, trace } = JSON.parse(readFileSync("forest.json", "utf8"));
const number = (words) => Number(words.replaceAll(",", ""));

await check({
  "folded paths are counted, and keep their time": (visit) => visit("forest.html", async (page) => {
    const { row, depth, length, self } = await page.evaluate(() => JSON.parse(document.getElementById("view-0").textContent).work.flame);
    const [, folded, widest] = (await text(page, "#chart-note")).match(/([\d,]+) paths of ([\d,]+) or less each are folded/).map(number);
    const drawn = row.filter((each) => each >= 0).length;
    assert.deepEqual([drawn, drawn + folded], [60_000, paths.filter(({ inclusive }) => inclusive > 0).length]);
    assert.equal(widest, paths.map(({ inclusive }) => inclusive).sort((a, b) => b - a)[drawn]);
    assert.equal(self.reduce((sum, ticks) => sum + ticks), length[0]);
    assert.ok(depth.every((level, box) => box === 0 || level <= depth[box - 1] + 1));
    assert.ok(statSync("forest.html").size < 30e6);
  }),

  "the table and the latencies count what is not drawn": (visit) => visit("forest.html", async (page) => {
    const quickest = trace.functions.findLast(({ count }) => count > 1), { self, inclusive, calls } = functions.find(({ id }) => id === quickest.id);
    await page.evaluate((name) => (location.hash = new URLSearchParams({ select: name })), quickest.name);
    const shown = (await text(page, "#details > .figures")).match(/[\d,.]+/g).map(number), each = self / calls;
    assert.deepEqual(shown, [self, inclusive, calls, each < 100 ? Number(each.toPrecision(3)) : Math.round(each)]);
    await page.click("#show-worst");
    assert.ok((await text(page, "#readout")).startsWith(`${quickest.name}, Ran ${quickest.duration.max.toLocaleString("en")},`));
    assert.match(await text(page, "#chart-note"), /calls of .* or less each are not drawn/);
    await find(page, "function1");
    assert.match(await text(page, "#matched"), /^≥/);
  }),

  "250,000 paths make few elements": (visit) => visit("forest.html", async (page) => {
    assert.ok((await inked(page, "#flame")) > 0.3);
    await page.focus("#table");
    await press(page, "End");
    assert.equal((await tableNames(page)).at(-1), await text(page, "#selected"));
    assert.ok((await page.locator("*").count()) < 2000);
  }),

  "a stack 100,000 deep is drawn": (visit) => visit("deep.html", async (page) => {
    await page.click("#timeline-tab");
    await page.locator("#timeline").evaluate((chart) => (chart.scrollTop = chart.scrollHeight));
    assert.ok((await inked(page, "#timeline")) > 0);
  }),
});
