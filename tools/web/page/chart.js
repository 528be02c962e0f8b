// A zoomable chart of tracks, worked by pointer or keyboard. The flame graphs and the timeline are each one.

import { changed, keep } from "guprof/address.js";
import { byId, element, figures, oncePerFrame } from "guprof/dom.js";
import { LANE, SECTION } from "guprof/lanes.js";
import { HEADING, Painter, RULER } from "guprof/paint.js";
import { measure, onChange, select } from "guprof/state.js";

/** @import { Track } from "guprof/lanes.js" */
/** @import { Target } from "guprof/paint.js" */

/**
 * @typedef {object} Behaviour
 * @property {boolean} timed Whether it has a ruler, and names for its tracks. If not, a single click zooms.
 * @property {(target: Target) => {name: string, pairs: [string, string][]}} describe The figures of a box or a track.
 */

/** With more tracks than this, all start folded. */
const MAX_UNFOLDED = 4;

/** The most room for the tracks' names, in pixels. */
const NAMES = 150;

export class Chart {
  /** @type {Track[]} */
  tracks = [];
  /** The track whose name is lit. @type {Track | undefined} */
  #chosen;
  /** @type {Track[] | undefined} */
  #spanning;
  #whole = { from: 0, to: 1 };
  #view = { from: 0, to: 1 };
  /** How far it is scrolled. A hidden element cannot keep that. */
  #top = 0;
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
    frame.addEventListener("scroll", () => frame.clientHeight > 0 && this.#scroll(frame.scrollTop));
    frame.addEventListener("keydown", (event) => this.#key(event));
    frame.addEventListener("focus", () => this.#readOut());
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
    this.#layOut(() => this.#startsFolded);
    this.#scroll(0);
    if (spanning === this.#spanning) return;
    this.#spanning = spanning;
    let from = Infinity, to = 0;
    for (const { boxes: { start, length } } of spanning) start.forEach((at, box) => ([from, to] = [Math.min(from, at), Math.max(to, at + length[box])]));
    from = Math.min(from, to);
    this.#whole = { from, to: Math.max(to, from + 1) };
    this.#reset();
  }

  get #startsFolded() {
    return this.tracks.length > MAX_UNFOLDED;
  }

  /** The room for the tracks' names, and that for their boxes. */
  get #columns() {
    const left = this.behaviour.timed ? Math.min(NAMES, Math.round(this.#sheet.clientWidth / 3)) : 0;
    return { left, width: this.#sheet.clientWidth - left };
  }

  /** Has the address keep the zoom, the folds, the scroll and the cursor. */
  keepInAddress() {
    const [zoom, folds, top, cursor] = ["zoom", "folds", "top", "cursor"].map((key) => `${this.frame.id}-${key}`);
    const numbers = (/** @type {string} */ text) => text.split("_").map(parseFloat).filter(Number.isFinite);
    keep(() => {
      const { from, to } = this.#view, { tracks } = this;
      return {
        [zoom]: to - from < this.#whole.to - this.#whole.from ? `${Math.round(from)}_${Math.round(to)}` : "",
        [folds]: [...tracks.keys()].filter((at) => tracks[at].folded !== this.#startsFolded).join("_"),
        [top]: String(Math.round(this.#top) || ""),
        [cursor]: this.#cursor ? `${tracks.indexOf(this.#cursor.track)}_${this.#cursor.box}` : "",
      };
    }, (choice) => {
      const [from = this.#whole.from, to = this.#whole.to] = numbers(choice(zoom)), toggled = numbers(choice(folds));
      const [at, box] = numbers(choice(cursor)), track = this.tracks[at];
      this.#cursor = track && (box === HEADING ? this.behaviour.timed : track.depthOf(box) >= 0) ? { track, box } : undefined;
      this.#layOut((_, at) => this.#startsFolded !== (this.behaviour.timed && toggled.includes(at)));
      this.#look(from, to - from);
      this.#scroll(numbers(choice(top))[0] ?? 0);
      if (this.frame === document.activeElement) this.#readOut();
    });
  }

  #reset() {
    this.#look(this.#whole.from, this.#whole.to - this.#whole.from);
    this.#scroll(0);
  }

  /**
   * @param {number} factor
   * @param {number} [at] The point that stays still, from 0 at the left edge to 1 at the right.
   */
  zoom(factor, at = this.#cursorInView() ?? 0.5) {
    const span = this.#view.to - this.#view.from, narrowed = Math.max(span / factor, 1);
    this.#look(this.#view.from + (span - narrowed) * at, narrowed);
  }

  #cursorInView() {
    const { from, to } = this.#view, { track, box = HEADING } = this.#cursor ?? {};
    const at = track && ((track.boxes.start[box] + track.end(box)) / 2 - from) / (to - from);
    return at !== undefined && at >= 0 && at <= 1 ? at : undefined;
  }

  /** Zooms to a box, and brings it well into the window. @param {Target} target */
  present(target) {
    this.#zoomTo(target);
    const y = this.#topOf(target), half = this.frame.clientHeight / 2;
    this.#sheet.style.height = `${Math.max(this.tracks.at(-1)?.bottom ?? 0, y + half)}px`;
    this.#scroll(y - half);
    this.frame.focus({ preventScroll: true });
    this.frame.parentElement?.scrollIntoView({ block: "nearest" });
  }

  /** Lights a track's name, and scrolls to it. @param {Track | undefined} track */
  choose(track) {
    this.#chosen = track;
    if (track && this.tracks.includes(track)) this.#reveal(track.top);
    this.#redraw();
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
    this.#update();
  }

  /** @param {number} top */
  #scroll(top) {
    this.#top = Math.max(top, 0);
    this.#update();
  }

  /** Scrolls as little as shows a lane, and the one on each side of it. @param {number} y */
  #reveal(y) {
    this.#scroll(Math.min(Math.max(this.#top, y + 2 * LANE - this.frame.clientHeight), y - RULER - LANE));
  }

  #update() {
    this.#redraw();
    changed();
  }

  /** @param {number} pixels */
  #pan(pixels) {
    const span = this.#view.to - this.#view.from;
    this.#look(this.#view.from + (pixels * span) / this.#columns.width, span);
  }

  /** @param {(track: Track, at: number) => boolean} isFolded */
  #layOut(isFolded) {
    let top = this.behaviour.timed ? RULER : 0;
    this.tracks.forEach((track, at) => {
      const { section = "" } = track.boxes;
      track.folded = isFolded(track, at);
      track.section = section === this.tracks[at - 1]?.boxes.section ? "" : section;
      track.top = top + (track.section ? SECTION : 0);
      top = track.bottom;
    });
    this.#sheet.style.height = `${top}px`;
    this.#update();
  }

  /** @param {Track} track */
  #toggle(track) {
    this.#layOut((each) => each.folded !== (each === track && track.canFold));
  }

  #draw() {
    const height = this.frame.clientHeight;
    if (height === 0) return;
    if (this.frame.scrollTop !== this.#top) this.frame.scrollTop = this.#top;
    const painter = new Painter(this.#canvas, { ...this.#view, top: this.frame.scrollTop, left: this.#columns.left, height, width: this.#sheet.clientWidth });
    for (const track of this.tracks) painter.track(track, track === this.#chosen);
    if (this.#cursor) painter.outline(this.#cursor);
    if (this.behaviour.timed) painter.ruler();
    const zoom = (this.#whole.to - this.#whole.from) / (this.#view.to - this.#view.from);
    this.frame.dataset.zoom = zoom.toFixed(2);
  }

  /** @param {Target} target */
  #topOf({ track, box }) {
    return box === HEADING ? track.top : track.laneTop(track.depthOf(box));
  }

  /** Selects a box, scrolls to it, and says what it is. @param {Target} target */
  #moveCursor(target) {
    const { track, box } = (this.#cursor = target), { from, to } = this.#view, row = track.boxes.row[box];
    if (track.depthOf(box) >= track.openLanes) this.#toggle(track);
    if (track.end(box) <= from || track.boxes.start[box] >= to) this.#look(track.boxes.start[box], to - from);
    this.#reveal(this.#topOf(target));
    if (measure().graph.functions.row.includes(row)) select(row);
    this.#readOut();
  }

  /** The cursor's figures cover the chart's note while the chart has the focus. */
  #readOut() {
    const { name, pairs } = this.#cursor ? this.behaviour.describe(this.#cursor) : { name: "", pairs: [] };
    const parts = [element("b", {}, name), element("span", {}, pairs.map((pair) => `, ${pair.join(" ")}`).join(""))];
    byId("readout").replaceChildren(...(name ? parts : []));
  }

  /**
   * Where an arrow or a page key leads. On the timeline, each track's name is a stop above its boxes.
   * @param {string} key
   * @returns {Target | undefined}
   */
  #next(key) {
    const stop = (/** @type {Track | undefined} */ track) => track && (this.behaviour.timed ? { track, box: HEADING } : { track, box: 0 });
    if (!this.#cursor) return stop(this.tracks[0]);
    const { track, box } = this.#cursor, beside = (/** @type {number} */ step) => stop(this.tracks[this.tracks.indexOf(track) + step]);
    if (key.startsWith("Page")) return beside(key === "PageUp" ? -1 : 1);
    if (box === HEADING) {
      const enters = key === "ArrowRight" || (key === "ArrowDown" && !track.folded);
      return enters ? { track, box: track.boxAt(0, this.#view.from, Infinity) ?? HEADING } : key === "ArrowLeft" ? undefined : beside(key === "ArrowUp" ? -1 : 1);
    }
    const next = track.neighbour(box, key);
    return next !== undefined ? { track, box: next } : key === "ArrowDown" ? beside(1) : key === "ArrowUp" ? stop(track) : undefined;
  }

  /** Folds or unfolds a track, and leaves the cursor on its name. @param {Track} track */
  #fold(track) {
    this.#toggle(track);
    this.#moveCursor({ track, box: HEADING });
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { key } = event, cursor = this.#cursor, sideways = { ArrowLeft: -120, ArrowRight: 120 }[key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (sideways && event.shiftKey) this.#pan(sideways);
    else if (key.startsWith("Arrow") || (key.startsWith("Page") && this.behaviour.timed)) {
      const next = this.#next(key);
      if (next) this.#moveCursor(next);
    } else if (cursor && this.behaviour.timed && (key === " " || (key === "Enter" && cursor.box === HEADING))) this.#fold(cursor.track);
    else if (key === "Enter" && cursor) this.#zoomTo(cursor);
    else if (key === "+" || key === "=") this.zoom(2);
    else if (key === "-") this.zoom(0.5);
    else return;
    event.preventDefault();
  }

  /**
   * @param {MouseEvent} event
   * @returns {Target | undefined}
   */
  #under({ offsetX, offsetY }) {
    const { left, width } = this.#columns, y = offsetY + this.frame.scrollTop, perPixel = (this.#view.to - this.#view.from) / width;
    const track = this.tracks.find(({ top, bottom }) => top <= y && y < bottom);
    if (!track || (this.behaviour.timed && offsetY < RULER)) return undefined;
    const depth = track.depthAt(y);
    if (this.behaviour.timed && (offsetX < left || depth < 0 || track.openLanes === 0)) return { track, box: HEADING };
    const box = depth < track.openLanes ? track.boxAt(depth, this.#view.from + (offsetX - left) * perPixel, 2 * perPixel) : undefined;
    return box === undefined ? undefined : { track, box };
  }

  #followPointer() {
    const canvas = this.#canvas;
    let dragged = 0, lastX = 0;
    /** A click moves the boxes, so the second of a double click means the box that the first was on. @type {Target | undefined} */
    let clicked;
    canvas.addEventListener("pointerdown", (event) => {
      [dragged, lastX] = [0, event.clientX];
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons === 1) dragged += Math.abs(event.clientX - lastX);
      if (event.buttons === 1 && dragged > 3) this.#pan(lastX - event.clientX);
      lastX = event.clientX;
      const target = this.#under(event);
      canvas.style.cursor = target ? "pointer" : "";
      this.#tip(event.buttons ? undefined : target, event);
    });
    canvas.addEventListener("pointerleave", (event) => this.#tip(undefined, event));
    canvas.addEventListener("click", (event) => {
      if (dragged > 3) return;
      if (event.detail > 1) return clicked && clicked.box !== HEADING && this.#zoomTo(clicked);
      clicked = this.#under(event);
      if (clicked?.box === HEADING) this.#fold(clicked.track);
      else if (clicked && this.behaviour.timed) this.#moveCursor(clicked);
      else if (clicked) this.#zoomTo(clicked);
    });
    canvas.addEventListener("wheel", (event) => {
      const { left, width } = this.#columns;
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** (-event.deltaY / 160), Math.max(event.offsetX - left, 0) / width);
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
    const { name, pairs } = this.behaviour.describe(target);
    tip.replaceChildren(element("p", {}, name), figures(pairs));
    const x = Math.max(Math.min(clientX + 14, innerWidth - tip.offsetWidth - 16), 0);
    const y = clientY + tip.offsetHeight + 24 < innerHeight ? clientY + 18 : clientY - tip.offsetHeight - 12;
    tip.style.translate = `${x}px ${y}px`;
  }
}
