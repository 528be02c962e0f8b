// What the reader has chosen. Every part of the page draws itself from this, and listens for changes.

import { report } from "guprof/data.js";

/** @import { Entry } from "guprof/data.js" */

export const state = {
  view: report.views[0],
  /** The id of the upper panel's tab. */
  chart: "flame",
  /** The id of the lower panel's tab. */
  list: "functions",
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
