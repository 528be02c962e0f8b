// Builds the page from elements and text nodes only, so that no name can become markup.

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} [attributes]
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * A list of labelled figures.
 * @param {[string, string][]} pairs
 */
export function figures(pairs) {
  const entries = pairs.map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value)));
  return element("dl", { class: "figures" }, ...entries);
}

/**
 * A function that has `draw` run before the next frame, once, however often it is called.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

/**
 * A percentage over a bar of that length.
 * @param {string} text
 * @param {number} fraction
 */
export function shareBar(text, fraction) {
  return element("span", { class: "share", style: `--filled:${100 * (fraction || 0)}%` }, text);
}
