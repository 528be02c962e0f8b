//! Where the profiler's overhead came from.

use super::settle::apportion;
use super::{RowId, RowKind, View};
use guprof::dump::{Cause, NodeKind};
use std::collections::BTreeMap;

/// The overhead of one kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverheadPart {
    /// `None` for what the profile does not tell apart.
    pub event: Option<Cause>,
    /// How many there were, or zero if that is not known.
    pub count: u64,
    /// What they cost together.
    pub ticks: i64,
}

impl View<'_> {
    /// All of the overhead by kind of event, the greatest first.
    pub fn overhead_parts(&self) -> Vec<OverheadPart> {
        let mut sums: BTreeMap<Option<Cause>, (u64, i64)> = BTreeMap::new();
        let mut add = |event, count, ticks| {
            let sum = sums.entry(event).or_default();
            *sum = (sum.0 + count, sum.1 + ticks);
        };
        for (cpu, _) in self.recorded() {
            cpu.overheads.iter().for_each(|part| add(Some(part.cause), part.count, part.ticks));
            add(None, 0, cpu.totals.overhead - cpu.overheads.iter().map(|part| part.ticks).sum::<i64>());
        }
        self.parts().for_each(|part| add(Some(Cause::Control), 0, part.own_functions));
        // Not all of that time comes from events.
        sums.entry(Some(Cause::Control)).and_modify(|(count, _)| *count = 0);
        // Settling may have taken some of the overhead.
        let settled = apportion(self.overhead, &sums.values().map(|sum| sum.1).collect::<Vec<_>>());
        let parts =
            sums.into_iter().zip(settled).map(|((event, (count, _)), ticks)| OverheadPart { event, count, ticks });
        let mut parts: Vec<_> = parts.filter(|part| part.ticks > 0).collect();
        parts.sort_by_key(|part| -part.ticks);
        parts
    }

    /// The functions whose hooks cost more than they do themselves and make up most of the overhead, with the
    /// estimated overhead of each, the greatest first.
    pub fn overhead_causes(&self) -> Vec<(RowId, i64)> {
        const MOST: usize = 10;
        const LEAST_SHARE: i64 = 50;
        let nodes = self.recorded().flat_map(|(cpu, _)| &cpu.nodes);
        let placed = nodes.filter(|node| matches!(node.kind, NodeKind::Call | NodeKind::TailCall | NodeKind::Arc));
        let unplaced = self.recorded().flat_map(|(cpu, _)| &cpu.unplaced).map(|lost| lost.calls);
        let calls: u64 = placed.map(|node| node.calls).chain(unplaced).sum();
        let is_of_calls = |part: &OverheadPart| matches!(part.event, None | Some(Cause::Call | Cause::SlowCall));
        let of_calls: i64 = self.overhead_parts().into_iter().filter(is_of_calls).map(|part| part.ticks).sum();
        // A tail call has no return, so calls can cost less than a usual one does.
        let each = self.model.clock.call_cost.min(of_calls as f64 / calls.max(1) as f64);
        let hooks = |row: RowId| (self.costs[row].calls as f64 * each) as i64;
        let functions = (0..self.costs.len()).filter(|&row| self.model.rows[row].kind == RowKind::Function);
        let is_cause =
            |&(row, hooks): &(RowId, i64)| hooks > self.costs[row].own && hooks >= self.overhead / LEAST_SHARE;
        let mut causes: Vec<_> = functions.map(|row| (row, hooks(row))).filter(is_cause).collect();
        causes.sort_by_key(|&(row, hooks)| (-hooks, row));
        causes.truncate(MOST);
        causes
    }
}
