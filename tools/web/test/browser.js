// The system's Chromium, or the Firefox that GUPROF_FIREFOX names, offline, for the files in the current folder.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import playwright from "playwright-core";

/** The names in the profile `hostile`, as a report shows them. */
export const HOSTILE = ["</script><script>window.pwned=1</script>", "<img src=x onerror=window.pwned=1>", "a\"b'c&amp;]]><!--;"];

export async function launch(firefox = process.env.GUPROF_FIREFOX) {
  const executablePath = execFileSync("sh", ["-c", 'command -v "$0"', firefox || "chromium"], { encoding: "utf8" }).trim();
  // Playwright's own `firefox` needs a patched build. This one speaks WebDriver BiDi to any.
  return (firefox ? playwright._bidiFirefox : playwright.chromium).launch({ executablePath });
}

/** Calls `look` with a page that shows a file, whose name may end in the `#` of an address. Any error or warning in the page, and any other request, fails. */
export async function visit(browser, file, look, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, offline: true, ...options });
  const faults = [];
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    // With no GPU, Chromium itself remarks on speedscope's WebGL.
    if (["error", "warning"].includes(message.type()) && !message.text().includes("WebGL")) faults.push(message.text());
  });
  page.on("request", (request) => /^(file|data|blob):/.test(request.url()) || faults.push(request.url()));
  try {
    const [path, hash] = file.split("#");
    await page.goto(pathToFileURL(path).href + (hash ? `#${hash}` : ""));
    await drawn(page);
    const result = await look(page);
    assert.deepEqual(faults, []);
    return result;
  } finally {
    await page.close();
  }
}

/** Waits until whatever was asked for has been drawn. */
export function drawn(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

/** Runs named checks in one browser, and goes on after a failure. An argument picks some by their names. */
export async function check(checks, firefox) {
  const browser = await launch(firefox);
  for (const [name, run] of Object.entries(checks).filter(([name]) => name.includes(process.argv[2] ?? ""))) {
    await run((...rest) => visit(browser, ...rest)).catch((error) => {
      console.error(`failed: ${name}\n`, error);
      process.exitCode = 1;
    });
  }
  await browser.close();
}
