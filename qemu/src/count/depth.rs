//! How deep each stack gets: from where it began to the lowest stack pointer, leaves and stacked registers included.

use super::spots::{NOWHERE, SpotId};
use super::tree::NodeId;
use super::{Counted, Counter};
use crate::code::MAIN;
use crate::follow::Exit;
use crate::isa::{Flow, USER};
use guprof::dump::HANDLERS;

/// The most stacks that one thread is known to be on at once.
const MAX_SEGMENTS: usize = 8;
/// How far a CPU may round the stack pointer as it takes a trap.
const SLACK: i64 = 16;
/// The largest frame that is believed.
const FAR: u64 = 1 << 20;

/// The part of one stack in memory that a thread has been on.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    base: i64,
    pub low: i64,
    /// The lowest point in the recording of this epoch.
    mark: (u64, i64),
    /// The frame that moved onto it, and when.
    pub depth: usize,
    pub since: u64,
    is_handlers: bool,
    /// The thread has come back to it from another, so it stays the thread's when handlers use it too.
    is_in_use: bool,
}

impl Segment {
    fn contains(&self, sp: i64) -> bool {
        (self.low.saturating_sub(SLACK)..=self.base.saturating_add(SLACK)).contains(&sp)
    }
}

/// A thread's segments. The one that it is on comes last.
#[derive(Clone, Default)]
pub(crate) struct Segments(pub(super) Vec<Segment>);

impl Segments {
    pub(super) fn around(&self, sp: i64) -> Option<&Segment> {
        self.0.iter().rev().find(|segment| segment.contains(sp))
    }

    /// The stack of this address is another thread's.
    pub(super) fn disown(&mut self, sp: i64) {
        self.0.retain(|segment| !segment.contains(sp));
    }

    /// The lowest that the stack of this address has been.
    pub fn floor(&self, sp: i64) -> Option<i64> {
        self.around(sp).map(|segment| segment.low)
    }
}

pub(crate) struct Deepest {
    pub bytes: u64,
    pub node: NodeId,
    /// The paths that traps had broken into, outermost first.
    pub interrupted: Vec<NodeId>,
}

impl Counter {
    /// Records how deep the running thread has gone.
    pub fn settle_depth(&mut self) {
        let (lowest, spot) = (self.cpu.lowest.0, std::mem::replace(&mut self.cpu.lowest.1, NOWHERE));
        if let Some(last) = self.cpu.stack.note.segments.0.len().checked_sub(1).filter(|_| spot != NOWHERE) {
            self.reach(last, lowest, spot, self.cpu.stack.traps.len());
        }
    }

    /// So many bytes were stored under the stack pointer that a trap broke into, within so many other traps.
    pub fn note_stacked(&mut self, sp: i64, bytes: i64, exit: &Exit<Counted>, traps: usize) {
        self.settle_depth();
        let stack = &self.cpu.stack;
        let segment = stack.note.segments.0.iter().rposition(|segment| segment.contains(sp));
        if let Some(segment) = segment.filter(|_| exit.place.spot != NOWHERE && exit.shape.flow != Flow::TrapReturn) {
            self.reach(segment, sp.wrapping_sub(bytes), exit.place.spot, traps);
            self.watch_depth();
        }
    }

    /// A spot, which ran within so many traps, has used a segment down to this address.
    fn reach(&mut self, segment: usize, lowest: i64, spot: SpotId, traps: usize) {
        let (node, stack) = (self.context(spot), &mut self.cpu.stack);
        let segment = &mut stack.note.segments.0[segment];
        segment.low = segment.low.min(lowest);
        // A program's own stack is not the kernel's concern.
        let shape = &self.blocks[self.spots[spot].block()].shape;
        if !self.is_recording || shape.privilege == USER && self.blocks.library.image_of(shape.function) != Some(MAIN) {
            return;
        }
        segment.mark = (self.epoch, if segment.mark.0 == self.epoch { segment.mark.1.min(lowest) } else { lowest });
        let bytes = segment.base.saturating_sub(lowest).clamp(0, u32::MAX.into()) as u64;
        let key = if segment.is_handlers { HANDLERS } else { stack.note.thread.key() };
        if bytes > self.cpu.record.deepest.get(&key).map_or(0, |deepest| deepest.bytes) {
            let is_root = |node: &NodeId| self.tree[*node].kind.is_root();
            let roots = stack.traps[..traps]
                .iter()
                .filter(|trap| !trap.is_signal && trap.note.node.as_ref().is_some_and(is_root));
            let interrupted = roots.filter(|trap| trap.exit.is_on_path()).map(|trap| trap.exit.place.node).collect();
            self.cpu.record.deepest.insert(key, Deepest { bytes, node, interrupted });
        }
    }

    /// Has the fast loop look for a new depth on the present segment.
    pub(super) fn watch_depth(&mut self) {
        let lowest = |segment: &Segment| match segment.mark {
            _ if !self.is_recording => segment.low,
            (epoch, mark) if epoch == self.epoch => mark,
            _ => i64::MAX,
        };
        self.cpu.lowest = (self.cpu.stack.note.segments.0.last().map_or(i64::MAX, lowest), NOWHERE);
    }

    /// The stack pointer was set to `top`, or moved there within its stack if `may_grow`.
    pub fn move_to_stack(&mut self, top: i64, may_grow: bool) {
        self.settle_depth();
        let stack = &mut self.cpu.stack;
        let is_handlers = stack.traps.last().is_some_and(|trap| trap.note.is_shared);
        let (depth, since, segments) = (stack.depth(), self.cpu.now, &mut stack.note.segments.0);
        let is_last = || segments.last().is_some_and(|last| may_grow && last.low.abs_diff(top) < FAR);
        let known = segments
            .iter()
            .rposition(|segment| segment.contains(top))
            .or_else(|| is_last().then(|| segments.len() - 1));
        let is_back = stack.traps.is_empty() && known.is_some_and(|index| index + 1 < segments.len());
        let new = Segment { base: top, low: top, mark: (0, 0), depth, since, is_handlers, is_in_use: false };
        let mut segment = known.map_or(new, |index| segments.remove(index));
        if is_back {
            (segment.is_handlers, segment.is_in_use) = (false, true);
        }
        if segments.len() == MAX_SEGMENTS {
            segments.remove(1);
        }
        segments.push(Segment { base: segment.base.max(top), low: segment.low.min(top), ..segment });
        self.watch_depth();
    }

    /// A trap has set the stack pointer. A stack that the thread started on and has left may now be the handlers'.
    pub(super) fn move_to_handlers_stack(&mut self, top: i64) {
        self.settle_depth();
        let stack = &mut self.cpu.stack;
        if stack.traps.last().is_some_and(|trap| trap.note.is_shared)
            && let [earlier @ .., last] = &mut stack.note.segments.0[..]
            && let Some(left) = earlier
                .iter_mut()
                .rfind(|it| it.contains(top) && !it.is_handlers && !it.is_in_use && !last.contains(top))
        {
            (left.is_handlers, left.mark) = (true, (0, 0));
        }
        self.move_to_stack(top, false);
    }

    /// The thread goes on in its innermost frame, which may be further out than it was.
    pub(super) fn return_to_stack(&mut self) {
        self.settle_depth();
        let (depth, sp) = (self.cpu.stack.depth(), self.cpu.sp);
        // A trap's stub has yet to leave by the stack that it came on.
        let is_stub = self.cpu.stack.top_trap().is_some();
        let segments = &mut self.cpu.stack.note.segments.0;
        segments.retain(|segment| {
            segment.depth < depth || segment.depth == 0 || segment.depth == depth && (is_stub || segment.contains(sp))
        });
        self.move_to_stack(sp, false);
    }
}
