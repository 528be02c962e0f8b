// Names as elements: a colour, a faint path that gives way first, and the part that matters.

import { colourOf, swatch } from "guprof/colours.js";
import { labelOf, nameOf } from "guprof/data.js";
import { byId, element } from "guprof/dom.js";
import { select } from "guprof/state.js";

/** @param {number} row */
export function nameElement(row) {
  const label = labelOf(row), split = label.includes("::") ? label.lastIndexOf("::") : 0;
  const parts = [element("span", { class: "path" }, label.slice(0, split)), element("span", {}, label.slice(split))];
  return element("span", { class: "name", title: nameOf(row) }, swatch(colourOf(row)), ...parts);
}

/**
 * A call path on one line, without modules. Its outer calls give way first.
 * @param {number[]} rows
 * @param {number} kept How many of its calls are written.
 */
export function trailElement(rows, kept) {
  const text = rows.slice(0, kept).map((row) => labelOf(row).split("::").at(-1)).join(" › ") + (kept < rows.length ? " › …" : "");
  return element("span", { class: "name", title: rows.map(nameOf).join("\n") }, element("span", { class: "inner-end" }, element("bdi", {}, text)));
}

/**
 * A line of the side panel that selects a row.
 * @param {number} row
 * @param {(Node | string)[]} cells
 */
export function link(row, ...cells) {
  const button = element("button", {}, nameElement(row), ...cells);
  // The second click of a double one would land on a line of the next row's panel.
  button.onclick = ({ detail }) => {
    if (detail > 1) return;
    select(row);
    byId("details").focus({ preventScroll: true });
  };
  return element("li", {}, button);
}

/** A call path with a line for each call, outermost first. A recursion is written once. @param {number[]} rows */
export function pathElement(rows) {
  const starts = [...rows.keys()].filter((at) => rows[at] !== rows[at - 1]);
  return element("ol", { class: "links trail" }, ...starts.map((at, run) => {
    const depth = (starts[run + 1] ?? rows.length) - at;
    return link(rows[at], depth > 1 ? element("span", { class: "faint" }, `${depth} deep`) : "");
  }));
}
