// Starts the page, and works the controls that belong to no one panel.

import { changed, keep, setUpAddress } from "guprof/address.js";
import { setUpCharts } from "guprof/charts.js";
import { report, viewOf } from "guprof/data.js";
import { setUpDetails } from "guprof/details.js";
import { byId, element } from "guprof/dom.js";
import { setUpSearch } from "guprof/search.js";
import { onChange, set, state } from "guprof/state.js";
import { setUpSummary } from "guprof/summary.js";
import { selectBestMatch, setUpTable } from "guprof/table.js";

function setUpTheme() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  let chosen = "";
  const choose = (/** @type {string} */ theme) => {
    chosen = ["dark", "light"].includes(theme) ? theme : "";
    const dark = chosen ? chosen === "dark" : preference.matches;
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").ariaPressed = String(dark);
    set("dark", dark);
  };
  preference.onchange = () => choose(chosen);
  byId("theme").onclick = () => choose(state.dark ? "light" : "dark");
  keep(() => ({ theme: chosen }), (choice) => choose(choice("theme")));
}

function setUpScopes() {
  const menu = /** @type {HTMLSelectElement} */ (byId("scope")), { scopes, unlisted } = report;
  // A thread may be named after its program.
  const options = scopes.map(({ kind, name }, value) => element("option", { value }, kind === "image" ? `Image ${name}` : name));
  menu.append(options[0]);
  for (const [kind, label] of /** @type {const} */ ([["cpu", "One CPU"], ["thread", "One thread"], ["image", "One image, and what it calls"]])) {
    const group = options.filter((_, scope) => scopes[scope].kind === kind), rest = unlisted[kind];
    if (group.length > 0) menu.append(element("optgroup", { label }, ...group, rest ? element("option", { disabled: "" }, rest) : ""));
  }
  menu.disabled = scopes.length === 1;
  menu.onchange = () => set("view", viewOf(Number(menu.value)));
  onChange(["view"], () => {
    menu.value = String(scopes.indexOf(state.view.scope));
    menu.classList.toggle("narrowed", state.view.scope.kind !== "all");
  });
  keep(
    () => ({ [state.view.scope.kind]: state.view.scope.key }),
    (choice) => set("view", viewOf(Math.max(scopes.findLastIndex(({ kind, key }) => key === choice(kind)), 0))),
  );
}

function setUpReset() {
  const reset = () => set("resets", state.resets + 1);
  byId("zoom-reset").onclick = reset;
  addEventListener("keydown", ({ key }) => key === "Escape" && !byId("notes").matches(":popover-open") && reset());
}

function setUpResizing() {
  const divider = byId("divider"), EVEN = 56;
  let share = EVEN, isExpanded = false;
  /** @type {(percent: number, expand?: boolean) => void} */
  const resize = (percent, expand = false) => {
    [share, isExpanded] = [Math.round(Math.min(Math.max(percent, 15), 85)), expand];
    divider.ariaValueNow = String(share);
    document.body.style.setProperty("--chart-height", `${(100 * share) / (100 - share)}fr`);
    byId("expand").ariaPressed = String(document.body.classList.toggle("expanded", expand));
    changed();
  };
  byId("expand").onclick = () => resize(share, !isExpanded);
  divider.onkeydown = ({ key }) => resize(share + ({ ArrowUp: -5, ArrowDown: 5 }[key] ?? 0));
  divider.onpointerdown = ({ pointerId }) => divider.setPointerCapture(pointerId);
  divider.onpointermove = ({ pointerId, clientY }) => {
    const { top } = byId("charts").getBoundingClientRect(), { bottom } = byId("lists").getBoundingClientRect();
    if (divider.hasPointerCapture(pointerId)) resize((100 * (clientY - top)) / (bottom - top));
  };
  keep(
    () => ({ height: share === EVEN ? "" : String(share), expand: isExpanded ? "yes" : "" }),
    (choice) => resize(Number(choice("height")) || EVEN, Boolean(choice("expand"))),
  );
}

setUpTheme();
setUpScopes();
setUpReset();
setUpResizing();
setUpSearch(selectBestMatch);
setUpSummary();
setUpTable();
setUpCharts();
setUpDetails();
setUpAddress();
