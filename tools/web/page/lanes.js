// The geometry that the flame graph and the timeline share. The boxes of one depth make a lane, in which they are
// sorted and do not overlap. So a binary search finds what is under any pixel, however many boxes there are.

/** @import { Boxes, Runs } from "guprof/data.js" */

const LANE = 19, THIN_LANE = 2, GAP = 6;

/** The heights of a track's name, and of the strip that tells which CPU its thread is on. */
export const HEADING = 22, STRIP = 14;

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
  /** Whether its lanes are drawn too thin for labels, to save room. */
  folded = false;
  /** The boxes of each depth. @type {number[][]} */
  lanes = [];
  /** A thread's stretches on the chosen CPU, or on any. @type {number[]} */
  runs = [];

  /**
   * @param {Boxes & {flags?: number[], cpus?: number[], runs?: Runs | null}} boxes
   * @param {string} [heading]
   */
  constructor(boxes, heading) {
    this.boxes = boxes;
    this.heading = heading;
    boxes.depth.forEach((depth, box) => (this.lanes[depth] ??= []).push(box));
  }

  /** Chooses a CPU or all, and tells whether the track has anything there. @param {number | null} cpu */
  showCpu(cpu) {
    const on = this.boxes.runs?.cpu ?? [];
    this.runs = [...on.keys()].filter((run) => cpu === null || on[run] === cpu);
    return cpu === null || Boolean(this.boxes.cpus?.includes(cpu));
  }

  /** The CPUs on which a box ran. @param {number} box */
  cpusOf(box) {
    if (!this.boxes.runs) return this.boxes.cpus?.length === 1 ? this.boxes.cpus : [];
    const { start, length, cpu } = this.boxes.runs;
    const first = firstWhere(cpu.length, (run) => start[run] + length[run] > this.boxes.start[box]);
    const after = firstWhere(cpu.length, (run) => start[run] >= this.end(box));
    return [...new Set(cpu.slice(first, Math.max(after, first + 1)))].sort((a, b) => a - b);
  }

  get laneHeight() {
    return this.folded ? THIN_LANE : LANE;
  }

  get bottom() {
    return this.laneTop(this.lanes.length) + GAP;
  }

  /** @param {number} depth */
  laneTop(depth) {
    return this.top + (this.heading ? HEADING : GAP) + (this.boxes.runs ? STRIP + 1 : 0) + depth * this.laneHeight;
  }

  /** @param {number} y */
  depthAt(y) {
    return Math.floor((y - this.laneTop(0)) / this.laneHeight);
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
    const depth = this.boxes.depth[box];
    if (key === "ArrowDown") return this.boxes.depth[box + 1] > depth ? box + 1 : undefined;
    const lane = this.lanes[key === "ArrowUp" ? depth - 1 : depth] ?? [];
    const position = firstWhere(lane.length, (at) => lane[at] >= box);
    return lane[key === "ArrowRight" ? position + 1 : position - 1];
  }
}
