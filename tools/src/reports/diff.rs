//! The comparison of two runs, as text and as JSON.

use super::answers::diff::Comparison;
use super::table::{Table, count, doubt, paragraph};
use super::text::head;
use super::{Options, Sort, counted, json, warnings};
use crate::model::{Change, Cost, Diff, Growth, Status, View};
use crate::reports::units::decimal;
use anyhow::Result;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::Write;

/// What a gate found, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The figure is within its limit.
    Passed,
    /// It is over, by less than runs differ.
    WithinSpread,
    /// It is over.
    Regression,
    /// The profiles do not allow a verdict.
    Refused,
}

/// What the gates of a comparison found.
pub struct Verdict {
    /// Each with its reason.
    pub findings: Vec<(Outcome, String)>,
    /// What the findings do not allow for.
    pub cautions: Vec<String>,
}

impl Verdict {
    /// The worst of its findings.
    pub fn outcome(&self) -> Outcome {
        self.findings.iter().map(|finding| finding.0).max().unwrap_or(Outcome::Passed)
    }
}

/// Every warning of a comparison.
pub(super) fn cautions(diff: &Diff) -> Vec<String> {
    let unlike = diff.differences().into_iter().map(|difference| format!("The runs are not comparable: {difference}."));
    unlike.chain(warnings::of_diff(diff)).collect()
}

/// Writes what was compared, how it changed in all, and every warning.
pub(super) fn write_head(out: &mut dyn Write, diff: &Diff, options: &Options) -> std::io::Result<()> {
    let clock = &diff.new.model.clock;
    for (label, view) in [("Old:     ", diff.old), ("New:     ", diff.new)] {
        paragraph(out, label, &format!("{} of {}", view.model.name(), view.model.executable.name), options.width)?;
    }
    writeln!(out, "Clock:   {}", clock.describe())?;
    for (label, (old, new)) in
        [("Elapsed:", (diff.rescale(diff.old.elapsed), diff.new.elapsed)), ("Work:   ", diff.work())]
    {
        let growth = (old > 0).then(|| format!(" ({}%)", signed(decimal(100.0 * (new - old) as f64 / old as f64))));
        writeln!(out, "{label} {} -> {}{}", clock.show(old), clock.show(new), growth.unwrap_or_default())?;
    }
    if let Some(Growth { percent, spread: Some(spread) }) = diff.growth() {
        let (spread, percent) = (decimal(spread), signed(decimal(percent)));
        writeln!(
            out,
            "Spread:  runs of one build differ by {spread}% of the work, and the mean changed by {percent}%"
        )?;
    }
    head::remarks(out, &cautions(diff), &[], options)
}

/// Writes a line for each row that changed.
pub fn text(out: &mut dyn Write, diff: &Diff, options: &Options) -> Result<()> {
    let (clock, (old_work, _)) = (&diff.new.model.clock, diff.work());
    write_head(out, diff, options)?;
    Comparison::new(diff).write_totals(out, diff, options)?;
    let changes = ordered(diff, options);
    if changes.is_empty() {
        return Ok(writeln!(out, "\nNo row's self time or calls changed.")?);
    }
    let (shown, left_out) = options.cut(&changes);
    let times = shown.iter().flat_map(|change| [change.growth(), field(change.new, |cost| cost.own)]);
    let unit = clock.unit_for(times.map(|ticks| ticks as f64));
    let name = unit.abbreviation();
    let headings = [
        ("% of", "work"),
        ("self", "change"),
        ("old self", name),
        ("new self", name),
        ("total", "change"),
        ("old", "calls"),
        ("new", "calls"),
        ("", ""),
    ];
    let mut table = Table::new(headings, "name");
    let share =
        |ticks: i64| if old_work > 0 { signed(decimal(100.0 * ticks as f64 / old_work as f64)) } else { String::new() };
    for change in shown {
        let [old, new] = [change.old, change.new].map(|cost| cost.map_or(String::new(), |cost| unit.show(cost.own)));
        let [old_calls, new_calls] = [change.old, change.new].map(|cost| count(cost.map_or(0, |cost| cost.calls)));
        let [own, total] =
            [change.growth(), delta(change, |cost| cost.inclusive)].map(|ticks| signed(unit.show(ticks)));
        let cells = [share(change.growth()), own, old, new, total, old_calls, new_calls, change.status().name().into()];
        let any = |holds: fn(&Cost) -> bool| [change.old, change.new].iter().flatten().any(holds);
        let is_noise = change.spread > 0 && change.growth().abs() <= change.spread;
        let name = change.label();
        table.push(cells, doubt(any(|cost| cost.is_too_small), is_noise || any(|cost| cost.is_unsure)), name);
    }
    if !left_out.is_empty() {
        let growth = left_out.iter().map(|change| change.growth()).sum();
        let mut cells: [String; 8] = Default::default();
        (cells[0], cells[1]) = (share(growth), signed(unit.show(growth)));
        table.push(cells, "  ", format!("<{}>", counted(left_out.len(), "more row")));
    }
    writeln!(out)?;
    table.write(out, options.width)?;
    let tally = [Status::Grew, Status::Shrank, Status::Came, Status::Went, Status::Same].map(|status| {
        let rows = diff.changes.iter().filter(|change| change.status() == status).count();
        format!("{rows} {}", if status == Status::Same { "stayed the same" } else { status.name() })
    });
    Ok(writeln!(out, "\nRows: {}.", tally.join(", "))?)
}

/// Writes every row of either run.
pub fn json(out: &mut dyn Write, diff: &Diff, options: &Options) -> Result<()> {
    let run = |view: &View, rescale: &dyn Fn(i64) -> i64| {
        let [elapsed, overhead, work, idle] = [view.elapsed, view.overhead, view.work(), view.idle()].map(rescale);
        let (kernel, profile) = (&view.model.executable.name, view.model.name());
        json!({"kernel": kernel, "profile": profile, "elapsed": elapsed, "overhead": overhead, "work": work, "idle": idle, "spread": view.spread.as_ref().map(|spread| json::spread(view, spread))})
    };
    let cost = |cost: Option<Cost>| {
        cost.map(|cost| json!({"calls": cost.calls, "self": cost.own, "inclusive": cost.inclusive}))
    };
    let row = |change: &&Change| {
        let (status, old, new) = (change.status().name(), cost(change.old), cost(change.new));
        json!({"name": change.name, "image": change.image, "file": change.file, "status": status, "change": change.growth(), "spread": change.spread, "old": old, "new": new})
    };
    let changes = ordered(diff, &Options { unused: true, ..options.clone() });
    let (shown, left_out) = options.cut(&changes);
    let cut = (!left_out.is_empty()).then(|| format!("--top leaves out {}.", counted(left_out.len(), "row")));
    let clock = &diff.new.model.clock;
    let mut report = json!({
        "ticks_per_second": json::number(clock.per_second),
        "clock": clock.name(),
        "old": run(diff.old, &|ticks| diff.rescale(ticks)),
        "new": run(diff.new, &|ticks| ticks),
        "differences": diff.differences(),
        "percent": diff.percent(),
        "mean_percent": diff.growth().map(|growth| growth.percent),
        "spread_percent": diff.growth().and_then(|growth| growth.spread),
        "warnings": cautions(diff).into_iter().chain(cut).collect::<Vec<_>>(),
        "functions": shown.iter().map(row).collect::<Vec<Value>>(),
    });
    Comparison::new(diff).json(options).into_iter().for_each(|(key, value)| report[key] = value);
    json::finish(out, &report)
}

/// The rows to list, the greatest change first.
fn ordered<'a>(diff: &'a Diff, options: &Options) -> Vec<&'a Change> {
    let calls = |change: &Change| delta(change, |cost| cost.calls as i64);
    let is_changed = |change: &Change| {
        change.status() != Status::Same
            || calls(change) != 0
            || (options.sort == Sort::Inclusive && delta(change, |cost| cost.inclusive) != 0)
    };
    let mut changes: Vec<&Change> = diff.changes.iter().filter(|change| options.unused || is_changed(change)).collect();
    let per_call = |change: &Change| delta(change, |cost| cost.own / cost.calls.max(1) as i64);
    match options.sort {
        Sort::Inclusive => changes.sort_by_key(|change| Reverse(delta(change, |cost| cost.inclusive).abs())),
        Sort::Calls => changes.sort_by_key(|change| Reverse(calls(change).abs())),
        Sort::PerCall => changes.sort_by_key(|change| Reverse(per_call(change).abs())),
        Sort::Name => changes.sort_by_key(|change| &change.name),
        _ => {}
    }
    changes
}

fn field(cost: Option<Cost>, of: fn(Cost) -> i64) -> i64 {
    cost.map_or(0, of)
}

/// The new value less the old.
fn delta(change: &Change, of: fn(Cost) -> i64) -> i64 {
    field(change.new, of) - field(change.old, of)
}

pub(super) fn signed(number: String) -> String {
    if number.starts_with('-') || number.trim_matches(['0', '.']).is_empty() { number } else { format!("+{number}") }
}
