//! Time and stack by thread name.

use super::paths::Places;
use super::{PathId, Paths, Placed, Tally};
use crate::model::{Model, View};
use guprof::dump::SpanKind;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The threads of one name.
#[derive(Clone, Debug, Default)]
pub struct ThreadTotal {
    /// Their name.
    pub name: String,
    /// How many there were.
    pub count: u64,
    /// Their time on a CPU, with the traps and interrupts that they took. Idle time is no thread's.
    pub own: i64,
    /// Their waits off the CPU.
    pub off_cpu: Tally,
    /// The ticks of those waits that followed a wake-up.
    pub runnable: u64,
}

/// The most stack that a thread of one name was seen to use.
#[derive(Clone, Debug)]
pub struct StackUse {
    /// The threads' name.
    pub thread: String,
    /// How much.
    pub bytes: u64,
    /// Where.
    pub path: PathId,
}

impl Model {
    /// What the threads with this key are called: the name that they were given, or the function that they began in.
    pub fn thread_name(&self, key: u64) -> String {
        let address = key.wrapping_sub(self.slide);
        let given = self.profile().and_then(|profile| profile.names.get(&key));
        match given.or_else(|| Some(&self.executable.symbols[self.executable.symbols.function_index_at(address)?].name))
        {
            _ if key == 0 => "<unnamed>".into(),
            Some(name) => name.clone(),
            None => format!("{address:#x}"),
        }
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
        for thread in &places.cpu.threads {
            self.totals.entry(thread.name).or_default().count += thread.count;
            self.knows_stacks |= thread.stack_bytes > 0;
            if thread.stack_bytes > 0 && places.counts(thread.deepest) {
                self.stacks.push((thread.name, thread.stack_bytes, places.path(thread.deepest, paths)));
            }
        }
    }

    pub fn stacks(&self, model: &Model) -> Option<Vec<StackUse>> {
        let named = |&(key, bytes, path): &(u64, u64, PathId)| StackUse { thread: model.thread_name(key), bytes, path };
        let mut stacks: Vec<_> = self.stacks.iter().map(named).collect();
        stacks.sort_by(|a, b| (&a.thread, b.bytes).cmp(&(&b.thread, a.bytes)));
        stacks.dedup_by(|later, deepest| later.thread == deepest.thread);
        stacks.sort_by_key(|stack| Reverse(stack.bytes));
        self.knows_stacks.then_some(stacks)
    }

    pub fn totals(mut self, view: &View, spans: &[Placed]) -> Vec<ThreadTotal> {
        for (key, span) in spans.iter().filter_map(|span| Some((span.thread?, span))) {
            match span.kind {
                SpanKind::OffCpu => self.totals.entry(key).or_default().off_cpu.add(span.tally),
                SpanKind::Runnable => self.totals.entry(key).or_default().runnable += span.tally.total,
                _ => {}
            }
        }
        let mut by_name: BTreeMap<String, ThreadTotal> = BTreeMap::new();
        for (key, part) in self.totals {
            let total = by_name.entry(view.model.thread_name(key)).or_default();
            total.count += part.count;
            total.own += part.own;
            total.off_cpu.add(part.off_cpu);
            total.runnable += part.runnable;
        }
        let settled = |(name, total): (String, ThreadTotal)| {
            let (own, runnable) = (total.own.clamp(0, view.work().max(0)), total.runnable.min(total.off_cpu.total));
            ThreadTotal { name, own, runnable, ..total }
        };
        let mut totals: Vec<_> = by_name.into_iter().map(settled).collect();
        totals.retain(|total| total.own > 0 || total.off_cpu.count > 0);
        totals.sort_by_key(|total| Reverse((total.own, total.off_cpu.total)));
        totals
    }
}
