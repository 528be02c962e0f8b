// The geometry that the flame graph and the timeline share. The boxes of one depth make a lane, in which they are
// sorted and do not overlap. So a binary search finds what is under any pixel, however many boxes there are.

/** @import { Boxes, TraceTrack } from "guprof/data.js" */

/** The heights of a lane, and of the strip that tells which CPU a thread is on. A folded track is one or the other. */
export const LANE = 19, STRIP = 16;

/** The height of the title above a group of tracks. */
export const SECTION = 20;

const GAP = 6;

/**
 * The first of `count` positions at which `reached` holds, or `count`. It must hold from there on.
 * @param {number} count
 * @param {(position: number) => boolean} reached
 */
export function firstWhere(count, reached) {
  let low = 0, high = count;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class Track {
  /** The distance of its upper edge from the chart's. */
  top = 0;
  /** The title above it, if it is the first of its group. */
  section = "";
  folded = false;
  /** The boxes that are shown, by their depth among those. @type {number[][]} */
  lanes = [];
  /** A thread's stretches on the chosen CPU, or on any. @type {number[]} */
  runs = [];
  /** @type {number[]} */
  #depths = [];
  /** @type {{by: unknown, boxes: number[]} | undefined} */
  #outermost;

  /** @param {Boxes & Partial<TraceTrack>} boxes */
  constructor(boxes) {
    this.boxes = boxes;
    this.narrow();
  }

  /**
   * Shows the boxes in some ranges, and the runs on one CPU or on all.
   * @param {number[]} ranges Their starts and ends, in turn.
   * @param {number | null} cpu
   */
  narrow(ranges = [0, this.boxes.row.length], cpu = null) {
    const { depth } = this.boxes, on = this.boxes.runs?.cpu ?? [];
    [this.lanes, this.#depths, this.#outermost] = [[], Array(depth.length), undefined];
    this.runs = [...on.keys()].filter((run) => cpu === null || on[run] === cpu);
    /** The depths, among all boxes, of the shown ones that are open. @type {number[]} */
    const open = [];
    for (let box = 0, range = 0; range < ranges.length; box++) {
      while (open.length > 0 && open[open.length - 1] >= depth[box]) open.pop();
      if (box >= ranges[range]) (this.lanes[(this.#depths[box] = open.push(depth[box]) - 1)] ??= []).push(box);
      if (box + 1 >= ranges[range + 1]) range += 2;
    }
  }

  /** The lane of a box, if it is shown. @param {number} box */
  depthOf(box) {
    return this.#depths[box];
  }

  /**
   * The outermost boxes of the rows that `isWanted`. They are kept for as long as `by` stays the same.
   * @param {unknown} by
   * @param {(row: number) => boolean} isWanted
   */
  outermost(by, isWanted) {
    if (this.#outermost && this.#outermost.by === by) return this.#outermost.boxes;
    const boxes = [], { row, start } = this.boxes;
    for (let box = 0, coveredTo = 0; box < row.length; box++) {
      if (start[box] < coveredTo || this.#depths[box] === undefined || !isWanted(row[box])) continue;
      boxes.push(box);
      coveredTo = this.end(box);
    }
    return (this.#outermost = { by, boxes }).boxes;
  }

  /** The rows of a box and of those around it, outermost first. @param {number} box */
  pathOf(box) {
    const { row, depth } = this.boxes, path = [];
    for (let wanted = depth[box]; wanted >= 0 && box >= 0; box--) if (depth[box] === wanted) wanted = (path.push(row[box]), wanted - 1);
    return path.reverse();
  }

  /** The CPUs on which a box ran. @param {number} box */
  cpusOf(box) {
    if (!this.boxes.runs) return this.boxes.cpu?.slice(box, box + 1) ?? [];
    const { start, length, cpu } = this.boxes.runs;
    const first = firstWhere(cpu.length, (run) => start[run] + length[run] > this.boxes.start[box]);
    const after = firstWhere(cpu.length, (run) => start[run] >= this.end(box));
    return [...new Set(cpu.slice(first, Math.max(after, first + 1)))].sort((a, b) => a - b);
  }

  get canFold() {
    return this.lanes.length > (this.boxes.runs ? 0 : 1);
  }

  /** How many of its lanes are drawn. */
  get openLanes() {
    return this.folded ? Number(!this.boxes.runs) : this.lanes.length;
  }

  get bottom() {
    return this.laneTop(this.openLanes) + (this.folded || !this.canFold ? 1 : GAP);
  }

  /** @param {number} depth */
  laneTop(depth) {
    return this.top + (this.boxes.runs ? STRIP : this.boxes.name ? 1 : GAP) + depth * LANE;
  }

  /** @param {number} y */
  depthAt(y) {
    return Math.floor((y - this.laneTop(0)) / LANE);
  }

  /** @param {number} box */
  end(box) {
    return this.boxes.start[box] + this.boxes.length[box];
  }

  /**
   * The box at `time` in a lane, or failing that one within `slack` of it.
   * @param {number} depth
   * @param {number} time
   * @param {number} slack
   */
  boxAt(depth, time, slack) {
    const lane = this.lanes[depth] ?? [];
    const next = firstWhere(lane.length, (position) => this.end(lane[position]) > time);
    const distance = (/** @type {number} */ box) => Math.max(this.boxes.start[box] - time, time - this.end(box));
    const near = lane.slice(Math.max(next - 1, 0), next + 1).filter((box) => distance(box) <= slack);
    return near.sort((a, b) => distance(a) - distance(b)).at(0);
  }

  /**
   * The box that an arrow key leads to, if there is one.
   * @param {number} box
   * @param {string} key
   * @returns {number | undefined}
   */
  neighbour(box, key) {
    const depth = this.#depths[box] + ({ ArrowUp: -1, ArrowDown: 1 }[key] ?? 0), lane = depth < this.openLanes ? this.lanes[depth] ?? [] : [];
    const position = firstWhere(lane.length, (at) => lane[at] >= box);
    if (key === "ArrowDown") return lane[position] < (this.neighbour(box, "ArrowRight") ?? Infinity) ? lane[position] : undefined;
    return lane[key === "ArrowRight" ? position + 1 : position - 1];
  }
}
