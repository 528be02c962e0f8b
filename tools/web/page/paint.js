// Draws tracks on a canvas. The work grows with the pixels in view, not with the boxes in the profile.

import { colourOf, cpuColour } from "guprof/colours.js";
import { NO_END, NO_START, labelOf } from "guprof/data.js";
import { moment, roundStep } from "guprof/format.js";
import { LANE, SECTION, STRIP, firstWhere } from "guprof/lanes.js";
import { isFound } from "guprof/search.js";
import { state } from "guprof/state.js";

/** @import { Runs } from "guprof/data.js" */
/** @import { Track } from "guprof/lanes.js" */
/** @typedef {{track: Track, box: number}} Target */

/** Stands for a track's name where a box is wanted. */
export const HEADING = -1;

export const RULER = 22;

/** Boxes are light in both themes. */
const LABEL = "#1a1f2b";

/** The opacity of a box that the search does not find, or whose thread is off the CPU. */
const DIMMED = 0.22;

/** One frame's drawing. Its y axis is that of the whole chart, of which `top` to `top + height` is in view. */
export class Painter {
  /**
   * Boxes too small for a label, by colour: those in full and those dimmed. To set a colour costs more than to fill a box.
   * @type {Map<string, number[][]>[]}
   */
  #slivers = [new Map(), new Map()];
  /** The labels of a track. They come last, as their colour depends on what is under them. @type {{text: string, x: number, y: number, ink: string}[]} */
  #labels = [];

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {{from: number, to: number, top: number, left: number, width: number, height: number}} view Names take the room up to `left`.
   */
  constructor(canvas, view) {
    this.view = view;
    this.scale = (view.width - view.left) / (view.to - view.from);
    canvas.width = view.width * devicePixelRatio;
    canvas.height = view.height * devicePixelRatio;
    canvas.style.height = `${view.height}px`;
    const style = getComputedStyle(canvas);
    const [ink, faint, line, paper, tint, chosen, cursor, sans] = ["ink", "faint", "line", "paper", "tint", "chosen", "cursor", "sans"].map((name) =>
      style.getPropertyValue(`--${name}`),
    );
    this.theme = { ink, faint, line, paper, tint, chosen, cursor, sans };
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, -view.top * devicePixelRatio);
    this.pen.textBaseline = "middle";
    this.pen.font = `11.5px ${sans}`;
  }

  /** @param {number} time */
  #x(time) {
    const { from, left, width } = this.view;
    return Math.min(Math.max(left + (time - from) * this.scale, left - 4), width + 4);
  }

  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  #fill(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  /** @type {(colour: string, text: string, x: number, y: number) => void} */
  #write(colour, text, x, y) {
    this.pen.fillStyle = colour;
    this.pen.fillText(text, x, y);
  }

  /**
   * Calls `draw` for sorted stretches in view, leaving out those that an earlier one's pixel already stands for.
   * @param {number[]} items
   * @param {{start: number[], length: number[]}} stretches
   * @param {(item: number, x: number, width: number) => void} draw
   */
  #eachInView(items, { start, length }, draw) {
    const count = items.length, end = (/** @type {number} */ at) => start[items[at]] + length[items[at]];
    let position = firstWhere(count, (at) => end(at) >= this.view.from);
    for (let drawnTo = -Infinity; position < count && start[items[position]] <= this.view.to; ) {
      const x = Math.max(Math.round(this.#x(start[items[position]])), drawnTo);
      drawnTo = Math.max(Math.round(this.#x(end(position))), x + 1);
      draw(items[position], x, drawnTo - x);
      const next = this.view.from + (drawnTo - this.view.left + 0.5) / this.scale;
      if (++position < count && end(position) <= next) position = firstWhere(count, (at) => end(at) > next);
    }
  }

  /**
   * @param {Track} track
   * @param {boolean} isChosen
   */
  track(track, isChosen) {
    const { view } = this, { name, runs } = track.boxes;
    if (track.bottom < view.top || track.top - SECTION > view.top + view.height) return;
    const matches = name && isFound(name) ? null : state.matches;
    const last = Math.min(track.depthAt(view.top + view.height), track.openLanes - 1);
    for (let depth = Math.max(track.depthAt(view.top), 0); depth <= last; depth++) {
      this.#eachInView(track.lanes[depth], track.boxes, (box, x, width) => this.#box(track, box, x, width, matches));
    }
    this.#drawSlivers();
    this.#drawLabels(runs ? this.#runs(track, runs) : []);
    if (runs && track.folded) this.#underline(track);
    if (name) this.#heading(track, name, isChosen);
  }

  /**
   * Names the CPU of each of a thread's runs, and makes the thread pale between them. Returns the pale stretches.
   * @param {Track} track
   * @param {Runs} runs
   */
  #runs(track, runs) {
    const { pen, theme, view } = this, top = track.laneTop(0), { cpu, name } = state.view.scope;
    /** @type {(colour: string, texts: string[], x: number, to: number) => void} */
    const label = (colour, texts, x, to) => {
      const left = Math.max(x, view.left) + 4, fitting = to - left > 6 && texts.find((text) => left + pen.measureText(text).width + 2 <= to);
      if (fitting) this.#write(colour, fitting, left, track.top + STRIP / 2);
    };
    /** @type {[number, number][]} */
    const pale = [];
    let paleFrom = Math.round(this.#x(track.boxes.start[track.lanes[0][0]]));
    const paleTo = (/** @type {number} */ x) => {
      if (x <= paleFrom) return;
      pale.push([paleFrom, x]);
      pen.globalAlpha = 1 - DIMMED;
      this.#fill(theme.paper, paleFrom, top, x - paleFrom, track.bottom - top - 1);
      pen.globalAlpha = 1;
      label(theme.faint, [cpu === null ? "off the CPU" : `off ${name}`], paleFrom, x);
    };
    pen.save();
    pen.font = `10px ${theme.sans}`;
    this.#eachInView(track.runs, runs, (run, x, width) => {
      paleTo(x);
      paleFrom = x + width;
      this.#fill(cpuColour(runs.cpu[run]), x, track.top + 1, width > 2 ? width - 1 : width, STRIP - 3);
      label("#fff", [`CPU ${runs.cpu[run]}`, String(runs.cpu[run])], x, x + width);
    });
    paleTo(Math.round(this.#x(track.end(track.lanes[0].at(-1) ?? 0))));
    pen.restore();
    return pale;
  }

  /** Shows under a folded thread when it was in what the search finds, or else in the selected function. @param {Track} track */
  #underline(track) {
    const { matches, selected } = state, boxes = track.outermost(matches ?? selected, (row) => (matches ? matches[row] : row === selected));
    this.#eachInView(boxes, track.boxes, (_, x, width) => this.#fill(this.theme.chosen, x, track.top + STRIP - 2, width, 2));
  }

  #drawSlivers() {
    this.#slivers.forEach((byColour, dimmed) => {
      this.pen.globalAlpha = dimmed ? DIMMED : 1;
      for (const [colour, boxes] of byColour) {
        this.pen.fillStyle = colour;
        for (const [x, y, width] of boxes) this.pen.fillRect(x, y, width, LANE - 1);
      }
      byColour.clear();
    });
    this.pen.globalAlpha = 1;
  }

  /** No one colour can be read both on a pale box and on a full one, so a label that crosses both gets a plate. @param {[number, number][]} pale */
  #drawLabels(pale) {
    for (const { text, x, y, ink } of this.#labels.splice(0)) {
      const [from, to] = pale[firstWhere(pale.length, (at) => pale[at][1] > x)] ?? [Infinity, Infinity];
      const end = pale.length > 0 ? x + this.pen.measureText(text).width : x;
      if (from < end && (from > x || to < end)) this.#fill(this.theme.paper, x - 2, y + 2, end - x + 4, LANE - 5);
      this.#write(from < end ? this.theme.ink : ink, text, x, y + LANE / 2);
    }
  }

  /**
   * @param {Track} track
   * @param {string} name
   * @param {boolean} isChosen
   */
  #heading(track, name, isChosen) {
    const { pen, theme, view } = this;
    this.#fill(isChosen ? theme.tint : theme.paper, 0, track.top, view.left, track.bottom - track.top);
    this.#fill(theme.line, 0, track.bottom - 1, view.width, 1);
    // It stays in sight while its track is scrolled through.
    const y = Math.max(Math.min(view.top + RULER, track.bottom - STRIP - 1), track.top) + STRIP / 2 + 0.5;
    const ink = state.matches && !isFound(name) ? theme.faint : theme.ink, room = view.left - 18;
    if (track.canFold) this.#write(theme.faint, track.folded ? "▸" : "▾", 2, y);
    // A thread's number is at the end of its name.
    const number = name.match(/ \d+$/)?.[0] ?? "", fits = pen.measureText(name).width <= room;
    this.#write(ink, fits ? name : this.#cut(name.slice(0, name.length - number.length), room - pen.measureText(number).width) + number, 14, y);
    if (!track.section) return;
    pen.save();
    pen.font = `600 11px ${theme.sans}`;
    this.#write(theme.faint, track.section, 2, track.top - SECTION / 2 + 2);
    pen.restore();
  }

  /**
   * @param {Track} track
   * @param {number} box
   * @param {number} x
   * @param {number} width
   * @param {boolean[] | null} matches
   */
  #box(track, box, x, width, matches) {
    const { pen, theme, view } = this;
    const row = track.boxes.row[box], y = track.laneTop(track.depthOf(box));
    const dimmed = matches && !matches[row], selected = row >= 0 && row === state.selected;
    const colour = selected ? theme.chosen : colourOf(row);
    if (width < 10) {
      const byColour = this.#slivers[dimmed ? 1 : 0];
      if (!byColour.has(colour)) byColour.set(colour, []);
      byColour.get(colour)?.push([x, y, width > 2 ? width - 1 : width]);
      return;
    }
    pen.fillStyle = colour;
    pen.globalAlpha = dimmed ? DIMMED : 1;
    pen.beginPath();
    pen.roundRect(x, y, width - 1, LANE - 1, 2.5);
    pen.fill();
    if (width < 28) return;
    const flags = track.boxes.flags?.[box] ?? 0, ink = dimmed ? theme.ink : selected ? "#fff" : LABEL;
    const left = Math.max(x, view.left) + 5, right = Math.min(x + width, view.width) - (flags & NO_END ? 12 : 4), start = flags & NO_START ? "‹ " : "";
    const text = this.#fit(labelOf(row), right - left - (start ? 9 : 0));
    if (start || text) this.#labels.push({ text: start + text, x: left, y, ink });
    if (flags & NO_END) this.#labels.push({ text: "›", x: right + 2, y, ink });
  }

  /**
   * As much of a path as fits: its outer parts go first, and then its end.
   * @param {string} label
   * @param {number} room
   */
  #fit(label, room) {
    const parts = label.split("::"), last = parts[parts.length - 1];
    return [label, parts.slice(-2).join("::"), last].find((text) => this.pen.measureText(text).width <= room) ?? this.#cut(last, room);
  }

  /**
   * @param {string} text
   * @param {number} room
   */
  #cut(text, room) {
    const kept = firstWhere(text.length, (length) => this.pen.measureText(`${text.slice(0, length + 1)}…`).width > room);
    return kept > 1 ? `${text.slice(0, kept)}…` : "";
  }

  /** @param {Target} target */
  outline({ track, box }) {
    const { pen, view } = this, x = Math.round(this.#x(track.boxes.start[box])), to = Math.round(this.#x(track.end(box)));
    if (box !== HEADING && to < view.left) return;
    pen.beginPath();
    if (box === HEADING) pen.roundRect(1, track.top, view.left - 3, track.bottom - track.top - 1, 3);
    else pen.roundRect(x - 1, track.laneTop(track.depthOf(box)) - 1, Math.max(to - x - 1, 2) + 2, LANE + 1, 3);
    // A rim of the paper's colour parts it from boxes of any colour.
    if (box !== HEADING) Object.assign(pen, { strokeStyle: this.theme.paper, lineWidth: 5 }).stroke();
    Object.assign(pen, { strokeStyle: this.theme.cursor, lineWidth: 2 }).stroke();
  }

  ruler() {
    const { pen, theme, view } = this;
    this.#fill(theme.paper, 0, view.top, view.width, RULER);
    this.#fill(theme.line, 0, view.top + RULER - 1, view.width, 1);
    const step = roundStep(Math.max(80, pen.measureText(moment(view.to, 1)).width + 16) / this.scale), first = Math.ceil(view.from / step);
    for (let index = 0; index <= (view.to - view.from) / step; index++) {
      const time = (first + index) * step, x = Math.round(this.#x(time)), text = moment(time, step);
      this.#fill(theme.line, x, view.top + 5, 1, RULER - 5);
      if (x + 5 + pen.measureText(text).width <= view.width) this.#write(theme.faint, text, x + 5, view.top + RULER / 2);
    }
  }
}
