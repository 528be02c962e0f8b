//! The trace as text: each thread's calls in order, indented, with their durations.

use super::traced::{Traced, fitted};
use crate::model::View;
use crate::model::timeline::{Percentiles, Role, Scope, Subject, TrackId};
use crate::reports::Options;
use crate::reports::units::Unit;
use anyhow::{Context, Result};
use std::cmp::Reverse;
use std::io::{self, Write};

/// Deeper calls show their depth as a number, so that the text grows no faster than the trace.
const MAX_INDENT: u32 = 40;

const LEGEND: &str = "\
`at` is the entry by the clock, from the start of recording. `duration` covers a call and its callees, without
the hooks' cost, interrupts or time off the CPU. With `>`, part of the call is not in the trace.";

/// Writes the whole trace, or only the slowest call of the function named `slowest`, down to `levels`. With
/// [`Options::wall`], that is the slowest by the clock.
pub fn write(
    out: &mut dyn Write,
    view: &View,
    slowest: Option<&str>,
    levels: Option<usize>,
    options: &Options,
) -> Result<()> {
    let traced = Traced::require(view)?;
    let parts = match slowest {
        Some(name) => vec![slowest_call(&traced, name, options.wall)?],
        None => traced
            .timeline
            .threads
            .iter()
            .map(|thread| (traced.track_name(TrackId::Thread(thread.id)), &thread.scopes[..]))
            .collect(),
    };
    let scopes = || parts.iter().flat_map(|(_, scopes)| *scopes);
    let unit = view.model.clock.unit_for(scopes().map(|scope| scope.inclusive as f64));
    let latest = scopes().map(|scope| scope.end.clock).max().unwrap_or(0);
    let column = (unit.show(latest as i64).len() + 1).max("duration".len());
    traced.write_head(out, &format!("Replay, in {}.", unit.name), LEGEND, options)?;
    let lines = Lines { traced: &traced, unit, column, options };
    for (heading, scopes) in &parts {
        writeln!(out, "\n{heading}\n{:>column$}  {:>column$}  {:>column$}  cpu  name", "at", "duration", "self")?;
        let nested = scopes.iter().map(|scope| (scope, scope.depth - scopes[0].depth));
        let mut shown = nested.filter(|&(_, depth)| levels.is_none_or(|levels| (depth as usize) < levels));
        shown.try_for_each(|(scope, depth)| lines.write(out, scope, depth))?;
    }
    Ok(())
}

/// A heading, and the scopes of the call.
fn slowest_call<'a>(traced: &'a Traced, name: &str, by_wall: bool) -> Result<(String, &'a [Scope])> {
    let rows = traced.view.model.rows_named(name)?;
    let named = traced.timeline.latencies().into_iter().filter(|latency| rows.contains(&latency.row));
    let worst = named.filter_map(|latency| latency.whole).map(|whole| if by_wall { whole.wall } else { whole.running });
    let Percentiles { max, worst: call, .. } = worst.min_by_key(|each| Reverse(each.max)).with_context(|| {
        format!("the trace holds no whole call of `{name}`; --format latency lists the functions that it has")
    })?;
    let by = if by_wall { format!(" by the clock, {}", traced.show(max)) } else { String::new() };
    let heading = format!("The slowest call{by}, in {}: {}", traced.place(call), traced.trail(call).join(" > "));
    Ok((heading, call.scopes()))
}

struct Lines<'a> {
    traced: &'a Traced<'a>,
    unit: Unit,
    column: usize,
    options: &'a Options,
}

impl Lines<'_> {
    fn write(&self, out: &mut dyn Write, scope: &Scope, depth: u32) -> io::Result<()> {
        let Self { unit, column, .. } = self;
        let (duration, own) = match scope.subject {
            Subject::OffCpu => (format!("({})", unit.show(scope.wall() as i64)), String::new()),
            _ => (
                format!("{}{}", if scope.is_whole() { "" } else { ">" }, unit.show(scope.inclusive)),
                unit.show(scope.own),
            ),
        };
        let remark = match (scope.start_seen, scope.end_seen) {
            (true, true) if scope.role == Role::TailCall => " (tail call)",
            (true, true) => "",
            (false, true) => " (start not seen)",
            (true, false) => " (end not seen)",
            (false, false) => " (start and end not seen)",
        };
        let at = unit.show(scope.start.clock as i64);
        let indent = 2 * depth.min(MAX_INDENT) as usize;
        let mut line =
            format!("{at:>column$}  {duration:>column$}  {own:>column$}  {:>3}  {:indent$}", scope.start.cpu, "");
        if depth > MAX_INDENT {
            line += &format!("[{depth}] ");
        }
        let name = fitted(&self.traced.name(scope.subject), line.len() + remark.len(), self.options);
        writeln!(out, "{line}{name}{remark}")
    }
}
