// What a reader can see and do on the HTML report's page.

import assert from "node:assert/strict";
import { drawn } from "./browser.js";

export const LAPTOP = { viewport: { width: 1024, height: 700 } };

/** An element's words. The layers of a name, and the two parts of the readout, stand side by side. */
export async function text(page, selector) {
  await drawn(page);
  return page.locator(selector).evaluate((element) => {
    const joined = [...document.querySelectorAll(".name, .name *, #readout, #readout *")];
    for (const each of joined) each.style.display = "inline";
    const words = element.innerText;
    for (const each of joined) each.style.display = "";
    return words.replace(/\s+/g, " ").trim();
  });
}

export const titles = (page, within) => page.locator(`${within} .name`).evaluateAll((names) => names.map((name) => name.title));
export const tableNames = (page) => drawn(page).then(() => titles(page, "#table-body"));
export const zoomOf = (page, chart) => drawn(page).then(() => page.locator(chart).getAttribute("data-zoom")).then(Number);

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** The share of a chart's pixels that are drawn in full colour. */
export async function inked(page, chart) {
  await drawn(page);
  return page.locator(`${chart} canvas`).evaluate((canvas) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, index) => index % 4 === 3 && value === 255).length / (data.length / 4);
  });
}

/** Where a chart has pixels of one colour: their number, and the box around them. */
export async function painted(page, chart, [red, green, blue]) {
  await drawn(page);
  return page.locator(`${chart} canvas`).evaluate((canvas, colour) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    const found = { count: 0, top: Infinity, bottom: 0, left: Infinity, right: 0, height: canvas.height };
    for (let pixel = 0; pixel < data.length / 4; pixel++) {
      if (!colour.every((value, channel) => data[4 * pixel + channel] === value)) continue;
      const x = pixel % canvas.width, y = Math.floor(pixel / canvas.width);
      Object.assign(found, { count: found.count + 1, top: Math.min(found.top, y), bottom: y, left: Math.min(found.left, x), right: Math.max(found.right, x) });
    }
    return found;
  }, [red, green, blue, 255]);
}

/** The words that a chart draws after `act`. */
export async function lettering(page, act) {
  await page.evaluate(() => {
    window.words = new Set();
    const pen = CanvasRenderingContext2D.prototype, { fillText } = pen;
    pen.fillText = function (words, ...place) {
      window.words.add(words.replace(/\s+/g, " "));
      fillText.call(this, words, ...place);
    };
  });
  await act();
  await drawn(page);
  return page.evaluate(() => [...window.words]);
}

/** The elements, of those that hold figures or a label, whose contents are wider than they or overlap the next. */
export function spilling(page) {
  return page.evaluate(() => [...document.querySelectorAll("[role=gridcell]:not(:first-child), [role=columnheader], button, dd, .arcs button > :not(.name)")]
    .filter((each) => {
      const range = new Range(), own = each.getBoundingClientRect();
      range.selectNodeContents(each);
      const contents = range.getBoundingClientRect();
      return own.width > 0 && !each.querySelector(".name") && (contents.width > own.width + 1 || contents.height > own.height + 2);
    })
    .map((each) => each.textContent));
}

/** Selects a function as a reader does, by searching for it. */
export async function find(page, name) {
  await page.fill("#search", name);
  await press(page, "Enter");
}

/** The table's names as they are shown, in its order. */
export function shownNames(page) {
  return page.locator("#table").evaluate(async (table) => {
    const names = [];
    for (let top = 0; top < table.scrollHeight; top += table.clientHeight) {
      table.scrollTop = top;
      await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
      for (const row of table.querySelectorAll("[data-line]")) names[row.ariaRowIndex - 2] = row.querySelector(".name").textContent;
    }
    return names;
  });
}

/** Runs in the page. Searches for each name, and gives those for which Enter selects another. */
async function missed(names) {
  const search = document.querySelector("#search"), wrong = [];
  for (const name of names) {
    Object.assign(search, { value: name }).dispatchEvent(new Event("input"));
    search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    await new Promise(requestAnimationFrame);
    if (document.querySelector("#table [aria-selected=true] .name")?.textContent !== name) wrong.push(name);
  }
  return wrong;
}

/** Checks that the table sorts by its names as they are shown, and that a search for each selects it. Returns them. */
export async function searchAndSort(page) {
  await page.click("#table-head button");
  const names = await shownNames(page), lower = names.map((name) => name.toLowerCase());
  assert.deepEqual(lower, lower.toSorted());
  assert.deepEqual(await page.evaluate(missed, names), []);
  await page.fill("#search", "");
  return names;
}
