// What the reader has chosen. Every part of the page draws itself from this, and listens for changes.

import { marked, report, viewOf } from "guprof/data.js";

/** @import { Entry } from "guprof/data.js" */

export const state = {
  view: viewOf(0),
  /** The id of the upper panel's tab. */
  chart: "flame",
  /** The id of the lower panel's tab. */
  list: "functions",
  /** The title of the column that sorts it, after a `-` if the greatest is first. It is empty for the table's own order. */
  sort: "",
  /** The selected row, or -1. */
  selected: -1,
  /** What the side panel shows in place of that row. @type {Entry | null} */
  entry: null,
  query: "",
  /** For each row, whether the query finds it. It is null with no query. @type {boolean[] | null} */
  matches: null,
  dark: false,
  /** How often the reader has asked to see everything again. */
  resets: 0,
};

/** @typedef {keyof typeof state} Key */

const changes = new EventTarget();

/**
 * @template {Key} K
 * @param {K} key
 * @param {(typeof state)[K]} value
 */
export function set(key, value) {
  if (state[key] === value) return;
  state[key] = value;
  changes.dispatchEvent(new Event(key));
}

/** @param {number} row */
export function select(row) {
  set("selected", row);
  set("entry", null);
}

/**
 * @param {Key[]} keys
 * @param {() => void} listener
 */
export function onChange(keys, listener) {
  for (const key of keys) changes.addEventListener(key, listener);
}

/**
 * Calls `draw` now, and after each change.
 * @param {Key[]} keys
 * @param {() => void} draw
 */
export function follow(keys, draw) {
  onChange(keys, draw);
  draw();
}

const WORK = { whole: "the work", self: marked("Self", report.sampled), inclusive: marked("Inclusive", report.estimated), calls: "Calls", call: "call" };
const WAITS = { whole: "the time off the CPU", self: "Blocked here", inclusive: "Off the CPU", calls: "Waits", call: "wait" };

/** The graph that the table, the search and the side panel speak of, and its words. They follow the chart. */
export function measure() {
  const { work, offCpu } = state.view;
  return state.chart === "off-cpu" && offCpu ? { graph: offCpu, words: WAITS } : { graph: work, words: WORK };
}

/** The end of a sentence that holds only for the chosen scope. */
export function here() {
  const { kind, name } = state.view.scope;
  return { all: "", cpu: ` on ${name}`, thread: ` in ${name}`, image: ` in or below ${name}` }[kind];
}
