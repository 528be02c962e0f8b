// speedscope as an outside reader of Trace Event JSON. It warns of events that do not nest, and a warning fails.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { check } from "./browser.js";

const APP = fileURLToPath(new URL("../node_modules/speedscope/dist/release/index.html", import.meta.url));

/** Runs checks in Chromium always. They are about an export, not about a browser, and speedscope stalls in a headless Firefox. */
export const checkWithSpeedscope = (checks) => check(checks, "");

/** Each track as speedscope understood it: a name, and calls in order of entry with their times in nanoseconds. */
export function readWithSpeedscope(visit, file) {
  return visit(APP, async (page) => {
    await page.setInputFiles("input[type=file]", { name: "trace.json", mimeType: "application/json", buffer: readFileSync(file) });
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").click()]);
    const { shared, profiles } = JSON.parse(readFileSync(await download.path(), "utf8"));
    return profiles.map(({ name, events }) => {
      const calls = [], open = [];
      for (const { type, frame, at } of events) {
        const time = Math.round(at * 1000);
        if (type === "O") {
          open.push({ name: shared.frames[frame].name.replace(/ \{"not seen".*/, ""), depth: open.length, start: time, inside: 0 });
          calls.push(open.at(-1));
          continue;
        }
        const call = open.pop();
        call.length = time - call.start;
        call.self = call.length - call.inside;
        if (open.length) open.at(-1).inside += call.length;
      }
      return { name, calls };
    });
  });
}
