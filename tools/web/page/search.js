// The search box. A name is found if it has every word of the query, in any case.

import { report } from "guprof/data.js";
import { byId } from "guprof/dom.js";
import { percent } from "guprof/format.js";
import { onChange, set, state } from "guprof/state.js";

/** @type {string[]} */
let words = [];

/** @param {string} name */
export function isFound(name) {
  const lower = name.toLowerCase();
  return words.every((word) => lower.includes(word));
}

/** The share of the work that is in or under a match. Nested matches count once. */
function matchedShare() {
  const { row, start, length, folded } = state.view.flame;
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
  search.oninput = () => set("query", search.value);
  search.onkeydown = ({ key }) => void (key === "Enter" && choose());
  onChange(["query"], () => {
    if (search.value !== state.query) search.value = state.query;
    words = state.query.toLowerCase().split(/\s+/).filter(Boolean);
    set("matches", words.length ? report.rows.name.map(isFound) : null);
  });
  onChange(["resets"], () => set("query", ""));
  onChange(["matches", "view"], () => (byId("matched").textContent = state.matches ? matchedShare() : ""));
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
}
