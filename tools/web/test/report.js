// `--format html`, and the numbers and doubts that it shows.

import assert from "node:assert/strict";
import { HOSTILE, check } from "./browser.js";
import { find, inked, press, tableNames, text, titles, zoomOf } from "./page.js";

await check({
  "the overhead is in sight, and a CPU can be chosen": (visit) => visit("server.html", async (page) => {
    assert.equal(await text(page, "#elapsed"), "Elapsed 61,780 instructions over 2 CPUs");
    assert.equal(await text(page, "#overhead"), "Profiler overhead 12,310 19.9%");
    assert.equal(await text(page, "#losses"), "Losses None");
    await page.selectOption("#scope", "CPU 1");
    assert.deepEqual(await tableNames(page), ["idle", "net::send", "app::flush"]);
    assert.equal(await text(page, "#idle"), "Idle 8,000 66.2%");
  }),

  "losses are in sight": (visit) => visit("lossy.html", async (page) => {
    assert.equal(await text(page, "#losses"), "Losses 3 and 4 events not in the trace");
    assert.match(await text(page, "#warnings"), /resynchronised 3 times/);
  }),

  "a trace that lost events is no green None": (visit) => visit("wrapped.html", async (page) => {
    assert.equal(await text(page, "#losses"), "Losses 4 events not in the trace");
    assert.notEqual(await page.getAttribute("#losses", "class"), "good");
  }),

  async "-F and -E keep the run's overhead, and say how much they leave out"(visit) {
    for (const [file, shown, leftOut] of [["focused.html", "35,800", "5,670"], ["excluded.html", "5,670", "35,800"]]) {
      const tiles = await visit(file, (page) => text(page, "#tiles"));
      assert.match(tiles, new RegExp(`^Elapsed 61,780 .*Work shown ${shown} .*Left out by flags ${leftOut} .*Idle 8,000 .*overhead 12,310 `));
    }
  },

  "the flame graph, the table and the side panel agree, and idle time is no work": (visit) => visit("server.html", async (page) => {
    await page.focus("#flame");
    await press(page, "ArrowDown", "ArrowDown", "ArrowDown");
    assert.equal(await text(page, "#readout"), "app::handle, Inclusive 35,800, Share 86.3%, Self 4,000, Calls 200");
    assert.match(await text(page, "#table [aria-selected=true]"), /^app::handle 4,000 9.6% 35,800 86.3% 200 /);
    assert.equal(await text(page, "#details > .figures"), "Self 4,000 Inclusive 35,800 Calls 200 Self/call 20");
    await find(page, "idle");
    assert.match(await text(page, "#table [aria-selected=true]"), /^idle 8,000 8,000 1 /);
  }),

  "doubts are marked, no time is negative, and idle calls are no work": (visit) => visit("doubtful.html", async (page) => {
    assert.equal(await text(page, "#uncertainty"), "Uncertainty 8");
    assert.doesNotMatch(await text(page, "main"), /[-−]\d/);
    assert.match(await text(page, "#table-body"), /jumps \?\d+ /);
    await find(page, "halt");
    const [share] = (await text(page, "#table-body")).match(/[\d.]+%/);
    assert.ok(parseFloat(share) <= 10 && share === (await text(page, "#matched")), share);
    assert.match(await text(page, "#details"), /5,000 of that is no work/);
  }),

  "an interrupt and its handler are each other's caller and callee": (visit) => visit("server.html", async (page) => {
    await find(page, "interrupt 32");
    assert.deepEqual(await titles(page, "#callees"), ["app::tick"]);
    await page.dblclick("#callees button");
    assert.equal(await text(page, "#selected"), "app::tick");
    assert.deepEqual(await titles(page, "#callers"), ["interrupt 32"]);
  }),

  "what a bare gmon.out cannot tell is not shown as zero": (visit) => visit("bare.html", async (page) => {
    assert.equal(await text(page, "#overhead"), "Profiler overhead Not known");
    assert.match(await text(page, "#table-head"), /Inclusive, est\./);
    assert.match(await text(page, "#warnings"), /estimate/);
    await page.focus("#flame");
    await press(page, "ArrowDown", "ArrowDown", "ArrowDown");
    assert.match(await text(page, "#readout"), /Inclusive, est\. .*Share, est\. .*Self, est\. .*Calls, est\. /);
    assert.match(await text(page, "#details"), /Inclusive, est\..*with estimated times/);
  }),

  "the table sorts, and a line shows its callers and callees": (visit) => visit("server.html", async (page) => {
    assert.equal((await tableNames(page))[0], "json::parse");
    await page.getByRole("button", { name: "Inclusive" }).click();
    assert.deepEqual((await tableNames(page)).slice(0, 2), ["app::serve", "app::handle"]);
    await page.getByRole("button", { name: "Inclusive" }).click();
    assert.equal((await tableNames(page)).at(-1), "app::serve");
    await page.click("#table-body [title='net::send']");
    assert.equal(await text(page, "#callers"), "Callers2 app::handle 200 calls 6,000 66.7% app::flush 1 call 3,000 33.3%");
    await page.click("#callers [title='app::handle']");
    assert.deepEqual(await titles(page, "#callees"), ["json::parse", "net::send"]);
  }),

  "the flame graph zooms and is searched": (visit) => visit("server.html", async (page) => {
    const whole = await inked(page, "#flame"), { x, y } = await page.locator("#flame canvas").boundingBox();
    await page.fill("#search", "send");
    assert.equal(await text(page, "#matched"), "21.7%");
    assert.deepEqual(await tableNames(page), ["net::send"]);
    const found = await inked(page, "#flame");
    assert.ok(found > 0 && found < whole / 4, `${found} of ${whole}`);
    await page.mouse.click(x + 10, y + 6 + 3.5 * 19);
    assert.equal(await zoomOf(page, "#flame"), Number((41470 / 25800).toFixed(2)));
    assert.match(await text(page, "#readout"), /^json::parse, Inclusive 25,800/);
    await page.click("#zoom-reset");
    assert.equal(await zoomOf(page, "#flame"), 1);
  }),

  "the histogram holds every call, and leads to the slowest on the timeline": (visit) => visit("server.html", async (page) => {
    assert.equal(await text(page, "#latency .figures"), "Min 100 Median 105 p99 109 Max 5,000");
    const bars = await page.locator(".bars div").evaluateAll((all) => all.map((bar) => Number(bar.dataset.calls)));
    assert.deepEqual([bars.reduce((sum, calls) => sum + calls), bars.at(-1), bars.at(-2)], [200, 1, 0]);
    await page.click("#show-worst");
    assert.equal(await text(page, "#readout"), "json::parse, Ran 5,000, At 24,460, CPU 0");
    const zoom = await zoomOf(page, "#timeline");
    assert.ok(zoom > 5 && (await inked(page, "#timeline")) > 0.1);
    await page.hover("#timeline canvas");
    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -160);
    await page.waitForFunction((before) => document.querySelector("#timeline").dataset.zoom > 1.9 * before, zoom);
  }),

  "the keyboard reaches everything": (visit) => visit("server.html", async (page) => {
    const reached = [];
    for (let stop = 0; stop < 32; stop++) reached.push(await press(page, "Tab").then(() => page.evaluate(() => document.activeElement.id)));
    for (const id of ["search", "scope", "theme", "timeline-tab", "zoom-in", "flame", "divider", "table", "details", "show-worst"]) assert.ok(reached.includes(id), id);
    await page.focus("#flame");
    await press(page, "ArrowDown", "ArrowDown", "ArrowRight", "Enter");
    assert.equal(await text(page, "#selected"), "app::flush");
    assert.equal(await zoomOf(page, "#flame"), Number((41470 / 4000).toFixed(2)));
    await press(page, "Escape", "/", "a", "p", "p", "Enter", "ArrowDown");
    assert.equal(await zoomOf(page, "#flame"), 1);
    assert.equal(await text(page, "#selected"), "app::tick");
  }),

  "the theme follows the system's until it is switched": (visit) => visit("server.html", async (page) => {
    const isDark = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
    // Only Chromium lets a test choose the system's.
    const preferred = await page.evaluate(() => matchMedia("(prefers-color-scheme: dark)").matches);
    assert.equal(await isDark(), preferred);
    await page.click("#theme");
    assert.equal(await isDark(), !preferred);
  }, { colorScheme: "dark" }),

  "nothing spills over a narrow screen": (visit) => visit("server.html", async (page) => {
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 400);
  }, { viewport: { width: 400, height: 800 } }),

  "names stay text": (visit) => visit("hostile.html", async (page) => {
    const names = await tableNames(page);
    assert.deepEqual(new Set(names), new Set([...HOSTILE, "bell\\u{7}\\u{1b}[31m\uffff", "f", "f:two\\nlines\\u{0}"]));
    await page.focus("#table");
    for (const name of names) {
      assert.equal(await page.locator("#selected").textContent(), name);
      await press(page, "ArrowDown");
    }
    assert.deepEqual(await page.evaluate(() => [window.pwned, document.images.length]), [undefined, 0]);
  }),

  "a profile with no time and no trace says so": (visit) => visit("empty.html", async (page) => {
    assert.match(await text(page, "#chart-empty"), /^No work was recorded/);
    await page.click("#timeline-tab");
    assert.match(await text(page, "#chart-empty"), /has no trace.*--trace/);
    assert.match(await text(page, "#warnings"), /No time was recorded/);
    assert.doesNotMatch(await text(page, "body"), /NaN|Infinity|undefined|∞/);
  }),
});
