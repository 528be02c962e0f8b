//! The usual form of each event that no hook records, in a few dozen instructions.
//!
//! Each method looks before it writes. If anything is out of the ordinary it returns `None` with nothing changed, and
//! the event goes to a [`Recorder`](super::Recorder), which would have done the same in the usual case too. Otherwise it
//! returns what [`Recorder::resume`](super::Recorder::resume) would. There are no shortcuts while tracing or sampling.

use super::layout::{Block, FRAME_BYTES, Frame, JUMPED, Long};
use super::stack::OpenCall;
use super::tracker::NEAR_BYTES;
use super::tree::{CONTROL, ELIDED, LOST, NOWHERE, Tree, call_hash};
use super::{Call, Interrupted, Moment, Part, Places, Position};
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
    last: u64,
    /// What the kernel ran since then.
    ticks: i64,
}

/// The code that runs: its node or `LOST`, and the bucket for its time.
type Running<'a> = (u32, &'a Long);

impl<'a> Shortcut<'a> {
    /// Takes the arguments of [`Cpu::pause`](super::Cpu::pause).
    #[inline(always)]
    pub fn begin(part: Part<'a>, top: u64, now: u64, gate_in: i64) -> Option<Self> {
        let (ledger, frame) = (&part.block().ledger, part.at::<Frame>((top as u16).into())?);
        let (id, last) = (frame.node.get() as u32, ledger.clock.last.get());
        let interval = now.wrapping_sub(last) as i64;
        let is_usual = interval >= 0 && id & JUMPED == 0 && ledger.allows_shortcut();
        is_usual.then_some(Self { tree: Tree(part), top, frame, id, last, ticks: interval.wrapping_sub(gate_in) })
    }

    #[inline(always)]
    fn block(self) -> &'a Block {
        self.tree.0.block()
    }

    #[inline(always)]
    fn frame_at(self, bytes: i64) -> Option<&'a Frame> {
        self.tree.0.at((self.top.wrapping_add_signed(bytes) as u16).into())
    }

    /// The frame for a call or a root, if there is room.
    #[inline(always)]
    fn above(self) -> Option<&'a Frame> {
        self.frame_at(FRAME).filter(|_| self.frame.slots.get() != 0)
    }

    /// The top frame's value, if it is hidden.
    #[inline(always)]
    fn value(self) -> u64 {
        OpenCall::plain(self.id, self.frame.sp.get()).value()
    }

    #[inline(always)]
    fn detail(self) -> u32 {
        (self.frame.node.get() >> 32) as u32
    }

    /// Ends the event, which has given out `ticks`, and moves the top by so many bytes.
    #[inline(always)]
    fn end(self, cause: Cause, ticks: i64, ahead: i64, bytes: i64) -> u64 {
        let block = self.block();
        block.ledger.book_last_event();
        block.ledger.end_event(cause, self.last.wrapping_add_signed(ticks), block.costs.gate_out(0) + ahead);
        self.top.wrapping_add_signed(bytes)
    }

    /// Likewise for one that is counted, and gives the whole interval and `rest` more ticks to one bucket.
    #[inline(always)]
    fn charge(self, cause: Cause, bucket: &Long, rest: i64, bytes: i64) -> u64 {
        bucket.add((self.ticks + rest) as u64);
        self.block().ledger.count(cause);
        self.end(cause, self.ticks + rest, rest, bytes)
    }

    #[inline(always)]
    fn is_unwrapped_handler(self) -> bool {
        self.frame_at(-FRAME).is_none_or(|below| self.tree.node(below.node.get() as u32).is(NodeKind::Unwrapped))
    }

    /// The top frame, if it is plainly that of any code with this stack pointer.
    #[inline(always)]
    fn running(self, sp: u64) -> Option<Running<'a>> {
        let node = self.tree.node(self.id);
        if self.frame.sp.get().wrapping_sub(sp) < NEAR_BYTES {
            return Some((self.id, &node.own));
        }
        if node.is(NodeKind::Idle) || node.is(NodeKind::Interrupt) {
            return Some((self.id, &node.own));
        }
        if self.value().wrapping_sub(sp) >= NEAR_BYTES || self.is_unwrapped_handler() {
            return None;
        }
        match self.id {
            LOST => Some((LOST, &self.tree.unplaced(self.detail())?.ticks)),
            id => (id > CONTROL && node.place.get() != NOWHERE).then_some((id, &node.own)),
        }
    }

    /// The code at `at`, if it is one of the recursive calls that the top frame stands for.
    #[inline(always)]
    fn elided(self, at: Position, places: &Places) -> Option<Running<'a>> {
        if at.sp >= self.frame_at(-FRAME)?.read().sp() {
            return None;
        }
        let (head, place) = (self.detail(), places.search(at.pc)?);
        if head == LOST {
            return Some((LOST, &self.tree.unplaced(place)?.ticks));
        }
        self.tree.find_repeat(head, place).map(|id| (id, &self.tree.node(id).own))
    }

    /// A call whose path has no room, or whose caller's frame was elided.
    #[inline(always)]
    pub fn call(self, call: &Call, places: &Places) -> Option<u64> {
        let (tree, above) = (self.tree, self.above()?);
        let (parent, bucket) = match self.id {
            ELIDED => self.elided(call.caller, places)?,
            _ if tree.has_room(NodeKind::Call) => return None,
            _ => self.running(call.caller.sp)?,
        };
        let seed = tree.node(parent).seed.get();
        let cost = match (parent != LOST).then(|| tree.find(call_hash(seed, call.site, call.pc))).flatten() {
            Some(id) => {
                above.write(OpenCall::plain(id, call.sp));
                tree.count_call(tree.node(id))
            }
            None if tree.has_room(NodeKind::Call) => return None,
            None => {
                let place = places.search(call.pc)?;
                tree.unplaced(place)?.calls.add(1);
                above.write(OpenCall::hidden(LOST, place, call.sp));
                0
            }
        };
        Some(Self { last: self.last.wrapping_add(cost), ..self }.charge(Cause::SlowCall, bucket, 0, FRAME))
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

    /// A mark that has been reached on this path before.
    #[inline(always)]
    pub fn mark(self, at: Position) -> Option<u64> {
        // The frame may be a deeper call's, which a `longjmp` left. The shift drops the bit that hides a frame.
        if (self.frame.sp.get().wrapping_sub(at.sp) as i64) << 2 < 0 {
            return None;
        }
        let node = self.tree.node(self.id);
        let id = self.tree.find(at.pc.wrapping_mul(node.mark_seed.get()))?;
        self.tree.node(id).calls.add(1);
        self.frame.node.set(id.into());
        Some(self.charge(Cause::Mark, &node.own, 0, 0))
    }

    /// An event that changes no path. The caller may act on it until the gate's closing reading.
    #[inline(always)]
    pub fn moment(self, cause: Cause, sp: u64) -> Option<(Moment, u64)> {
        let (block, (node, bucket)) = (self.block(), self.running(sp)?);
        let top = self.charge(cause, bucket, 0, 0);
        let time = block.ledger.own_time(self.last.wrapping_add_signed(self.ticks));
        Some((Moment { node, time: time.wrapping_sub(block.costs.tallied(top)) }, top))
    }

    /// An interrupt whose root exists. Its stub has run for `stub` ticks, and `gate_out` more are the profiler's.
    #[inline(always)]
    pub fn interrupt(self, vector: u32, from: Interrupted, stub: i64, gate_out: i64) -> Option<u64> {
        let (tree, block, above) = (self.tree, self.block(), self.above()?);
        let root = tree.find_root(NodeKind::Interrupt, vector)?;
        let bucket = match from {
            Interrupted::Kernel(Some(at)) => Some(self.running(at.sp)?.1),
            Interrupted::Masked(_) => None,
            _ if self.is_unwrapped_handler() => return None,
            Interrupted::Kernel(None) => None,
            Interrupted::User => Some(&tree.node(tree.find_root(NodeKind::User, 0)?).own),
        };
        let (interrupted, node) = (self.ticks - stub, tree.node(root));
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
        Some(self.end(Cause::Interrupt, self.ticks, gate_out, FRAME))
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
        let node = self.tree.node(self.id);
        // An NMI's root in the slow path lies on frames of its own, but shortcuts are barred there.
        if !node.is(kind) || self.frame_at(-FRAME)?.node.get() as u32 & JUMPED != 0 {
            return None;
        }
        let deferred = if kind == NodeKind::Idle { 0 } else { self.value() as i64 };
        if deferred != 0 {
            self.block().ledger.book(Cause::Interrupt, deferred.wrapping_neg());
        }
        node.own.add((self.ticks + stub) as u64);
        Some(self.end(cause, self.ticks + stub - deferred, stub - deferred + gate_out, -FRAME))
    }
}
