// The HTML report in a laptop's window, in both themes, and by keys alone.

import assert from "node:assert/strict";
import { drawn } from "./browser.js";
import { LAPTOP, find, lettering, press, spilling, text } from "./page.js";

/** Runs in the page. The words of each label that a chart draws from now on, with its contrast against what is under it. */
function watchContrast() {
  const pen = CanvasRenderingContext2D.prototype, { fillText } = pen, probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (paint) => {
    probe.fillStyle = getComputedStyle(document.querySelector("#charts")).backgroundColor;
    probe.fillRect(0, 0, 1, 1);
    paint();
    const [red, green, blue] = [...probe.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  window.contrasts = [];
  pen.fillText = function (words, x, y) {
    const ink = luminance(() => Object.assign(probe, { fillStyle: this.fillStyle }).fillRect(0, 0, 1, 1)), top = Math.floor(y + this.getTransform().f);
    for (const along of top >= 0 && top < this.canvas.height ? [0.1, 0.5, 0.9] : []) {
      const ground = luminance(() => probe.drawImage(this.canvas, Math.floor(x + along * this.measureText(words).width), top, 1, 1, 0, 0, 1, 1));
      window.contrasts.push([words, Math.max(ink / ground, ground / ink)]);
    }
    fillText.call(this, words, x, y);
  };
}

/** The texts of those elements that are not wholly in sight within another. */
function hidden(page, selector, within) {
  return page.locator(selector).evaluateAll((all, within) => {
    const frame = document.querySelector(within).getBoundingClientRect();
    const isIn = ({ left, right, bottom, width }) => width > 0 && left >= frame.left && right <= frame.right && bottom <= frame.bottom;
    return all.filter((each) => !isIn(each.getBoundingClientRect())).map((each) => each.textContent);
  }, within);
}

/** What is left of each name in the table once its parts have been cut to fit. */
function legible(page) {
  return page.locator("#table-body .name").evaluateAll((names) => names.map((name) => [...name.querySelectorAll("span:not(:has(span))")]
    .map((part) => part.textContent.slice(0, Math.floor((part.textContent.length * part.clientWidth) / part.scrollWidth))).join("")));
}

export const checks = {
  "a laptop shows twelve threads, every column of the locks, and the whole legend": (visit) => visit("busy.html", async (page) => {
    const words = await lettering(page, () => page.click("#timeline-tab"));
    assert.equal(new Set(words.filter((word) => /^worker, thread \d+$/.test(word))).size, 12);
    assert.deepEqual([await page.locator("#legend li").count(), await hidden(page, "#legend li", "aside")], [10, []]);
    await page.click("#locks-tab");
    assert.match(await text(page, "#table-head"), /^Lock Acquired Waited Total wait Longest wait Total hold Longest hold$/);
    assert.deepEqual([await hidden(page, "[role=columnheader], [role=gridcell]", "#table"), await spilling(page)], [[], []]);
    assert.equal(new Set(await legible(page)).size, 4, String(await legible(page)));
    assert.equal(await page.evaluate(() => document.documentElement.scrollHeight), 700);
  }, LAPTOP),

  "paths that end alike are told apart by the call in which they differ": (visit) => visit("alike.html#list=interrupts-off", async (page) => {
    const names = await legible(page);
    assert.deepEqual(names.map((name) => name.split(" ")[0]), ["…sys_read", "…sys_write", "main"]);
    assert.deepEqual(await hidden(page, "#details button", "#details"), []);
  }, LAPTOP),

  "a tooltip is over the table's head": (visit) => visit("crowded.html", async (page) => {
    const { x, y, height } = await page.locator("#flame").boundingBox(), head = await page.locator("#table-head").boundingBox();
    await page.mouse.move(x + 40, y + height - 12);
    await page.addStyleTag({ content: "#tip { pointer-events: auto; padding-bottom: 60px }" });
    assert.ok(await page.evaluate(([x, y]) => Boolean(document.elementFromPoint(x, y).closest("#tip")), [x + 80, head.y + 5]));
  }, LAPTOP),

  async "every label can be read in both themes, on pale boxes and dimmed ones too"(visit) {
    for (const theme of ["light", "dark"]) {
      await visit(`unix.html#theme=${theme}&chart=timeline&expand=yes&thread=shell&timeline-zoom=2900_5100`, async (page) => {
        await page.evaluate(watchContrast);
        for (const query of ["read", "main", ""]) await page.fill("#search", query).then(() => drawn(page));
        await page.selectOption("#scope", "CPU 2").then(() => page.click("#zoom-reset")).then(() => drawn(page));
        await page.click("#flame-tab").then(() => drawn(page));
        const contrasts = await page.evaluate(() => window.contrasts);
        assert.ok(["sched::sleep", "shell::main", "CPU 2"].every((word) => contrasts.some(([words]) => words.includes(word))));
        assert.deepEqual(contrasts.filter(([, contrast]) => contrast < 4.5), []);
      }, LAPTOP);
    }
  },

  "keys walk the timeline, fold its tracks and show each box's figures": (visit) => visit("unix.html#chart=timeline", async (page) => {
    const after = (...keys) => press(page, ...keys).then(() => text(page, "#readout"));
    await page.focus("#timeline");
    assert.equal(await after("ArrowDown"), "shell, thread 1, Turns 3, CPU 0");
    assert.equal(await after("ArrowDown"), "worker, thread 2, Turns 2, CPUs 0, 2");
    assert.match(await after("Enter", "ArrowDown"), /^worker::run, Ran 1,700, At [\d,]+, CPU 0$/);
    assert.equal(await page.locator("#readout").evaluate((readout) => getComputedStyle(readout).opacity), "1");
    assert.match(await after("ArrowRight", "ArrowDown", "ArrowDown"), /^spin, Ran 700, At [\d,]+, CPU 2$/);
    assert.match(await after(" ", "ArrowDown"), /^logger, thread 3, /);
  }, LAPTOP),

  "keys reach the histogram's bars, a long note, and the chart's height": (visit) => visit("unix.html#chart=timeline", async (page) => {
    await find(page, "tick");
    await page.focus(".bars");
    await press(page, "ArrowRight");
    assert.match(await text(page, "figcaption"), /^\d+ to 90 1 call$/);
    await page.focus("#chart-note");
    assert.ok(await page.locator("#chart-note").evaluate((note) => note.clientHeight > 30 && note.scrollWidth <= note.clientWidth));
    const height = () => page.locator("#charts").boundingBox().then((box) => box.height), before = await height();
    await page.press("#divider", "ArrowDown");
    assert.ok((await height()) > before + 20);
  }, LAPTOP),

  "a wait and a hold of one lock have two labels": (visit) => visit("busy.html#expand=yes", async (page) => {
    const words = await lettering(page, () => page.click("#timeline-tab"));
    assert.ok(words.some((word) => word.startsWith("wait")) && words.some((word) => word.startsWith("hold")), words.join("|"));
    assert.deepEqual(words.filter((word) => /^RECEIVE/.test(word)), []);
  }, LAPTOP),

  "selecting a thread scrolls to its track": (visit) => visit("crowded.html#chart=timeline&height=30", async (page) => {
    const words = await lettering(page, () => find(page, "t13"));
    assert.equal(await page.getAttribute("#threads-tab", "aria-pressed"), "true");
    assert.ok(words.includes("t13, thread 13") && (await page.locator("#timeline").evaluate((chart) => chart.scrollTop)) > 100, words.join("|"));
  }, LAPTOP),
};
