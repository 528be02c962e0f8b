// How long the selected function's calls took: figures, a histogram, and the way to the slowest.

import { showCall, tracks } from "guprof/charts.js";
import { element, figures } from "guprof/dom.js";
import { count, duration, moment, plural } from "guprof/format.js";
import { pathElement } from "guprof/names.js";

/** @import { Latency } from "guprof/data.js" */

/** A path is given from this many calls around the slowest. */
const MAX_PATH = 100;

/** The pointer or the arrow keys pick a bar, and the caption then has its figures. @param {Latency} latency */
function histogram({ bins, min, p99, max }) {
  const tallest = Math.max(...bins.calls), caption = element("figcaption", { "aria-live": "polite" });
  const filled = [...bins.calls.keys()].filter((bin) => bins.calls[bin] > 0);
  let picked = -1;
  /** @param {number} bin */
  function pick(bin) {
    picked = bin;
    bars.forEach((bar, at) => bar.classList.toggle("picked", at === bin));
    const range = () => `${duration(bins.from[bin])} to ${duration((bins.from[bin + 1] ?? max + 1) - 1)}`;
    const texts = bin < 0 ? [duration(min), "logarithmic scales", duration(max)] : [range(), plural(bins.calls[bin], "call")];
    caption.replaceChildren(...texts.map((text) => element("span", {}, text)));
  }
  const bars = bins.calls.map((calls, bin) => {
    const height = (100 * Math.log1p(calls)) / Math.log1p(tallest);
    const bar = element("div", { "data-calls": calls, class: bins.from[bin] > p99 ? "tail" : "", style: `--height:${height}%` });
    return Object.assign(bar, { onpointerenter: () => pick(bin) });
  });
  const chart = element("div", { class: "bars", tabindex: 0, role: "application", "aria-label": "Histogram of the calls' durations" }, ...bars);
  chart.onfocus = () => pick(picked < 0 ? filled[0] : picked);
  chart.onblur = chart.onpointerleave = () => pick(-1);
  chart.onkeydown = ({ key }) => pick(filled[filled.indexOf(picked) + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)] ?? picked);
  pick(-1);
  return element("figure", {}, chart, caption);
}

/** @param {Latency} latency */
export function latencySection(latency) {
  const { worst, min, median, p99, max, cut } = latency, isTraced = "box" in worst;
  const { at, path } = isTraced ? { at: tracks[worst.track].boxes.start[worst.box], path: tracks[worst.track].pathOf(worst.box) } : worst;
  const calls = isTraced ? `${plural(latency.count, "whole call")} in the trace` : `${plural(latency.count, "call")} in the whole run, by the clock; percentiles to 1%`;
  const button = element("button", { id: "show-worst", class: "button" }, "Show the slowest call");
  if (isTraced) button.onclick = () => showCall(worst);
  return element("section", { id: isTraced ? "latency" : "kept-latency" },
    element("h3", {}, "Latency", element("small", {}, calls + (cut ? `; ${count(cut)} cut short and left out` : ""))),
    figures([["Min", duration(min)], ["Median", duration(median)], ["p99", duration(p99)], ["Max", duration(max)]]),
    histogram(latency),
    element("p", { class: "worst" }, isTraced ? button : "The slowest: ", `${latency.place}, at ${moment(at, Math.max(max / 10, 1))}`),
    element("details", {},
      element("summary", { class: "faint" }, path.length > MAX_PATH ? `Its path, without the outer ${plural(path.length - MAX_PATH, "call")}` : "Its path"),
      pathElement(path.slice(-MAX_PATH)),
    ),
  );
}
