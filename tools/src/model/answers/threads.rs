//! Time and stack by thread name, or by thread.

use super::paths::Places;
use super::{PathId, Paths, Placed, Tally};
use crate::model::{Model, ThreadName, View};
use guprof::dump::SpanKind;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The threads of one name, or one of them.
#[derive(Clone, Debug, Default)]
pub struct ThreadTotal {
    /// Their name.
    pub name: String,
    /// The thread's number, if it has a line to itself.
    pub id: Option<u32>,
    /// How many there were.
    pub count: u64,
    /// Their time on a CPU, with the traps and interrupts that they took. Idle time is no thread's.
    pub own: i64,
    /// Their waits off the CPU.
    pub off_cpu: Tally,
    /// The ticks of those waits that followed a wake-up.
    pub runnable: u64,
    /// The paths on which they were blocked when recording ended, each with its waits so far.
    pub blocked: BTreeMap<PathId, Tally>,
}

/// The most stack that a thread of one name was seen to use.
#[derive(Clone, Debug)]
pub struct StackUse {
    /// The threads' name.
    pub thread: String,
    /// The thread's number, if it has a line to itself.
    pub id: Option<u32>,
    /// How much.
    pub bytes: u64,
    /// Where.
    pub path: PathId,
}

/// Tells which line the threads with a key belong to.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    pub model: &'a Model,
    pub per_thread: bool,
}

impl Lines<'_> {
    pub fn of(self, key: u64) -> ThreadName {
        ThreadName { name: self.model.thread_name(key), id: self.model.thread_id(key).filter(|_| self.per_thread) }
    }
}

/// Sums the CPUs, by key. Several keys may have one name.
#[derive(Default)]
pub(super) struct Gatherer {
    totals: BTreeMap<u64, ThreadTotal>,
    stacks: Vec<(u64, u64, PathId)>,
    knows_stacks: bool,
}

impl Gatherer {
    pub fn add_cpu(&mut self, places: &mut Places, paths: &mut Paths) {
        for number in 0..places.cpu.nodes.len() as u32 {
            if let Some(key) =
                places.thread(Some(number)).filter(|_| places.work(number) != 0 && places.counts(Some(number)))
            {
                self.totals.entry(key).or_default().own += places.work(number);
            }
        }
        let mut interrupted: BTreeMap<u64, Vec<u32>> = BTreeMap::new();
        places.cpu.interrupted.iter().for_each(|path| interrupted.entry(path.thread).or_default().push(path.node));
        for thread in &places.cpu.threads {
            if places.keeps_thread(thread.name) {
                self.totals.entry(thread.name).or_default().count += thread.count;
            }
            self.knows_stacks |= thread.stack_bytes > 0;
            if thread.stack_bytes > 0 && places.counts(thread.deepest) {
                let under = interrupted.get(&thread.name).into_iter().flatten().copied().map(Some);
                let parts: Vec<PathId> = under.chain([thread.deepest]).map(|node| places.path(node, paths)).collect();
                let path = parts.into_iter().reduce(|outer, inner| paths.joined(outer, inner));
                self.stacks.extend(path.map(|path| (thread.name, thread.stack_bytes, path)));
            }
        }
    }

    pub fn stacks(&self, lines: Lines) -> Option<Vec<StackUse>> {
        let named = |&(key, bytes, path): &(u64, u64, PathId)| {
            let ThreadName { name, id } = lines.of(key);
            StackUse { thread: name, id, bytes, path }
        };
        let mut stacks: Vec<_> = self.stacks.iter().map(named).collect();
        stacks.sort_by(|a, b| (&a.thread, a.id, b.bytes).cmp(&(&b.thread, b.id, a.bytes)));
        stacks.dedup_by(|later, deepest| (&later.thread, later.id) == (&deepest.thread, deepest.id));
        stacks.sort_by_key(|stack| Reverse(stack.bytes));
        self.knows_stacks.then_some(stacks)
    }

    pub fn totals(mut self, view: &View, lines: Lines, spans: &[Placed]) -> Vec<ThreadTotal> {
        for (key, span) in spans.iter().filter_map(|span| Some((span.thread?, span))) {
            match span.kind {
                SpanKind::OffCpu if span.is_open => {
                    self.totals.entry(key).or_default().blocked.entry(span.path).or_default().add(span.tally)
                }
                SpanKind::OffCpu => self.totals.entry(key).or_default().off_cpu.add(span.tally),
                SpanKind::Runnable => self.totals.entry(key).or_default().runnable += span.tally.total,
                _ => {}
            }
        }
        let mut by_name: BTreeMap<ThreadName, (ThreadTotal, BTreeSet<u32>)> = BTreeMap::new();
        for (key, part) in self.totals {
            let (total, ids) = by_name.entry(lines.of(key)).or_default();
            ids.extend(view.model.thread_id(key));
            total.count += part.count;
            total.own += part.own;
            total.off_cpu.add(part.off_cpu);
            total.runnable += part.runnable;
            part.blocked.into_iter().for_each(|(path, tally)| total.blocked.entry(path).or_default().add(tally));
        }
        let settled = |(ThreadName { name, id }, (total, ids)): (ThreadName, (ThreadTotal, BTreeSet<u32>))| {
            let (own, runnable) = (total.own.clamp(0, view.work().max(0)), total.runnable.min(total.off_cpu.total));
            // A thread is counted on the CPU and under the name with which it first ran, and may have left both since.
            let has_moved_here = view.cpu.is_some() && name != view.model.thread_name(0);
            let count = total.count.max(ids.len() as u64).max(has_moved_here.into());
            ThreadTotal { name, id, count, own, runnable, ..total }
        };
        let mut totals: Vec<_> = by_name.into_iter().map(settled).collect();
        totals.retain(|total| total.own > 0 || total.off_cpu.count > 0 || !total.blocked.is_empty());
        totals.sort_by_key(|total| Reverse((total.own, total.off_cpu.total)));
        totals
    }
}
