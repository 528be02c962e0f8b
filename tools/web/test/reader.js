// `--format html`, as a reader moves about in it.

import assert from "node:assert/strict";
import { check, drawn } from "./browser.js";
import { find, lettering, painted, press, tableNames, text, titles, zoomOf } from "./page.js";

/** The colours of the selected function's boxes, and of the outline in the dark theme. */
const CHOSEN = [0x43, 0x53, 0xd9], OUTLINE = [0xff, 0xe1, 0x4d];

const headings = (words) => words.filter((word) => /^[▸▾]/.test(word)).map((word) => word.slice(2));
const window = (width, height) => ({ viewport: { width, height } });

/** The elements, of those that hold figures or a label, whose contents are wider than they or overlap the next. */
function spilling(page) {
  return page.evaluate(() => [...document.querySelectorAll("[role=gridcell]:not(:first-child), [role=columnheader], button, dd, .arcs button > :not(.name)")]
    .filter((each) => {
      const range = new Range(), own = each.getBoundingClientRect();
      range.selectNodeContents(each);
      const contents = range.getBoundingClientRect();
      return own.width > 0 && !each.querySelector(".name") && (contents.width > own.width + 1 || contents.height > own.height + 2);
    })
    .map((each) => each.textContent));
}

await check({
  "the timeline names each thread's CPUs, and the menu narrows it": (visit) => visit("unix.html", async (page) => {
    await page.click("#expand");
    const all = await lettering(page, () => page.click("#timeline-tab"));
    assert.ok(headings(all).includes("worker, thread 2 · CPUs 0, 2") && headings(all).includes("shell, thread 1 · CPU 0"), all.join("|"));
    assert.ok(["CPU 0", "CPU 2", "off the CPU"].every((word) => all.includes(word)), all.join("|"));
    assert.match(await text(page, "#chart-note"), /pale while it is off the CPU/);
    const one = await lettering(page, () => page.selectOption("#cpu", "CPU 2"));
    assert.ok(!one.includes("CPU 0") && one.includes("CPU 2") && one.includes("off CPU 2"), one.join("|"));
    assert.deepEqual(headings(one).filter((name) => /shell|logger|thread 4|CPU 0 /.test(name)), []);
    assert.ok(headings(one).includes("CPU 2 interrupts off"));
  }),

  "the slowest call is found on whichever CPU it ran": (visit) => visit("unix.html", async (page) => {
    await page.selectOption("#cpu", "CPU 3");
    await find(page, "worker::run");
    await page.click("#show-worst");
    assert.match(await text(page, "#spoken"), /^worker::run, Ran 4,805, .*CPU 2$/);
    assert.equal(await page.inputValue("#cpu"), "All CPUs");
  }),

  "Back and a reload bring back the same view": (visit) => visit("unix.html", async (page) => {
    const seen = async () => [await page.inputValue("#cpu"), await page.inputValue("#search"), await text(page, "#tiles"), await text(page, "#lists")];
    await page.fill("#search", "push");
    await page.click("#locks-tab");
    await page.selectOption("#cpu", "CPU 2");
    const before = await seen();
    assert.match(before[2], /Work 4,955 /);
    await page.goto("about:blank");
    await page.goBack();
    assert.deepEqual(await seen(), before);
    await page.reload();
    assert.deepEqual(await seen(), before);
  }),

  "an address that names nothing shows the whole profile": (visit) => visit("unix.html", async (page) => {
    await page.goto(`${page.url().split("#")[0]}#cpu=9&chart=toString&list=%zz&select=nobody`);
    await page.reload();
    assert.equal(await page.inputValue("#cpu"), "All CPUs");
    assert.equal((await tableNames(page))[0], "idle");
  }),

  "Esc anywhere, or Reset, shows everything again": (visit) => visit("unix.html", async (page) => {
    const first = await tableNames(page);
    for (const focus of ["#search", "#table", "#details", "#flame", null]) {
      await page.fill("#search", "worker");
      await page.click("#zoom-in");
      await page.getByRole("button", { name: "Calls" }).click();
      assert.deepEqual([await zoomOf(page, "#flame"), (await tableNames(page)).length], [2, 2]);
      await (focus ? page.press(focus, "Escape") : page.click("#zoom-reset"));
      assert.deepEqual([await page.inputValue("#search"), await zoomOf(page, "#flame"), await tableNames(page)], ["", 1, first]);
    }
  }),

  "a search with no match says so": (visit) => visit("unix.html", async (page) => {
    await page.fill("#search", "no such");
    assert.match(await text(page, "#table-empty"), /^Nothing here matches “no such”/);
    await press(page, "Enter", "Escape");
    assert.equal((await tableNames(page))[0], "idle");
  }),

  "a double click on a folded track zooms to the call under it": (visit) => visit("crowded.html", async (page) => {
    await page.click("#timeline-tab");
    await page.evaluate(() => (location.hash = "chart=timeline&select=level8"));
    const { top, left } = await painted(page, "#timeline", CHOSEN), { x, y } = await page.locator("#timeline canvas").boundingBox();
    await page.mouse.dblclick(x + left + 8, y + top + 1);
    assert.match(await text(page, "#spoken"), /^level8, Ran 1,300,000,039,/);
    assert.ok((await zoomOf(page, "#timeline")) > 10);
  }),

  "the slowest call is outlined in the dark, clear of the edges": (visit) => visit("crowded.html", async (page) => {
    await page.click("#show-worst");
    const { count, top, bottom, height } = await painted(page, "#timeline", OUTLINE);
    assert.ok(count > 1000 && top > 40 && bottom < height - 40, `${count} pixels, from ${top} to ${bottom} of ${height}`);
  }, { colorScheme: "dark" }),

  "a chart of many tracks can grow": (visit) => visit("crowded.html", async (page) => {
    await page.click("#timeline-tab");
    const height = () => drawn(page).then(() => page.locator("#timeline canvas").boundingBox()).then((box) => box.height);
    const first = await height(), { x, y } = await page.locator("#divider").boundingBox();
    await page.mouse.move(x + 50, y + 5);
    await page.mouse.down();
    await page.mouse.move(x + 50, y + 155);
    await page.mouse.up();
    assert.ok(Math.abs((await height()) - first - 150) < 10);
    await page.click("#expand");
    assert.ok((await height()) > 2 * first);
  }),

  async "in any window the side panel is in sight, and long figures keep apart"(visit) {
    for (const [width, height] of [[1400, 900], [1024, 700], [800, 600], [400, 800]]) {
      await visit("crowded.html", async (page) => {
        await page.click("#table-body [title=level11]");
        assert.equal(await text(page, "#selected"), "level11");
        const { y } = await page.locator("#details > .figures").boundingBox();
        assert.ok(y > 0 && y + 40 < height, `the figures are at ${y} in ${width} x ${height}`);
        assert.deepEqual(await spilling(page), []);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
        assert.ok((await page.locator("#table-body .name").first().boundingBox()).width > 120);
      }, window(width, height));
    }
  },

  "the first view is the flame graph and the functions, and the other tables are a click away": (visit) => visit("unix.html", async (page) => {
    assert.deepEqual(await page.locator("main [aria-pressed=true]").allTextContents(), ["Flame graph", "Functions"]);
    const expected = {
      "threads": /^worker 2 8,685 0 0 0 shell 1 3,220 1,780 500 2 /,
      "waits": /^syscall entry › read › sleep 1 1,700 500 1,700 /,
      "interrupts-off": /^syscall entry › read 1 3,000 3,000 interrupt 32 2 150 90$/,
      "stacks": /^shell 912 worker 480$/,
      "locks": /^QUEUE 2 1 700 700 300 /,
    };
    for (const [id, lines] of Object.entries(expected)) {
      await page.click(`#${id}-tab`);
      assert.match(await text(page, "#table-body"), lines);
      assert.equal(/lower bounds/.test(await text(page, "#table-note")), id === "stacks");
    }
    assert.match(await text(page, "#details"), /^QUEUE .*Waited 1 time, for 700 instructions, in worker ::run queue ::push/);
    await page.click("#details [title='queue::push']");
    assert.deepEqual(await titles(page, "#callees"), ["spin", "copy"]);
  }),

  "waits have a flame graph, with the wait for a CPU apart": (visit) => visit("unix.html", async (page) => {
    await page.click("#off-cpu-tab");
    await page.focus("#off-cpu");
    await press(page, ...Array(5).fill("ArrowDown"));
    assert.match(await text(page, "#spoken"), /^<waiting for a CPU>, Off the CPU 500, Share 28.1%/);
  }),

  "a table that the profile lacks says what it would take, and a full one its loss": (visit) => visit("full.html", async (page) => {
    assert.equal(await text(page, "#losses"), "Losses 7 see the warnings");
    await page.click("#locks-tab");
    assert.match(await text(page, "#table-empty"), /--spans/);
    assert.match(await text(page, "#warnings"), /was full 7 times/);
  }),
});
