// The selected function's source, with the instructions that each line ran.

import { nameOf, report } from "guprof/data.js";
import { byId, element, shareBar } from "guprof/dom.js";
import { duration, percent } from "guprof/format.js";
import { state } from "guprof/state.js";

/** Draws it, or returns why there is nothing to draw. */
export function drawSource() {
  const lines = report.source?.functions[state.selected], frame = byId("source");
  if (!report.source) return "This profile has no source lines. guprof observe finds them in a kernel with debug information.";
  if (!lines) return state.selected < 0 ? "Select a function." : `The report has no source lines of ${nameOf(state.selected)}.`;
  const { files } = report.source, { file, line, self, text } = lines;
  const total = self.reduce((sum, ticks) => sum + ticks, 0), hottest = self.indexOf(self.reduce((most, ticks) => Math.max(most, ticks)));
  const cell = (/** @type {Node | string} */ content) => element("td", {}, content);
  const rows = line.map((number, at) =>
    element("tr", { class: `${at === hottest ? "hottest" : ""} ${file[at] === file[at - 1] && number > line[at - 1] + 1 ? "after-gap" : ""}` },
      cell(self[at] ? duration(self[at]) : ""),
      cell(self[at] ? shareBar(percent(self[at], total), self[at] / total) : ""),
      cell(number ? String(number) : ""),
      cell(text[at] ?? ""),
    ));
  const heading = (/** @type {number} */ at) => element("tr", {}, element("th", { colspan: 4 }, files[file[at]]));
  frame.replaceChildren(element("table", {}, ...rows.flatMap((row, at) => (file[at] === file[at - 1] ? [row] : [heading(at), row]))));
  frame.hidden = false;
  frame.scrollTop = rows[hottest].offsetTop - frame.clientHeight / 2;
  return "";
}
