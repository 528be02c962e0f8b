//! Keeps the stack of open calls in step with the code that is really running, and charges time to its frames.
//!
//! The two differ when recording starts deep in a call, after a `longjmp` or an unannounced change of stacks, and
//! where a function ended with no event. An event always tells which function it is in, so only the time since the
//! event before is ever in doubt.
//!
//! While the top frame has reached a tail jump, the jump hook's cost is in the running interval, for the next event
//! to take out.

use super::Places;
use super::interval::Interval;
use super::layout::JUMPED;
use super::node::{ELIDED, LOST, NOWHERE, Path, WATCH};
use super::stack::{OpenCall, Role, Stack};
use super::tree::Tree;
use crate::dump::{Cause, EventKind, Frozen, NodeKind};

/// Any code whose stack pointer is this near below the open function's is taken to have been called by it.
pub(super) const NEAR_BYTES: u64 = 2048;
/// So is code this far below, unless it seems to be a function that was left running on another stack.
pub(super) const FAR_BYTES: u64 = 1 << 20;

/// Where the kernel is at an event.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// An address in the running function.
    pub pc: u64,
    /// The stack pointer, on the scale of `Frame::sp`.
    pub sp: u64,
    /// The function has nothing on the stack, so `sp` is what it was at the entry.
    pub unwound: bool,
}

pub(super) struct Tracker<'a> {
    pub(super) stack: Stack<'a>,
    pub(super) interval: Interval<'a>,
}

impl<'a> Tracker<'a> {
    #[inline(always)]
    pub(super) fn places(&self) -> &'a Places<'a> {
        &self.interval.cpu.arena.places
    }

    #[inline(always)]
    pub(super) fn tree(&self) -> Tree<'a> {
        self.interval.tree()
    }

    /// Charges the time since the last event to the code at `at`.
    #[inline(always)]
    pub(super) fn charge_running(&mut self, at: Position) {
        let top = self.stack.top_frame();
        let id = top.node.peek() as u32;
        // Nearly always the top frame is plainly the right one, and this spares the search for the function.
        if top.sp.peek().wrapping_sub(at.sp) < if at.unwound { 1 } else { NEAR_BYTES } && id & JUMPED == 0 {
            let ticks = self.interval.take();
            self.interval.give(id, ticks);
        } else {
            self.locate(&at);
            self.charge_top();
        }
    }

    /// Afterwards the top frame is that of the code at `at`, or a root or the base if that is no hooked function.
    #[inline(never)]
    pub(super) fn locate(&mut self, at: &Position) {
        if self.interval.cpu.arena.is_sampling() {
            return;
        }
        let function = self.places().function_at(at.pc);
        loop {
            self.close_watches();
            if self.end_jump() {
                continue;
            }
            match self.stack.top_role() {
                Role::Base => return self.find_running(at, function),
                Role::Code(place) if self.is_running(place, at, function) => return,
                Role::Code(_) if self.has_left_unseen() => self.close(EventKind::Abandon),
                Role::Root(NodeKind::Unwrapped) => self.close(EventKind::Abandon),
                Role::Root(_) if !at.unwound => return,
                Role::Control if self.stack.top().value().wrapping_sub(at.sp) < FAR_BYTES => return,
                Role::Elided if self.leave_elided(at.sp) => {}
                Role::Elided if self.reopen(at, function) => return,
                Role::Garbage => self.stack.pop(),
                _ => return self.resync(at, function),
            }
        }
    }

    pub(super) fn charge_top(&mut self) {
        let ticks = self.interval.take();
        self.charge(self.stack.depth(), ticks);
    }

    #[inline(never)]
    fn charge(&mut self, depth: usize, ticks: i64) {
        let (open, block) = (self.stack.get(depth), self.interval.block());
        match self.stack.role(depth) {
            Role::Code(place) if open.node == LOST => {
                if let Some(unplaced) = self.tree().unplaced(place) {
                    self.interval.pay(&unplaced.ticks, LOST, ticks);
                }
            }
            Role::Code(_) | Role::Root(_) => self.interval.give(open.node, ticks),
            Role::Elided if open.detail != LOST => self.interval.give(open.detail, ticks),
            Role::Control => {
                self.interval.book(Cause::Control, ticks);
                block.ledger.exclude(ticks as u64);
            }
            _ => self.interval.give(block.thread_root.get(), ticks),
        }
    }

    /// Pops the top frame, and tells the trace how it ended.
    #[inline(never)]
    pub(super) fn close(&mut self, ending: fn(Option<u32>) -> EventKind) {
        self.take_jump();
        let (open, role) = (self.stack.top(), self.stack.top_role());
        if let Role::Root(_) = role {
            self.release(self.stack.depth());
        }
        self.stack.pop();
        if let Role::Root(_) = role {
            self.interval.pending += self.jump_cost();
        }
        if let Role::Code(_) | Role::Root(_) = role {
            self.interval.trace_node(ending, open.node);
        }
    }

    /// What the jump hook has added to the running interval.
    fn jump_cost(&self) -> i64 {
        if self.stack.top().jumper.is_some() { self.interval.block().costs.jump() } else { 0 }
    }

    /// Opens a root. What is still pending waits in its frame, and is pending again after it.
    #[inline(never)]
    pub(super) fn open_root(&mut self, kind: NodeKind, vector: u32) {
        let (id, deferred) = (self.tree().root(kind, vector), self.interval.take() - self.jump_cost());
        if deferred != 0 {
            self.interval.block().has_deferred.set(1);
            self.interval.book(Cause::Interrupt, deferred);
        }
        self.stack.push(OpenCall::hidden(id, NOWHERE, deferred as u64));
        self.interval.count_call(id);
    }

    pub(super) fn close_root(&mut self) {
        self.charge_top();
        let root = self.stack.top();
        self.stack.pop();
        self.interval.book(Cause::Interrupt, (root.value() as i64).wrapping_neg());
        self.interval.ahead -= root.value() as i64 + self.jump_cost();
        self.interval.trace_node(EventKind::Return, root.node);
    }

    /// Gives the ticks that a root defers to the frame under it.
    fn release(&mut self, depth: usize) {
        let root = self.stack.get(depth);
        self.interval.book(Cause::Interrupt, (root.value() as i64).wrapping_neg());
        self.charge(depth - 1, root.value() as i64);
        self.stack.set(depth, OpenCall::hidden(root.node, NOWHERE, 0));
    }

    /// Does so for every root, before their frames leave the CPU.
    #[inline(never)]
    pub(super) fn release_all(&mut self) {
        self.interval.block().has_deferred.set(0);
        for depth in 1..self.stack.depth() + 1 {
            if self.stack.get(depth).is_hidden() && matches!(self.stack.role(depth), Role::Root(_)) {
                self.release(depth);
            }
        }
    }

    /// A watch on top means that the watched call returned at the event before.
    #[inline(always)]
    pub(super) fn close_watches(&mut self) {
        if self.stack.top_frame().node.peek() as u32 & !JUMPED == WATCH {
            self.end_watches();
        }
    }

    #[cold]
    fn end_watches(&mut self) {
        let arena = self.interval.cpu.arena;
        while self.stack.top_role() == Role::Watch {
            let watch = self.stack.top();
            if self.interval.before.wrapping_sub(watch.value()) as i64 > arena.header.longest_normal_call.get() as i64 {
                arena.freeze(Frozen::ByTrigger);
            }
            self.stack.pop();
            if let Some(jumper) = watch.jumper {
                self.stack.top_frame().note_jump(jumper);
            }
        }
    }

    /// Clears the top frame's note of a tail jump, and takes out the cost of the hook that made it.
    #[inline(never)]
    pub(super) fn take_jump(&mut self) -> Option<u64> {
        let (frame, jumper) = (self.stack.top_frame(), self.stack.top().jumper?);
        self.interval.pending -= self.jump_cost();
        frame.node.set(frame.node.peek() & !u64::from(JUMPED));
        Some(jumper)
    }

    /// Ends a function that jumped to code with no sleds, whose time is the caller's.
    pub(super) fn end_jump(&mut self) -> bool {
        let Some(jumper) = self.take_jump() else { return false };
        if self.is_in(self.stack.depth(), self.places().function_at(jumper)) {
            self.close(EventKind::Return);
        }
        true
    }

    /// The function whose frame this is.
    #[inline(never)]
    fn function(&self, depth: usize) -> Option<u32> {
        let Role::Code(place) = self.stack.role(depth) else { return None };
        self.places().function_of(place)
    }

    pub(super) fn is_in(&self, depth: usize, function: Option<u32>) -> bool {
        function.is_some() && self.function(depth) == function
    }

    fn is_running(&self, place: u32, at: &Position, function: Option<u32>) -> bool {
        let (open, places) = (self.stack.top(), self.places());
        let same = places.function_of(place) == function;
        if at.unwound {
            return open.sp() == at.sp || (same && open.is_hidden() && at.sp > open.sp());
        }
        let below = open.sp().wrapping_sub(at.sp);
        let is = |flag: fn(&Places<'a>, u32) -> bool| function.is_some_and(|function| flag(places, function));
        match below as i64 {
            ..0 => same && open.is_hidden(),
            _ if same || is(Places::is_skipped) => true,
            _ if self.is_unwrapped_handler() => false,
            _ => below < if is(Places::was_abandoned) { NEAR_BYTES } else { FAR_BYTES },
        }
    }

    #[inline(always)]
    pub(super) fn is_unwrapped_handler(&self) -> bool {
        self.stack.role_below() == Role::Root(NodeKind::Unwrapped)
    }

    /// Whether the top frame is the only one, and its call was not seen.
    pub(super) fn is_found_alone(&self) -> bool {
        self.stack.depth() == 1 && self.tree().node(self.stack.top().node).is(NodeKind::Found)
    }

    /// Whether the top frame is of a kind that may end with no event, so that its end is no surprise.
    fn has_left_unseen(&self) -> bool {
        self.is_unwrapped_handler() || self.is_found_alone()
    }

    #[inline(never)]
    fn find_running(&mut self, at: &Position, function: Option<u32>) {
        let (places, tree) = (self.places(), self.tree());
        let (Some(place), Some(pc)) = (function, places.offset(at.pc)) else { return };
        if places.is_skipped(place) {
            return;
        }
        // The node keeps the very address, so that the host can name code that has no sleds.
        let (kind, parent) = (NodeKind::Found, self.interval.block().thread_root.get());
        let id = tree.child(tree.private_hash(parent, kind, pc), Path { kind, parent, pc, site: 0, place });
        self.stack.push(OpenCall::hidden(id.unwrap_or(LOST), place, at.sp));
        self.interval.trace_node(EventKind::Found, id.unwrap_or(LOST));
    }

    /// Pops the frame of elided calls once the stack pointer is back at the call that began the recursion.
    pub(super) fn leave_elided(&mut self, sp: u64) -> bool {
        invariant!(self.stack.top().node == ELIDED && self.stack.depth() > 1, "a recursion keeps its first frame");
        let first = self.stack.get(self.stack.depth().saturating_sub(1)).sp();
        if sp < first {
            return false;
        }
        self.stack.pop();
        if sp > first {
            // That call was reopened as if it were one of the dropped ones, and has returned as such.
            self.stack.pop();
        }
        true
    }

    /// Gives a frame back to a recursive call that lost it.
    fn reopen(&mut self, at: &Position, function: Option<u32>) -> bool {
        let (head, tree) = (self.stack.top().detail, self.tree());
        let Some(place) = function.filter(|&place| head == LOST || tree.on_path(head, place).is_some()) else {
            return function.is_some_and(|function| self.places().is_skipped(function));
        };
        let id = if head == LOST { None } else { tree.repeat(head, place) };
        self.stack.push(OpenCall::hidden(id.unwrap_or(LOST), place, at.sp));
        true
    }

    /// Closes the top frame, whose end was not seen. The time since the last event may be partly its function's.
    #[cold]
    pub(super) fn abandon(&mut self, is_innermost: bool) {
        if let Some(function) = self.function(self.stack.depth()) {
            self.places().set_abandoned(function, true);
        }
        if is_innermost {
            self.doubt_top();
        }
        self.close(EventKind::Abandon);
    }

    #[cold]
    fn doubt_top(&self) {
        if let Some(function) = self.function(self.stack.depth()) {
            self.interval.cpu.doubt(function, self.interval.pending);
        }
    }

    #[cold]
    fn resync(&mut self, at: &Position, function: Option<u32>) {
        self.interval.block().losses.resyncs.add(1);
        let innermost = self.stack.depth();
        let matches = |depth: &usize| {
            let below = self.stack.get(*depth).sp().wrapping_sub(at.sp);
            self.is_in(*depth, function) && below < if at.unwound { 1 } else { FAR_BYTES }
        };
        let depth = (1..innermost).rev().find(matches).unwrap_or(0);
        while self.stack.depth() > depth {
            self.abandon(self.stack.depth() == innermost);
        }
        self.take_jump();
        if depth == 0 {
            self.find_running(at, function);
        }
        self.doubt_top();
    }

    /// The node under which the top frame's calls go, or `LOST`.
    #[inline(never)]
    pub(super) fn top_parent(&self) -> u32 {
        let (open, tree) = (self.stack.top(), self.tree());
        match open.node {
            id if id >= tree.top_root() => tree.unfolded(id),
            LOST => LOST,
            ELIDED => open.detail,
            _ => self.interval.block().thread_root.get(),
        }
    }
}
