// The selected function's source, with what each line ran.

import { nameOf, report } from "guprof/data.js";
import { byId, element, shareBar } from "guprof/dom.js";
import { duration, percent } from "guprof/format.js";
import { here, state } from "guprof/state.js";

/** The selected function's self time, and its counts line by line. */
function counted() {
  const { row, self } = state.view.work.functions;
  return { total: self[row.indexOf(state.selected)] ?? 0, ...(state.view.lines[state.selected] ?? { at: [], self: [], inlined: [], callees: [] }) };
}

export function sourceNote() {
  const { total, self, inlined } = counted(), rest = self.reduce((rest, ticks) => rest - ticks, total);
  return [
    `Shares are of the function's self time${here()}.`,
    rest > 0 ? `${percent(rest, total)} of it is on no line here.` : "",
    inlined.some(Boolean) ? "Inlined repeats, at a call, the Self of the lines that it brought in." : "",
    report.source?.functions[state.selected]?.mark.some(Boolean) ? "Ran marks the lines that never ran, and the branches that went one way, in the whole profile." : "",
    report.source?.remark ?? "",
  ].join(" ");
}

/** Draws it, or returns why there is nothing to draw. */
export function drawSource() {
  const listing = report.source?.functions[state.selected], frame = byId("source");
  if (!report.source) return "This profile has no source lines. guprof observe finds them in a kernel with debug information.";
  if (!listing?.line.length) return state.selected < 0 ? "Select a function." : `The report has no source lines of ${nameOf(state.selected)}.`;
  const { files } = report.source, { file, line, text, mark } = listing, { total, at: places, self, inlined, callees } = counted();
  const columns = Object.entries({ Self: self, Inlined: inlined, Callees: callees }).filter(([, ticks]) => ticks.some(Boolean));
  const marks = mark.some(Boolean) ? ["Ran"] : [];
  const own = places.map((_, count) => self[count] + inlined[count]), hottest = places[own.indexOf(Math.max(...own))];
  const cell = (/** @type {Node | string} */ content) => element("td", {}, content);
  const rows = line.map((number, at) => {
    const count = places.indexOf(at), isAfterGap = file[at] === file[at - 1] && number > line[at - 1] + 1;
    return element("tr", { class: `${at === hottest ? "hottest" : ""} ${isAfterGap ? "after-gap" : ""}` },
      cell(self[count] ? shareBar(percent(self[count], total), self[count] / total) : ""),
      ...columns.map(([, ticks]) => cell(ticks[count] ? duration(ticks[count]) : "")),
      ...marks.map(() => element("td", { class: mark[at] === "never" ? "never" : "one-way" }, mark[at])),
      element("td", { class: "faint" }, number ? String(number) : ""),
      cell(text[at]),
    );
  });
  const heading = (/** @type {number} */ at) => element("tr", {}, element("th", { colspan: columns.length + marks.length + 3 }, files[file[at]]));
  frame.replaceChildren(element("table", {},
    element("thead", {}, element("tr", {}, ...["", ...columns.map(([title]) => title), ...marks, "Line", ""].map(cell))),
    element("tbody", {}, ...rows.flatMap((row, at) => (file[at] === file[at - 1] ? [row] : [heading(at), row]))),
  ));
  frame.hidden = false;
  frame.scrollTop = (rows[hottest]?.offsetTop ?? 0) - frame.clientHeight / 2;
  return "";
}
