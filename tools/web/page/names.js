// Names as elements: a colour, a faint path that gives way first, the part that matters, and what tells it from its like.

import { colourOf, swatch } from "guprof/colours.js";
import { labelOf, nameOf, report } from "guprof/data.js";
import { byId, element } from "guprof/dom.js";
import { select } from "guprof/state.js";

/** Names that begin alike tend to differ in their last characters, so this many of those are never cut. */
const END = 8;

/** The most characters that tell two functions with one label apart. */
const MAX_HINT = 60;

const { rows } = report;

/**
 * For each name, the words between the beginning and the end that they all share.
 * @param {string[]} names
 */
function differences(names) {
  const split = names.map((name) => name.split(/\b/)), least = split.reduce((least, words) => Math.min(least, words.length), Infinity);
  const isShared = (/** @type {number} */ at) => split.every((words) => words.at(at) === split[0].at(at));
  let first = 0, last = 0;
  while (first < least && isShared(first)) first++;
  while (first + last < least && isShared(-1 - last)) last++;
  return split.map((words) => words.slice(first, words.length - last).join("").replace(/\w+::/g, "").replace(/^[\s<>(:,]+|[\s<>):,]+$/g, "").slice(0, MAX_HINT));
}

/** For each row, its image, and what sets it apart there: the arguments of a generic function, or a static one's file. */
const hints = [...rows.image];
{
  /** @type {Map<string, number[]>} */
  const alike = new Map();
  rows.label.forEach((label, row) => {
    const key = `${label}\n${rows.image[row]}`;
    if (!alike.get(key)?.push(row)) alike.set(key, [row]);
  });
  for (const group of [...alike.values()].filter(({ length }) => length > 1)) {
    differences(group.map(nameOf)).forEach((words, at) => (hints[group[at]] = `${words} ${hints[group[at]]}`.trim()));
  }
}

/** A row's name as a table shows it. @param {number} row */
export function shownName(row) {
  return hints[row] ? `${labelOf(row)} ${hints[row]}` : labelOf(row);
}

/**
 * A name in layers, of which a narrow place cuts the outer first: its path, its type, its hint, and then its own start.
 * @param {string} name
 * @param {string} [hint]
 */
function layers(name, hint = "") {
  const segments = name.split("::"), last = [...(segments.pop() ?? "")], owner = segments.splice(-1), end = last.splice(-END);
  const part = (/** @type {string} */ text, kind = "") => element("span", { class: `part ${kind}` }, text);
  let inner = element("span", { class: "layer" }, part(last.join("")), part(end.join(""), "end"));
  /** @type {(kept: number, ...parts: HTMLElement[]) => void} */
  const wrap = (kept, ...parts) => {
    inner.style.maxWidth = `calc(100% - ${kept}ch + 1px)`;
    inner = element("span", { class: "layer" }, ...parts);
  };
  if (hint) wrap(Math.min(hint.length + 1, END), inner, part(` ${hint}`, "aside"));
  for (const path of [owner, segments]) if (path.length > 0) wrap(2, part(`${path.join("::")}::`, "aside"), inner);
  return inner;
}

/** The name of a thread, a lock or a file. @param {string} name */
export function textElement(name) {
  return element("span", { class: "name", title: name }, layers(name));
}

/** @param {number} row */
export function nameElement(row) {
  return element("span", { class: "name", title: nameOf(row) }, swatch(colourOf(row)), layers(labelOf(row), hints[row]));
}

/** The calls of a path, without modules. @param {number[]} path */
export function steps(path) {
  return path.map((row) => labelOf(row).split("::").at(-1) ?? "");
}

/**
 * A path on one line. Its `lead` stays in sight, and of the `rest` the outer calls give way first.
 * @param {number[]} path
 * @param {[lead: string, rest: string]} words
 */
export function trailElement(path, [lead, rest]) {
  const parts = [element("span", { class: "part lead" }, lead), element("span", { class: "part inner-end" }, element("bdi", {}, rest))];
  return element("span", { class: "name", title: path.map(nameOf).join("\n") }, ...parts);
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

/** A call path with a line for each call, outermost first. A recursion is written once. @param {number[]} path */
export function pathElement(path) {
  const starts = [...path.keys()].filter((at) => path[at] !== path[at - 1]);
  return element("ol", { class: "links trail" }, ...starts.map((at, run) => {
    const depth = (starts[run + 1] ?? path.length) - at;
    return link(path[at], depth > 1 ? element("span", { class: "faint" }, `${depth} deep`) : "");
  }));
}
