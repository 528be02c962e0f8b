// Where the elapsed time went, and everything that makes the profile less than exact.

import { report } from "guprof/data.js";
import { byId, element } from "guprof/dom.js";
import { count, duration, percent, plural } from "guprof/format.js";
import { follow, state } from "guprof/state.js";

/** @import { Tile } from "guprof/data.js" */

/**
 * @param {string} id
 * @param {string} label
 * @param {string} value
 * @param {string} remark
 */
function tile(id, label, value, remark) {
  return element("div", { id, class: id }, element("dt", {}, label), element("dd", {}, value, " ", element("small", {}, remark)));
}

/** @param {Tile} time */
function timeTile({ id, label, ticks, remark }) {
  return ticks === null ? tile(id, label, "Not known", "") : tile(id, label, duration(ticks), remark);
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
  const { elapsed, parts, others, warnings, work } = state.view, whole = elapsed.ticks ?? 0;
  const partTile = (/** @type {Tile} */ part) => timeTile({ ...part, remark: percent(part.ticks ?? 0, whole) });
  const calls = tile("calls", "Calls", count(work.functions.calls.reduce((sum, calls) => sum + calls, 0)), "");
  byId("tiles").replaceChildren(timeTile(elapsed), ...parts.map(partTile), ...others.map(timeTile), calls, lossTile());
  byId("split").replaceChildren(...parts.flatMap(({ id, ticks }) => (ticks && ticks > 0 ? [element("i", { class: id, style: `flex:${ticks / whole}` })] : [])));
  const notes = [...state.view.notes, ...(report.trace?.coverage ?? [])];
  for (const [id, sentences] of Object.entries({ warnings, notes })) byId(id).replaceChildren(...sentences.map((text) => element("li", {}, text)));
  byId("show-notes").hidden = notes.length === 0;
}

export function setUpSummary() {
  byId("kernel").textContent = report.kernel;
  byId("facts").textContent = report.facts.join("  ·  ");
  follow(["view"], draw);
}
