//! Time off the CPU, and time with interrupts off, by the path on which it began.

use super::threads::Lines;
use super::{Answers, PathId, Placed, Tally};
use crate::model::{RowId, ThreadName, Tree};
use guprof::dump::SpanKind;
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
}

pub(super) fn by_path(spans: &[Placed], lines: Lines) -> Vec<Wait> {
    let mut waits: BTreeMap<(PathId, Option<ThreadName>), Wait> = BTreeMap::new();
    for span in spans {
        let line = || (span.path, span.thread.filter(|_| lines.per_thread).map(|key| lines.of(key)));
        match span.kind {
            SpanKind::OffCpu => waits.entry(line()).or_default().off_cpu.add(span.tally),
            SpanKind::Runnable => waits.entry(line()).or_default().runnable.add(span.tally),
            _ => {}
        }
    }
    // A full table may have kept the part and lost the whole.
    let settled = |((path, thread), Wait { off_cpu, runnable, .. })| {
        let (total, max) = (runnable.total.min(off_cpu.total), runnable.max.min(off_cpu.max));
        Wait { path, thread, off_cpu, runnable: Tally { total, max, ..runnable } }
    };
    let mut waits: Vec<_> = waits.into_iter().map(settled).filter(|wait| wait.off_cpu.count > 0).collect();
    waits.sort_by_key(|wait| Reverse(wait.off_cpu.total));
    waits
}

pub(super) fn with_interrupts_off(spans: &[Placed]) -> Vec<InterruptsOff> {
    let mut paths: BTreeMap<PathId, InterruptsOff> = BTreeMap::new();
    for span in spans.iter().filter(|span| span.kind == SpanKind::InterruptsOff) {
        let entry = paths.entry(span.path).or_default();
        if span.tally.max >= entry.tally.max {
            (entry.path, entry.cpu, entry.ended_in) = (span.path, span.cpu, span.ended_in);
        }
        entry.tally.add(span.tally);
    }
    let mut paths: Vec<_> = paths.into_values().collect();
    paths.sort_by_key(|entry| Reverse(entry.tally.max));
    paths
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
