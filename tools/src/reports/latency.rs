//! How long the traced calls of each function and vector took, as text.

use super::traced::{Traced, fitted, place};
use crate::model::View;
use crate::model::timeline::{Durations, Latency, Percentiles};
use crate::reports::Options;
use anyhow::Result;
use std::io::Write;

const LEGEND: &str = "\
A duration covers a call and its callees, without the hooks' cost, interrupts or time off the CPU. `wall max` is
by the clock, with all of these in it. `cut` counts the calls left out because their start or end was not seen.";

/// Writes a table of the rows with the slowest calls, and then where each of those calls was.
pub fn write(out: &mut dyn Write, view: &View, options: &Options) -> Result<()> {
    let traced = Traced::require(view)?;
    let latencies = traced.timeline.latencies();
    let measured: Vec<_> = latencies.iter().filter_map(|latency| Some((latency, latency.whole.as_ref()?))).collect();
    let shown = &measured[..options.top.unwrap_or(usize::MAX).min(measured.len())];
    let unit = view.model.clock.unit_for(shown.iter().map(|(_, whole)| whole.running.min as f64));
    let name = |latency: &Latency, indent: usize| fitted(&view.model.rows[latency.row].name, indent, options);
    traced.write_head(out, &format!("Latency, in {}.", unit.name), LEGEND, options)?;
    if measured.is_empty() {
        return Ok(writeln!(out, "\nThe trace holds no call from its start to its end.")?);
    }

    let figures = |&(latency, whole): &(&Latency, &Durations)| {
        let Percentiles { min, median, p99, max, .. } = whole.running;
        let [min, median, p99, max, wall] =
            [min, median, p99, max, whole.wall.max].map(|ticks| unit.show(ticks as i64));
        [whole.count.to_string(), min, median, p99, max, wall, latency.cut.to_string()]
    };
    let heads = ["count", "min", "median", "p99", "max", "wall max", "cut"].map(String::from);
    let lines: Vec<_> = std::iter::once(heads).chain(shown.iter().map(figures)).collect();
    let widths: [usize; 7] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].len()).fold(0, usize::max));
    let indent = widths.iter().map(|width| width + 2).sum();
    writeln!(out)?;
    for (line, name) in
        lines.iter().zip(["name".into()].into_iter().chain(shown.iter().map(|(row, _)| name(row, indent))))
    {
        line.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:>width$}  "))?;
        writeln!(out, "{name}")?;
    }
    if shown.len() < measured.len() {
        writeln!(out, "({} more rows; see --top)", measured.len() - shown.len())?;
    }

    writeln!(out, "\nThe slowest call of each, with its moment by the clock and its place on the timeline:")?;
    for (latency, whole) in shown {
        let Percentiles { max, worst, .. } = whole.running;
        let [max, clock, time] =
            [max, worst.scope.start.clock, worst.scope.start.time].map(|ticks| unit.show(ticks as i64));
        writeln!(
            out,
            "\n{}\n    took {max} {} at {clock} (timeline {time}), in {}",
            name(latency, 0),
            unit.name,
            place(worst)
        )?;
        writeln!(out, "    {}", traced.trail(worst).join(" > "))?;
    }
    Ok(())
}
