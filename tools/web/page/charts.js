// The upper panel: the flame graphs, the timeline and the source, one at a time.

import { Chart } from "guprof/chart.js";
import { legend } from "guprof/colours.js";
import { ALL, FOLDED, NO_END, NO_START, marked, report } from "guprof/data.js";
import { byId } from "guprof/dom.js";
import { count, duration, moment, percent, plural } from "guprof/format.js";
import { Track } from "guprof/lanes.js";
import { drawSource, sourceNote } from "guprof/source.js";
import { follow, onChange, set, state } from "guprof/state.js";

/** @import { Flame, Latency, TraceTrack } from "guprof/data.js" */
/** @import { Target } from "guprof/paint.js" */
/** @typedef {[string, string][]} Figures */

/** With more tracks than this, those that are deeper than SHALLOW start folded. */
const MAX_UNFOLDED = 4, SHALLOW = 2;

/**
 * @param {[string, string, string]} labels For the inclusive time, the self time and the calls.
 * @returns {(target: Target) => Figures}
 */
function flameFigures(labels) {
  const [total, own, entries] = labels.map((label) => marked(label, report.estimated));
  return ({ track, box }) => {
    const { row, inclusive, self, calls } = /** @type {Flame} */ (track.boxes);
    /** @type {Figures} */
    const size = [[total, duration(inclusive[box])], [marked("Share", report.estimated), percent(inclusive[box], inclusive[0])]];
    if (row[box] === ALL) return size;
    return row[box] === FOLDED ? [...size, ["Paths", count(calls[box])]] : [...size, [own, duration(self[box])], [entries, count(calls[box])]];
  };
}

/**
 * @param {Target} target
 * @returns {Figures}
 */
function sliceFigures({ track, box }) {
  const { row, inclusive, start, flags } = /** @type {TraceTrack} */ (track.boxes);
  const unseen = { [NO_START]: "start", [NO_END]: "end", [NO_START | NO_END]: "start, end" }[flags[box] & (NO_START | NO_END)];
  const verb = report.rows.kind[row[box]] === "span" ? "Lasted" : "Ran";
  /** @type {Figures} */
  const pairs = [[unseen ? `${verb} at least` : verb, duration(inclusive[box])], ["At", moment(start[box], 1)]];
  const cpus = track.cpusOf(box);
  if (cpus.length > 0) pairs.push([cpus.length > 1 ? "CPUs" : "CPU", cpus.join(", ")]);
  return unseen ? [...pairs, ["Not seen", unseen]] : pairs;
}

/** @param {Flame | null} flame */
function foldedAway(flame) {
  if (!flame?.folded) return "";
  return ` ${plural(flame.folded, "path")} of ${duration(flame.widestFolded)} or less each are folded into grey boxes; the tables count them all. To unfold those below a function, run gprof4 -F NAME.`;
}

const flame = new Chart(byId("flame"), { timed: false, describe: flameFigures(["Inclusive", "Self", "Calls"]) });
const offCpu = new Chart(byId("off-cpu"), { timed: false, describe: flameFigures(["Off the CPU", "Blocked here", "Waits"]) });
const timeline = new Chart(byId("timeline"), { timed: true, describe: sliceFigures });
const traceTracks = report.trace?.tracks.map((track) => new Track(track, track.name)) ?? [];

const FLAME_KEYS = "Click to zoom · Esc resets";

/**
 * `prepare` returns why there is nothing to show, if there is not.
 * @type {Record<string, {chart?: Chart, prepare: () => string, note: () => string, keys: string}>}
 */
const tabs = {
  "flame": {
    chart: flame,
    prepare: () => (state.view.flame.length[0] > 0 ? "" : `No work was recorded${state.view.cpu === null ? "" : ` on ${state.view.name}`}.`),
    note: () => (report.estimated ? "Paths and widths are estimates, shared out by call counts." : "Widths are inclusive times, without idle time and overhead.") + foldedAway(state.view.flame),
    keys: FLAME_KEYS,
  },
  "off-cpu": {
    chart: offCpu,
    prepare: () => (state.view.offCpu ? "" : "No thread was seen to leave the CPU."),
    note: () => `Widths are time off the CPU, summed over threads, by the path that blocked.${foldedAway(state.view.offCpu)}`,
    keys: FLAME_KEYS,
  },
  "timeline": {
    chart: timeline,
    prepare() {
      if (!report.trace) return "This profile has no trace. Record it with --trace to get a timeline and latencies.";
      return timeline.tracks.length > 0 ? "" : `The trace has no calls${state.view.cpu === null ? "" : ` on ${state.view.name}`}.`;
    },
    note: () => [`A thread is pale while it is off ${state.view.cpu === null ? "the CPU" : state.view.name}.`, ...(report.trace?.coverage ?? [])].join(" "),
    keys: "Double-click or Ctrl + wheel to zoom",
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
  byId("tip").hidden = true;
  for (const id of ["zoom-in", "zoom-out"]) byId(id).toggleAttribute("disabled", !chart || Boolean(empty));
}

function fillCharts() {
  const { view } = state;
  flame.show([new Track(view.flame)]);
  offCpu.show(view.offCpu ? [new Track(view.offCpu)] : []);
  const tracks = traceTracks.filter((track) => track.showCpu(view.cpu));
  for (const track of tracks) track.folded = tracks.length > MAX_UNFOLDED && track.lanes.length > SHALLOW;
  // The axis stays that of all CPUs, so that one moment can be looked at on each in turn.
  timeline.show(tracks, traceTracks);
  byId("off-cpu-tab").hidden = !report.views[0].offCpu;
  byId("source-tab").hidden = !report.source;
}

/** @param {Latency} latency */
export function showWorstCall({ worst }) {
  if (state.view.cpu !== null && state.view.cpu !== worst.cpu) set("view", report.views[0]);
  set("chart", "timeline");
  timeline.present({ track: traceTracks[worst.track], box: worst.box });
}

export function setUpCharts() {
  follow(["view"], fillCharts);
  follow(["view", "chart"], showTab);
  onChange(["selected"], () => state.chart === "source" && showTab());
  follow(["dark"], () => byId("legend").replaceChildren(...legend()));
  for (const id of Object.keys(tabs)) byId(`${id}-tab`).onclick = () => set("chart", id);
  byId("zoom-in").onclick = () => tabs[state.chart].chart?.zoom(2);
  byId("zoom-out").onclick = () => tabs[state.chart].chart?.zoom(0.5);
}
