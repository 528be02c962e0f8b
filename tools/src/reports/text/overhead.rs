//! The overhead by kind of event, and the command that leaves out the short, hot functions which cause most of it.

use crate::model::{RowId, View};
use crate::reports::Options;
use crate::reports::table::{Table, count, paragraph};
use crate::reports::units::{counted, decimal};
use crate::symbols::{plain_path, printable, select};
use guprof::dump::Cause;
use std::io::{self, Write};

/// Advice is given if it would save this many percent of the overhead.
const LEAST_SAVING: f64 = 10.0;

/// The advice is no longer than this.
const LONGEST_COMMAND: usize = 96;

/// A name that is no longer than this is not shortened for the command.
const SHORT_NAME: usize = 24;

pub(super) fn write(out: &mut dyn Write, view: &View, options: &Options) -> io::Result<()> {
    let parts = view.overhead_parts();
    if parts.is_empty() {
        return Ok(());
    }
    let clock = &view.model.clock;
    let each = |part: &crate::model::OverheadPart| (part.count > 0).then(|| part.ticks as f64 / part.count as f64);
    let (unit, each_unit) =
        (clock.unit_for(parts.iter().map(|part| part.ticks as f64)), clock.unit_for(parts.iter().filter_map(each)));
    let each_name = format!("{}/event", each_unit.abbreviation());
    let (events, each_name) = if parts.iter().any(|part| part.count > 0) { ("events", &*each_name) } else { ("", "") };
    let mut table = Table::new(["%", unit.abbreviation(), events, each_name].map(|heading| ("", heading)), "kind");
    let share = |ticks: i64| 100.0 * ticks as f64 / view.overhead as f64;
    for part in &parts {
        let each = each(part).map_or(String::new(), |ticks| decimal(ticks * each_unit.per_tick));
        table.push(
            [decimal(share(part.ticks)), unit.show(part.ticks), count(part.count), each],
            "  ",
            names(part.event).1,
        );
    }
    writeln!(out, "\nOverhead:\n")?;
    table.write(out, options.width)?;

    let (mut command, mut skipped, mut ticks) = (String::from("  kgmon -rB"), 0, 0);
    let causes = view.overhead_causes();
    for &(row, hooks) in &causes {
        let Some(flag) = shortest_name(view, row).map(|name| format!(" --skip {}", quoted(&name))) else { continue };
        if !format!("{command} ").contains(&format!("{flag} ")) {
            if command.len() + flag.len() > LONGEST_COMMAND {
                continue;
            }
            command += &flag;
        }
        (skipped, ticks) = (skipped + 1, ticks + hooks);
    }
    if share(ticks) < LEAST_SAVING {
        return Ok(());
    }
    let functions = counted(skipped, "short function");
    writeln!(out)?;
    let advice =
        format!("About {:.0}% of it comes from {functions}. To count their time in their callers:", share(ticks));
    paragraph(out, "", &advice, options.width)?;
    writeln!(out, "{command}")
}

/// What scripts and people call a kind of event.
pub(in crate::reports) fn names(event: Option<Cause>) -> (&'static str, &'static str) {
    match event {
        Some(Cause::Call) => ("call", "calls"),
        Some(Cause::SlowCall) => ("slow-call", "calls on a new path, deep in a recursion, or with a full pool"),
        Some(Cause::Mark) => ("mark", "marks"),
        Some(Cause::Interrupt) => ("interrupt", "interrupts and system calls"),
        Some(Cause::Idle) => ("idle", "idle waits"),
        Some(Cause::Switch) => ("switch", "context switches"),
        Some(Cause::Span) => ("span", "locks, wake-ups and turning interrupts off"),
        Some(Cause::Control) => ("control", "the profiler's own functions"),
        None => ("other", "events that this profile does not tell apart"),
    }
}

/// The fewest parts of a function's path that make kgmon skip it, and no function that is worth its hooks.
fn shortest_name(view: &View, row: RowId) -> Option<String> {
    let (model, symbols) = (view.model, &view.model.executable.symbols);
    let name = &symbols.function_at(model.rows[row].address?)?.name;
    let path = plain_path(name);
    let last = path.rsplit("::").next()?;
    let alike: Vec<_> = symbols.functions().filter(|symbol| symbol.name.contains(last)).collect();
    let is_safe = |typed: &&str| {
        let found: Vec<RowId> = select(alike.iter(), |symbol| symbol.names(), typed)
            .iter()
            .filter_map(|symbol| model.row_at(symbol.address))
            .collect();
        let is_short =
            |&row: &RowId| view.costs[row].own as f64 <= view.costs[row].calls as f64 * model.clock.call_cost;
        found.contains(&row) && found.iter().all(is_short)
    };
    let tails = path.rmatch_indices("::").map(|(at, _)| &path[at + 2..]).chain([&*path, name]);
    // A name that cannot be printed as it is cannot be pasted either, and kgmon takes a star for a pattern.
    let is_usable = |typed: &&str| printable(typed) == *typed && !typed.starts_with(['{', '-']) && !typed.contains('*');
    let whole = (name.len() <= SHORT_NAME).then_some(name.as_str());
    whole.into_iter().chain(tails).filter(is_usable).find(is_safe).map(Into::into)
}

fn quoted(word: &str) -> String {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:.".contains(&byte));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
