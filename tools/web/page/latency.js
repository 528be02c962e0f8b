// How long the selected function's calls took: figures, a histogram, and the way to the slowest.

import { showWorstCall } from "guprof/charts.js";
import { report } from "guprof/data.js";
import { element, figures } from "guprof/dom.js";
import { count, duration, moment, plural } from "guprof/format.js";
import { pathElement } from "guprof/names.js";

/** @import { Latency } from "guprof/data.js" */

/** @param {Latency} latency */
function histogram({ bins, min, p99, max }) {
  const tallest = Math.max(...bins.calls);
  const bars = bins.calls.map((calls, bin) => {
    const from = bins.from[bin], to = (bins.from[bin + 1] ?? max + 1) - 1;
    const title = `${duration(from)} to ${duration(to)}: ${plural(calls, "call")}`;
    const height = (100 * Math.log1p(calls)) / Math.log1p(tallest);
    return element("div", { title, "data-calls": calls, class: from > p99 ? "tail" : "", style: `--height:${height}%` });
  });
  const axis = [duration(min), "logarithmic scales", duration(max)];
  return element("figure", {},
    element("div", { class: "bars", role: "img", "aria-label": "Histogram of the calls' durations" }, ...bars),
    element("figcaption", {}, ...axis.map((text) => element("span", {}, text))),
  );
}

/** @param {Latency} latency */
export function latencySection(latency) {
  const { worst, min, median, p99, max, cut } = latency;
  const scope = `${plural(latency.count, "whole call")} in the trace${report.views.length > 1 ? ", all CPUs" : ""}`;
  const button = element("button", { id: "show-worst", class: "button" }, "Show the slowest call");
  button.onclick = () => showWorstCall(latency);
  const place = `${worst.place}, at ${moment(report.trace?.tracks[worst.track].start[worst.box] ?? 0, 1)}`;
  return element("section", { id: "latency" },
    element("h3", {}, "Latency", element("small", {}, scope + (cut ? `; ${count(cut)} cut short and left out` : ""))),
    figures([["Min", duration(min)], ["Median", duration(median)], ["p99", duration(p99)], ["Max", duration(max)]]),
    histogram(latency),
    element("p", { class: "worst" }, button, place),
    element("details", {},
      element("summary", { class: "faint" }, worst.omitted ? `Its path, without the outer ${plural(worst.omitted, "call")}` : "Its path"),
      pathElement(worst.path),
    ),
  );
}
