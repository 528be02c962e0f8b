//! Time off the CPU, and time with interrupts off, by the path on which it began.

use super::threads::Lines;
use super::{Answers, PathId, Placed, Tally};
use crate::model::resolve::Part;
use crate::model::{RowId, ThreadName, Tree};
use guprof::dump::{Span, SpanKind};
use guprof::profile::Cpu;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Stands in [`Answers::off_cpu_tree`] for the wait for a CPU, which is no row of the model.
pub const RUNNABLE: RowId = RowId::MAX;

/// The waits of threads that left the CPU on one path.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    /// The path.
    pub path: PathId,
    /// Whose they are, if each thread has lines of its own.
    pub thread: Option<ThreadName>,
    /// From leaving a CPU until running again.
    pub off_cpu: Tally,
    /// The parts of those that followed a wake-up.
    pub runnable: Tally,
    /// The waits that had not ended when recording did. They are in no other tally, as a thread that has exited
    /// cannot be told from one that waits for ever.
    pub open: Tally,
}

/// The times that one path turned interrupts off.
#[derive(Clone, Debug, Default)]
pub struct InterruptsOff {
    /// The path. A handler's is its root.
    pub path: PathId,
    /// Until they were on again.
    pub tally: Tally,
    /// The CPU of the longest.
    pub cpu: u32,
    /// The function in which the longest ended, unless that was by a handler's return or is not known.
    pub ended_in: Option<RowId>,
    /// How many had not ended when recording did.
    pub open: u64,
    /// Whether the longest is one of those.
    pub is_longest_open: bool,
    /// If the longest is also its CPU's, the self time of each row in it, the most first.
    pub ran: Vec<(RowId, u64)>,
}

pub(super) fn by_path(spans: &[Placed], lines: Lines) -> Vec<Wait> {
    let mut waits: BTreeMap<(PathId, Option<ThreadName>), Wait> = BTreeMap::new();
    for span in spans {
        let line = || (span.path, span.thread.filter(|_| lines.per_thread).map(|key| lines.of(key)));
        match span.kind {
            SpanKind::OffCpu if span.is_open => waits.entry(line()).or_default().open.add(span.tally),
            SpanKind::OffCpu => waits.entry(line()).or_default().off_cpu.add(span.tally),
            SpanKind::Runnable => waits.entry(line()).or_default().runnable.add(span.tally),
            _ => {}
        }
    }
    // A full table may have kept the part and lost the whole.
    let settled = |((path, thread), Wait { off_cpu, runnable, open, .. })| {
        let (total, max) = (runnable.total.min(off_cpu.total), runnable.max.min(off_cpu.max));
        Wait { path, thread, off_cpu, open, runnable: Tally { total, max, ..runnable } }
    };
    let mut waits: Vec<_> =
        waits.into_iter().map(settled).filter(|wait| wait.off_cpu.count + wait.open.count > 0).collect();
    waits.sort_by_key(|wait| Reverse((wait.off_cpu.total, wait.open.max)));
    waits
}

pub(super) fn with_interrupts_off(spans: &[Placed]) -> Vec<InterruptsOff> {
    let mut paths: BTreeMap<PathId, InterruptsOff> = BTreeMap::new();
    for span in spans.iter().filter(|span| span.kind == SpanKind::InterruptsOff) {
        let entry = paths.entry(span.path).or_default();
        if (span.tally.max, !span.ran.is_empty()) >= (entry.tally.max, !entry.ran.is_empty()) {
            (entry.is_longest_open, entry.ran) = (span.is_open, span.ran.clone());
            (entry.path, entry.cpu, entry.ended_in) = (span.path, span.cpu, span.ended_in);
        }
        entry.tally.add(span.tally);
        entry.open += if span.is_open { span.tally.count } else { 0 };
    }
    let mut paths: Vec<_> = paths.into_values().collect();
    paths.sort_by_key(|entry| Reverse((entry.tally.max, entry.ran.len())));
    paths
}

/// The place of a CPU's longest time with interrupts off among its spans, the open ones last. Of two as long, it is
/// one that began in a function that the CPU lists for it.
pub(super) fn longest_masked(cpu: &Cpu, part: &Part) -> Option<usize> {
    let is_listed = |span: &Span| span.node.is_some_and(|node| part.masked.contains(&part.nodes[node as usize]));
    let spans = cpu.spans.iter().chain(&cpu.open_spans).zip(0..).filter(|it| it.0.kind == SpanKind::InterruptsOff);
    spans.max_by_key(|&(span, at)| (span.max, is_listed(span), Reverse(at))).map(|(_, at)| at)
}

/// The self time of each row in that, the most first.
pub(super) fn ran_masked(cpu: &Cpu, part: &Part) -> Vec<(RowId, u64)> {
    let mut ran: Vec<_> = part.masked.iter().zip(&cpu.masked).map(|(&row, spent)| (row, spent.ticks)).collect();
    crate::files::merge_by_key(&mut ran, |ran| ran.0, |kept, ran| kept.1 += ran.1);
    ran.sort_by_key(|ran| Reverse(ran.1));
    ran
}

impl Answers {
    /// The waits as a call tree. Below a path that blocked, the row [`RUNNABLE`] has its wait for a CPU.
    pub fn off_cpu_tree(&self) -> Option<Tree> {
        let weights = self.waits.as_ref()?.iter().flat_map(|&Wait { path, off_cpu, runnable, .. }| {
            let blocked = (path, None, off_cpu.count, off_cpu.total - runnable.total);
            [blocked, (path, Some(RUNNABLE), runnable.count, runnable.total)]
        });
        Some(self.paths.weighted(weights))
    }
}
