//! The usual form of each event that no hook records, in a few dozen instructions.
//!
//! Each method looks before it writes. If anything is out of the ordinary it returns `None` with nothing changed, and
//! the event goes to a [`Recorder`](super::Recorder), which would have done the same in the usual case too. Otherwise it
//! returns what [`Recorder::resume`](super::Recorder::resume) would. There are no shortcuts while tracing or sampling.

use super::layout::{Block, FRAME_BYTES, Frame, JUMPED, Long, Node};
use super::node::{CONTROL, ELIDED, LOST, NOWHERE};
use super::overflow;
use super::stack::{OpenCall, Stack};
use super::thread::{self, Thread};
use super::tracker::NEAR_BYTES;
use super::tree::{Tree, call_hash};
use super::{Arena, Call, Interrupted, Moment, Part, Places, Position};
use crate::dump::{Cause, NodeKind};

const FRAME: i64 = FRAME_BYTES as i64;

/// One event that may be usual.
#[derive(Clone, Copy)]
pub struct Shortcut<'a> {
    tree: Tree<'a>,
    top: u64,
    frame: &'a Frame,
    /// The top frame's node.
    id: u32,
    /// The clock when the kernel reached the sled.
    reached: u64,
}

/// The code that runs: its node or `LOST`, and the bucket for its time.
type Running<'a> = (u32, &'a Long);

impl<'a> Shortcut<'a> {
    /// Takes the arguments of [`Cpu::pause`](super::Cpu::pause).
    #[inline(always)]
    pub fn begin(part: Part<'a>, top: u64, now: u64, gate_in: i64) -> Option<Self> {
        let ledger = &part.block().ledger;
        if !ledger.allows_shortcut() || now < ledger.clock.last.peek() {
            return None;
        }
        let frame: &Frame = part.at((top as u16).into());
        let (id, reached) = (frame.node.peek() as u32, now.wrapping_sub(gate_in as u64));
        Some(Self { tree: Tree(part), top, frame, id, reached })
    }

    /// What the kernel ran since the last event.
    #[inline(always)]
    fn ticks(self) -> i64 {
        self.reached.wrapping_sub(self.block().ledger.clock.last.peek()) as i64
    }

    /// The top frame's node, unless it has reached a tail jump.
    #[inline(always)]
    fn node(self) -> Option<&'a Node> {
        (self.id & JUMPED == 0).then(|| self.tree.node(self.id))
    }

    #[inline(always)]
    fn block(self) -> &'a Block {
        self.tree.0.block()
    }

    #[inline(always)]
    fn frame_at(self, bytes: i64) -> &'a Frame {
        self.tree.0.at(usize::from(self.top as u16).wrapping_add_signed(bytes as isize))
    }

    /// The frame for a call or a root, if there is room.
    #[inline(always)]
    fn above(self) -> Option<&'a Frame> {
        (self.frame.slots.peek() != 0).then(|| self.frame_at(FRAME))
    }

    /// The top frame's value, if it is hidden.
    #[inline(always)]
    fn value(self) -> u64 {
        OpenCall::plain(self.id, self.frame.sp.peek()).value()
    }

    #[inline(always)]
    fn detail(self) -> u32 {
        (self.frame.node.peek() >> 32) as u32
    }

    /// Ends the event, which has given out the interval and `more` ticks, and moves the top by so many bytes.
    #[inline(always)]
    fn end(self, cause: Cause, more: i64, ahead: i64, bytes: i64) -> u64 {
        let block = self.block();
        block.ledger.book_last_event();
        block.ledger.end_event(cause, self.reached.wrapping_add_signed(more), block.costs.gate_out(0) + ahead);
        self.top.wrapping_add_signed(bytes)
    }

    /// Likewise for one that is counted, and gives the whole interval and `rest` more ticks to one bucket.
    #[inline(always)]
    fn charge(self, cause: Cause, bucket: &Long, rest: i64, bytes: i64) -> u64 {
        bucket.add((self.ticks() + rest) as u64);
        self.block().ledger.count(cause);
        self.end(cause, rest, rest, bytes)
    }

    #[inline(always)]
    fn is_unwrapped_handler(self) -> bool {
        self.tree.node(self.frame_at(-FRAME).node.peek() as u32 & !JUMPED).is(NodeKind::Unwrapped)
    }

    /// The top frame, if it is plainly that of any code with this stack pointer.
    #[inline(always)]
    fn running(self, sp: u64) -> Option<Running<'a>> {
        let node = self.node()?;
        if self.frame.sp.peek().wrapping_sub(sp) < NEAR_BYTES {
            return Some((self.id, &node.own));
        }
        if node.is(NodeKind::Idle) || node.is(NodeKind::Interrupt) {
            return Some((self.id, &node.own));
        }
        match self.id {
            LOST => self.lost(sp),
            id => (id > CONTROL && node.place.peek() != NOWHERE && self.hides(sp)).then_some((id, &node.own)),
        }
    }

    /// Whether the top frame, which is hidden, is that of any code with this stack pointer.
    #[inline(always)]
    fn hides(self, sp: u64) -> bool {
        self.value().wrapping_sub(sp) < NEAR_BYTES && !self.is_unwrapped_handler()
    }

    /// [`Self::running`], for a top frame that has no path.
    #[inline(always)]
    fn lost(self, sp: u64) -> Option<Running<'a>> {
        if self.hides(sp) { Some((LOST, &self.tree.unplaced(self.detail())?.ticks)) } else { None }
    }

    /// The code at `at`, if it is one of the recursive calls that the top frame stands for.
    #[inline(always)]
    fn elided(self, at: Position, places: &Places) -> Option<Running<'a>> {
        if at.sp >= self.frame_at(-FRAME).read().sp() {
            return None;
        }
        let (head, place) = (self.detail(), places.search(at.pc)?);
        if head == LOST {
            return Some((LOST, &self.tree.unplaced(place)?.ticks));
        }
        self.tree.find_repeat(head, place).map(|id| (id, &self.tree.node(id).own))
    }

    /// A call along a new path or one that has no room, or from a caller whose frame was elided.
    #[inline(always)]
    pub fn call(self, call: &Call, arena: &'a Arena<'a>, on_new_path: impl FnOnce()) -> Option<u64> {
        let (tree, above, places) = (self.tree, self.above()?, &arena.places);
        let (seed, bucket, place) = 'no_path: {
            let (caller, bucket) = match self.id {
                LOST => {
                    break 'no_path (self.frame.jumper.peek(), self.lost(call.caller.sp)?.1, places.plain(call.pc)?.0);
                }
                ELIDED => self.elided(call.caller, places)?,
                _ => self.running(call.caller.sp)?,
            };
            let seed = if caller == LOST { self.frame.jumper.peek() } else { tree.node(caller).seed.peek() };
            let hash = call_hash(seed, call.site, call.pc);
            let mut id = if caller == LOST { None } else { tree.find(hash) };
            if id.is_none() {
                let (place, pc) = places.plain(call.pc)?;
                if caller == LOST || !tree.has_room(NodeKind::Call) {
                    break 'no_path (seed, bucket, place);
                }
                id = Some(tree.grow_call(hash, tree.unfolded(caller), pc, places.site(call.site), place)?);
                on_new_path();
            }
            above.write(OpenCall::plain(id?, call.sp));
            return Some(self.end_call(call, arena, bucket, tree.count_call(tree.node(id?))));
        };
        tree.unplaced(place)?.calls.add(1);
        above.write(OpenCall::hidden(LOST, place, call.sp));
        overflow::note_call(tree.0, usize::from(self.top as u16), place, seed, call.site);
        Some(self.end_call(call, arena, bucket, 0))
    }

    /// Gives the interval to the caller's bucket. The call has been counted as if a hook had spent `cost` on it.
    #[inline(always)]
    fn end_call(self, call: &Call, arena: &'a Arena<'a>, bucket: &Long, cost: u64) -> u64 {
        bucket.add(self.ticks() as u64);
        self.block().ledger.count(Cause::SlowCall);
        let top = self.end(Cause::SlowCall, cost as i64, 0, FRAME);
        self.block().running.depth.note_top(arena, self.tree, top, call.sp);
        top
    }

    /// The return of such a call, after `rest` more ticks.
    #[inline(always)]
    pub fn ret(self, at: Position, rest: i64, places: &Places) -> Option<u64> {
        let (bucket, bytes) = match self.id {
            ELIDED => (self.elided(at, places)?.1, 0),
            LOST if self.value() == at.sp => (&self.tree.unplaced(self.detail())?.ticks, -FRAME),
            _ => return None,
        };
        Some(self.charge(Cause::SlowCall, bucket, rest, bytes))
    }

    /// A tail jump that no hook could judge, after `rest` more ticks. Unless it `arrives` at an entry hook, it is a return.
    #[inline(always)]
    pub fn jump(self, at: Position, rest: i64, arrives: bool) -> Option<u64> {
        let (node, block) = (self.node().filter(|_| self.frame.sp.peek() == at.sp)?, self.block());
        node.own.add((self.ticks() + rest) as u64);
        block.ledger.count(Cause::SlowCall);
        if !arrives {
            return Some(self.end(Cause::SlowCall, rest, rest, -FRAME));
        }
        self.frame.note_jump(at.pc);
        Some(self.end(Cause::SlowCall, rest, rest - block.costs.jump(), 0))
    }

    /// A mark that has been reached on this path before.
    #[inline(always)]
    pub fn mark(self, at: Position) -> Option<u64> {
        // The frame may be a deeper call's, which a `longjmp` left. The shift drops the bit that hides a frame.
        if (self.frame.sp.peek().wrapping_sub(at.sp) as i64) << 2 < 0 {
            return None;
        }
        // After a tail jump the id is off by a word, so what passes for the seed finds nothing.
        let node = self.tree.node(self.id);
        let id = self.tree.find(at.pc.wrapping_mul(node.mark_seed.peek()))?;
        self.frame.node.set(id.into());
        self.tree.node(id).calls.add(1);
        Some(self.charge(Cause::Mark, &node.own, 0, 0))
    }

    /// An event that changes no path.
    #[inline(always)]
    pub fn moment(self, cause: Cause, sp: u64) -> Option<u64> {
        Some(self.charge(cause, self.running(sp)?.1, 0, 0))
    }

    /// A context switch, with no ticks deferred.
    #[inline(always)]
    pub fn switch(self, arena: &'a Arena<'a>, sp: u64, from: &Thread, to: &Thread) -> Option<u64> {
        let (block, mut stack) = (self.block(), Stack::at(self.tree, self.top));
        if block.has_deferred.peek() != 0 {
            return None;
        }
        let (node, bucket) = self.running(sp)?;
        self.charge(Cause::Switch, bucket, 0, 0);
        block.ledger.exclude(block.costs.tallied(self.top));
        let moment = Moment { node, time: block.ledger.own_time(self.reached), reading: self.reached };
        thread::switch(&arena.cpu_of(self.tree.0), &mut stack, from, to, moment);
        Some(stack.top_offset())
    }

    /// An interrupt whose root exists. Its stub has run for `stub` ticks, and `gate_out` more are the profiler's.
    #[inline(always)]
    pub fn interrupt(self, vector: u32, from: Interrupted, stub: i64, gate_out: i64) -> Option<u64> {
        let (tree, block, above) = (self.tree, self.block(), self.above()?);
        let root = self.node().and(tree.find_root(NodeKind::Interrupt, vector))?;
        let bucket = match from {
            Interrupted::Kernel(Some(at)) => Some(self.running(at.sp)?.1),
            Interrupted::Doubtful if self.node()?.is(NodeKind::Idle) => Some(&self.node()?.own),
            Interrupted::Doubtful | Interrupted::Halted(_) => return None,
            Interrupted::Masked(_) => None,
            _ if self.is_unwrapped_handler() => return None,
            Interrupted::Kernel(None) => None,
            Interrupted::User => Some(&tree.node(tree.find_root(NodeKind::User, 0)?).own),
        };
        let (interrupted, node) = (self.ticks() - stub, tree.node(root));
        match bucket {
            Some(bucket) => _ = bucket.add(interrupted as u64),
            None => {
                block.has_deferred.set(1);
                block.ledger.book(Cause::Interrupt, interrupted);
            }
        }
        above.write(OpenCall::hidden(root, NOWHERE, if bucket.is_none() { interrupted as u64 } else { 0 }));
        node.calls.add(1);
        node.own.add(stub as u64);
        block.ledger.count(Cause::Interrupt);
        Some(self.end(Cause::Interrupt, 0, gate_out, FRAME))
    }

    /// Its end, after `stub` more ticks of the kernel's and `gate_out` of the profiler's.
    #[inline(always)]
    pub fn interrupt_return(self, stub: i64, gate_out: i64) -> Option<u64> {
        self.close_root(NodeKind::Interrupt, Cause::Interrupt, stub, gate_out)
    }

    /// The start of an idle wait.
    #[inline(always)]
    pub fn idle(self, sp: u64) -> Option<u64> {
        let (above, (_, bucket)) = (self.above()?, self.running(sp)?);
        let root = self.tree.find_root(NodeKind::Idle, 0)?;
        self.tree.node(root).calls.add(1);
        above.write(OpenCall::hidden(root, NOWHERE, 0));
        Some(self.charge(Cause::Idle, bucket, 0, FRAME))
    }

    /// Its end.
    #[inline(always)]
    pub fn wake(self) -> Option<u64> {
        self.close_root(NodeKind::Idle, Cause::Idle, 0, 0)
    }

    #[inline(always)]
    fn close_root(self, kind: NodeKind, cause: Cause, stub: i64, gate_out: i64) -> Option<u64> {
        let node = self.node()?;
        // An NMI's root in the slow path lies on frames of its own, but shortcuts are barred there.
        if !node.is(kind) || self.frame_at(-FRAME).node.peek() as u32 & JUMPED != 0 {
            return None;
        }
        let deferred = if kind == NodeKind::Idle { 0 } else { self.value() as i64 };
        if deferred != 0 {
            self.block().ledger.book(Cause::Interrupt, deferred.wrapping_neg());
        }
        node.own.add((self.ticks() + stub) as u64);
        Some(self.end(cause, stub - deferred, stub - deferred + gate_out, -FRAME))
    }
}
