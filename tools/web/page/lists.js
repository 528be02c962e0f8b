// What the lower panel can list: the functions, and the answers on threads, waits, interrupts, locks and the like.

import { labelOf, marked, nameOf, report } from "guprof/data.js";
import { count, duration } from "guprof/format.js";
import { nameElement, shownName, steps, textElement, trailElement } from "guprof/names.js";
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
 * @property {number} total What shares are of.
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
  const isWork = graph === state.view.work, slowest = new Map(state.view.latency.filter(({ worst }) => "box" in worst).map(({ row, max }) => [row, max]));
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
    total: graph.total,
    note: `${report.counted ? `Figures are ${report.counted}, and shares` : "Shares"} are of ${words.whole}${here()}.${rough.includes(1) ? " ~ marks calls too short for this clock." : ""}${unsure.includes(1) ? " ? marks what a warning is about." : ""}`,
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

/** Paths whose ends have this many characters in common may look alike in a narrow table. */
const ALIKE = 24;

/**
 * The innermost calls that the first paths share, such as the scheduler's, which would crowd out all that differs.
 * @param {number[][]} paths
 */
function commonEnd(paths) {
  const first = paths.slice(0, SAMPLE);
  let length = 0;
  while (first.length > 1 && first.every((rows) => rows.length > length + 1 && rows.at(-1 - length) === first[0].at(-1 - length))) length++;
  return length > 1 ? first[0].slice(-length) : [];
}

/**
 * The words for each path. One that ends much like another is led by the call that tells them apart.
 * @param {number[][]} paths
 * @returns {[lead: string, rest: string][]}
 */
function trails(paths) {
  const end = commonEnd(paths), shared = paths.map(() => 0);
  // Once sorted by their ends, the paths with most in common are neighbours.
  const keys = paths.map((path) => `${path.toReversed()},`), order = [...keys.keys()].sort((a, b) => (keys[a] < keys[b] ? -1 : 1));
  order.slice(1).forEach((line, at) => {
    const [path, other] = [paths[line], paths[order[at]]];
    let length = 0;
    while (length < path.length && path.at(-1 - length) === other.at(-1 - length)) length++;
    for (const each of [line, order[at]]) shared[each] = Math.max(shared[each], length);
  });
  return paths.map((path, line) => {
    const hasEnd = end.length > 0 && end.every((row, at) => path.at(at - end.length) === row);
    const words = hasEnd ? [...steps(path.slice(0, 1 - end.length)), "…"] : steps(path), telling = path.length - shared[line] - 1;
    const rest = words.slice(telling + 1).join(" › ");
    return telling >= 0 && rest.length >= ALIKE ? [`${telling > 0 ? "…" : ""}${words[telling]} › `, rest] : ["", words.join(" › ")];
  });
}

/**
 * @param {Answer} answer
 * @returns {List}
 */
function ofAnswer({ heading, columns, order, entries, remarks, missing }) {
  const paths = entries.map(({ paths }) => paths[0]?.rows ?? []), words = trails(paths);
  /** @param {number} line */
  function names(line) {
    const { name, row } = entries[line];
    return row !== undefined ? namesOf(row) : [name ?? words[line].join("")];
  }
  const known = [...columns.keys()].filter((column) => entries.length > 0 && !columns[column].isHidden);
  return {
    heading,
    length: entries.length,
    columns: known.map((column) => {
      const { title, isTime, isWork } = columns[column], value = (/** @type {number} */ line) => entries[line].cells[column];
      return { title, value, format: isTime ? duration : count, work: isWork ? value : undefined };
    }),
    total: state.view.work.total,
    order: known.indexOf(order),
    note: remarks.join(" "),
    empty: missing ?? `There were none${here()}.`,
    names,
    label(line) {
      const { name, row } = entries[line];
      return row !== undefined ? nameElement(row) : name === null ? trailElement(paths[line], words[line]) : textElement(name);
    },
    isFound: (line) => isFound([...names(line), ...(entries[line].unused ?? []), ...entries[line].paths.flatMap(({ rows }) => rows.map(spellings))].join(" ")),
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
