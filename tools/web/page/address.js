// Keeps the reader's choices in the page's address, so that Back, a reload and a link lead to the same view.

import { report } from "guprof/data.js";
import { onChange, select, set, state } from "guprof/state.js";

/** Browsers refuse to change the address as fast as keys repeat. */
const PAUSE_MS = 300;

function write() {
  const { view, chart, list, query, selected } = state;
  const choices = { cpu: String(view.cpu ?? ""), chart, list, search: query, select: report.rows.name[selected] ?? "" };
  history.replaceState(selected, "", `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value))}`);
}

function read() {
  const choices = new URLSearchParams(location.hash.slice(1)), name = choices.get("select") ?? "";
  const tab = (/** @type {string} */ key, /** @type {string} */ within) => {
    const wanted = `${choices.get(key)}-tab`;
    return [...document.querySelectorAll(`${within} button`)].some(({ id }) => id === wanted) ? choices.get(key) : null;
  };
  // Two functions may share a name, and then only the history knows which it was.
  const row = report.rows.name[history.state] === name ? history.state : report.rows.name.indexOf(name);
  set("view", report.views.find(({ cpu }) => String(cpu) === choices.get("cpu")) ?? report.views[0]);
  set("chart", tab("chart", "#charts") ?? "flame");
  set("list", tab("list", "#list-tabs") ?? "functions");
  set("query", choices.get("search") ?? "");
  if (row >= 0) select(row);
}

export function setUpAddress() {
  let timer = 0;
  const writeAfter = (/** @type {number} */ pause) => () => {
    clearTimeout(timer);
    timer = setTimeout(write, pause);
  };
  read();
  addEventListener("hashchange", read);
  onChange(["view", "chart", "list"], writeAfter(0));
  onChange(["query", "selected"], writeAfter(PAUSE_MS));
}
