// The time that HTML reports take to answer: from an action until the frame that shows it has been drawn.
//
// Usage: node bench.js REPORT.html...

import { statSync } from "node:fs";
import { basename } from "node:path";
import { launch, visit } from "./browser.js";

const ROUNDS = 15;

/** Runs in the page. Gives the median time of each action that the page has, in milliseconds. */
async function measure(rounds) {
  const opened = performance.now();
  const byId = (id) => document.getElementById(id);
  const key = (id, key) => byId(id).dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const type = (id, value, event) => Object.assign(byId(id), { value }).dispatchEvent(new Event(event));
  const zoom = (chart) => (round) => {
    byId(`${chart}-tab`).click();
    key(chart, round % 2 ? "Escape" : "+");
  };
  const has = (tab) => byId(`${tab}-tab`)?.checkVisibility();
  const cpus = byId("scope").options;
  const actions = {
    "zoom the flame graph": zoom("flame"),
    "search": (round) => type("search", round % 2 ? "n" : "", "input"),
    "sort the table": (round) => byId("table-head").querySelectorAll("button")[round % 4].click(),
    "select a function": () => key("table", "ArrowDown"),
    "choose a CPU or thread": cpus.length > 1 && ((round) => type("scope", cpus[round % 2].value, "change")),
    "change tables": has("waits") && ((round) => byId(round % 2 ? "interrupts-off-tab" : "functions-tab").click()),
    "zoom the timeline": zoom("timeline"),
    "show a function's source": has("source") && (() => {
      byId("source-tab").click();
      key("table", "ArrowDown");
    }),
  };
  const nextFrame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const medians = { "open the file": opened };
  for (const [name, act] of Object.entries(actions)) {
    const times = [];
    key("table", "Escape");
    for (let round = 0; act && round < rounds; round++) {
      await nextFrame();
      const start = performance.now();
      act(round);
      await nextFrame();
      times.push(performance.now() - start);
    }
    medians[name] = times.sort((a, b) => a - b)[rounds >> 1];
  }
  return medians;
}

const files = process.argv.slice(2), browser = await launch(), results = [];
// The first page pays for the browser's own start.
await visit(browser, files[0], () => {});
for (const file of files) results.push(await visit(browser, file, (page) => page.evaluate(measure, ROUNDS)));
const line = (name, cells) => console.log(name.padEnd(26) + cells.map((cell) => cell.padStart(22)).join(""));
const show = (time, small) => (time === undefined ? "" : `${time.toFixed(0)} ms${small ? ` (${(time / small).toFixed(1)} x)` : ""}`);
console.log(`\nThe HTML report in Chromium ${browser.version()}; medians of ${ROUNDS}, and their ratios to the first file's`);
line("", files.map((file) => basename(file)));
for (const name in results[0]) line(name, results.map((result, index) => show(result[name], index > 0 && results[0][name])));
line("size", files.map((file) => `${(statSync(file).size / 1e6).toFixed(1)} MB`));
await browser.close();
