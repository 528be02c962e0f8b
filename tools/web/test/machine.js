// The HTML report of an observed machine: a kernel with three threads, and two programs that one of them runs.

import assert from "node:assert/strict";
import { check, drawn } from "./browser.js";
import { LAPTOP, find, lettering, searchAndSort, shownNames, spilling, text } from "./page.js";

const tabs = (page) => page.locator("#list-tabs button").allTextContents();
const open = (page, tab) => page.click(`#${tab}-tab`).then(() => drawn(page));
const selected = (page) => text(page, "#table [aria-selected=true]");

await check({
  "the first view has no warning, and every table fits a laptop and has names that can be found": (visit) => visit("machine.html", async (page) => {
    assert.deepEqual(await page.locator("main [aria-pressed=true]").allTextContents(), ["Flame graph", "Functions"]);
    assert.deepEqual([await text(page, "#warnings"), await text(page, "#legend")], ["", "kernel wc cat"]);
    assert.match(await text(page, "#tiles"), /Before the kernel 6 /);
    assert.equal((await page.locator("#list-tabs").boundingBox()).height, 29);
    const expected = { "functions": "work wc", "images": "cat", "threads": "logger", "each-thread": "worker, thread", "waits": "lock_a", "latency": "spin kernel", "coverage": "kernel.c" };
    for (const [tab, name] of Object.entries(expected)) {
      await open(page, tab);
      assert.deepEqual(await spilling(page), []);
      assert.ok(await page.locator("#table").evaluate((table) => table.scrollWidth <= table.clientWidth), tab);
      assert.ok((await searchAndSort(page)).some((shown) => shown.includes(name)), tab);
    }
  }, LAPTOP),

  "one image holds in every tab, and in the address": (visit) => visit("machine.html#list=images", async (page) => {
    const all = await tabs(page);
    await find(page, "wc");
    const [self, inclusive] = (await page.locator("#details .figures dd").allTextContents()).map((figure) => Number(figure.replace(",", "")));
    assert.equal(inclusive - self, 5 * 1001);
    await page.getByText("Show only this").click();
    await page.fill("#search", "");
    await page.waitForFunction(() => !location.hash.includes("search"));
    await page.reload();
    assert.match(await text(page, "#tiles"), new RegExp(`Work shown ${inclusive.toLocaleString("en")} `));
    assert.deepEqual([await text(page, "#warnings"), await tabs(page), await shownNames(page)], ["", all, ["kernel", "wc"]]);
    const drawnWords = await lettering(page, () => open(page, "timeline").then(() => open(page, "flame")));
    assert.ok(drawnWords.includes("work") && drawnWords.some((word) => word.startsWith("logger, thread")), drawnWords.join("|"));
    assert.deepEqual(drawnWords.filter((word) => /worker|rare|main|^logger$/.test(word)), []);
    await open(page, "functions");
    assert.deepEqual((await shownNames(page)).sort(), ["entry wc", "spin kernel", "work wc"]);
    await find(page, "spin");
    assert.match(await text(page, "#details"), /Self 5,005 .*Latency ?5 whole calls .* Max 1,001 /);
    assert.doesNotMatch(await text(page, "#details"), /in the whole run/);
    await page.fill("#search", "");
    await open(page, "threads");
    assert.deepEqual(await shownNames(page), ["logger"]);
    for (const [tab, words] of [["waits", /none in or below wc/], ["interrupts-off", /none in or below wc/], ["latency", /not for a thread or an image/], ["coverage", /only for the whole run/]]) {
      assert.match(await open(page, tab).then(() => text(page, "#table-empty")), words);
    }
  }, LAPTOP),

  "one of two threads with one name holds in every tab": (visit) => visit("machine.html#list=each-thread", async (page) => {
    const [busier, other] = (await shownNames(page)).filter((name) => name.startsWith("worker"));
    await find(page, other);
    await page.getByText("Show only this").click();
    await find(page, "spin kernel");
    await open(page, "functions");
    assert.match(await selected(page), /^spin kernel 101,100 .* 100 /);
    await page.fill("#search", "");
    assert.match(await open(page, "waits").then(() => text(page, "#table-body")), /^(?!.*lock_b).*lock_a/);
    const words = await lettering(page, () => open(page, "timeline"));
    assert.ok(words.includes(other) && !words.includes(busier), words.join("|"));
  }, LAPTOP),

  "the longest time with interrupts off shows first which functions ran in it": (visit) => visit("machine.html#list=interrupts-off", async (page) => {
    assert.match(await text(page, "#details section:first-of-type"), /^In the longest ran spin kernel 6,001 hang kernel \d+$/);
  }, LAPTOP),

  "the calls that were timed have a table, and lead to the slowest's path": (visit) => visit("machine.html#list=latency&chart=off-cpu", async (page) => {
    await find(page, "spin");
    assert.match(await selected(page), /^spin kernel 210 21 [\d,]+ [\d,]+ 100,001$/);
    await page.click("#kept-latency summary");
    assert.match(await text(page, "#kept-latency"), /The slowest: worker, thread \d on CPU 0, .*worker kernel rare kernel spin kernel$/);
  }, LAPTOP),

  "a function that never ran is found under its file": (visit) => visit("machine.html", async (page) => {
    await find(page, "unlock");
    assert.match(await text(page, "#details"), /^kernel\.c .* Functions missed 1 .*Never ran unlock, line 33$/);
    assert.match(await text(page, "#table-note"), /^\d\d\.\d% of \d+ lines ran/);
  }, LAPTOP),

  "another unit is named wherever it is counted, and devices have a table": (visit) => visit("devices.html", async (page) => {
    assert.match(await text(page, "#tiles"), /^Total 7 device-accesses Work 7 100.0% Calls /);
    assert.match(await text(page, "#table-note"), /^Figures are device-accesses/);
    assert.match(await selected(page), /^logger kernel 7 100.0% /);
    assert.match(await open(page, "devices").then(() => selected(page)), /^serial at 0x10000000 7$/);
    await page.selectOption("#scope", "Image wc");
    assert.match(await text(page, "#table-empty"), /only for the whole run/);
  }, LAPTOP),

  async "the page says how the run was made and how it ended"(visit) {
    const read = (file) => visit(file, async (page) => {
      await page.press("#show-notes", "Enter");
      return Promise.all(["#facts", "#notes", "#warnings", "#losses"].map((part) => text(page, part)));
    }, LAPTOP);
    const [whole, cut] = [await read("machine.html"), await read("cut.html")];
    assert.match(whole.join("\n"), /the whole run.*\nRun: .*QEMU \d.* virt, 1 CPU.*Flags: .*--latency spin.*End: the end of QEMU.*\n\nLosses None$/);
    assert.match(cut.join("\n"), /--from rare.*\n.*End: cut short.*\nThe run was cut short \(QEMU ended before a call of `logger`\).*\nLosses 1 /);
  },
});
