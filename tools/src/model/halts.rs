//! Finds the rows whose time may be a halted CPU's, because the kernel did not announce the wait.

use super::{RowId, View};
use crate::sources::halts;
use guprof::dump::{Source, SpanKind};
use std::collections::BTreeMap;

/// A function is suspected if its self time is this part of the work, and long enough to be a wait for a timer.
const LEAST_SHARE: f64 = 0.02;
const LEAST_SECONDS: f64 = 1e-4;

/// Only an interrupt ends a wait, so where none was seen the time must be this much longer.
const WITHOUT_INTERRUPTS: f64 = 10.0;

/// Each such row, with the most of its time that may be a wait.
pub(super) fn unannounced(view: &View) -> BTreeMap<RowId, i64> {
    let (model, symbols) = (view.model, &view.model.executable.symbols);
    let mut rows = BTreeMap::new();
    let Some(profile) = model.profile().filter(|_| !model.is_observed()) else { return rows };
    // A counter need not move while the CPU is halted.
    let has_halts = view.recorded().flat_map(|(cpu, _)| &cpu.spans).any(|it| it.kind == SpanKind::Halt && it.total > 0);
    if profile.header.source == Source::Counter && !has_halts {
        return rows;
    }
    let saw_interrupts =
        view.recorded().any(|(cpu, _)| cpu.totals.interrupts + cpu.totals.losses.unwrapped_interrupts > 0);
    let seconds = LEAST_SECONDS * if saw_interrupts { 1.0 } else { WITHOUT_INTERRUPTS };
    let least = (view.work() as f64 * LEAST_SHARE).max(model.clock.per_second * seconds).max(1.0) as i64;
    let work = |row: RowId| view.costs[row].own - view.costs[row].aside.own;

    // A row may be a mark or a group, so the time is summed by function as well.
    let mut times: BTreeMap<(RowId, usize), i64> = BTreeMap::new();
    for (cpu, part) in view.recorded() {
        let nodes =
            cpu.nodes.iter().zip(part.nodes.iter().zip(&part.node_ticks)).filter(|(node, _)| !node.kind.is_root());
        let placed = nodes.map(|(node, (&row, &ticks))| (node.pc, row, ticks));
        let row_at = |pc: u64| model.row_at(pc.wrapping_sub(model.slide));
        let sampled =
            cpu.samples.iter().filter_map(|samples| Some((samples.pc, row_at(samples.pc)?, samples.count as i64)));
        for (pc, row, ticks) in placed.chain(sampled).filter(|&(_, row, _)| work(row) >= least) {
            if let Some(function) = symbols.function_index_at(pc.wrapping_sub(model.slide)) {
                *times.entry((row, function)).or_default() += ticks;
            }
        }
    }
    times.retain(|_, ticks| *ticks >= least);
    let code = (!times.is_empty()).then(|| halts::code(&model.executable, model.slide, &profile.skipped));
    let Some(code) = code.flatten() else { return rows };
    // A handler with no stub, or a path with no room, leaves even a plain halt in its function's time.
    let sees_halts =
        view.recorded().any(|(cpu, _)| cpu.spans.iter().any(|it| it.kind == SpanKind::Halt && it.total == 0))
            && view.recorded().all(|(cpu, _)| cpu.unplaced.is_empty() && cpu.totals.losses.unwrapped_interrupts == 0);
    let is_idle = |end| sees_halts && (profile.header.source == Source::Samples || code.is_plain_halt(end));
    times.retain(|&(_, function), _| code.sleds.may_wait(&symbols[function], &code.is_skipped, is_idle));
    for ((row, _), ticks) in times {
        let sum = rows.entry(row).or_default();
        *sum = work(row).min(*sum + ticks);
    }
    rows
}
