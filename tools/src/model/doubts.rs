//! Everything that makes a view's numbers less than exact, put into words.

use super::rows::UNKNOWN;
use super::{RowId, RowKind, Selection, Tick, View};
use guprof::dump::{Losses, Machine, Totals};
use guprof::profile::Profile;

/// A call's self time is trusted from this many times the cost of its hooks.
const TRUSTED_FROM: f64 = 3.0;

/// A kernel that ran this long, in seconds, would have taken a timer interrupt.
const LONGEST_TICK: f64 = 0.06;

pub(super) fn gather(view: &mut View, selection: &Selection) {
    let model = view.model;
    if matches!(model.clock.tick, Tick::Tsc | Tick::I8254) {
        for (cost, row) in view.costs.iter_mut().zip(&model.rows) {
            let is_hooked = row.is_code() || matches!(row.kind, RowKind::Mark(_));
            let is_short = (cost.own as f64) < cost.calls as f64 * TRUSTED_FROM * model.clock.call_cost;
            cost.is_too_small = is_hooked && (cost.own < 0 || (cost.calls > 0 && is_short));
        }
    }
    let mut warnings = of_any(view, selection);
    match model.profile() {
        // The other warnings would be about the damage, and would say what is still right.
        Some(profile) if profile.header.intruded => warnings.push(
            "The profiler was set up for one CPU, but another ran the kernel too, so no number here is sure. Tell the \
             profiler of every CPU, with Config::cpus and attach_cpu."
                .into(),
        ),
        Some(profile) => warnings.extend([of_machine(view, profile), of_losses(view)].concat()),
        None => {}
    }
    let too_small = view.costs.iter().filter(|cost| cost.is_too_small).count();
    if too_small > 0 {
        warnings.push(format!(
            "In {}, marked ~, the self time is too small to trust: it is under {} a call, where the hooks take {}.",
            counted(too_small, "row"),
            model.clock.show((TRUSTED_FROM * model.clock.call_cost).ceil() as i64),
            model.clock.show(model.clock.call_cost.ceil() as i64),
        ));
    }
    view.warnings.extend(warnings);
    if view.costs.iter().any(|cost| cost.was_found) {
        let note = "A function that was already running when recording began has its time from then on, \
                    with no call for it.";
        view.notes.push(note.into());
    }
}

/// A count with its noun: "1 row", "2 rows".
pub(crate) fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Keeps the sentences whose condition holds.
fn true_of<const N: usize>(sentences: [(bool, String); N]) -> Vec<String> {
    sentences.into_iter().filter_map(|(holds, sentence)| holds.then_some(sentence)).collect()
}

fn of_any(view: &View, selection: &Selection) -> Vec<String> {
    let (model, clock) = (view.model, &view.model.clock);
    let has_calls = view.costs.iter().any(|cost| cost.calls > 0);
    let has_time = view.costs.iter().any(|cost| cost.own != 0);
    let sum = view.costs.iter().map(|cost| cost.own).sum::<i64>() + view.overhead;
    let is_unknown = |&row: &RowId| model.rows[row].kind == RowKind::Other && model.rows[row].name == UNKNOWN;
    let unknown = (0..model.rows.len()).find(is_unknown).map_or(0, |row| view.costs[row].own);
    let names = |rows: &[RowId]| rows.iter().map(|&row| model.rows[row].name.as_str()).collect::<Vec<_>>().join(", ");
    true_of([
        (!has_calls && !has_time, "Nothing was recorded. Start profiling, run the work, then dump.".into()),
        (has_calls && !has_time, "No time was recorded, only calls. The run may be shorter than one tick.".into()),
        (has_time && clock.per_second == 0.0, "The clock's rate is zero or not stated, so times are in ticks.".into()),
        (
            sum != view.elapsed,
            format!(
                "The rows add up to {sum} ticks, but {} elapsed. The dump is not consistent, so some times are wrong.",
                view.elapsed
            ),
        ),
        (
            has_time && clock.tick == Tick::Samples,
            format!(
                "Self times are estimates from {} timer samples. A row with n samples is uncertain by about the \
                 square root of n, and code that runs with interrupts off is not seen. Samples that come late \
                 merge, so the elapsed time may be too short as well.",
                view.elapsed
            ),
        ),
        (
            (has_calls || has_time) && !model.is_measured(),
            "Inclusive times and call paths are estimates: with no call tree, a function's time is shared among its \
             callers by call count."
                .into(),
        ),
        (
            model.profile().is_none() && clock.tick != Tick::Samples,
            "With no companion file, the build was not checked, and idle time, user mode, the profiler's overhead and \
             any losses are not known."
                .into(),
        ),
        (unknown != 0, format!("{} fell at addresses that no symbol covers: see {UNKNOWN}.", clock.show(unknown))),
        (!selection.cut.is_empty(), "Some arcs were deleted with -k, and their calls are not counted.".into()),
        (!selection.only.is_empty(), format!("Only the time in and below {} counts (-F).", names(&selection.only))),
        (
            !selection.without.is_empty(),
            format!("The time in and below {} is left out (-E).", names(&selection.without)),
        ),
    ])
}

fn of_machine(view: &View, profile: &Profile) -> Vec<String> {
    let (model, header) = (view.model, &profile.header);
    let symbols = &model.executable.symbols;
    let below = |pc: u64| symbols.partition_point(|symbol| symbol.address.wrapping_add(model.slide) < pc);
    let skipped: usize = profile.skipped.iter().map(|range| below(range.end).saturating_sub(below(range.start))).sum();
    let longest = profile.cpus.iter().map(|cpu| cpu.totals.elapsed).max().unwrap_or(0) as f64;
    let is_silent = profile.cpus.iter().all(|cpu| cpu.totals.interrupts + cpu.totals.losses.unwrapped_interrupts == 0);
    true_of([
        (
            header.unattached,
            "The profiler was set up for more CPUs than were attached. If the others ran, their work is missing; call \
             attach_cpu on each, or give Config::cpus the true count."
                .into(),
        ),
        (
            header.machine == Machine::Emulator && model.clock.tick != Tick::Instructions,
            "The kernel ran in QEMU's emulator, so the times are the emulator's and not a CPU's. Without --exact, code \
             that runs for the first time looks far too slow. Calls are exact. With --exact, `kgmon -B` on the TSC \
             counts instructions."
                .into(),
        ),
        (
            model.clock.tick == Tick::Instructions && profile.cpus.iter().any(|cpu| cpu.totals.cpu > 0),
            "Under --exact all CPUs share one counter, so times include other CPUs' instructions and may be far too \
             long. Calls are exact. Record on one CPU."
                .into(),
        ),
        (
            header.machine == Machine::VariantTsc && model.clock.tick == Tick::Tsc,
            "This CPU's TSC is not invariant: it may change speed or stop in sleep, so times may be off.".into(),
        ),
        (
            header.rescued,
            "This profile was rescued from a kernel's memory, or from a CPU that did not answer, while still recording. \
             It is whole up to each CPU's last event."
                .into(),
        ),
        (
            !profile.skipped.is_empty(),
            format!(
                "A filter was on, and skipped {}. Their calls are not counted{}.",
                counted(skipped, "function"),
                if model.is_measured() { ", and their time is in their callers" } else { "" }
            ),
        ),
        (
            model.is_measured() && is_silent && longest > LONGEST_TICK * model.clock.per_second,
            "The kernel announced no interrupts. If it took any, their time lies in the functions that they \
             interrupted; use interrupt_handlers!, or put interrupt_enter! and interrupt_leave! in its stubs."
                .into(),
        ),
    ])
}

fn of_losses(view: &View) -> Vec<String> {
    let cpus = || view.model.recorded(view.cpu).map(|(cpu, _)| cpu);
    let told = |count: fn(&Losses) -> u64, what: &str, effect: &str| {
        let count: u64 = cpus().map(|cpu| &cpu.totals).map(|Totals { losses, .. }| count(losses)).sum();
        (count > 0, format!("{what} {}. {effect}", counted(count, "time")))
    };
    const PATHS: &str = "Self times and calls are right, but some paths and inclusive times are not.";
    let unplaced = || cpus().flat_map(|cpu| &cpu.unplaced);
    let (calls, ticks) = (unplaced().map(|lost| lost.calls).sum::<u64>(), unplaced().map(|lost| lost.ticks).sum());
    true_of([
        (
            calls > 0 || ticks != 0,
            format!(
                "The profiler's pool was full, so {calls} calls and {} ({:.2}%) lost their path. Self times and calls \
                 are right, but callers' inclusive times are too low. Give the profiler more memory.",
                view.model.clock.show(ticks),
                view.percent(ticks)
            ),
        ),
        told(|lost| lost.resyncs, "The stack changed unannounced, and the path was resynchronised,", PATHS),
        told(|lost| lost.too_deep, "The stack was too deep, and callers were forgotten,", PATHS),
        told(|lost| lost.clock_steps, "The clock stepped backwards", "Those intervals count as zero."),
        told(
            |lost| lost.unwrapped_interrupts,
            "An interrupt handler with no stub was entered",
            "Its times, and those of what it interrupted, are approximate; wrap it in interrupt_handlers!.",
        ),
        told(
            |lost| lost.dropped_interrupts,
            "An NMI came while it could not be recorded",
            "Its time is in the overhead, and its calls are lost.",
        ),
        told(
            |lost| lost.dropped_samples,
            "A sample fell outside the text or in a full bucket",
            "Those samples are the row `dropped samples`.",
        ),
    ])
}

impl View<'_> {
    /// The functions whose hooks cost more than they do themselves and make up most of the overhead, with the
    /// overhead of each, the greatest first.
    pub fn overhead_causes(&self) -> Vec<(RowId, i64)> {
        const MOST: usize = 10;
        const LEAST_SHARE: i64 = 50;
        let hooks = |row: RowId| (self.costs[row].calls as f64 * self.model.clock.call_cost) as i64;
        let functions = (0..self.costs.len()).filter(|&row| self.model.rows[row].kind == RowKind::Function);
        let is_cause = |&(row, hooks): &(RowId, i64)| {
            hooks > self.costs[row].own.max(0) && hooks >= self.overhead / LEAST_SHARE && self.overhead > 0
        };
        let mut causes: Vec<_> = functions.map(|row| (row, hooks(row))).filter(is_cause).collect();
        causes.sort_by_key(|&(row, hooks)| (-hooks, row));
        causes.truncate(MOST);
        causes
    }
}
