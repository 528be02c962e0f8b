// What the lower panel can list: the functions, and the answers on threads, waits, interrupts, locks and stacks.

import { latencyOf, marked, nameOf, report } from "guprof/data.js";
import { element } from "guprof/dom.js";
import { count, duration } from "guprof/format.js";
import { nameElement, trailElement } from "guprof/names.js";
import { isFound } from "guprof/search.js";
import { select, set, state } from "guprof/state.js";

/** @import { Answer, Entry, View } from "guprof/data.js" */

/**
 * A line is known by its number, from 0 to `length`.
 * @typedef {object} List
 * @property {string} heading That of the names.
 * @property {number} length
 * @property {Column[]} columns
 * @property {number} order The column that sorts it at first.
 * @property {string} note
 * @property {string} empty What to say if it has no lines.
 * @property {(line: number) => string} name
 * @property {(line: number) => Node} label
 * @property {(line: number) => boolean} isFound
 * @property {() => number} selected
 * @property {(line: number) => void} select
 */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(line: number) => number | null} value
 * @property {(value: number) => string} format
 * @property {(line: number) => number | null} [work] The work in it, whose share is shown beside it.
 * @property {(line: number) => string} [sign] What marks it as doubtful.
 * @property {boolean} [isSpare] Whether a narrow table may leave it out.
 */

/**
 * @param {View} view
 * @returns {List}
 */
function ofFunctions(view) {
  const { row, self, inclusive, selfAside, inclusiveAside, calls, rough, unsure } = view.functions;
  /** @type {(times: number[], aside: number[]) => Column["work"]} */
  const workIn = (times, aside) => (line) => (inclusive[line] > 0 && inclusiveAside[line] === inclusive[line] ? null : times[line] - aside[line]);
  const doubt = (/** @type {number} */ line) => (unsure[line] ? "?" : "");
  const sign = (/** @type {number} */ line) => doubt(line) || (rough[line] ? "~" : "");
  /** @type {Column[]} */
  const columns = [
    { title: marked("Self", report.sampled), value: (line) => self[line], format: duration, work: workIn(self, selfAside), sign },
    { title: marked("Inclusive", report.estimated), value: (line) => inclusive[line], format: duration, work: workIn(inclusive, inclusiveAside), sign: doubt },
    { title: "Calls", value: (line) => calls[line], format: count },
    { title: marked("Self/call", report.sampled), value: (line) => (calls[line] ? self[line] / calls[line] : null), format: duration, sign, isSpare: true },
  ];
  // Latencies are of all CPUs together, so one CPU's table has none.
  if (report.trace && view === report.views[0]) {
    columns.push({ title: "Slowest", value: (line) => latencyOf.get(row[line])?.max ?? null, format: duration, isSpare: true });
  }
  return {
    heading: "Function",
    length: row.length,
    columns,
    order: 0,
    note: `Shares are of the work.${rough.includes(1) ? " ~ marks calls too short for this clock." : ""}${unsure.includes(1) ? " ? marks what a warning is about." : ""}`,
    empty: "No function ran.",
    name: (line) => nameOf(row[line]),
    label: (line) => nameElement(row[line]),
    isFound: (line) => state.matches?.[row[line]] ?? true,
    selected: () => row.indexOf(state.selected),
    select: (line) => select(row[line]),
  };
}

/** The paths of this many entries are searched for a common end. */
const SAMPLE = 20;

/**
 * The innermost calls that the first entries share, such as the scheduler's, which would crowd out all that differs.
 * @param {Entry[]} entries
 */
function commonEnd(entries) {
  const paths = entries.slice(0, SAMPLE).map(({ paths }) => paths[0]?.rows ?? []);
  let length = 0;
  while (paths.length > 1 && paths.every((rows) => rows.length > length + 1 && rows.at(-1 - length) === paths[0].at(-1 - length))) length++;
  return length > 1 ? paths[0].slice(-length) : [];
}

/**
 * @param {Answer} answer
 * @returns {List}
 */
function ofAnswer({ heading, columns, order, entries, remarks, missing }) {
  const text = (/** @type {string} */ name) => element("span", { class: "name", title: name }, element("span", {}, name));
  const name = (/** @type {number} */ line) => entries[line].name ?? entries[line].paths[0].rows.map(nameOf).join(" ");
  const end = commonEnd(entries);
  const trail = (/** @type {number[]} */ rows) =>
    trailElement(rows, rows.length - (end.length && end.every((row, at) => rows.at(at - end.length) === row) ? end.length - 1 : 0));
  // A column that the profile cannot tell is left out.
  const known = [...columns.keys()].filter((column) => entries[0]?.cells[column] !== null);
  return {
    heading,
    length: entries.length,
    columns: known.map((column) => ({
      title: columns[column].title,
      value: (line) => entries[line].cells[column],
      format: columns[column].isTime ? duration : count,
      isSpare: column > Math.max(order, 2),
    })),
    order: known.indexOf(order),
    note: remarks.join(" "),
    empty: missing ?? "There were none.",
    name,
    label: (line) => (entries[line].name === null ? trail(entries[line].paths[0].rows) : text(name(line))),
    isFound: (line) => isFound(entries[line].name ?? "") || entries[line].paths.some(({ rows }) => rows.some((row) => state.matches?.[row])),
    selected: () => (state.entry ? entries.indexOf(state.entry) : -1),
    select: (line) => set("entry", entries[line]),
  };
}

export function chosenList() {
  const answer = state.view.answers.find(({ id }) => id === state.list);
  return answer ? ofAnswer(answer) : ofFunctions(state.view);
}
