// A whole trace of the reference kernel, as speedscope and the HTML report show it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { check } from "./browser.js";
import { LAPTOP, find, searchAndSort, shownNames, text } from "./page.js";
import { checkWithSpeedscope, readWithSpeedscope } from "./speedscope.js";

const { functions, trace } = JSON.parse(readFileSync("kernel.json", "utf8"));

/** Adds up `value` by name. */
function totals(rows, value) {
  return rows.reduce((sums, row) => sums.set(row.name, (sums.get(row.name) ?? 0) + value(row)), new Map());
}

await check({
  async "every name in every table is found and sorted as it is shown"(visit) {
    const tables = [["kernel", "functions", 50], ...["threads", "waits", "interrupts-off", "locks", "stacks"].map((list) => ["spans", list, 1])];
    for (const [file, list, least] of tables) {
      await visit(`${file}.html#list=${list}&height=15`, async (page) => assert.ok((await searchAndSort(page)).length >= least, list));
    }
  },

  "the timeline's longest spans are the tables'": (visit) => visit("spans.html#list=locks", async (page) => {
    const longest = async (what, column) => {
      await page.getByText(`trace's longest ${what}`).click();
      const table = await page.locator("#details .figures div", { hasText: column }).locator("dd").textContent();
      assert.equal((await text(page, "#readout")).match(/Lasted (.*), At/)[1], table, what);
    };
    const locks = await shownNames(page);
    assert.ok(locks.length >= 3);
    for (const lock of locks) await find(page, lock).then(() => longest("hold", "Longest hold"));
    await page.click("#zoom-reset").then(() => page.click("#interrupts-off-tab"));
    await longest("time off", "Longest");
  }, LAPTOP),

  "a sampled profile names all of its time, and a cycle has in the panel what it has in the chart": (visit) => visit("sampled.html", async (page) => {
    const shares = (await text(page, "#tiles")).match(/[\d.]+%/g).map(parseFloat);
    assert.ok(Math.abs(shares.reduce((sum, share) => sum + share) - 100) < 0.2, String(shares));
    const { rows } = await page.evaluate(() => JSON.parse(document.getElementById("report").textContent));
    const { flame, functions } = await page.evaluate(() => JSON.parse(document.getElementById("view-0").textContent).work);
    const cycle = rows.name.indexOf("<cycle>"), drawn = flame.inclusive.filter((_, box) => flame.row[box] === cycle).reduce((sum, ticks) => sum + ticks);
    assert.equal(functions.inclusive[functions.row.indexOf(cycle)], drawn);
    await find(page, "<cycle>");
    assert.match(await text(page, "#details"), /Inclusive, est\. [1-9].*Callers ?[1-9].*Callees ?[1-9]/);
  }),

  "the histogram of a vector holds every interrupt": (visit) => visit("kernel.html", async (page) => {
    await page.fill("#search", "interrupt 32");
    await page.keyboard.press("Enter");
    const bars = await page.locator(".bars div").evaluateAll((all) => all.map((bar) => Number(bar.dataset.calls)));
    assert.equal(bars.reduce((sum, calls) => sum + calls), trace.functions.find(({ name }) => name === "interrupt 32").count);
    await page.click("#show-worst");
    assert.match(await page.locator("#readout").textContent(), /^interrupt 32, Ran /);
  }),
});

await checkWithSpeedscope({
  async "speedscope finds the profile's self times"(visit) {
    const calls = (await readWithSpeedscope(visit, "kernel.chrome")).flatMap((track) => track.calls);
    const found = totals(calls, (call) => call.self);
    const recorded = totals(functions.filter(({ kind }) => kind === "function" || kind === "mark"), (row) => row.self);
    assert.ok(recorded.size > 50);
    assert.deepEqual([...recorded].filter(([name, self]) => self !== (found.get(name) ?? 0)).map(([name, self]) => [name, self, found.get(name)]), []);
  },
});
