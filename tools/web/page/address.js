// Keeps the whole view in the page's address, so that Back, a reload and a link lead to it again.
// A click, Enter or Esc makes a step that Back undoes. Typing, arrows and the wheel only amend the last step.

import { onChange, state } from "guprof/state.js";

/** @import { Key } from "guprof/state.js" */

/** Browsers refuse to change the address as fast as keys repeat. */
const PAUSE_MS = 300;

/** @type {{save: () => Record<string, string>, restore: (choice: (key: string) => string) => void}[]} */
const parts = [];
let timer = 0, written = "", writtenAt = -Infinity, isStep = false;

/**
 * Adds choices to the address. An empty one is left out. Parts are restored in the order in which they were added.
 * @param {(typeof parts)[number]["save"]} save
 * @param {(typeof parts)[number]["restore"]} restore It may be given any text.
 */
export function keep(save, restore) {
  parts.push({ save, restore });
}

function address() {
  return `#${new URLSearchParams(parts.flatMap(({ save }) => Object.entries(save())).filter(([, value]) => value))}`;
}

function write() {
  clearTimeout(timer);
  timer = 0;
  if (written === (written = address())) return;
  history[isStep ? "pushState" : "replaceState"](null, "", written);
  [writtenAt, isStep] = [performance.now(), false];
}

function read() {
  const choices = new URLSearchParams(location.hash.slice(1));
  for (const { restore } of parts) restore((key) => choices.get(key) ?? "");
  [written, isStep] = [address(), false];
}

/** Says that something which the address keeps has changed. */
export function changed() {
  timer ||= setTimeout(write, isStep ? 0 : writtenAt + PAUSE_MS - performance.now());
}

/** @param {Event} event */
function begin(event) {
  if (event instanceof KeyboardEvent && !["Enter", "Escape"].includes(event.key)) return void (isStep = false);
  write();
  isStep = true;
}

export function setUpAddress() {
  read();
  addEventListener("popstate", read);
  for (const type of ["pointerdown", "click", "change", "keydown"]) addEventListener(type, begin, { capture: true });
  onChange(/** @type {Key[]} */ (Object.keys(state)), changed);
}
