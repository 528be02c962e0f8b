// Starts the page, and works the controls that belong to no one panel.

import { setUpAddress } from "guprof/address.js";
import { setUpCharts } from "guprof/charts.js";
import { report } from "guprof/data.js";
import { setUpDetails } from "guprof/details.js";
import { byId, element } from "guprof/dom.js";
import { setUpSearch } from "guprof/search.js";
import { onChange, select, set, state } from "guprof/state.js";
import { setUpSummary } from "guprof/summary.js";
import { selectLine, setUpTable } from "guprof/table.js";

/** Neither panel can be dragged smaller than this, in pixels. */
const LEAST_PANEL = 130;

function setUpTheme() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  const choose = (/** @type {boolean} */ dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").ariaPressed = String(dark);
    set("dark", dark);
  };
  preference.onchange = () => choose(preference.matches);
  byId("theme").onclick = () => choose(!state.dark);
  choose(preference.matches);
}

function setUpCpuChoice() {
  const choice = /** @type {HTMLSelectElement} */ (byId("cpu"));
  choice.append(...report.views.map((view) => element("option", {}, view.name)));
  choice.disabled = report.views.length === 1;
  choice.onchange = () => set("view", report.views[choice.selectedIndex]);
  onChange(["view"], () => (choice.selectedIndex = report.views.indexOf(state.view)));
}

function setUpReset() {
  const reset = () => set("resets", state.resets + 1);
  byId("zoom-reset").onclick = reset;
  addEventListener("keydown", ({ key }) => key === "Escape" && reset());
}

function setUpResizing() {
  const divider = byId("divider");
  byId("expand").onclick = () => (byId("expand").ariaPressed = String(document.body.classList.toggle("expanded")));
  divider.onpointerdown = ({ pointerId }) => divider.setPointerCapture(pointerId);
  divider.onpointermove = ({ pointerId, clientY }) => {
    if (!divider.hasPointerCapture(pointerId)) return;
    const above = clientY - byId("charts").getBoundingClientRect().top, below = byId("lists").getBoundingClientRect().bottom - clientY;
    document.body.style.setProperty("--chart-height", `${Math.max(above, LEAST_PANEL) / Math.max(below, LEAST_PANEL) * 100}fr`);
  };
}

setUpTheme();
setUpCpuChoice();
setUpReset();
setUpResizing();
setUpSearch(() => {
  selectLine(0);
  byId("table").focus();
});
setUpSummary();
setUpCharts();
setUpTable();
// An idle CPU is not where the time went.
const { row, self, selfAside } = state.view.functions;
select(row.find((_, line) => self[line] > selfAside[line]) ?? row[0] ?? -1);
setUpDetails();
setUpAddress();
