//! The durations of the calls that were asked about, over the whole run, and the trigger that freezes a trace.

use super::Counter;
use super::labels::Label;
use super::tree::NodeId;
use crate::code::FunctionId;
use std::collections::BTreeMap;

/// A histogram's bucket is known by so many of a duration's top bits.
const PRECISION: u32 = 7;

/// What to keep the durations of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Watched {
    /// The function at this address of the main file.
    Function(u64),
    /// The traps that enter at this address, and have this cause. One that is not given may be any.
    Trap(Option<u64>, Option<String>),
}

#[derive(Default)]
pub(crate) struct Watches {
    pub functions: Vec<FunctionId>,
    pub traps: Vec<Watched>,
    /// A function, and how long a call of it may take.
    pub trigger: Option<(FunctionId, u64)>,
}

impl Watches {
    pub fn has_function(&self, function: FunctionId) -> bool {
        self.functions.contains(&function) || self.trigger.is_some_and(|(trigger, _)| trigger == function)
    }

    pub(super) fn has_trap(&self, label: &Label) -> bool {
        self.traps.iter().any(|watched| {
            let Watched::Trap(entry, cause) = watched else { return false };
            entry.is_none_or(|entry| entry == label.entry)
                && cause.as_ref().is_none_or(|cause| label.cause.as_ref().is_some_and(|own| own.name == *cause))
        })
    }
}

/// A call that is being timed.
#[derive(Clone, Copy)]
pub(crate) struct Timed {
    depth: usize,
    since: u64,
    node: NodeId,
    /// The `pc` of a trap's root, if it is that.
    trap: Option<u64>,
}

pub(crate) struct Durations {
    pub least: u64,
    pub most: u64,
    /// The path of the longest, and when it began.
    pub worst: (NodeId, u64),
    pub buckets: BTreeMap<u64, u64>,
}

impl Counter {
    /// Times the innermost frame from now on.
    pub(super) fn time(&mut self, node: NodeId, trap: Option<u64>) {
        let stack = &mut self.cpu.stack;
        let timed = Timed { depth: stack.depth(), since: self.cpu.now, node, trap };
        // A loop of tail calls is one call.
        let is_same = |last: &Timed| {
            (last.depth, last.trap, self.tree[last.node].function) == (timed.depth, trap, self.tree[node].function)
        };
        if !stack.note.timed.iter().rev().take_while(|last| last.depth == timed.depth).any(is_same) {
            stack.note.timed.push(timed);
            stack.top_mut().note.watch();
        }
    }

    /// Ends what was timed in the innermost frame.
    pub(super) fn stop_timing(&mut self) {
        let depth = self.cpu.stack.depth();
        while let Some(Timed { since, node, trap, .. }) = self.cpu.stack.note.timed.pop_if(|timed| timed.depth >= depth)
        {
            if !self.is_recording || since < self.clock.started_at {
                continue;
            }
            let (ticks, function) = (self.cpu.now.saturating_sub(since), self.tree[node].function);
            if trap.is_none()
                && self.watches.trigger.is_some_and(|(trigger, limit)| trigger == function && ticks > limit)
            {
                self.freeze_trace();
            }
            if trap.is_some() || self.watches.functions.contains(&function) {
                let key = (trap.unwrap_or_else(|| self.blocks.library.start(function)), trap.is_some());
                let worst = (self.tree[node].context, self.clock.recorded + since - self.clock.started_at);
                let first = Durations { least: ticks, most: ticks, worst, buckets: BTreeMap::new() };
                let durations = self.cpu.record.durations.entry(key).or_insert(first);
                durations.least = durations.least.min(ticks);
                if ticks > durations.most {
                    (durations.most, durations.worst) = (ticks, worst);
                }
                let dropped = (u64::BITS - ticks.leading_zeros()).saturating_sub(PRECISION);
                *durations.buckets.entry(ticks >> dropped << dropped).or_default() += 1;
            }
        }
    }
}
