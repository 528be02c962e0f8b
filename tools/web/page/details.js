// The side panel: a function's totals, callers, callees and latency, or the paths of an entry in another table.

import { latencyOf, marked, nameOf, report } from "guprof/data.js";
import { byId, element, figures, shareBar } from "guprof/dom.js";
import { count, duration, percent, plural } from "guprof/format.js";
import { latencySection } from "guprof/latency.js";
import { link, pathElement } from "guprof/names.js";
import { follow, state } from "guprof/state.js";

/** @import { Entry } from "guprof/data.js" */

/** A longer list is shown this many lines at a time. */
const PAGE = 50;

const details = byId("details");

/**
 * @param {"Callers" | "Callees"} title
 * @param {number} inclusive The selected function's, of which each arc has a share.
 */
function relatives(title, inclusive) {
  const { arcs } = state.view;
  const [near, far] = title === "Callers" ? [arcs.callee, arcs.caller] : [arcs.caller, arcs.callee];
  /** @type {number[]} */
  const found = [];
  for (let arc = near.indexOf(state.selected); arc >= 0; arc = near.indexOf(state.selected, arc + 1)) found.push(arc);
  found.sort((a, b) => arcs.inclusive[b] - arcs.inclusive[a] || arcs.calls[b] - arcs.calls[a]);

  /** @param {number} arc */
  function line(arc) {
    const ticks = arcs.inclusive[arc], recursive = far[arc] === state.selected;
    // In a recursion through several functions, a callee's time can hold calls that began outside this one.
    const hasShare = !recursive && ticks <= inclusive;
    return link(far[arc],
      element("span", { class: "faint" }, plural(arcs.calls[arc], "call")),
      element("span", {}, recursive ? "recursive" : duration(ticks)),
      hasShare ? shareBar(percent(ticks, inclusive), ticks / inclusive) : "",
    );
  }

  const list = element("ul", { class: "links arcs" }), more = element("button", { class: "button" }, "Show more");
  const showMore = () => {
    list.append(...found.slice(list.children.length, list.children.length + PAGE).map(line));
    more.hidden = list.children.length === found.length;
  };
  more.onclick = showMore;
  showMore();
  const remark = found.length ? count(found.length) + (report.estimated ? ", with estimated times" : "") : "none";
  return element("section", { id: title.toLowerCase() }, element("h3", {}, title, element("small", {}, remark)), list, more);
}

/** @param {string} text */
const heading = (text) => element("h2", { id: "selected" }, text);

function ofFunction() {
  const { functions, name } = state.view, index = functions.row.indexOf(state.selected);
  if (state.selected < 0) return [heading("Nothing is selected")];
  if (index < 0) return [heading(nameOf(state.selected)), element("p", { class: "faint" }, `It has no time in this report${state.view.cpu === null ? "" : ` on ${name}`}.`)];
  const inclusive = functions.inclusive[index], aside = functions.inclusiveAside[index], latency = latencyOf.get(state.selected);
  return [
    heading(nameOf(state.selected)),
    figures([
      [functions.rough[index] ? "Self, too short to trust" : marked("Self", report.sampled), duration(functions.self[index])],
      [marked("Inclusive", report.estimated), duration(inclusive)],
      ["Calls", count(functions.calls[index])],
    ]),
    functions.unsure[index] ? element("p", { class: "faint" }, "Its times are in doubt: see the warnings.") : "",
    aside ? element("p", { class: "faint" }, `${aside < inclusive ? duration(aside) : "All"} of that is no work, but idle time or the profiler's, so the flame graph leaves it out.`) : "",
    latency ? latencySection(latency) : "",
    relatives("Callers", inclusive),
    relatives("Callees", inclusive),
  ];
}

/** @param {Entry} entry */
function ofEntry(entry) {
  const answer = state.view.answers.find(({ entries }) => entries.includes(entry));
  if (!answer) return ofFunction();
  /** @type {[string, string][]} */
  const pairs = answer.columns.flatMap(({ title, isTime }, column) => {
    const value = entry.cells[column];
    return value === null ? [] : [[title, isTime ? duration(value) : count(value)]];
  });
  const paths = entry.paths.map(({ title, rows }) => element("section", {}, element("h3", {}, title), pathElement(rows)));
  return [heading(entry.name ?? answer.title), figures(pairs), ...paths];
}

export function setUpDetails() {
  follow(["selected", "entry", "view", "dark"], () => {
    details.replaceChildren(...(state.entry ? ofEntry(state.entry) : ofFunction()));
    details.scrollTop = 0;
  });
}
