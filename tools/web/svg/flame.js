// Zoom and search for a flame graph that is opened in a browser.

const MARGIN = 12, WIDTH = 1176, CHARACTER = 6.7;

const frames = [...document.querySelectorAll(".frame")].map((group) => {
  const [title, rect, text] = group.children;
  const [x, width] = ["x", "width"].map((name) => Number(rect.getAttribute(name)));
  const [label, path] = [group.getAttribute("data-label") ?? "", group.getAttribute("data-path")];
  const name = `${label} ${(title.textContent ?? "").split("\n")[0]}`.toLowerCase();
  return { group, graph: group.parentElement, rect, text, x, width, name, label, path };
});
const control = /** @type {SVGTextElement} */ (document.querySelector("#search"));

/**
 * @param {string} label
 * @param {number} width
 */
function fit(label, width) {
  const room = Math.floor((width - 6) / CHARACTER), last = label.split("::").pop() ?? "";
  return [label, last].find((text) => text.length <= room) ?? (room < 3 ? "" : `${last.slice(0, room - 1)}…`);
}

/**
 * Has a path fill the width, or with none shows everything. Two runs stay to one scale, which the wider one fills.
 * @param {(typeof frames)[number]} [chosen]
 */
function zoom(chosen) {
  const isTwin = (/** @type {(typeof frames)[number]} */ other) => other.path !== null && other.path === chosen?.path && other.graph !== chosen.graph;
  const twin = frames.find(isTwin), span = chosen ? Math.max(chosen.width, twin?.width ?? 0) : WIDTH;
  for (const { graph, rect, text, x, width, label } of frames) {
    const kept = !chosen ? { x: MARGIN, width: WIDTH } : graph === chosen.graph ? chosen : twin ?? { x: 0, width: 0 };
    const place = (/** @type {number} */ at) => (Math.min(Math.max(at - kept.x, 0), kept.width) / span) * WIDTH;
    const left = place(x), shown = place(x + width) - left;
    rect.setAttribute("x", String(MARGIN + left));
    rect.setAttribute("width", String(shown));
    text.setAttribute("x", String(MARGIN + left + 3));
    text.textContent = fit(label, shown);
  }
}

/** @param {string} query */
function search(query) {
  const words = query.toLowerCase().split(/[\s…]+/), found = new Set(frames.filter(({ name }) => words.every((word) => name.includes(word))));
  for (const frame of frames) frame.group.classList.toggle("faint", !found.has(frame));
  control.textContent = query ? `Boxes with “${query}”: ${found.size} · Esc resets` : "Click a box to zoom · Esc resets · / searches";
}

function ask() {
  search(prompt("Search for") ?? "");
}

addEventListener("click", ({ target, detail }) => {
  // The first click of a double one has moved the boxes.
  if (detail > 1) return;
  if (target === control) ask();
  else zoom(frames.find(({ rect }) => rect === target));
});
addEventListener("keydown", (event) => {
  if (event.key === "/") {
    event.preventDefault();
    ask();
  } else if (event.key === "Escape") {
    zoom();
    search("");
  }
});
search("");
