// The side panel: a function's totals, callers, callees and latency, or the paths of an entry in another table.

import { longestBox, showCall } from "guprof/charts.js";
import { marked, nameOf, report, viewOf } from "guprof/data.js";
import { byId, element, figures, shareBar } from "guprof/dom.js";
import { count, duration, percent, plural } from "guprof/format.js";
import { latencySection } from "guprof/latency.js";
import { link, pathElement } from "guprof/names.js";
import { follow, here, measure, set, state } from "guprof/state.js";

/** @import { Entry } from "guprof/data.js" */

/** A longer list is shown this many lines at a time. */
const PAGE = 50;

/** So many are listed of the functions that ran in an image, or in a time with interrupts off. */
const MOST_TIMED = 8;

const details = byId("details");
const heading = (/** @type {string} */ text) => element("h2", { id: "selected" }, ...text.split(/(?<=::)/).flatMap((part) => [part, element("wbr")]));
const remark = (/** @type {string} */ text) => (text ? element("p", { class: "faint" }, text) : "");

/**
 * @param {"Callers" | "Callees"} title
 * @param {number} self The selected function's time, and with its callees. Each arc has a share of the second.
 * @param {number} inclusive
 */
function relatives(title, self, inclusive) {
  const { graph, words } = measure(), isUp = title === "Callers";
  const isStandIn = !graph.arcs.caller.includes(state.selected) && !graph.arcs.callee.includes(state.selected);
  const arcs = isStandIn ? graph.standInArcs : graph.arcs, [near, far] = isUp ? [arcs.callee, arcs.caller] : [arcs.caller, arcs.callee];
  const ticksOf = (/** @type {number} */ arc) => arcs.inclusive[arc] + (isUp ? 0 : arcs.restOfCycle[arc]);
  /** @type {number[]} */
  const found = [];
  for (let arc = near.indexOf(state.selected); arc >= 0; arc = near.indexOf(state.selected, arc + 1)) found.push(arc);
  found.sort((a, b) => ticksOf(b) - ticksOf(a) || arcs.calls[b] - arcs.calls[a]);

  /** @param {number} arc */
  function line(arc) {
    const ticks = ticksOf(arc), recursive = far[arc] === state.selected;
    return link(far[arc],
      element("span", { class: "faint" }, arcs.calls[arc] ? plural(arcs.calls[arc], words.call) : ""),
      element("span", {}, recursive ? "recursive" : duration(ticks)),
      recursive ? "" : shareBar(percent(ticks, inclusive), ticks / inclusive),
    );
  }

  // Whatever keeps the shares from adding up is said, with its size.
  const excess = found.reduce((sum, arc) => sum + (far[arc] === state.selected ? 0 : ticksOf(arc)), isUp ? 0 : self) - inclusive;
  const size = `${duration(Math.abs(excess))} (${percent(Math.abs(excess), inclusive)})`;
  const lack = isUp ? "has no caller here." : "is in callees that were running already, and counts for their outer call.";
  const reason = excess > 0 ? `${size} counts twice, as a callee calls this function again.` : excess < 0 && found.length > 0 ? `${size} ${lack}` : "";

  const list = element("ul", { class: "links arcs" }), more = element("button", { class: "button" }, "Show more");
  const showMore = () => {
    list.append(...found.slice(list.children.length, list.children.length + PAGE).map(line));
    more.hidden = list.children.length === found.length;
  };
  more.onclick = showMore;
  showMore();
  const number = found.length ? count(found.length) + (report.estimated ? ", with estimated times" : "") : "none";
  return element("section", { id: title.toLowerCase() }, element("h3", {}, title, element("small", {}, number)), remark(reason), list, more);
}

function ofFunction() {
  const { graph, words } = measure(), { functions } = graph, { selected, view } = state, index = functions.row.indexOf(selected);
  if (selected < 0) return [heading("Nothing is selected")];
  const isWork = graph === view.work, head = [heading(nameOf(selected)), remark(report.rows.image[selected] && `In ${report.rows.image[selected]}`)];
  // A line of the Latency table asks for the calls of the whole run, whatever the chart shows.
  const latencies = view.latency.filter(({ row, worst }) => row === selected && (state.entry ? "path" in worst : isWork)).map(latencySection);
  if (index < 0) return [...head, remark(isWork ? `It has no time${here() || " in this report"}.` : `No thread waited in it${here()}.`), ...latencies];
  const self = functions.self[index], inclusive = functions.inclusive[index], calls = functions.calls[index], aside = functions.inclusiveAside[index];
  const other = (isWork ? view.offCpu : view.work)?.functions, otherTime = other?.inclusive[other.row.indexOf(selected)];
  /** @type {[string, string][]} */
  const pairs = [[functions.rough[index] ? "Self, too short to trust" : words.self, duration(self)], [words.inclusive, duration(inclusive)], [words.calls, count(calls)]];
  if (isWork && calls > 1) pairs.push([marked("Self/call", report.sampled), duration(self / calls)]);
  if (otherTime) pairs.push([isWork ? "Off the CPU" : "On the CPU", duration(otherTime)]);
  return [
    ...head,
    figures(pairs),
    remark(functions.unsure[index] ? "Its times are in doubt: see the warnings." : ""),
    remark(aside ? `${aside < inclusive ? duration(aside) : "All"} of that is no work, so the flame graph leaves it out.` : ""),
    ...latencies,
    relatives("Callers", self, inclusive),
    relatives("Callees", self, inclusive),
  ];
}

/** @param {Entry} entry */
function ofEntry(entry) {
  const answer = state.view.answers.find(({ entries }) => entries.includes(entry)), { scope } = entry;
  if (!answer || entry.row !== undefined) return ofFunction();
  /** @type {[string, string][]} */
  const pairs = answer.columns.flatMap(({ title, isTime, isHidden }, column) => {
    const value = entry.cells[column];
    return value === null || isHidden ? [] : [[title, isTime ? duration(value) : count(value)]];
  });
  /** @type {(text: string, onclick: () => void) => HTMLElement} */
  const button = (text, onclick) => Object.assign(element("button", { class: "button" }, text), { onclick });
  const buttons = (entry.spans ?? []).flatMap(([what, row]) => {
    const longest = longestBox(row);
    return longest ? [button(`Show the trace's longest ${what}`, () => showCall(longest))] : [];
  });
  if (scope && report.scopes[scope] !== state.view.scope) {
    buttons.push(button("Show only this, in every tab", () => {
      set("view", viewOf(scope));
      byId("scope").focus();
    }));
  }
  // Where the time went comes before the paths, which are long.
  const paths = entry.paths.toSorted((a, b) => b.ticks.length - a.ticks.length).map(({ title, rows, ticks }) => {
    const timed = ticks.slice(0, MOST_TIMED).map((self, at) => link(rows[at], element("span", {}, duration(self))));
    const rest = ticks.length > MOST_TIMED ? `and ${count(ticks.length - MOST_TIMED)} more, with ${duration(ticks.slice(MOST_TIMED).reduce((sum, self) => sum + self))}` : "";
    return element("section", {}, element("h3", {}, title), timed.length > 0 ? element("ul", { class: "links" }, ...timed) : pathElement(rows), remark(rest));
  });
  const unused = (entry.unused ?? []).map((name) => element("li", {}, name));
  if (unused.length > 0) paths.push(element("section", {}, element("h3", {}, "Never ran"), element("ul", { class: "unused" }, ...unused)));
  return [heading(entry.name ?? answer.title), figures(pairs), element("p", { class: "worst" }, ...buttons), ...paths];
}

export function setUpDetails() {
  let shown = measure().graph;
  const draw = () => {
    shown = measure().graph;
    details.replaceChildren(...(state.entry ? ofEntry(state.entry) : ofFunction()));
    details.scrollTop = 0;
  };
  follow(["selected", "entry", "view", "dark"], draw);
  follow(["chart"], () => shown === measure().graph || draw());
}
