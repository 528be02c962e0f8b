// What the lower panel can list: the functions, and the answers on threads, waits, interrupts, locks and the like.

import { labelOf, marked, nameOf, report } from "guprof/data.js";
import { count, duration } from "guprof/format.js";
import { nameElement, shownName, textElement, trail, trailElement } from "guprof/names.js";
import { isFound, spellings } from "guprof/search.js";
import { here, measure, select, set, state } from "guprof/state.js";

/** @import { Answer, Entry } from "guprof/data.js" */

/**
 * A line is known by its number, from 0 to `length`.
 * @typedef {object} List
 * @property {string} heading That of the names.
 * @property {number} length
 * @property {Column[]} columns
 * @property {number} order The column that sorts it at first.
 * @property {string} note
 * @property {string} empty What to say if it has no lines.
 * @property {(line: number) => string[]} names What a line is called, first as it is shown.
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
 * @property {boolean} [isSpare] Whether a narrow table may leave it to the side panel.
 */

const namesOf = (/** @type {number} */ row) => [shownName(row), labelOf(row), nameOf(row)];

/** @returns {List} */
function ofFunctions() {
  const { graph, words } = measure(), { row, self, inclusive, selfAside, inclusiveAside, calls, rough, unsure } = graph.functions;
  /** @type {(times: number[], aside: number[]) => Column["work"]} */
  const workIn = (times, aside) => (line) => (inclusive[line] > 0 && inclusiveAside[line] === inclusive[line] ? null : times[line] - aside[line]);
  const doubt = (/** @type {number} */ line) => (unsure[line] ? "?" : "");
  const sign = (/** @type {number} */ line) => doubt(line) || (rough[line] ? "~" : "");
  const isWork = graph === state.view.work, slowest = new Map(state.view.latency.map(({ row, max }) => [row, max]));
  /** @type {Column[]} */
  const columns = [
    { title: words.self, value: (line) => self[line], format: duration, work: workIn(self, selfAside), sign },
    { title: words.inclusive, value: (line) => inclusive[line], format: duration, work: workIn(inclusive, inclusiveAside), sign: doubt },
    { title: words.calls, value: (line) => calls[line], format: count },
  ];
  if (isWork) columns.push({ title: marked("Self/call", report.sampled), value: (line) => (calls[line] ? self[line] / calls[line] : null), format: duration, sign, isSpare: true });
  if (isWork && slowest.size > 0) columns.push({ title: "Slowest", value: (line) => slowest.get(row[line]) ?? null, format: duration });
  return {
    heading: "Function",
    length: row.length,
    columns,
    order: isWork ? 0 : 1,
    note: `Shares are of ${words.whole}${here()}.${rough.includes(1) ? " ~ marks calls too short for this clock." : ""}${unsure.includes(1) ? " ? marks what a warning is about." : ""}`,
    empty: `No function ran${here()}.`,
    names: (line) => namesOf(row[line]),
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
  const end = commonEnd(entries), pathOf = (/** @type {number} */ line) => entries[line].paths[0]?.rows ?? [];
  /** @param {number} line */
  function names(line) {
    const { name, row } = entries[line], path = pathOf(line);
    if (row !== undefined) return namesOf(row);
    const hasEnd = end.length > 0 && end.every((row, at) => path.at(at - end.length) === row);
    return [name ?? trail(path, path.length - (hasEnd ? end.length - 1 : 0))];
  }
  const known = [...columns.keys()].filter((column) => entries.length > 0 && !columns[column].isHidden);
  return {
    heading,
    length: entries.length,
    columns: known.map((column) => ({ title: columns[column].title, value: (line) => entries[line].cells[column], format: columns[column].isTime ? duration : count })),
    order: known.indexOf(order),
    note: remarks.join(" "),
    empty: missing ?? `There were none${here()}.`,
    names,
    label(line) {
      const { name, row } = entries[line];
      return row !== undefined ? nameElement(row) : name === null ? trailElement(pathOf(line), names(line)[0]) : textElement(name);
    },
    isFound: (line) => isFound([...names(line), ...entries[line].paths.flatMap(({ rows }) => rows.map(spellings))].join(" ")),
    selected: () => (state.entry ? entries.indexOf(state.entry) : -1),
    select(line) {
      set("selected", entries[line].row ?? state.selected);
      set("entry", entries[line]);
    },
  };
}

/** @param {string} id */
export function listOf(id) {
  const answer = state.view.answers.find((answer) => answer.id === id);
  return answer ? ofAnswer(answer) : ofFunctions();
}
