// The lower panel. Only the lines in view exist as elements, so a table's length does not matter.

import { keep } from "guprof/address.js";
import { report, viewOf } from "guprof/data.js";
import { byId, element, oncePerFrame, shareBar } from "guprof/dom.js";
import { count, percent, plural } from "guprof/format.js";
import { listOf } from "guprof/lists.js";
import { fitness } from "guprof/search.js";
import { follow, onChange, select, set, state } from "guprof/state.js";

/** @import { Column } from "guprof/lists.js" */

/** In pixels, as in style.css. */
const LINE = 24, HEAD = 30, SHARE = 56, GAP = 10, LEAST_NAME = 140, FAIR_NAME = 220;

/** Stands for the names where a column's index is wanted. */
const NAMES = -1;

const table = byId("table"), head = byId("table-head"), body = byId("table-body"), redraw = oncePerFrame(draw);
const tabs = [{ id: "functions", title: "Functions", missing: null }, ...viewOf(0).answers];
let list = listOf(state.list);
/** The list's lines as sorted, and those of them that the search finds. @type {number[][]} */
let [sorted, found] = [[], []];
/** The room that each column needs with its title on one line, and on two. @type {number[][]} */
let widths = [];
/** The columns that fit, those of them whose shares do, and whether their titles take two lines. */
let fitted = { columns: list.columns, shared: list.columns, wraps: false };

function changeList() {
  list = listOf(state.list);
  const pen = /** @type {CanvasRenderingContext2D} */ (element("canvas").getContext("2d"));
  /** @type {(text: string, font: string) => number} */
  const width = (text, font) => Math.ceil(Object.assign(pen, { font: `${font} ${getComputedStyle(table).fontFamily}` }).measureText(text).width) + 2;
  widths = list.columns.map(({ title, value, format, sign }) => {
    let greatest = 0, mark = "";
    for (let line = 0; line < list.length; line++) [greatest, mark] = [Math.max(greatest, value(line) ?? 0), mark || (sign?.(line) ?? "")];
    const texts = [format(greatest), format === count || report.counted ? "0.000" : "00.0 ms"];
    const split = title.lastIndexOf(" "), lines = [title.slice(0, Math.max(split, 0)), `${title.slice(split + 1)} ↓`];
    const values = texts.map((text) => width(mark + text.replace(/\d/g, "0"), "12.5px"));
    return [[`${title} ↓`], lines].map((lines) => Math.max(...values, ...lines.map((text) => width(text, "600 11.5px"))));
  });
  sortLines();
}

function sorting() {
  const by = titles().indexOf(state.sort.replace(/^-/, "")) - 1;
  return by < NAMES ? { by: list.order, sign: -1 } : { by, sign: state.sort.startsWith("-") ? -1 : 1 };
}

function titles() {
  return [list.heading, ...list.columns.map(({ title }) => title)];
}

function sortLines() {
  const { by, sign } = sorting();
  const keys = Array.from({ length: list.length }, (_, line) => (by === NAMES ? list.names(line)[0].toLowerCase() : list.columns[by].value(line) ?? -1));
  sorted = [...keys.keys()].sort((a, b) => (keys[a] === keys[b] ? 0 : keys[a] < keys[b] ? -sign : sign));
  head.replaceChildren(...titles().map((title, index) => heading(title, index - 1)));
  filterLines();
}

/**
 * @param {string} title
 * @param {number} column
 */
function heading(title, column) {
  const button = element("button", {}, title), { by, sign } = sorting();
  button.onclick = () => {
    set("sort", (by === column ? sign > 0 : column !== NAMES) ? `-${title}` : title);
    fitColumns();
    head.querySelectorAll("button")[column + 1].focus();
  };
  return element("div", { role: "columnheader", "aria-sort": by !== column ? "none" : sign < 0 ? "descending" : "ascending" }, button);
}

function filterLines() {
  found = state.matches ? sorted.filter(list.isFound) : sorted;
  body.style.height = `${found.length * LINE}px`;
  table.ariaRowCount = String(found.length + 1);
  table.scrollTop = 0;
  table.hidden = found.length === 0;
  byId("table-empty").hidden = found.length > 0;
  byId("table-empty").textContent = list.length ? `Nothing here matches “${state.query.trim()}”. Enter looks in the other tables, and Esc shows everything again.` : list.empty;
  byId("table-note").textContent = list.note;
  byId("table-count").textContent = (state.matches ? `${count(found.length)} of ` : "") + plural(list.length, "row");
  redraw();
}

/** A narrow table wraps its titles, gives up its spare column and then its shares, and at last scrolls sideways. */
function fitColumns() {
  fitted = { columns: list.columns, shared: list.columns.filter(({ work }) => work), wraps: false };
  const width = (/** @type {Column} */ column) => widths[list.columns.indexOf(column)][Number(fitted.wraps)] + (fitted.shared.includes(column) ? SHARE : 0);
  const needed = () => fitted.columns.reduce((sum, column) => sum + width(column) + GAP, 2 * GAP);
  const room = () => table.clientWidth - needed();
  fitted.wraps = room() < FAIR_NAME;
  if (room() < FAIR_NAME) fitted.columns = list.columns.filter(({ isSpare }, index) => !isSpare || index === sorting().by);
  while (room() < (LEAST_NAME + FAIR_NAME) / 2 && fitted.shared.pop());
  table.style.setProperty("--columns", fitted.columns.map((column) => `${width(column)}px`).join(" "));
  table.style.setProperty("--least-width", `${needed() + LEAST_NAME}px`);
  list.columns.forEach((column, index) => head.children[index + 1].toggleAttribute("hidden", !fitted.columns.includes(column)));
}

/**
 * @param {Column} column
 * @param {number} line
 */
function cell(column, line) {
  const value = column.value(line), work = column.work?.(line) ?? null, made = element("div", { role: "gridcell" }), { total } = list;
  if (value === null) return made;
  made.append((column.sign?.(line) ?? "") + column.format(value));
  if (fitted.shared.includes(column)) made.append(work === null ? shareBar("", 0) : shareBar(percent(work, total), work / total));
  return made;
}

function draw() {
  fitColumns();
  const first = Math.max(Math.floor(table.scrollTop / LINE) - 4, 0), selected = list.selected();
  table.removeAttribute("aria-activedescendant");
  body.replaceChildren(...found.slice(first, first + Math.ceil(table.clientHeight / LINE) + 8).map((line, offset) => {
    const position = first + offset;
    const attributes = { role: "row", id: `line-${line}`, "data-line": line, "aria-rowindex": position + 2, "aria-selected": String(line === selected) };
    if (line === selected) table.setAttribute("aria-activedescendant", attributes.id);
    const cells = fitted.columns.map((column) => cell(column, line));
    return element("div", { ...attributes, style: `top:${position * LINE}px` }, element("div", { role: "gridcell" }, list.label(line)), ...cells);
  }));
}

function revealSelected() {
  const position = found.indexOf(list.selected());
  if (position >= 0) table.scrollTop = Math.min(Math.max(table.scrollTop, (position + 1) * LINE + HEAD - table.clientHeight), position * LINE);
  redraw();
}

/** Selects the line at a position, or the nearest one. @param {number} position */
function selectLine(position) {
  if (found.length > 0) list.select(found[Math.min(Math.max(position, 0), found.length - 1)]);
}

/** Selects the line that fits the query best. If this table has none, it takes the table with the best. */
export function selectBestMatch() {
  const ids = found.length > 0 ? [state.list] : tabs.map(({ id }) => id);
  let best = { id: state.list, line: -1, fit: -Infinity };
  for (const id of ids) {
    const { length, isFound, names } = listOf(id);
    for (const line of id === state.list ? found : [...Array(length).keys()].filter(isFound)) {
      const fit = Math.max(...names(line).map(fitness));
      if (fit > best.fit) best = { id, line, fit };
    }
  }
  if (best.line < 0) return;
  set("list", best.id);
  list.select(best.line);
  revealSelected();
  table.focus();
}

function setUpTabs() {
  byId("list-tabs").append(...tabs.map(({ id, title, missing }) => {
    const button = element("button", { id: `${id}-tab`, class: missing ? "missing" : "" }, title);
    button.onclick = () => set("list", id);
    follow(["list"], () => {
      button.ariaPressed = String(state.list === id);
      if (state.list === id) table.ariaLabel = title;
    });
    return button;
  }));
}

function keepChoices() {
  // An idle CPU is not where the time went.
  const { row, self, selfAside } = state.view.work.functions, busiest = row.find((_, line) => self[line] > selfAside[line]) ?? row[0] ?? -1;
  const { name } = report.rows, named = (/** @type {string} */ wanted) => [...name.keys()].filter((row) => name[row] === wanted);
  keep(
    () => ({
      list: state.list === "functions" ? "" : state.list,
      sort: state.sort,
      select: state.selected === busiest ? "" : name[state.selected] ?? "",
      // Two functions may share a name.
      namesake: state.selected === busiest ? "" : String(Math.max(named(name[state.selected]).indexOf(state.selected), 0) || ""),
      line: state.list === "functions" || list.selected() === 0 ? "" : String(list.selected() + 1),
    }),
    (choice) => {
      set("list", tabs.find(({ id }) => id === choice("list"))?.id ?? "functions");
      set("sort", choice("sort"));
      select(named(choice("select"))[Number(choice("namesake"))] ?? busiest);
      const line = Number(choice("line") || 1) - 1;
      if (state.list !== "functions" && sorted.includes(line)) list.select(line);
      requestAnimationFrame(revealSelected);
    },
  );
}

export function setUpTable() {
  setUpTabs();
  body.onpointerdown = ({ target }) => {
    const line = target instanceof Element ? target.closest("[data-line]") : null;
    if (line) list.select(Number(line.getAttribute("data-line")));
  };
  table.onkeydown = (event) => {
    const page = Math.floor((table.clientHeight - HEAD) / LINE);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    selectLine(found.indexOf(list.selected()) + step);
  };
  table.onscroll = redraw;
  new ResizeObserver(redraw).observe(table);
  onChange(["list", "resets"], () => set("sort", ""));
  onChange(["sort"], sortLines);
  follow(["view", "list"], changeList);
  onChange(["list", "view"], () => (state.list === "functions" || found.length === 0 ? set("entry", null) : selectLine(0)));
  onChange(["chart"], () => {
    if (state.list !== "functions" || listOf(state.list).note === list.note) return;
    changeList();
    revealSelected();
  });
  onChange(["matches"], filterLines);
  onChange(["selected", "entry"], revealSelected);
  onChange(["dark"], redraw);
  keepChoices();
}
