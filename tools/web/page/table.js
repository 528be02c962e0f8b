// The lower panel. Only the lines in view exist as elements, so a table's length does not matter.

import { report } from "guprof/data.js";
import { byId, element, oncePerFrame, shareBar } from "guprof/dom.js";
import { count, percent, plural } from "guprof/format.js";
import { chosenList } from "guprof/lists.js";
import { follow, onChange, set, state } from "guprof/state.js";

/** @import { Column } from "guprof/lists.js" */

/** In pixels, as in style.css. CHARACTER is the widest digit of the usual fonts. */
const LINE = 26, CHARACTER = 8, SHARE = 64, GAP = 12, LEAST_NAME = 190;

/** Stands for the names where a column's index is wanted. */
const NAMES = -1;

const table = byId("table"), head = byId("table-head"), body = byId("table-body"), redraw = oncePerFrame(draw);
let list = chosenList();
let sort = { by: list.order, sign: -1 };
/** The list's lines as sorted, and those of them that the search finds. @type {number[][]} */
let [sorted, found] = [[], []];
/** The room that each column's longest value or its title needs. @type {number[]} */
let widths = [];
/** The columns that fit, and whether their shares do. */
let fitted = { columns: list.columns, hasShares: true };

function changeList() {
  list = chosenList();
  widths = list.columns.map(({ title, value, format }) => {
    let greatest = 0;
    for (let line = 0; line < list.length; line++) greatest = Math.max(greatest, value(line) ?? 0);
    const longest = format(greatest), commas = longest.split(",").length - 1;
    return CHARACTER * Math.max(longest.length - commas / 2 + 1, title.length + 2, report.counted ? 0 : 8);
  });
  if (sort.by >= list.columns.length) sort = { by: list.order, sign: -1 };
  sortLines();
}

function sortLines() {
  const keys = Array.from({ length: list.length }, (_, line) => (sort.by === NAMES ? list.name(line) : list.columns[sort.by].value(line) ?? -1));
  sorted = [...keys.keys()].sort((a, b) => (keys[a] === keys[b] ? 0 : keys[a] < keys[b] ? -sort.sign : sort.sign));
  head.replaceChildren(...[list.heading, ...list.columns.map(({ title }) => title)].map((title, index) => heading(title, index - 1)));
  filterLines();
}

/**
 * @param {string} title
 * @param {number} by
 */
function heading(title, by) {
  const button = element("button", {}, title);
  button.onclick = () => {
    sort = { by, sign: sort.by === by ? -sort.sign : by === NAMES ? 1 : -1 };
    sortLines();
    fitColumns();
    head.querySelectorAll("button")[by + 1].focus();
  };
  return element("div", { role: "columnheader", "aria-sort": by !== sort.by ? "none" : sort.sign < 0 ? "descending" : "ascending" }, button);
}

function filterLines() {
  found = state.matches ? sorted.filter(list.isFound) : sorted;
  body.style.height = `${found.length * LINE}px`;
  table.ariaRowCount = String(found.length + 1);
  table.scrollTop = 0;
  table.hidden = found.length === 0;
  byId("table-empty").hidden = found.length > 0;
  byId("table-empty").textContent = list.length ? `Nothing here matches “${state.query.trim()}”. Esc shows everything again.` : list.empty;
  byId("table-note").textContent = list.note;
  byId("table-count").textContent = (state.matches ? `${count(found.length)} of ` : "") + plural(list.length, "row");
  redraw();
}

/** A narrow table gives up its spare columns, then its shares, and at last scrolls sideways. */
function fitColumns() {
  fitted = { columns: [...list.columns], hasShares: true };
  const width = (/** @type {Column} */ column) => widths[list.columns.indexOf(column)] + (column.work && fitted.hasShares ? SHARE : 0);
  const needed = () => fitted.columns.reduce((sum, column) => sum + width(column) + GAP, LEAST_NAME + 2 * GAP);
  for (const spare of list.columns.filter(({ isSpare }, index) => isSpare && index !== sort.by).reverse()) {
    if (needed() > table.clientWidth) fitted.columns.splice(fitted.columns.indexOf(spare), 1);
  }
  fitted.hasShares = needed() <= table.clientWidth;
  table.style.setProperty("--columns", fitted.columns.map((column) => `${width(column)}px`).join(" "));
  table.style.setProperty("--least-width", `${needed() - LEAST_NAME / 4}px`);
  list.columns.forEach((column, index) => head.children[index + 1].toggleAttribute("hidden", !fitted.columns.includes(column)));
}

/**
 * @param {Column} column
 * @param {number} line
 */
function cell(column, line) {
  const value = column.value(line), work = column.work?.(line) ?? null, made = element("div", { role: "gridcell" });
  if (value === null) return made;
  made.append((column.sign?.(line) ?? "") + column.format(value));
  if (column.work && fitted.hasShares) made.append(work === null ? shareBar("", 0) : shareBar(percent(work, state.view.work), work / state.view.work));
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
  if (position >= 0) table.scrollTop = Math.min(Math.max(table.scrollTop, (position + 2) * LINE + 4 - table.clientHeight), position * LINE);
  redraw();
}

/** Selects the line at a position, or the nearest one. @param {number} position */
export function selectLine(position) {
  if (found.length > 0) list.select(found[Math.min(Math.max(position, 0), found.length - 1)]);
}

function setUpTabs() {
  const tabs = [{ id: "functions", title: "Functions", missing: null }, ...report.views[0].answers];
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

export function setUpTable() {
  setUpTabs();
  body.onpointerdown = ({ target }) => {
    const line = target instanceof Element ? target.closest("[data-line]") : null;
    if (line) list.select(Number(line.getAttribute("data-line")));
  };
  table.onkeydown = (event) => {
    const page = Math.floor(table.clientHeight / LINE) - 1;
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    selectLine(found.indexOf(list.selected()) + step);
  };
  table.onscroll = redraw;
  new ResizeObserver(redraw).observe(table);
  onChange(["list", "resets"], () => {
    sort = { by: chosenList().order, sign: -1 };
    changeList();
  });
  follow(["view"], changeList);
  onChange(["list", "view"], () => (state.list === "functions" || found.length === 0 ? set("entry", null) : selectLine(0)));
  onChange(["matches"], filterLines);
  onChange(["selected", "entry"], revealSelected);
  onChange(["dark"], redraw);
}
