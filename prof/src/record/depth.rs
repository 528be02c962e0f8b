//! How deep the running thread's stack has been seen to go. The hooks do nothing for this, so it is a lower bound.
//!
//! Each path comes to the slow path once, which shows its depth. A recursion takes one path to many depths, but the
//! frames that it has left above the top still hold their stack pointers.

use super::layout::{Frame, Long, Short};
use super::stack::{OpenCall, Role, Stack, THREAD_FRAMES};
use super::totals::{THREADS, Totals};
use super::tracker::FAR_BYTES;
use super::{Arena, Cpu, Tree};
use crate::dump::NodeKind;
use core::ops::Range;

/// What is known of one thread's stack. Its addresses are on the scale of `Frame::sp`.
#[repr(C)]
pub struct Depth {
    /// The stack, or an empty range if the kernel has not given it.
    start: Long,
    end: Long,
    /// Only a stack pointer below this may be a new record.
    lowest: Long,
    /// The first frame that has never been seen to hold one of this thread's calls.
    unseen: Short,
}

impl Depth {
    pub(super) const fn new() -> Self {
        Self { start: Long::zero(), end: Long::zero(), lowest: Long::zero(), unseen: Short::zero() }
    }

    /// Starts afresh on this stack.
    pub(super) fn reset(&self, stack: Range<u64>) {
        self.start.set(stack.start);
        self.end.set(stack.end);
        self.lowest.set(if stack.is_empty() { u64::MAX } else { stack.end });
        self.unseen.set(THREAD_FRAMES.start as u32 + 1);
    }

    #[inline(always)]
    pub(super) fn copy_from(&self, other: &Self) {
        self.start.set(other.start.get());
        self.end.set(other.end.get());
        self.lowest.set(other.lowest.get());
        self.unseen.set(other.unseen.get());
    }

    #[inline(always)]
    fn is_record(&self, sp: u64) -> bool {
        sp < self.lowest.get() && sp >= self.start.get()
    }

    /// Looks at the frame that `top` points to.
    #[inline(always)]
    pub(super) fn note_top(&self, arena: &Arena, tree: Tree, top: u64, sp: u64) {
        if self.is_record(sp) {
            self.record_top(arena, tree, top, sp);
        }
    }

    #[cold]
    fn record_top(&self, arena: &Arena, tree: Tree, top: u64, sp: u64) {
        let (cpu, stack) = (&arena.cpu_of(tree.0), Stack::at(tree, top));
        if stack.is_nested() || cpu.arena.is_sampling() {
            return;
        }
        if self.end.get() != 0 {
            // This may be a recursion that has filled the frames, and goes on in those that were freed.
            self.unseen.set(stack.depth() as u32 + THREAD_FRAMES.start as u32 + 1);
            self.lowest.set(sp);
            return record(cpu, stack.top().node, self.end.get() - sp);
        }
        // A handler may have a stack of its own, so only frames that lie together count.
        let (mut depth, mut highest) = (stack.depth(), sp);
        while let Role::Code(_) | Role::Elided | Role::Watch = stack.role(depth) {
            let (above, is_call) = (stack.get(depth).sp(), matches!(stack.role(depth), Role::Code(_)));
            let after_gap = depth < stack.depth() && stack.role(depth + 1) == Role::Elided;
            if is_call && above.wrapping_sub(highest) >= if after_gap { u64::MAX >> 1 } else { FAR_BYTES } {
                break;
            }
            (depth, highest) = (depth - 1, if is_call { above } else { highest });
        }
        if depth == 0 {
            self.lowest.set(sp);
        }
        record(cpu, stack.top().node, highest - sp);
    }

    /// Looks whether more calls have been open than ever before.
    #[inline(always)]
    pub(super) fn note_recursion(&self, cpu: &Cpu) {
        let unseen = cpu.block.frames.get(self.unseen.get() as usize);
        if unseen.is_some_and(|frame| (self.start.get()..self.end.get()).contains(&frame.sp.get())) {
            self.search_frames(cpu);
        }
    }

    /// Looks at every frame, open or not. Only a stack's bounds tell the thread's frames from others'.
    #[cold]
    fn search_frames(&self, cpu: &Cpu) {
        let (tree, bounds) = (cpu.tree(), self.start.get()..self.end.get());
        let calls =
            cpu.block.frames.iter().map(Frame::read).zip(0..).take(THREAD_FRAMES.end).skip(THREAD_FRAMES.start + 1);
        let mut deepest = OpenCall::plain(0, self.lowest.get());
        for (open, index) in
            calls.take_while(|(open, _)| open.node != 0).filter(|(open, _)| bounds.contains(&open.raw_sp))
        {
            self.unseen.set(self.unseen.get().max(index + 1));
            if open.raw_sp < deepest.raw_sp {
                deepest = open;
            }
        }
        // A thread that has ended may have left frames on a stack that is now this one's.
        let parents = core::iter::successors(tree.get(deepest.node), |node| tree.get(node.parent.get()));
        let root = parents.last().filter(|root| root.is(NodeKind::Top) || root.is(NodeKind::Thread));
        if root.is_some_and(|root| core::ptr::eq(root, tree.node(cpu.block.thread_root.get()))) {
            self.lowest.set(deepest.raw_sp);
            record(cpu, deepest.node, bounds.end - deepest.raw_sp);
        }
    }
}

fn record(cpu: &Cpu, node: u32, bytes: u64) {
    let (totals, name) = (Totals(cpu.part), cpu.tree().node(cpu.block.thread_root.get()).pc.get());
    if let Some(total) = totals.get(totals.make(THREADS, 0, name.into())).filter(|total| bytes > total.max.get()) {
        total.max.set(bytes);
        total.max_at.set(node);
    }
}
