// A hue for each crate or image, the busiest first, so that a colour means the same thing everywhere on the page.

import { report, viewOf } from "guprof/data.js";
import { element } from "guprof/dom.js";
import { state } from "guprof/state.js";

const HUES = [62, 240, 160, 305, 200, 105, 350, 275, 135];
const INTERRUPT_HUE = 25;

/** Far from the red of a wait. */
const SPAN_HUES = [240, 160, 200, 275, 135];

const { rows } = report, { functions } = viewOf(0).work;

/** @type {Map<string, number>} */
const timeByGroup = new Map();
functions.row.forEach((row, index) => {
  const group = rows.group[row];
  if (group) timeByGroup.set(group, (timeByGroup.get(group) ?? 0) + functions.self[index]);
});
const groups = [...timeByGroup].sort((a, b) => b[1] - a[1]).map(([group]) => group);
const hueByGroup = new Map(groups.map((group, rank) => [group, HUES.at(rank)]));

/** @param {string} text */
function hash(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) >>> 0;
  return sum;
}

/**
 * @param {number | undefined} hue Grey if there is none.
 * @param {number} shade From -2 to 2, to tell neighbours apart.
 */
function tone(hue, shade) {
  const lightness = (state.dark ? 0.76 : 0.845) + 0.014 * shade;
  return hue === undefined ? `oklch(${lightness} 0.015 260)` : `oklch(${lightness} 0.092 ${hue + 3 * shade})`;
}

/** For the light theme and the dark, the colours asked for so far. @type {Map<number, string>[]} */
const known = [new Map(), new Map()];

/** @param {number} row */
export function colourOf(row) {
  const colours = known[Number(state.dark)], colour = colours.get(row) ?? choose(row);
  colours.set(row, colour);
  return colour;
}

/** @param {number} row */
function choose(row) {
  if (rows.kind[row] === "wait") return tone(INTERRUPT_HUE, 2);
  if (rows.kind[row] === "span") return tone(SPAN_HUES[hash(rows.name[row]) % SPAN_HUES.length], -2);
  if (row < 0 || rows.kind[row] === "other" || rows.kind[row] === "idle") return tone(undefined, state.dark ? -3 : 3);
  if (rows.kind[row] === "interrupt") return tone(INTERRUPT_HUE, -2);
  // A kernel in C has no crates, so there each function gets a hue.
  const mixed = hash(rows.label[row]), hasCrates = groups.length > 0;
  return tone(hasCrates ? hueByGroup.get(rows.group[row]) : HUES[mixed % HUES.length], (mixed % 5) - 2);
}

/** Darker than any box, and far in hue from its neighbours. @param {number} cpu */
export function cpuColour(cpu) {
  return `oklch(0.5 0.09 ${(250 + 137.5 * cpu) % 360})`;
}

/** @param {string} colour */
export function swatch(colour) {
  return element("i", { class: "swatch", style: `background:${colour}` });
}

/** The groups that have a hue. */
export function legend() {
  const named = groups.slice(0, HUES.length).concat(groups.length > HUES.length ? ["the rest"] : []);
  return named.map((group, rank) => element("li", {}, swatch(tone(HUES.at(rank), 0)), group));
}
