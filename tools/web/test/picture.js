// Usage: node picture.js REPORT.html dark|light WHAT-THE-ADDRESS-CHOOSES PICTURE.png
// Chromium's own --screenshot resizes the window and does not wait for the charts to follow.

import { pathToFileURL } from "node:url";
import { drawn, launch } from "./browser.js";

const [file, colorScheme, choices, path] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, offline: true, colorScheme });
await page.goto(`${pathToFileURL(file).href}#${choices}`);
await drawn(page);
await page.screenshot({ path });
await browser.close();
