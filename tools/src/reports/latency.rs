//! How long the calls of each function and vector took, as text: those that the observer kept, and the traced ones.

use super::answers::{Question, text};
use super::table::Table;
use super::traced::{Traced, fitted};
use super::{Options, Sort};
use crate::model::answers::Answers;
use crate::model::timeline::{Durations, Latency, Percentiles};
use crate::model::{RowId, View};
use crate::reports::units::counted;
use anyhow::{Result, ensure};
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

/// Writes what the observer kept of the rows that `is_listed`, and then what the trace has of them.
pub fn write(out: &mut dyn Write, view: &View, is_listed: impl Fn(RowId) -> bool, options: &Options) -> Result<()> {
    let (mut answers, traced) = (Answers::new(view), Traced::find(view));
    if !view.model.has_timed_calls() {
        ensure!(
            traced.is_some() || !view.model.is_observed(),
            "{} has no trace and no timed call; observe with --trace, or with --latency and a function that returns",
            view.model.name()
        );
        return write_traced(out, &traced.map_or_else(|| Traced::require(view), Ok)?, is_listed, options);
    }
    answers.timed.retain(|timed| is_listed(timed.row));
    answers.timed.sort_by_cached_key(|timed| {
        let total = timed.histogram().fold(0, |sum, (ticks, calls)| ticks.saturating_mul(calls).saturating_add(sum));
        let figures =
            [timed.calls(), total, timed.min, timed.percentile(50), timed.percentile(99), timed.max, timed.max];
        rank(options.sort, figures, &view.model.rows[timed.row].name)
    });
    text::write_from(out, Question::Latency, view, &answers, options)?;
    let Some(traced) = traced else { return Ok(()) };
    writeln!(out, "\nThe rest is from the trace.\n")?;
    write_traced(out, &traced, is_listed, options)
}

/// A table, and then where the slowest call of each row was.
fn write_traced(
    out: &mut dyn Write,
    traced: &Traced,
    is_listed: impl Fn(RowId) -> bool,
    options: &Options,
) -> Result<()> {
    let (view, latencies) = (traced.view, traced.timeline.latencies());
    let lines = latencies.iter().filter(|latency| is_listed(latency.row)).filter_map(|latency| {
        let whole = latency.whole.as_ref()?;
        let (times, other) = if options.wall { (&whole.wall, &whole.running) } else { (&whole.running, &whole.wall) };
        Some(Line { latency, whole, times, other_max: other.max })
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_cached_key(|&Line { latency, whole, times, .. }| {
        let total = times.sorted.iter().fold(0, |sum, &ticks| ticks.saturating_add(sum));
        let figures = [whole.count as u64, total, times.min, times.median, times.p99, times.max, whole.wall.max];
        rank(options.sort, figures, &view.model.rows[latency.row].name)
    });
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

    let name = |line: &Line| view.model.rows[line.latency.row].placed_name();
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
        writeln!(out, "\n{}", fitted(&name(line), 0, options))?;
        writeln!(out, "    took {max} {} at {clock} (timeline {time}), in {}", unit.name, traced.place(worst))?;
        writeln!(out, "    {}", traced.trail(worst).join(" > "))?;
    }
    Ok(())
}

/// The key that sorts a line.
fn rank(by: Sort, [calls, total, min, median, p99, max, wall]: [u64; 7], name: &str) -> (&str, Reverse<u64>) {
    let figure = match by {
        Sort::Calls => calls,
        Sort::Inclusive => total,
        Sort::Min => min,
        Sort::Median => median,
        Sort::P99 => p99,
        Sort::Wall => wall,
        Sort::Max | Sort::Own | Sort::PerCall | Sort::Name => max,
    };
    (if by == Sort::Name { name } else { "" }, Reverse(figure))
}
