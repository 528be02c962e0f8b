//! The time since the last event, while the slow path shares it out and tells the trace.

use super::Cpu;
use super::layout::{Block, Long};
use super::tree::Tree;
use crate::dump::{Cause, EventKind};

pub(super) struct Interval<'a> {
    pub(super) cpu: Cpu<'a>,
    /// The clock at this event.
    pub(super) now: u64,
    /// The clock at the event before.
    pub(super) before: u64,
    /// Ticks that the kernel ran since then, and that are nobody's yet.
    pub(super) pending: i64,
    /// Ticks after this event that are charged already. Negative for ticks before it that are still to be.
    pub(super) ahead: i64,
    /// `before`, plus the ticks that were given out. From here to the event's end is overhead.
    pub(super) charged: u64,
    /// Whose overhead.
    pub(super) cause: Cause,
}

impl<'a> Interval<'a> {
    #[inline(always)]
    pub(super) fn new(cpu: Cpu<'a>, before: u64, now: u64, pending: i64) -> Self {
        Self { cpu, now, before, pending, ahead: 0, charged: before, cause: Cause::Control }
    }

    #[inline(always)]
    pub(super) fn block(&self) -> &'a Block {
        self.cpu.block
    }

    #[inline(always)]
    pub(super) fn tree(&self) -> Tree<'a> {
        self.cpu.tree()
    }

    /// Counts the event under its cause.
    #[inline(always)]
    pub(super) fn count(&mut self, cause: Cause) {
        self.cause = cause;
        self.block().ledger.count(cause);
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> i64 {
        core::mem::take(&mut self.pending)
    }

    /// Adds ticks that the kernel will run right after this event, for the same code.
    #[inline(always)]
    pub(super) fn extend(&mut self, ticks: i64) {
        self.pending += ticks;
        self.ahead += ticks;
    }

    /// Gives ticks to a node.
    #[inline(always)]
    pub(super) fn give(&mut self, id: u32, ticks: i64) {
        self.pay(&self.tree().node(id).own, id, ticks);
    }

    /// Adds ticks to a bucket. The trace gives them to the node `id`.
    #[inline(never)]
    pub(super) fn pay(&mut self, bucket: &Long, id: u32, ticks: i64) {
        if ticks != 0 && !self.cpu.arena.is_sampling() {
            bucket.add(ticks as u64);
            self.charged = self.charged.wrapping_add(ticks as u64);
            if self.block().ring.is_on() {
                self.trace_charge(id, ticks);
            }
        }
    }

    #[cold]
    fn trace_charge(&self, id: u32, ticks: i64) {
        let tree = self.tree();
        self.cpu.trace().event(self.now, EventKind::Charge(tree.number_of(tree.unfolded(id))), ticks);
    }

    /// Gives ticks to the overhead of a cause other than this event's. Negative ticks take them back.
    #[inline]
    pub(super) fn book(&mut self, cause: Cause, ticks: i64) {
        self.block().ledger.book(cause, ticks);
        self.charged = self.charged.wrapping_add(ticks as u64);
    }

    /// Counts a call of a node, and traces it.
    #[inline]
    pub(super) fn count_call(&mut self, id: u32) {
        self.charged = self.charged.wrapping_add(self.tree().count_call(self.tree().node(id)));
        self.trace_node(EventKind::Call, id);
    }

    #[inline(always)]
    pub(super) fn trace(&self, kind: EventKind) {
        if self.block().ring.is_on() {
            self.cpu.trace().event(self.now, kind, 0);
        }
    }

    /// Traces an event of a node. The top root is never entered, so there it stands in for a path with no room.
    #[inline(never)]
    pub(super) fn trace_node(&self, kind: fn(Option<u32>) -> EventKind, id: u32) {
        if self.block().ring.is_on() {
            self.trace(kind(self.tree().number_of(id).filter(|&number| number != 0)));
        }
    }
}
