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
 * @property {Rows} rows
 * @property {Scope[]} scopes What the menu offers, the whole report first.
 * @property {Partial<Record<Scope["kind"], string>>} unlisted Words on those that it has no room for.
 * @property {Trace | null} trace
 * @property {Source | null} source
 */

/**
 * A label is a name for where there is little room. A group picks the colour. Images are named if there are several.
 * @typedef {Record<"name" | "label" | "group" | "image", string[]> & {kind: RowKind[]}} Rows
 * @typedef {"code" | "interrupt" | "idle" | "wait" | "span" | "other"} RowKind
 */

/**
 * A part of the profile that the reader can choose. In the address it is `kind=key`.
 * @typedef {{kind: "all" | "cpu" | "thread" | "image", key: string, name: string, cpu: number | null}} Scope
 */

/**
 * The numbers of one scope.
 * @typedef {object} View
 * @property {Scope} scope
 * @property {Tile} elapsed
 * @property {Tile[]} parts They add up to the elapsed time.
 * @property {Tile[]} others
 * @property {number | null} losses It is null if the profile does not tell.
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {Graph} work
 * @property {Graph | null} offCpu
 * @property {Answer[]} answers
 * @property {Latency[]} latency
 * @property {number[][] | null} boxes For each track of the trace, the starts and ends of the ranges of boxes that belong here.
 * @property {Record<number, Counts>} lines By row.
 */

/** @typedef {{id: string, label: string, ticks: number | null, remark: string}} Tile */

/**
 * Time on the CPU or off it, by function, by caller and by path. Off the CPU, calls are waits.
 * @typedef {object} Graph
 * @property {number} total What shares are of.
 * @property {Functions} functions
 * @property {Arcs} arcs
 * @property {Arcs} standInArcs Those of the rows that only the flame graph has, such as a cycle's.
 * @property {Flame} flame
 */

/**
 * An aside is the part of a time that is no work. A rough row's calls are too short to time; a warning names an unsure one.
 * @typedef {Record<"row" | "calls" | "self" | "inclusive" | "selfAside" | "inclusiveAside" | "rough" | "unsure", number[]>} Functions
 */

/**
 * `inclusive` is the callee's time in these calls. In an estimate the rest of its cycle adds to the caller's time too.
 * @typedef {Record<"caller" | "callee" | "calls" | "inclusive" | "restOfCycle", number[]>} Arcs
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
 * A table other than that of the functions.
 * @typedef {object} Answer
 * @property {string} id
 * @property {string} title
 * @property {string | null} missing What it would take, if the profile cannot tell.
 * @property {string[]} remarks
 * @property {string} heading That of the entries' names.
 * @property {{title: string, isTime?: boolean, isWork?: boolean, isHidden?: boolean}[]} columns Work has its share beside it.
 * @property {number} order The column that the entries are sorted by.
 * @property {Entry[]} entries
 */

/**
 * @typedef {object} Entry
 * @property {string | null} name With none, its row or else its first path names it.
 * @property {(number | null)[]} cells
 * @property {{title: string, rows: number[], ticks: number[]}[]} paths One with ticks is a list of functions and their self times.
 * @property {string[]} [unused] A source file's functions that never ran.
 * @property {number} [row] The function that it is about.
 * @property {number | null} [scope] The scope that has only this thread or image.
 * @property {number | null} [track] A thread's first track.
 * @property {[string, number][]} [spans] The words and the rows for its spans on the timeline.
 */

/**
 * @typedef {object} Trace
 * @property {string[]} coverage Sentences on the window that the trace covers.
 * @property {number} lost Events that no ring kept.
 * @property {number} damaged Events that were kept, but could not be placed.
 * @property {TraceTrack[]} tracks
 */

/**
 * A thread's track has `runs`, its stretches on a CPU. On any other, each box has its `cpu`.
 * @typedef {Boxes & {name: string, section: string, inclusive: number[], flags: number[], cpu: number[], runs: Runs | null}} TraceTrack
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
 * @property {string} place Where the slowest call ran.
 * @property {{track: number, box: number} | {at: number, path: number[]}} worst It has a box if the calls are the trace's.
 */

/**
 * @typedef {object} Source
 * @property {string[]} files
 * @property {Record<number, Listing>} functions By row.
 * @property {string} remark
 */

/**
 * A function's lines, and what one scope spent on those at the positions `at`.
 * @typedef {{file: number[], line: number[], text: string[], mark: string[]}} Listing
 * @typedef {Record<"at" | "self" | "inlined" | "callees", number[]>} Counts
 */

/** The bits of `TraceTrack.flags`. */
export const NO_START = 1, NO_END = 2;

/** The rows of a flame graph's outermost box, and of those for paths too narrow to keep. */
export const ALL = -1, FOLDED = -2;

const parsed = (/** @type {string} */ id) => JSON.parse(document.getElementById(id)?.textContent ?? "");

/** @type {Report} */
export const report = parsed("report");

/** @type {View[]} */
const views = [];

/** A view is read when it is first chosen, so that a long menu does not slow the page. @param {number} scope */
export function viewOf(scope) {
  return (views[scope] ??= { ...parsed(`view-${scope}`), scope: report.scopes[scope] });
}

/** @param {number} row */
export function nameOf(row) {
  return row === ALL ? "all" : row === FOLDED ? "narrower paths" : report.rows.name[row];
}

/** @param {number} row */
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
