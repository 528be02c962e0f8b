// `--format html`, as a reader moves about in it.

import assert from "node:assert/strict";
import { check, drawn } from "./browser.js";
import { checks as onALaptop } from "./laptop.js";
import { find, lettering, painted, press, spilling, tableNames, text, titles, zoomOf } from "./page.js";

/** The colour of the outline in the dark theme. */
const OUTLINE = [0xff, 0xe1, 0x4d];

const NONSENSE = "cpu=9&image=none&chart=toString&list=%zz&select=nobody&sort=x&line=-1&flame-zoom=NaN_9e99&timeline-cursor=0_1e9&height=x";

const window = (width, height) => ({ viewport: { width, height } });

await check({
  ...onALaptop,

  "one CPU holds in the timeline, its locks too, and in the latencies": (visit) => visit("unix.html#expand=yes", async (page) => {
    const all = await lettering(page, () => page.click("#timeline-tab"));
    assert.ok(["worker, thread 2", "shell, thread 1", "CPU 0", "CPU 2", "off the CPU"].every((word) => all.includes(word)), all.join("|"));
    await find(page, "worker::run");
    assert.match(await text(page, "#latency"), /^Latency ?3 whole calls/);
    const one = await lettering(page, () => page.selectOption("#scope", "CPU 2"));
    assert.ok(one.includes("CPU 2 interrupts off"), one.join("|"));
    assert.deepEqual(one.filter((name) => /shell|logger|thread 4|CPU [013]/.test(name)), []);
    assert.match(await text(page, "#latency"), /^Latency ?1 whole call .* Max 4,805 /);
    await page.click("#expand");
    await page.fill("#search", "");
    await page.click("#locks-tab");
    await page.getByText("trace's longest hold").click();
    assert.match(await text(page, "#readout"), /^holds QUEUE, Lasted 100, At [\d,]+, CPU 2$/);
    assert.match(await text(page, "#details"), /Longest hold 100 /);
  }),

  "one thread holds in every tab": (visit) => visit("unix.html#list=threads", async (page) => {
    await find(page, "shell");
    await page.getByText("Show only this").click();
    assert.match(await text(page, "#tiles"), /Work shown 3,220 .*Other work 8,765 /);
    assert.match(await text(page, "#table-body"), /^shell 1 3,220 100.0% 1,780 500 2$/);
    const charts = await lettering(page, async () => {
      for (const tab of ["off-cpu", "timeline", "flame"]) await page.click(`#${tab}-tab`).then(() => drawn(page));
    });
    assert.ok(charts.includes("shell, thread 1") && charts.includes("CPU 0 interrupts off") && charts.includes("disk::poll"), charts.join("|"));
    assert.deepEqual(charts.filter((word) => /worker|logger|CPU 2/.test(word)), []);
    for (const tab of ["functions", "waits", "interrupts-off", "locks", "stacks"]) {
      await page.click(`#${tab}-tab`);
      assert.doesNotMatch(await text(page, "#lists"), /worker|QUEUE|interrupt 32/);
    }
  }),

  "Back undoes each step, and a reload brings back the whole view": (visit) => visit("unix.html", async (page) => {
    const seen = async () => [
      ...await Promise.all(["#tiles", "#lists", "#details", "#chart-note"].map((part) => text(page, part))),
      await page.inputValue("#search"),
      await page.locator("[aria-pressed=true], [aria-sort$=ing], [aria-selected=true]").allTextContents(),
      await page.locator(".chart:not([hidden]) canvas").evaluate((canvas) => canvas.toDataURL()),
    ];
    const steps = [
      () => page.click("#callers button"),
      () => page.click("#theme"),
      () => page.click("#zoom-in"),
      () => page.getByRole("button", { name: "Calls" }).click(),
      () => page.selectOption("#scope", "CPU 2"),
      () => page.click("#locks-tab"),
      () => page.click("#table-body [title='TABLE+0x8']"),
      () => page.click("#timeline-tab"),
      () => page.click("#timeline canvas", { position: { x: 40, y: 30 } }),
      () => page.getByText("trace's longest hold").click(),
      () => page.fill("#search", "push").then(() => page.click("#expand")).then(() => page.click("#expand")),
    ];
    await find(page, "disk::poll").then(() => page.fill("#search", ""));
    const views = [];
    for (const step of steps) views.push(await seen().then((view) => step().then(() => view)));
    const last = await seen();
    assert.equal(new Set([...views, last].map(String)).size, steps.length + 1);
    const back = () => page.evaluate(() => new Promise((done) => addEventListener("popstate", () => done(), { once: true }) ?? history.back()));
    await page.reload();
    assert.deepEqual(await seen(), last);
    await back().then(back).then(() => page.fill("#search", ""));
    for (const view of views.reverse().slice(1)) assert.deepEqual(await back().then(seen), view);
  }),

  "off the CPU, the table, the search and the side panel speak of waits": (visit) => visit("unix.html", async (page) => {
    await find(page, "disk::read");
    assert.match(await text(page, "#details > .figures"), /Off the CPU 1,700$/);
    await page.click("#off-cpu-tab");
    assert.equal(await text(page, "#matched"), "95.5%");
    assert.equal(await text(page, "#table-body"), "disk::read 0 0.0% 1,700 95.5% 1");
    assert.match(await text(page, "#details"), /Blocked here 0 Off the CPU 1,700 Waits 1 .*syscall entry 1 wait 1,700 100.0%.*sched::sleep 1 wait /);
  }),

  "Enter selects the name that was typed, and not a busier one that holds it": (visit) => visit("busy.html", async (page) => {
    for (const [typed, name] of [["sleep", "sleep"], ["Map::insert", "<a::Map<u8, u16>>::insert"], ["a::Map::insert u32", "<a::Map<u8, u32>>::insert"]]) {
      await find(page, typed);
      assert.equal(await page.locator("#selected").textContent(), name);
    }
  }),

  "a recursion's shares come with the reason why they exceed the whole": (visit) => visit("busy.html#select=even", async (page) => {
    assert.match(await text(page, "#callees"), /^Callees ?2 110 \(50.0%\) counts twice, .* odd 1 call 210 95.5% leaf 1 call 100 45.5%$/);
  }),

  "an address that names nothing shows the whole profile": (visit) => visit(`unix.html#${NONSENSE}`, async (page) => {
    assert.equal(await page.inputValue("#scope"), "0");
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

  "a click unfolds a track, and a double click zooms to a call": (visit) => visit("crowded.html#chart=timeline", async (page) => {
    const { x, y } = await page.locator("#timeline canvas").boundingBox();
    await page.mouse.click(x + 160, y + 28);
    await drawn(page);
    await page.mouse.dblclick(x + 180, y + 22 + 16 + 8.5 * 19);
    // What drives Firefox sends two single clicks.
    if (process.env.GUPROF_FIREFOX) await page.dispatchEvent("#timeline canvas", "click", { detail: 2 });
    assert.match(await text(page, "#readout"), /^level8, Ran 1,300,000,039,/);
    assert.ok((await zoomOf(page, "#timeline")) > 10);
  }),

  "the slowest call is outlined in the dark, clear of the edges": (visit) => visit("crowded.html#theme=dark", async (page) => {
    await page.click("#show-worst");
    const { count, top, bottom, height } = await painted(page, "#timeline", OUTLINE);
    assert.ok(count > 1000 && top > 40 && bottom < height - 40, `${count} pixels, from ${top} to ${bottom} of ${height}`);
  }),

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
        assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width);
        assert.ok((await page.locator("#table-body .name").first().boundingBox()).width > 120);
      }, window(width, height));
    }
  },

  "the first view is the flame graph and the functions, and the other tables are a click away": (visit) => visit("unix.html", async (page) => {
    assert.deepEqual(await page.locator("main [aria-pressed=true]").allTextContents(), ["Flame graph", "Functions"]);
    const expected = {
      "threads": /^worker 2 8,685 72.5% 0 0 0 shell 1 3,220 26.9% 1,780 500 2 /,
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
    assert.match(await text(page, "#details"), /^QUEUE .*Waited 1 time, for 700 instructions, in worker::run queue::push/);
    await page.click("#details [title='queue::push']");
    assert.deepEqual(await titles(page, "#callees"), ["spin", "copy"]);
  }),

  "waits have a flame graph, with the wait for a CPU apart": (visit) => visit("unix.html", async (page) => {
    await page.click("#off-cpu-tab");
    await page.focus("#off-cpu");
    await press(page, ...Array(5).fill("ArrowDown"));
    assert.match(await text(page, "#readout"), /^<waiting for a CPU>, Off the CPU 500, Share 28.1%/);
  }),

  "a table that the profile lacks says what it would take, and a full one its loss": (visit) => visit("full.html", async (page) => {
    assert.equal(await text(page, "#losses"), "Losses 548,518,876 see the warnings");
    await page.click("#locks-tab");
    assert.match(await text(page, "#table-empty"), /--spans/);
    assert.match(await text(page, "#warnings"), /was full 548,518,876 times/);
  }),

  "what an old QEMU hid is said under its question, and is no loss": (visit) => visit("unread.html#list=interrupts-off", async (page) => {
    assert.equal(await text(page, "#losses"), "Losses None");
    assert.doesNotMatch(await text(page, "#warnings"), /interrupts/);
    assert.match(await text(page, "#table-note"), /hid whether interrupts were on 548,518,876 times/);
  }),
});
