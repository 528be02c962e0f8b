// Draws tracks on a canvas. The work grows with the pixels in view, not with the boxes in the profile.

import { colourOf, cpuColour } from "guprof/colours.js";
import { NO_END, NO_START, labelOf } from "guprof/data.js";
import { moment, roundStep } from "guprof/format.js";
import { HEADING, STRIP, firstWhere } from "guprof/lanes.js";
import { state } from "guprof/state.js";

/** @import { Runs } from "guprof/data.js" */
/** @import { Track } from "guprof/lanes.js" */
/** @typedef {{track: Track, box: number}} Target */

export const RULER = 24;

/** Boxes are light in both themes. */
const LABEL = "#1a1f2b";

/** The opacity of a box that the search does not find. */
const DIMMED = 0.22;

/** One frame's drawing. Its y axis is that of the whole chart, of which `top` to `top + height` is in view. */
export class Painter {
  /**
   * Boxes too small for a label, by colour: those in full and those dimmed. To set a colour costs more than to fill a box.
   * @type {Map<string, number[][]>[]}
   */
  #slivers = [new Map(), new Map()];

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {{from: number, to: number, top: number, width: number, height: number}} view
   */
  constructor(canvas, view) {
    this.view = view;
    this.scale = view.width / (view.to - view.from);
    canvas.width = view.width * devicePixelRatio;
    canvas.height = view.height * devicePixelRatio;
    canvas.style.height = `${view.height}px`;
    const style = getComputedStyle(canvas);
    const [ink, faint, line, paper, chosen, cursor, sans] = ["ink", "faint", "line", "paper", "chosen", "cursor", "sans"].map((name) =>
      style.getPropertyValue(`--${name}`),
    );
    this.theme = { ink, faint, line, paper, chosen, cursor, sans };
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, -view.top * devicePixelRatio);
    this.pen.textBaseline = "middle";
    this.pen.font = `11.5px ${sans}`;
  }

  /** @param {number} time */
  #x(time) {
    return Math.min(Math.max((time - this.view.from) * this.scale, -4), this.view.width + 4);
  }

  /**
   * Calls `draw` for sorted stretches in view, leaving out those that an earlier one's pixel already stands for.
   * @param {number} count
   * @param {(position: number) => number} start
   * @param {(position: number) => number} end
   * @param {(position: number, x: number, width: number) => void} draw
   */
  #eachInView(count, start, end, draw) {
    let position = firstWhere(count, (at) => end(at) >= this.view.from);
    for (let drawnTo = -Infinity; position < count && start(position) <= this.view.to; ) {
      const x = Math.max(Math.round(this.#x(start(position))), drawnTo);
      drawnTo = Math.max(Math.round(this.#x(end(position))), x + 1);
      draw(position, x, drawnTo - x);
      const next = this.view.from + (drawnTo + 0.5) / this.scale;
      if (++position < count && end(position) <= next) position = firstWhere(count, (at) => end(at) > next);
    }
  }

  /** @param {Track} track */
  track(track) {
    const { view } = this;
    if (track.bottom < view.top || track.top > view.top + view.height) return;
    const last = Math.min(track.depthAt(view.top + view.height), track.lanes.length - 1);
    for (let depth = Math.max(track.depthAt(view.top), 0); depth <= last; depth++) {
      const lane = track.lanes[depth];
      const start = (/** @type {number} */ at) => track.boxes.start[lane[at]];
      this.#eachInView(lane.length, start, (at) => track.end(lane[at]), (at, x, width) => this.#box(track, lane[at], x, width));
    }
    this.#drawSlivers();
    if (track.boxes.runs) this.#runs(track, track.boxes.runs);
    if (track.heading) this.#heading(track);
  }

  /**
   * Names the CPU of each of a thread's runs, and makes the thread pale between them.
   * @param {Track} track
   * @param {Runs} runs
   */
  #runs(track, { start, length, cpu }) {
    const { pen, theme } = this, { runs } = track, top = track.laneTop(0), y = top - STRIP - 1;
    const label = (/** @type {string[]} */ texts, /** @type {number} */ x, /** @type {number} */ width) => {
      const fitting = width > 10 && texts.find((text) => pen.measureText(text).width + 6 <= width);
      if (fitting) pen.fillText(fitting, Math.max(x, 0) + 4, y + STRIP / 2 + 0.5);
    };
    let paleFrom = Math.round(this.#x(track.boxes.start[0]));
    const paleTo = (/** @type {number} */ x) => {
      if (x <= paleFrom) return;
      pen.fillStyle = theme.paper;
      pen.globalAlpha = 0.78;
      pen.fillRect(paleFrom, top, x - paleFrom, track.bottom - top - 1);
      pen.globalAlpha = 1;
      pen.fillStyle = theme.faint;
      label([state.view.cpu === null ? "off the CPU" : `off ${state.view.name}`], paleFrom, x - paleFrom);
    };
    pen.save();
    pen.font = `10px ${theme.sans}`;
    this.#eachInView(runs.length, (at) => start[runs[at]], (at) => start[runs[at]] + length[runs[at]], (at, x, width) => {
      paleTo(x);
      paleFrom = x + width;
      pen.fillStyle = cpuColour(cpu[runs[at]]);
      pen.fillRect(x, y + 1, width > 2 ? width - 1 : width, STRIP - 1);
      pen.fillStyle = "#fff";
      label([`CPU ${cpu[runs[at]]}`, String(cpu[runs[at]])], x, width);
    });
    paleTo(Math.round(this.#x(track.end(track.lanes[0].at(-1) ?? 0))));
    pen.restore();
  }

  #drawSlivers() {
    this.#slivers.forEach((byColour, dimmed) => {
      this.pen.globalAlpha = dimmed ? DIMMED : 1;
      for (const [colour, boxes] of byColour) {
        this.pen.fillStyle = colour;
        for (const [x, y, width, height] of boxes) this.pen.fillRect(x, y, width, height);
      }
      byColour.clear();
    });
    this.pen.globalAlpha = 1;
  }

  /** @param {Track} track */
  #heading(track) {
    const { pen, theme } = this;
    pen.fillStyle = theme.line;
    pen.fillRect(0, track.top - 1, this.view.width, 1);
    // It stays in sight while its track is scrolled through.
    const top = Math.min(Math.max(track.top, this.view.top + RULER), track.bottom - HEADING);
    pen.fillStyle = theme.paper;
    pen.fillRect(0, top, this.view.width, HEADING - 1);
    pen.save();
    pen.font = `600 11.5px ${theme.sans}`;
    pen.fillStyle = theme.faint;
    const { runs, cpus = [] } = track.boxes, place = `CPU${cpus.length > 1 ? "s" : ""} ${cpus.join(", ")}`;
    pen.fillText(`${track.folded ? "▸" : "▾"}  ${track.heading}${runs && track.heading !== place ? `  ·  ${place}` : ""}`, 2, top + 12);
    pen.restore();
  }

  /**
   * @param {Track} track
   * @param {number} box
   * @param {number} x
   * @param {number} width
   */
  #box(track, box, x, width) {
    const { pen, theme } = this;
    const row = track.boxes.row[box], y = track.laneTop(track.boxes.depth[box]);
    const height = track.folded ? track.laneHeight : track.laneHeight - 1;
    const dimmed = state.matches && !state.matches[row], selected = row >= 0 && row === state.selected;
    const colour = selected ? theme.chosen : colourOf(row);
    if (width < 10 || track.folded) {
      const byColour = this.#slivers[dimmed ? 1 : 0];
      if (!byColour.has(colour)) byColour.set(colour, []);
      byColour.get(colour)?.push([x, y, width > 2 ? width - 1 : width, height]);
      return;
    }
    pen.fillStyle = colour;
    pen.globalAlpha = dimmed ? DIMMED : 1;
    pen.beginPath();
    pen.roundRect(x, y, width - 1, height, 2.5);
    pen.fill();
    if (width < 28) return;
    pen.fillStyle = dimmed ? theme.ink : selected ? "#fff" : LABEL;
    pen.globalAlpha = dimmed ? 0.4 : 1;
    const flags = track.boxes.flags?.[box] ?? 0;
    const label = (flags & NO_START ? "‹ " : "") + labelOf(row);
    const left = Math.max(x, 0) + 5, right = Math.min(x + width, this.view.width) - (flags & NO_END ? 12 : 4);
    pen.fillText(this.#fit(label, right - left), left, y + height / 2 + 0.5);
    if (flags & NO_END) pen.fillText("›", right + 2, y + height / 2 + 0.5);
  }

  /**
   * As much of a path as fits: its outer parts go first, and then its end.
   * @param {string} label
   * @param {number} room
   */
  #fit(label, room) {
    const fits = (/** @type {string} */ text) => this.pen.measureText(text).width <= room;
    const parts = label.split("::");
    const fitting = [label, parts.slice(-2).join("::"), parts[parts.length - 1]].find(fits);
    if (fitting) return fitting;
    const last = parts[parts.length - 1];
    const kept = firstWhere(last.length, (length) => !fits(`${last.slice(0, length + 1)}…`));
    return kept > 1 ? `${last.slice(0, kept)}…` : "";
  }

  /** @param {Target} target */
  outline({ track, box }) {
    const x = Math.round(this.#x(track.boxes.start[box]));
    const width = Math.max(Math.round(this.#x(track.end(box))) - x - 1, 2);
    this.pen.beginPath();
    this.pen.roundRect(x - 1, track.laneTop(track.boxes.depth[box]) - 1, width + 2, track.laneHeight + 1, 3);
    // A rim of the paper's colour parts it from boxes of any colour.
    for (const [colour, lineWidth] of /** @type {const} */ ([[this.theme.paper, 5], [this.theme.cursor, 2]])) {
      Object.assign(this.pen, { strokeStyle: colour, lineWidth }).stroke();
    }
  }

  ruler() {
    const { pen, theme, view } = this;
    pen.fillStyle = theme.paper;
    pen.fillRect(0, view.top, view.width, RULER);
    pen.fillStyle = theme.line;
    pen.fillRect(0, view.top + RULER - 1, view.width, 1);
    const step = roundStep(Math.max(110, pen.measureText(moment(view.to, 1)).width + 16) / this.scale), first = Math.ceil(view.from / step);
    for (let index = 0; index <= (view.to - view.from) / step; index++) {
      const time = (first + index) * step, x = Math.round(this.#x(time));
      pen.fillStyle = theme.line;
      pen.fillRect(x, view.top + 5, 1, RULER - 5);
      pen.fillStyle = theme.faint;
      const text = moment(time, step);
      if (x + 5 + pen.measureText(text).width <= view.width) pen.fillText(text, x + 5, view.top + RULER / 2);
    }
  }
}
