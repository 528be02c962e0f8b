// The upper panel: the flame graphs, the timeline and the source, one at a time.

import { keep } from "guprof/address.js";
import { Chart } from "guprof/chart.js";
import { legend } from "guprof/colours.js";
import { ALL, FOLDED, NO_END, NO_START, marked, nameOf, report, viewOf } from "guprof/data.js";
import { byId } from "guprof/dom.js";
import { count, duration, moment, percent, plural } from "guprof/format.js";
import { Track } from "guprof/lanes.js";
import { HEADING } from "guprof/paint.js";
import { drawSource, sourceNote } from "guprof/source.js";
import { follow, here, onChange, set, state } from "guprof/state.js";

/** @import { Flame, TraceTrack } from "guprof/data.js" */
/** @import { Behaviour } from "guprof/chart.js" */
/** @typedef {[string, string][]} Figures */

/**
 * @param {[string, string, string]} labels For the inclusive time, the self time and the calls.
 * @returns {Behaviour["describe"]}
 */
function flameFigures(labels) {
  const [total, own, entries] = labels.map((label) => marked(label, report.estimated));
  return ({ track, box }) => {
    const { row, inclusive, self, calls } = /** @type {Flame} */ (track.boxes);
    /** @type {Figures} */
    const pairs = [[total, duration(inclusive[box])], [marked("Share", report.estimated), percent(inclusive[box], inclusive[0])]];
    if (row[box] === FOLDED) pairs.push(["Paths", count(calls[box])]);
    else if (row[box] !== ALL) pairs.push([own, duration(self[box])], [entries, count(calls[box])]);
    return { name: nameOf(row[box]), pairs };
  };
}

/** @type {(cpus: number[]) => Figures} */
const cpuFigure = (cpus) => (cpus.length > 0 ? [[cpus.length > 1 ? "CPUs" : "CPU", cpus.join(", ")]] : []);

/** @type {Behaviour["describe"]} */
function sliceFigures({ track, box }) {
  const { name, runs, row, inclusive, start, length, flags } = /** @type {TraceTrack} */ (track.boxes);
  if (box === HEADING && !runs) return { name, pairs: [["Boxes", count(track.lanes.reduce((sum, lane) => sum + lane.length, 0))]] };
  if (box === HEADING && runs) {
    const cpus = [...new Set(track.runs.map((run) => runs.cpu[run]))].sort((a, b) => a - b);
    return { name, pairs: [["Turns", count(track.runs.length)], ...cpuFigure(cpus)] };
  }
  const unseen = { [NO_START]: "start", [NO_END]: "end", [NO_START | NO_END]: "start, end" }[flags[box] & (NO_START | NO_END)];
  const verb = ["span", "wait"].includes(report.rows.kind[row[box]]) ? "Lasted" : "Ran";
  /** @type {Figures} */
  const pairs = [[unseen ? `${verb} at least` : verb, duration(inclusive[box])], ["At", moment(start[box], Math.max(length[box] / 10, 1))], ...cpuFigure(track.cpusOf(box))];
  return { name: nameOf(row[box]), pairs: unseen ? [...pairs, ["Not seen", unseen]] : pairs };
}

/** @param {Flame | undefined} flame */
function foldedAway(flame) {
  if (!flame?.folded) return "";
  return `${plural(flame.folded, "path")} of ${duration(flame.widestFolded)} or less each are folded into grey boxes; the tables count them all. To unfold those below a function, run gprof4 -F NAME. `;
}

const flame = new Chart(byId("flame"), { timed: false, describe: flameFigures(["Inclusive", "Self", "Calls"]) });
const offCpu = new Chart(byId("off-cpu"), { timed: false, describe: flameFigures(["Off the CPU", "Blocked here", "Waits"]) });
const timeline = new Chart(byId("timeline"), { timed: true, describe: sliceFigures });
export const tracks = report.trace?.tracks.map((track) => new Track(track)) ?? [];

const FLAME_KEYS = "Click to zoom · Esc resets";

/**
 * `prepare` returns why there is nothing to show, if there is not.
 * @type {Record<string, {chart?: Chart, prepare: () => string, note: () => string, keys: string}>}
 */
const tabs = {
  "flame": {
    chart: flame,
    prepare: () => (state.view.work.flame.length[0] > 0 ? "" : `No work was recorded${here()}.`),
    note: () => foldedAway(state.view.work.flame) + (report.estimated ? "Paths and widths are estimates, shared out by call counts." : `Widths are the work${here()}, with callees.`),
    keys: FLAME_KEYS,
  },
  "off-cpu": {
    chart: offCpu,
    prepare: () => (state.view.offCpu ? "" : `No thread was seen to leave the CPU${here()}.`),
    note: () => `${foldedAway(state.view.offCpu?.flame)}Widths are time off the CPU, summed over threads, by the path that blocked.`,
    keys: FLAME_KEYS,
  },
  "timeline": {
    chart: timeline,
    prepare() {
      if (!report.trace) return "This profile has no trace. Record it with --trace to get a timeline and latencies.";
      return timeline.tracks.length > 0 ? "" : `The trace has no calls${here()}.`;
    },
    note: () => (report.trace?.coverage ?? []).join(" "),
    keys: "Click or Space unfolds · Double-click zooms",
  },
  "source": { prepare: drawSource, note: sourceNote, keys: "" },
};

function showTab() {
  const { chart, prepare, note, keys } = tabs[state.chart];
  for (const id of Object.keys(tabs)) {
    byId(id).hidden = id !== state.chart;
    byId(`${id}-tab`).ariaPressed = String(id === state.chart);
  }
  byId("chart-empty").hidden = true;
  const empty = prepare();
  byId(state.chart).hidden = Boolean(empty);
  byId("chart-empty").hidden = !empty;
  byId("chart-empty").textContent = empty;
  byId("chart-note").textContent = empty && chart ? "" : note();
  byId("chart-keys").textContent = empty ? "" : keys;
  byId("readout").replaceChildren();
  byId("tip").hidden = true;
  for (const id of ["zoom-in", "zoom-out"]) byId(id).toggleAttribute("disabled", !chart || Boolean(empty));
}

function fillCharts() {
  const { view } = state;
  flame.show([new Track(view.work.flame)]);
  offCpu.show(view.offCpu ? [new Track(view.offCpu.flame)] : []);
  tracks.forEach((track, at) => track.narrow(view.boxes?.[at], view.scope.cpu));
  // The axis stays the whole trace's, so that one moment can be looked at in each scope in turn.
  timeline.show(tracks, tracks);
}

/** @param {{track: number, box: number}} call */
export function showCall({ track, box }) {
  set("chart", "timeline");
  timeline.present({ track: tracks[track], box });
}

/** The longest box of a row that the timeline shows, if it shows any. @param {number} row */
export function longestBox(row) {
  let longest, most = -1;
  for (const [track, { lanes, boxes }] of tracks.entries()) {
    for (const box of boxes.section ? lanes.flat() : []) {
      const ticks = boxes.inclusive?.[box] ?? 0;
      if (boxes.row[box] === row && ticks > most) [longest, most] = [{ track, box }, ticks];
    }
  }
  return longest;
}

export function setUpCharts() {
  byId("off-cpu-tab").hidden = !viewOf(0).offCpu;
  byId("source-tab").hidden = !report.source;
  follow(["view"], fillCharts);
  follow(["view", "chart"], showTab);
  onChange(["selected"], () => state.chart === "source" && showTab());
  onChange(["entry", "view"], () => timeline.choose(tracks[state.entry?.track ?? -1]));
  follow(["dark"], () => byId("legend").replaceChildren(...legend()));
  for (const id of Object.keys(tabs)) byId(`${id}-tab`).onclick = () => set("chart", id);
  byId("zoom-in").onclick = () => tabs[state.chart].chart?.zoom(2);
  byId("zoom-out").onclick = () => tabs[state.chart].chart?.zoom(0.5);
  keep(
    () => ({ chart: state.chart === "flame" ? "" : state.chart }),
    (choice) => set("chart", Object.keys(tabs).find((id) => id === choice("chart")) ?? "flame"),
  );
  for (const chart of [flame, offCpu, timeline]) chart.keepInAddress();
}
