// A zoomable chart of tracks, worked by pointer or keyboard. The flame graphs and the timeline are each one.

import { nameOf, report } from "guprof/data.js";
import { byId, element, figures, oncePerFrame } from "guprof/dom.js";
import { HEADING } from "guprof/lanes.js";
import { Painter, RULER } from "guprof/paint.js";
import { onChange, select } from "guprof/state.js";

/** @import { Track } from "guprof/lanes.js" */
/** @import { Target } from "guprof/paint.js" */

/**
 * @typedef {object} Behaviour
 * @property {boolean} timed Whether it has a ruler. If not, a single click zooms.
 * @property {(target: Target) => [string, string][]} describe The figures of a box.
 */

export class Chart {
  /** @type {Track[]} */
  tracks = [];
  /** @type {Track[] | undefined} */
  #spanning;
  #whole = { from: 0, to: 1 };
  #view = { from: 0, to: 1 };
  /** Where the keyboard is. @type {Target | undefined} */
  #cursor;
  #canvas = element("canvas");
  #sheet = element("div", {}, this.#canvas);
  #redraw = oncePerFrame(() => this.#draw());

  /**
   * @param {HTMLElement} frame The element that scrolls and takes the focus.
   * @param {Behaviour} behaviour
   */
  constructor(frame, behaviour) {
    this.frame = frame;
    this.behaviour = behaviour;
    frame.append(this.#sheet);
    new ResizeObserver(this.#redraw).observe(frame);
    frame.addEventListener("scroll", this.#redraw);
    frame.addEventListener("keydown", (event) => this.#key(event));
    onChange(["selected", "matches", "dark"], this.#redraw);
    onChange(["resets"], () => this.#reset());
    this.#followPointer();
  }

  /**
   * @param {Track[]} tracks
   * @param {Track[]} [spanning] The tracks that the axis covers. While those stay the same, so does the zoom.
   */
  show(tracks, spanning = tracks) {
    this.tracks = tracks.filter((track) => track.lanes.length > 0);
    this.#cursor = undefined;
    this.#layOut();
    if (spanning === this.#spanning) return;
    this.#spanning = spanning;
    const lanes = spanning.flatMap((track) => track.lanes.map((lane) => [track.boxes.start[lane[0]], track.end(lane[lane.length - 1])]));
    const from = lanes.reduce((least, [start]) => Math.min(least, start), lanes[0]?.[0] ?? 0);
    this.#whole = { from, to: lanes.reduce((most, [, end]) => Math.max(most, end), from + 1) };
    this.#reset();
  }

  #reset() {
    this.#look(this.#whole.from, this.#whole.to - this.#whole.from);
    this.frame.scrollTop = 0;
  }

  /**
   * @param {number} factor
   * @param {number} [at] The point that stays still, from 0 at the left edge to 1 at the right.
   */
  zoom(factor, at = 0.5) {
    const span = this.#view.to - this.#view.from, narrowed = Math.max(span / factor, 1);
    this.#look(this.#view.from + (span - narrowed) * at, narrowed);
  }

  /** Zooms to a box, and brings it well into the window. @param {Target} target */
  present(target) {
    this.#zoomTo(target);
    const y = target.track.laneTop(target.track.boxes.depth[target.box]), half = this.frame.clientHeight / 2;
    this.#sheet.style.height = `${Math.max(this.tracks.at(-1)?.bottom ?? 0, y + half)}px`;
    this.frame.scrollTop = y - half;
    this.frame.focus({ preventScroll: true });
    this.frame.parentElement?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Target} target */
  #zoomTo(target) {
    const { start, length } = target.track.boxes;
    const margin = this.behaviour.timed ? Math.max(length[target.box] * 0.15, 2) : 0;
    this.#look(start[target.box] - margin, length[target.box] + 2 * margin);
    this.#moveCursor(target);
  }

  /**
   * @param {number} from
   * @param {number} span
   */
  #look(from, span) {
    const whole = this.#whole.to - this.#whole.from, kept = Math.min(Math.max(span, 1), whole);
    const start = Math.min(Math.max(from, this.#whole.from), this.#whole.to - kept);
    this.#view = { from: start, to: start + kept };
    this.#redraw();
  }

  /** @param {number} pixels */
  #pan(pixels) {
    const span = this.#view.to - this.#view.from;
    this.#look(this.#view.from + (pixels * span) / this.#sheet.clientWidth, span);
  }

  #layOut() {
    let top = this.behaviour.timed ? RULER : 0;
    for (const track of this.tracks) [track.top, top] = [top, top + track.bottom - track.top];
    this.#sheet.style.height = `${top}px`;
    this.#redraw();
  }

  /**
   * @param {Track} track
   * @param {boolean} folded
   */
  #fold(track, folded) {
    track.folded = folded;
    this.#layOut();
  }

  #draw() {
    const { clientHeight: height, scrollTop: top } = this.frame;
    if (height === 0) return;
    const painter = new Painter(this.#canvas, { ...this.#view, top, height, width: this.#sheet.clientWidth });
    for (const track of this.tracks) painter.track(track);
    if (this.#cursor) painter.outline(this.#cursor);
    if (this.behaviour.timed) painter.ruler();
    const zoom = (this.#whole.to - this.#whole.from) / (this.#view.to - this.#view.from);
    this.frame.dataset.zoom = zoom.toFixed(2);
  }

  /** Selects a box, scrolls to it, and says what it is. @param {Target} target */
  #moveCursor(target) {
    const { track, box } = (this.#cursor = target);
    if (track.folded) this.#fold(track, false);
    this.#redraw();
    const { from, to } = this.#view, y = track.laneTop(track.boxes.depth[box]);
    if (track.end(box) <= from || track.boxes.start[box] >= to) this.#look(track.boxes.start[box], to - from);
    this.frame.scrollTop = Math.min(Math.max(this.frame.scrollTop, y + 60 - this.frame.clientHeight), y - 3 * RULER);
    const row = track.boxes.row[box];
    if (row >= 0 && report.rows.kind[row] !== "span") select(row);
    byId("spoken").textContent = [nameOf(row), ...this.behaviour.describe(target).map((pair) => pair.join(" "))].join(", ");
  }

  /** @param {string} key */
  #arrow(key) {
    if (!this.#cursor) return this.tracks.length > 0 && this.#moveCursor({ track: this.tracks[0], box: 0 });
    const { track } = this.#cursor, box = track.neighbour(this.#cursor.box, key);
    if (box !== undefined) return this.#moveCursor({ track, box });
    const step = { ArrowUp: -1, ArrowDown: 1 }[key], next = step && this.tracks[this.tracks.indexOf(track) + step];
    if (next) this.#moveCursor({ track: next, box: next.boxAt(0, track.boxes.start[this.#cursor.box], Infinity) ?? 0 });
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { key } = event, sideways = { ArrowLeft: -120, ArrowRight: 120 }[key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (sideways && event.shiftKey) this.#pan(sideways);
    else if (key.startsWith("Arrow")) this.#arrow(key);
    else if (key === "Enter" && this.#cursor) this.#zoomTo(this.#cursor);
    else if (key === "+" || key === "=") this.zoom(2);
    else if (key === "-") this.zoom(0.5);
    else return;
    event.preventDefault();
  }

  /** @param {MouseEvent} event */
  #under(event) {
    const y = event.offsetY + this.frame.scrollTop, perPixel = (this.#view.to - this.#view.from) / this.#sheet.clientWidth;
    const track = this.tracks.find(({ top, bottom }) => top <= y && y < bottom);
    if (track?.heading && (track.depthAt(y) < 0 || event.offsetY < RULER + HEADING)) return { heading: event.offsetY < RULER ? undefined : track };
    const box = track?.boxAt(track.depthAt(y), this.#view.from + event.offsetX * perPixel, 2 * perPixel);
    return { target: track && box !== undefined ? { track, box } : undefined };
  }

  #followPointer() {
    const canvas = this.#canvas;
    let dragged = 0;
    /** A click moves the boxes, so the second of a double click means the box that the first was on. @type {Target | undefined} */
    let clicked;
    canvas.addEventListener("pointerdown", (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons === 1) dragged += Math.abs(event.movementX);
      if (event.buttons === 1 && dragged > 3) this.#pan(-event.movementX);
      const { heading, target } = this.#under(event);
      canvas.style.cursor = heading || target ? "pointer" : "";
      this.#tip(event.buttons ? undefined : target, event);
    });
    canvas.addEventListener("pointerleave", (event) => this.#tip(undefined, event));
    canvas.addEventListener("click", (event) => {
      if (dragged > 3) return;
      if (event.detail > 1) return clicked && this.#zoomTo(clicked);
      const { heading, target } = this.#under(event);
      clicked = target;
      if (heading) this.#fold(heading, !heading.folded);
      else if (target && this.behaviour.timed) this.#moveCursor(target);
      else if (target) this.#zoomTo(target);
    });
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** (-event.deltaY / 160), event.offsetX / canvas.clientWidth);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });
  }

  /**
   * @param {Target | undefined} target
   * @param {MouseEvent} event
   */
  #tip(target, { clientX, clientY }) {
    const tip = byId("tip");
    tip.hidden = !target;
    if (!target) return;
    tip.replaceChildren(element("p", {}, nameOf(target.track.boxes.row[target.box])), figures(this.behaviour.describe(target)));
    const x = Math.max(Math.min(clientX + 14, innerWidth - tip.offsetWidth - 16), 0);
    const y = clientY + tip.offsetHeight + 24 < innerHeight ? clientY + 18 : clientY - tip.offsetHeight - 12;
    tip.style.translate = `${x}px ${y}px`;
  }
}
