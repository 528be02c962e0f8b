// The selected function's source, with the instructions that each line ran.

import { nameOf, report } from "guprof/data.js";
import { byId, element, shareBar } from "guprof/dom.js";
import { duration, percent, plural } from "guprof/format.js";
import { state } from "guprof/state.js";

export function sourceNote() {
  const omitted = report.source?.functions[state.selected]?.omitted;
  return [
    `Shares are of the function's self time, inlined code included${report.views.length > 1 ? ", on all CPUs" : ""}.`,
    omitted ? `It has ${plural(omitted, "cheaper line")} more.` : "",
    report.source?.remark ?? "",
  ].join(" ");
}

/** Draws it, or returns why there is nothing to draw. */
export function drawSource() {
  const listing = report.source?.functions[state.selected], frame = byId("source");
  if (!report.source) return "This profile has no source lines. guprof observe finds them in a kernel with debug information.";
  if (!listing?.line.length) return state.selected < 0 ? "Select a function." : `The report has no source lines of ${nameOf(state.selected)}.`;
  const { files } = report.source, { total, file, line, self, inlined, callees, text } = listing;
  const columns = Object.entries({ Self: self, Inlined: inlined, Callees: callees }).filter(([, ticks]) => ticks.some(Boolean));
  const own = line.map((_, at) => self[at] + inlined[at]), hottest = own.indexOf(Math.max(...own));
  const cell = (/** @type {Node | string} */ content) => element("td", {}, content);
  const rows = line.map((number, at) =>
    element("tr", { class: `${at === hottest ? "hottest" : ""} ${file[at] === file[at - 1] && number > line[at - 1] + 1 ? "after-gap" : ""}` },
      cell(own[at] ? shareBar(percent(own[at], total), own[at] / total) : ""),
      ...columns.map(([, ticks]) => cell(ticks[at] ? duration(ticks[at]) : "")),
      element("td", { class: "faint" }, number ? String(number) : ""),
      cell(text[at]),
    ));
  const heading = (/** @type {number} */ at) => element("tr", {}, element("th", { colspan: columns.length + 3 }, files[file[at]]));
  frame.replaceChildren(element("table", {},
    element("thead", {}, element("tr", {}, ...["", ...columns.map(([title]) => title), "Line", ""].map(cell))),
    element("tbody", {}, ...rows.flatMap((row, at) => (file[at] === file[at - 1] ? [row] : [heading(at), row]))),
  ));
  frame.hidden = false;
  frame.scrollTop = rows[hottest].offsetTop - frame.clientHeight / 2;
  return "";
}
