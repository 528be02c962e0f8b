// The profile, as gprof4 wrote it into the page. Times are ticks, and long lists are stored column by column.

/**
 * @typedef {object} Report
 * @property {string} kernel
 * @property {string[]} facts What was recorded, and how.
 * @property {number} ticksPerSecond
 * @property {string | null} counted The unit of times, if they are shown as counts.
 * @property {number} perTick The size of a tick in that unit.
 * @property {boolean} estimated Whether paths and inclusive times were shared out by call count.
 * @property {boolean} sampled Whether self times are estimates too.
 * @property {{name: string[], label: string[], group: string[], kind: RowKind[]}} rows
 * @property {View[]} views All CPUs together, then each alone if there are several.
 * @property {Trace | null} trace
 * @property {Source | null} source
 */

/** @typedef {"code" | "interrupt" | "idle" | "span" | "other"} RowKind */

/**
 * @typedef {object} View
 * @property {string} name
 * @property {number | null} cpu
 * @property {number} elapsed
 * @property {number} work
 * @property {number | null} overhead This and the next two are null if the profile does not tell.
 * @property {number | null} idle
 * @property {number | null} losses
 * @property {number | null} leftOut The time that gprof4's flags left out of the report, if they narrow it.
 * @property {number} uncertainty
 * @property {string | null} uncertaintyWords
 * @property {string[]} warnings
 * @property {Functions} functions
 * @property {{caller: number[], callee: number[], calls: number[], inclusive: number[]}} arcs
 * @property {Flame} flame
 * @property {Flame | null} offCpu
 * @property {Answer[]} answers
 */

/**
 * An aside is the part of a time that is no work. A rough row's calls are too short to time; a warning names an unsure one.
 * @typedef {Record<"row" | "calls" | "self" | "inclusive" | "selfAside" | "inclusiveAside" | "rough" | "unsure", number[]>} Functions
 */

/**
 * Nested boxes in order of their starts, each before those inside it.
 * @typedef {{row: number[], depth: number[], start: number[], length: number[]}} Boxes
 */

/**
 * A FOLDED box stands for as many paths as it has calls. `folded` counts them all, and none is longer than `widestFolded`.
 * @typedef {Boxes & {calls: number[], self: number[], inclusive: number[], folded: number, widestFolded: number}} Flame
 */

/**
 * One of the tables on threads, waits, interrupts, locks and stacks.
 * @typedef {object} Answer
 * @property {string} id
 * @property {string} title
 * @property {string | null} missing What it would take, if the profile cannot tell.
 * @property {string[]} remarks
 * @property {string} heading That of the entries' names.
 * @property {{title: string, isTime: boolean}[]} columns
 * @property {number} order The column that the entries are sorted by.
 * @property {Entry[]} entries
 */

/**
 * With no name, its first path names it.
 * @typedef {{name: string | null, cells: (number | null)[], paths: {title: string, rows: number[]}[]}} Entry
 */

/**
 * @typedef {object} Trace
 * @property {string[]} coverage Sentences on the window that the trace covers.
 * @property {number} lost Events that no ring kept.
 * @property {number} damaged Events that were kept, but could not be placed.
 * @property {TraceTrack[]} tracks
 * @property {Latency[]} latency
 */

/**
 * A thread's track has `runs`, its stretches on a CPU. `cpus` are those on which any of the track ran.
 * @typedef {Boxes & {name: string, inclusive: number[], flags: number[], cpus: number[], runs: Runs | null}} TraceTrack
 * @typedef {{start: number[], length: number[], cpu: number[]}} Runs
 */

/**
 * @typedef {object} Latency
 * @property {number} row
 * @property {number} count
 * @property {number} cut Calls left out because their start or end was not seen.
 * @property {number} min
 * @property {number} median
 * @property {number} p99
 * @property {number} max
 * @property {{from: number[], calls: number[]}} bins
 * @property {{track: number, box: number, cpu: number, place: string, path: number[], omitted: number}} worst
 */

/**
 * @typedef {object} Source
 * @property {string[]} files
 * @property {Record<number, Listing>} functions By row.
 * @property {string} remark
 */

/**
 * `total` is the function's self time, and `omitted` counts its lines that ran and are not here.
 * @typedef {Record<"file" | "line" | "self" | "inlined" | "callees", number[]> & {text: string[], total: number, omitted: number}} Listing
 */

/** The bits of `TraceTrack.flags`. */
export const NO_START = 1, NO_END = 2;

/** The rows of a flame graph's outermost box, and of those for paths too narrow to keep. */
export const ALL = -1, FOLDED = -2;

/** @type {Report} */
export const report = JSON.parse(document.getElementById("report")?.textContent ?? "");

export const latencyOf = new Map(report.trace?.latency.map((latency) => [latency.row, latency]));

/** @param {number} row */
export function nameOf(row) {
  return row === ALL ? "all" : row === FOLDED ? "narrower paths" : report.rows.name[row];
}

/** A name for where there is little room. @param {number} row */
export function labelOf(row) {
  return row < 0 ? nameOf(row) : report.rows.label[row];
}

/**
 * A figure's label, marked if the figure is an estimate.
 * @param {string} label
 * @param {boolean} isEstimate
 */
export function marked(label, isEstimate) {
  return isEstimate ? `${label}, est.` : label;
}
