// The search box. A name is found if it has every word of the query, in any case, in any form in which it is shown.

import { keep } from "guprof/address.js";
import { report } from "guprof/data.js";
import { byId } from "guprof/dom.js";
import { percent } from "guprof/format.js";
import { shownName } from "guprof/names.js";
import { measure, onChange, set, state } from "guprof/state.js";

/** A name may be copied from a path, or from a box that cut it short. @param {string} text */
const wordsOf = (text) => text.toLowerCase().split(/[\s›‹…]+/).filter(Boolean);

/** @type {string[]} */
let words = [];

/** @param {string} name */
export function isFound(name) {
  const lower = name.toLowerCase();
  return words.every((word) => lower.includes(word));
}

/** All the ways in which a row is written. @param {number} row */
export function spellings(row) {
  return `${shownName(row)} ${report.rows.name[row]}`;
}

/**
 * How well a name that was found fits the query: best if it is the query, then if it ends in it after a `::`, and
 * then if it has it as a word. The right case breaks a tie.
 * @param {string} name
 */
export function fitness(name) {
  const query = words.join(" "), lower = wordsOf(name).join(" "), spaced = (/** @type {string} */ text) => ` ${text.replace(/\W+/g, " ").trim()} `;
  const rank = [lower === query, lower.endsWith(`::${query}`), spaced(lower).includes(spaced(query)), true].indexOf(true);
  return Number(name.includes(state.query.trim())) - 2 * rank;
}

/** The share of the chart that is in or under a match. Nested matches count once. */
function matchedShare() {
  const { row, start, length, folded } = measure().graph.flame;
  let covered = 0, coveredTo = 0;
  for (let box = 0; box < row.length; box++) {
    if (start[box] < coveredTo || !state.matches?.[row[box]]) continue;
    covered += length[box];
    coveredTo = start[box] + length[box];
  }
  const share = percent(covered, length[0]);
  if (report.estimated) return `${share} est.`;
  // A match may lie in a folded path too.
  return folded ? `≥${share.replace("<0.1", "0.0")}` : share;
}

/** @param {() => void} choose What Enter does. */
export function setUpSearch(choose) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {string[] | undefined} */
  let names;
  search.oninput = () => set("query", search.value);
  search.onkeydown = ({ key }) => void (key === "Enter" && choose());
  onChange(["query"], () => {
    if (search.value !== state.query) search.value = state.query;
    words = wordsOf(state.query);
    set("matches", words.length ? (names ??= report.rows.name.map((_, row) => spellings(row))).map(isFound) : null);
  });
  onChange(["resets"], () => set("query", ""));
  onChange(["matches", "view", "chart"], () => {
    byId("matched").textContent = state.matches ? matchedShare() : "";
    byId("matched").title = `The share of ${measure().words.whole} that is in or under a match`;
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
  keep(() => ({ search: state.query }), (choice) => set("query", choice("search")));
}
