// Usage: node picture.js REPORT.html dark|light WHAT-THE-ADDRESS-CHOOSES PICTURE.png
// Chromium's own --screenshot resizes the window and does not wait for the charts to follow.

import { drawn, launch, visit } from "./browser.js";

const [file, colorScheme, choices, path] = process.argv.slice(2);
const browser = await launch();
const look = async (page) => {
  await page.goto(new URL(`#${choices}`, page.url()).href);
  await drawn(page);
  await page.screenshot({ path });
};
await visit(browser, file, look, { viewport: { width: 1280, height: 860 }, colorScheme });
await browser.close();
