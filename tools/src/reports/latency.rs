//! How long the traced calls of each function and vector took, as text.

use super::table::Table;
use super::traced::{Traced, fitted};
use super::{Options, Sort};
use crate::model::timeline::{Durations, Latency, Percentiles};
use crate::model::{RowId, View};
use crate::reports::units::counted;
use anyhow::Result;
use std::cmp::Reverse;
use std::io::Write;

const LEGEND: &str = "\
A duration covers a call and its callees, without the hooks' cost, interrupts or time off the CPU. `wall max` is
by the clock, with all of these in it. `cut` counts the calls left out because their start or end was not seen.";

const WALL_LEGEND: &str = "\
These times are by the clock: they have the hooks' cost, interrupts and time off the CPU in them, which `running max`
has not. `cut` counts the calls left out because their start or end was not seen.";

/// One row's line.
struct Line<'a> {
    latency: &'a Latency<'a>,
    whole: &'a Durations<'a>,
    /// By the measure that was asked for.
    times: &'a Percentiles<'a>,
    /// The longest by the other measure.
    other_max: u64,
}

/// Writes a table of the rows that `is_listed`, and then where the slowest call of each was. Only the calls within
/// the view's selection count.
pub fn write(out: &mut dyn Write, view: &View, is_listed: impl Fn(RowId) -> bool, options: &Options) -> Result<()> {
    let traced = Traced::require(view)?;
    let latencies = traced.timeline.latencies();
    let lines = latencies.iter().filter(|latency| is_listed(latency.row)).filter_map(|latency| {
        let whole = latency.whole.as_ref()?;
        let (times, other) = if options.wall { (&whole.wall, &whole.running) } else { (&whole.running, &whole.wall) };
        Some(Line { latency, whole, times, other_max: other.max })
    });
    let mut lines: Vec<_> = lines.collect();
    sort(&mut lines, view, options.sort);
    let (shown, left_out) = options.cut(&lines);
    let unit = view.model.clock.unit_for(shown.iter().map(|line| line.times.min as f64));
    let (title, legend, other) = if options.wall {
        ("Latency by the clock", WALL_LEGEND, "running max")
    } else {
        ("Latency", LEGEND, "wall max")
    };
    traced.write_head(out, &format!("{title}, in {}.", unit.name), legend, options)?;
    if lines.is_empty() {
        let which = if latencies.len() > lines.len() && latencies.iter().any(|latency| latency.whole.is_some()) {
            "such "
        } else {
            ""
        };
        return Ok(writeln!(out, "\nThe trace holds no {which}call from its start to its end.")?);
    }

    let name = |line: &Line| view.model.rows[line.latency.row].name.as_str();
    let mut table = Table::new(["count", "min", "median", "p99", "max", other, "cut"].map(|head| ("", head)), "name");
    for line in shown {
        let &Percentiles { min, median, p99, max, .. } = line.times;
        let [min, median, p99, max, other] =
            [min, median, p99, max, line.other_max].map(|ticks| unit.show(ticks as i64));
        table.push(
            [line.whole.count.to_string(), min, median, p99, max, other, line.latency.cut.to_string()],
            "  ",
            name(line),
        );
    }
    writeln!(out)?;
    table.write(out, options.width)?;
    if !left_out.is_empty() {
        writeln!(out, "({}; see --top)", counted(left_out.len(), "more row"))?;
    }

    writeln!(out, "\nThe slowest call of each, with its moment by the clock and its place on the timeline:")?;
    for line in shown {
        let &Percentiles { max, worst, .. } = line.times;
        let [max, clock, time] =
            [max, worst.scope.start.clock, worst.scope.start.time].map(|ticks| unit.show(ticks as i64));
        writeln!(out, "\n{}", fitted(name(line), 0, options))?;
        writeln!(out, "    took {max} {} at {clock} (timeline {time}), in {}", unit.name, traced.place(worst))?;
        writeln!(out, "    {}", traced.trail(worst).join(" > "))?;
    }
    Ok(())
}

fn sort(lines: &mut [Line], view: &View, by: Sort) {
    let key = |line: &Line| match by {
        Sort::Calls => line.whole.count as u64,
        Sort::Inclusive => line.times.sorted.iter().fold(0, |sum, &ticks| ticks.saturating_add(sum)),
        Sort::Min => line.times.min,
        Sort::Median => line.times.median,
        Sort::P99 => line.times.p99,
        Sort::Wall => line.whole.wall.max,
        Sort::Max | Sort::Own | Sort::PerCall | Sort::Name => line.times.max,
    };
    lines.sort_by_cached_key(|line| Reverse(key(line)));
    if by == Sort::Name {
        lines.sort_by_key(|line| &view.model.rows[line.latency.row].name);
    }
}
