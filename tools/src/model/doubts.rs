//! Everything that makes a view's numbers less than exact: its cause, what it touches, and by how much at most.

use super::{DoubtPlace, RowId, Tick, View, halts, resyncs};
use guprof::dump::{BuildId, DoubtKind, Losses, Machine, Origin};
use guprof::profile::Profile;

/// A call's self time is trusted from this many times the cost of its hooks.
const TRUSTED_FROM: f64 = 3.0;

/// A kernel that ran this long, in seconds, would have taken a timer interrupt.
const LONGEST_TICK: f64 = 0.06;

/// One reason not to take some numbers as they stand.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    /// What happened.
    pub cause: Cause,
    /// The rows that it touches, each with the most ticks that it may be off by, if that is known. `None` is any row.
    pub rows: Option<Vec<(RowId, Option<i64>)>>,
    /// The most ticks that any one time may be off by, if that is known.
    pub at_most: Option<i64>,
    /// Where it arose, if the profile tells. The most at stake comes first.
    pub places: Vec<DoubtPlace>,
}

/// A kind of number in a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Figure {
    Names,
    Calls,
    Own,
    /// Inclusive times, arcs and paths.
    Inclusive,
    /// The totals of threads, waits, locks and times with interrupts off.
    Spans,
}

/// What happened. A bare number counts the times that it did.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case", tag = "cause", content = "detail")]
pub enum Cause {
    /// The companion with this path was written with another profile, and is ignored.
    StaleCompanion(String),
    /// These files, which alone tell what was inlined in some code, are gone or of another build.
    MissingDebugFiles(Vec<String>),
    /// There is only a gmon.out, from a clock that would have a companion.
    NoCompanion,
    /// The symbols cannot be checked against this build.
    UncheckedBuild(#[serde(skip)] BuildId),
    /// Addresses that were called have no symbol.
    Strays(u64),
    /// Samples fell where no symbol is.
    Uncovered,
    /// The profile has items of a later release.
    UnknownItems(u64),
    /// The profiles of a sum had different filters.
    MixedFilters,
    /// A sum has no trace.
    TracesDropped,
    /// There are neither calls nor times.
    Empty,
    /// There are calls but no times.
    NoTime,
    /// The clock has no rate.
    NoRate,
    /// The dump's times do not add up to its elapsed time.
    Inconsistent {
        /// The sum.
        sum: i64,
        /// What the dump states.
        elapsed: i64,
    },
    /// Self times come from samples.
    Sampled,
    /// Inclusive times come from call counts.
    Estimated,
    /// The selection deletes arcs.
    ArcsCut,
    /// The selection keeps only some functions.
    Focused,
    /// The selection leaves some functions out.
    Excluded,
    /// A second CPU ran the hooks of a kernel that was set up for one.
    Intruded,
    /// Some CPUs were never attached.
    Unattached,
    /// The clock is the emulator's.
    Emulated,
    /// Several CPUs advanced one count of instructions.
    SharedCounter,
    /// The TSC is not invariant.
    VariantTsc,
    /// The profile was taken from a kernel that could not halt.
    Rescued,
    /// A filter skipped this many functions.
    Filtered(u64),
    /// A long run announced no interrupt.
    NoInterrupts,
    /// Functions halt the CPU, and do not announce it.
    UnannouncedHalt,
    /// This many calls found the pool full.
    PoolFull(u64),
    /// The path was found again after a change of stacks.
    Resynchronised(u64),
    /// The recorder could not tell which of some functions ran.
    Unsure,
    /// Code with no hooks ran while its caller was not known.
    Callerless,
    /// Callers were forgotten.
    TooDeep(u64),
    /// The clock stepped backwards.
    ClockSteps(u64),
    /// Handlers with no stub were entered.
    UnwrappedInterrupts(u64),
    /// NMIs could not be recorded.
    DroppedInterrupts(u64),
    /// Samples could not be recorded.
    DroppedSamples(u64),
    /// Spans found their table full.
    DroppedSpans(u64),
    /// Calls were shorter than this many ticks.
    TooSmall(i64),
    /// Time was moved between rows, so that none is below zero.
    Moved,
    /// The hooks' cost changed between the start and the halt.
    Drift,
    /// Some functions were running before recording began.
    Found,
    /// This many runs of the same work differ.
    RunsDiffer(u64),
    /// The run did not reach the end that was asked for.
    CutShort,
    /// This many blocks fitted several images alike.
    GuessedImage(u64),
    /// Code that is in no image ran at the kernel's privilege.
    UnknownCode,
    /// The code that ran may be of another build, as this many blocks differ from their file.
    OtherBuild(u64),
    /// This many CPUs are not in the profile.
    MissingCpus(u64),
    /// It was not known whether interrupts were on.
    UnreadMasks(u64),
    /// The stack pointer could not be read.
    UnreadStacks,
    /// Some idle time is by the host's clock.
    HostIdle,
    /// The machine was reset.
    Resets(u64),
}

impl Doubt {
    /// A doubt of any row, with no known bound.
    pub(super) fn of(cause: Cause) -> Self {
        Self { cause, rows: None, at_most: None, places: Vec::new() }
    }

    /// A doubt of these rows, if there are any, each with its bound. The least certain comes first.
    fn of_rows(cause: Cause, bounds: impl IntoIterator<Item = (RowId, i64)>) -> Option<Self> {
        let mut rows: Vec<_> = bounds.into_iter().map(|(row, ticks)| (row, Some(ticks))).collect();
        rows.sort_by_key(|&(row, ticks)| (std::cmp::Reverse(ticks), row));
        Some(Self { at_most: rows.first()?.1, rows: Some(rows), ..Self::of(cause) })
    }

    /// A doubt of these rows, if there are any, with no bound of their own.
    fn of_list(cause: Cause, rows: impl IntoIterator<Item = RowId>, at_most: Option<i64>) -> Option<Self> {
        let rows: Vec<_> = rows.into_iter().map(|row| (row, None)).collect();
        (!rows.is_empty()).then_some(Self { rows: Some(rows), at_most, ..Self::of(cause) })
    }
}

impl View<'_> {
    /// The numbers that one of this view's doubts touches.
    pub fn touched_by(&self, doubt: &Doubt) -> &'static [Figure] {
        use {Cause::*, Figure::*};
        match doubt.cause {
            TracesDropped | NoRate | Empty | Focused | Excluded | Resets(_) => &[],
            UncheckedBuild(_) | Strays(_) | Uncovered | GuessedImage(_) | UnknownCode | OtherBuild(_) => &[Names],
            Found => &[Calls],
            ArcsCut => &[Calls, Inclusive],
            DroppedSpans(_) | UnreadMasks(_) | UnreadStacks => &[Spans],
            Resynchronised(_) if self.has_unbounded_resyncs() => &[Own, Inclusive],
            StaleCompanion(_) | Estimated | PoolFull(_) | Resynchronised(_) | TooDeep(_) => &[Inclusive],
            MissingDebugFiles(_) => &[Names],
            NoCompanion | NoTime | Inconsistent { .. } | Sampled | Emulated | SharedCounter | VariantTsc => {
                &[Own, Inclusive]
            }
            NoInterrupts | UnannouncedHalt | Unsure | ClockSteps(_) | UnwrappedInterrupts(_) => &[Own, Inclusive],
            Callerless | DroppedSamples(_) | TooSmall(_) | Moved | Drift | HostIdle => &[Own, Inclusive],
            UnknownItems(_) | MixedFilters | Intruded | Unattached | Rescued | Filtered(_) => &[Calls, Own, Inclusive],
            DroppedInterrupts(_) | RunsDiffer(_) | CutShort | MissingCpus(_) => &[Calls, Own, Inclusive],
        }
    }
}

pub(super) fn gather(view: &mut View) {
    let model = view.model;
    let mut doubts = model.doubts.clone();
    doubts.extend(of_any(view));
    match model.profile() {
        // The other doubts would be about the damage.
        Some(profile) if profile.header.intruded => doubts.push(Doubt::of(Cause::Intruded)),
        Some(profile) => doubts.extend(of_machine(view, profile).chain(of_losses(view, profile))),
        None => {}
    }
    doubts.extend(of_rows(view));
    for doubt in &doubts {
        for &(row, _) in doubt.rows.iter().flatten() {
            view.costs[row].is_too_small |= matches!(doubt.cause, Cause::TooSmall(_));
            view.costs[row].is_unsure |= matches!(doubt.cause, Cause::Unsure | Cause::UnannouncedHalt);
        }
    }
    view.doubts = doubts;
}

fn those_that_hold<const N: usize>(causes: [(bool, Cause); N]) -> impl Iterator<Item = Doubt> {
    causes.into_iter().filter(|cause| cause.0).map(|cause| Doubt::of(cause.1))
}

fn of_any(view: &View) -> impl Iterator<Item = Doubt> + use<> {
    let (model, clock, selection) = (view.model, &view.model.clock, &view.selection);
    let has_calls = view.costs.iter().any(|cost| cost.calls > 0);
    let has_time = view.elapsed != 0 && (view.overhead != 0 || view.costs.iter().any(|cost| cost.own != 0));
    let (sum, elapsed) = view.parts().fold((0, 0), |sums, part| (sums.0 + part.recorded_sum, sums.1 + part.stated));
    those_that_hold([
        (!has_calls && !has_time, Cause::Empty),
        (has_calls && !has_time, Cause::NoTime),
        (has_time && clock.per_second == 0.0 && !clock.is_count(), Cause::NoRate),
        (sum != elapsed, Cause::Inconsistent { sum, elapsed }),
        (has_time && clock.tick == Tick::Samples, Cause::Sampled),
        ((has_calls || has_time) && !model.is_measured(), Cause::Estimated),
        (model.profile().is_none() && clock.tick != Tick::Samples, Cause::NoCompanion),
        (!selection.cut.is_empty(), Cause::ArcsCut),
        (!selection.only.is_empty(), Cause::Focused),
        (!selection.without.is_empty(), Cause::Excluded),
    ])
}

fn of_machine(view: &View, profile: &Profile) -> impl Iterator<Item = Doubt> + use<> {
    let (model, header, clock) = (view.model, &profile.header, &view.model.clock);
    let symbols = &model.executable.symbols;
    let below = |pc: u64| symbols.partition_point(|symbol| symbol.address.wrapping_add(model.slide) < pc);
    let skipped: usize = profile.skipped.iter().map(|range| below(range.end).saturating_sub(below(range.start))).sum();
    let longest = profile.cpus.iter().map(|cpu| cpu.totals.elapsed).max().unwrap_or(0) as f64;
    let is_long = clock.per_second > 0.0 && longest > LONGEST_TICK * clock.per_second;
    let is_silent = profile.cpus.iter().all(|cpu| cpu.totals.interrupts + cpu.totals.losses.unwrapped_interrupts == 0);
    let (is_hooked, is_counted) = (header.origin == Origin::Kernel, clock.tick == Tick::Instructions);
    those_that_hold([
        (profile.unknown_items > 0, Cause::UnknownItems(profile.unknown_items)),
        (header.unattached, Cause::Unattached),
        (header.machine == Machine::Emulator && !clock.is_count(), Cause::Emulated),
        (is_hooked && is_counted && profile.cpus.iter().any(|cpu| cpu.totals.cpu > 0), Cause::SharedCounter),
        (header.machine == Machine::VariantTsc && clock.tick == Tick::Tsc, Cause::VariantTsc),
        (is_hooked && header.rescued, Cause::Rescued),
        (!profile.skipped.is_empty(), Cause::Filtered(skipped as u64)),
        (is_hooked && model.is_measured() && is_silent && is_long, Cause::NoInterrupts),
    ])
}

fn of_losses(view: &View, profile: &Profile) -> impl Iterator<Item = Doubt> + use<> {
    let counted = |count: fn(&Losses) -> u64, cause: fn(u64) -> Cause| {
        let count: u64 = view.recorded().map(|(cpu, _)| count(&cpu.totals.losses)).sum();
        (count > 0, cause(count))
    };
    let calls: u64 = view.recorded().flat_map(|(cpu, _)| &cpu.unplaced).map(|lost| lost.calls).sum();
    let ticks: i64 = view.parts().flat_map(|part| &part.unplaced_ticks).sum();
    let pool = Doubt { at_most: view.model.is_measured().then_some(ticks), ..Doubt::of(Cause::PoolFull(calls)) };
    // The observer states its lost paths, with their bounds.
    let is_stated = profile.doubts.iter().any(|(doubt, _)| doubt.kind == DoubtKind::LostPath);
    let (has_resyncs, resynchronised) = counted(|lost| lost.resyncs, Cause::Resynchronised);
    (calls > 0 || ticks > 0).then_some(pool).into_iter().chain(those_that_hold([
        (has_resyncs && !is_stated, resynchronised),
        counted(|lost| lost.too_deep, Cause::TooDeep),
        counted(|lost| lost.clock_steps, Cause::ClockSteps),
        counted(|lost| lost.unwrapped_interrupts, Cause::UnwrappedInterrupts),
        counted(|lost| lost.dropped_interrupts, Cause::DroppedInterrupts),
        counted(|lost| lost.dropped_samples, Cause::DroppedSamples),
        counted(|lost| lost.dropped_spans, Cause::DroppedSpans),
    ]))
}

/// The doubts that can name their rows.
fn of_rows(view: &View) -> impl Iterator<Item = Doubt> + use<> {
    let (model, costs) = (view.model, &view.costs);
    let rows = || (0..costs.len()).filter(|&row| costs[row].is_used());
    let callerless = resyncs::callerless(view);
    let trusted_from = TRUSTED_FROM * model.clock.call_cost;
    let is_too_small = |&row: &RowId| {
        let is_hooked = model.rows[row].is_code_or_mark();
        let is_real = matches!(model.clock.tick, Tick::Tsc | Tick::I8254);
        is_real && is_hooked && (costs[row].own as f64) < costs[row].calls as f64 * trusted_from
    };
    let changed: std::collections::BTreeSet<RowId> = view.parts().flat_map(|part| part.changed.clone()).collect();
    let (moved, drift) = (view.uncertainty.moved, view.uncertainty.drift);
    let differing = view.spread.iter().flat_map(|spread| &spread.rows).map(|row| (row.row, row.own.1 - row.own.0));
    [
        Doubt::of_rows(Cause::Uncovered, model.uncovered.map(|row| (row, costs[row].own)).filter(|row| row.1 > 0)),
        Doubt::of_rows(Cause::Unsure, resyncs::unsure(view, callerless)),
        (callerless > 0).then(|| Doubt { at_most: Some(callerless), ..Doubt::of(Cause::Callerless) }),
        Doubt::of_rows(Cause::UnannouncedHalt, halts::unannounced(view)),
        Doubt::of_list(Cause::TooSmall(trusted_from.ceil() as i64), rows().filter(is_too_small), None),
        Doubt::of_list(Cause::Moved, changed.into_iter().filter(|&row| !model.rows[row].is_profilers), Some(moved)),
        (drift > 0).then(|| Doubt { at_most: Some(drift), ..Doubt::of(Cause::Drift) }),
        Doubt::of_rows(Cause::RunsDiffer(view.spread.as_ref().map_or(1, |spread| spread.runs as u64)), differing),
        Doubt::of_list(Cause::Found, rows().filter(|&row| costs[row].was_found), None),
    ]
    .into_iter()
    .flatten()
}
