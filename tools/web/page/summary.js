// Where the elapsed time went, and everything that makes the profile less than exact.

import { marked, report } from "guprof/data.js";
import { byId, element } from "guprof/dom.js";
import { count, duration, percent, plural } from "guprof/format.js";
import { follow, state } from "guprof/state.js";

/**
 * @param {string} id
 * @param {string} label
 * @param {string} value
 * @param {string} remark
 */
function tile(id, label, value, remark) {
  return element("div", { id }, element("dt", {}, label), element("dd", {}, value, " ", element("small", {}, remark)));
}

/** It is green only if neither the profile nor its trace lacks anything. */
function lossTile() {
  const { losses } = state.view, inTrace = (report.trace?.lost ?? 0) + (report.trace?.damaged ?? 0);
  if (losses === null) return tile("losses", "Losses", "Not known", "");
  const events = `${plural(inTrace, "event")} not in the trace`;
  const [value, remark] = losses ? [count(losses), inTrace ? `and ${events}` : "see the warnings"] : inTrace ? [plural(inTrace, "event"), "not in the trace"] : ["None", ""];
  const made = tile("losses", "Losses", value, remark);
  made.className = losses ? "bad" : inTrace ? "partial" : "good";
  return made;
}

function draw() {
  const { elapsed, work, overhead, idle, leftOut, uncertainty, uncertaintyWords, warnings, functions } = state.view;
  /** @type {[string, string, number | null][]} */
  const parts = [["work", marked(leftOut === null ? "Work" : "Work shown", report.sampled), work], ["idle", marked("Idle", report.sampled), idle]];
  if (leftOut !== null) parts.push(["left-out", "Left out by flags", leftOut]);
  parts.push(["overhead", "Profiler overhead", overhead]);
  const summed = state.view === report.views[0] && report.views.length > 1 ? `over ${report.views.length - 1} CPUs` : "";
  byId("tiles").replaceChildren(
    tile("elapsed", "Elapsed", duration(elapsed), `${report.counted ?? ""} ${summed}`),
    ...parts.map(([id, label, ticks]) => (ticks === null ? tile(id, label, "Not known", "") : tile(id, label, duration(ticks), percent(ticks, elapsed)))),
    uncertaintyWords ? Object.assign(tile("uncertainty", "Uncertainty", duration(uncertainty), ""), { title: uncertaintyWords }) : "",
    tile("calls", "Calls", count(functions.calls.reduce((sum, calls) => sum + calls, 0)), ""),
    lossTile(),
  );
  const shares = parts.flatMap(([id, , ticks]) => (ticks && ticks > 0 ? [element("i", { class: id, style: `flex:${ticks / elapsed}` })] : []));
  byId("split").replaceChildren(...shares);
  byId("warnings").replaceChildren(...warnings.map((warning) => element("li", {}, warning)));
}

export function setUpSummary() {
  byId("kernel").textContent = report.kernel;
  byId("facts").textContent = report.facts.join("  ·  ");
  follow(["view"], draw);
}
