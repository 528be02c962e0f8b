// The HTML report's Source tab, on the small kernel that the tests of `observe` use.

import assert from "node:assert/strict";
import { check } from "./browser.js";
import { LAPTOP, find, text } from "./page.js";

await check({
  "each line of the selected function has its instructions": (visit) => visit("observed.html", async (page) => {
    const cells = (words) => page.locator("#source tr", { hasText: words }).locator("td").allTextContents();
    assert.equal(await page.getAttribute("#flame-tab", "aria-pressed"), "true");
    await page.click("#source-tab");
    assert.match(await text(page, "#source"), /kernel\.c \(newer than the kernel.*FIB/);
    await find(page, "work");
    assert.deepEqual(await page.locator("#source thead td").allTextContents(), ["", "Self", "Inlined", "Callees", "Ran", "Line", ""]);
    // Its first test of the counter always passes.
    assert.equal((await cells("sink < 100"))[4], "one way");
    assert.deepEqual((await cells("/* SEVEN */")).slice(1, 4), ["700", "", ""]);
    assert.deepEqual((await cells("/* INNER */")).slice(1, 4), ["", "700", ""]);
    assert.equal((await cells("/* OUTER */"))[3], "500");
    assert.equal((await cells("</script><img src=x>"))[1], "300");
    const shares = (await page.locator("#source .share").allTextContents()).map(parseFloat);
    assert.ok(Math.abs(shares.reduce((sum, share) => sum + share) - 100) < 0.05 * shares.length, String(shares));
    assert.ok(await page.locator("#source").evaluate((source) => source.scrollWidth <= source.clientWidth));
    await find(page, "main");
    assert.deepEqual(await page.locator("#source tr:has(.never) td:last-child").allTextContents().then((all) => all.map((line) => line.trim()).slice(0, 1)), ["shell();"]);
    assert.ok((await cells("if (MODE == SHELL)")).includes("one way"));
    await find(page, "_start");
    assert.match(await text(page, "#chart-empty"), /no source lines of _start/);
  }, LAPTOP),
});
