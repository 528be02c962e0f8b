// Usage: node picture.js REPORT.html#WHAT-THE-ADDRESS-CHOOSES PICTURE.png ...
// Chromium's own --screenshot resizes the window and does not wait for the charts to follow.

import { launch, visit } from "./browser.js";

const words = process.argv.slice(2), browser = await launch();
while (words.length > 0) {
  const [file, path] = words.splice(0, 2);
  await visit(browser, file, (page) => page.screenshot({ path }), { viewport: { width: 1280, height: 800 } });
}
await browser.close();
