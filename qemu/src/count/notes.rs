//! What is kept with a stack, its frames and its traps, for counting.

use super::depth::Segments;
use super::doubts::Taint;
use super::latency::Timed;
use super::spots::{NOWHERE, SpotId};
use super::threads::Thread;
use super::tree::{NO_NODE, NodeId, TOP, Tree};
use crate::code::{FIRMWARE, NO_BLOCK, Shape};
use crate::follow::{self, Exit, Frame, Notes, Pending};
use crate::isa::Flow;
use guprof::dump::NodeKind;

#[derive(Clone)]
pub(crate) struct Counted;

impl Notes for Counted {
    type Frame = FrameNote;
    type Place = Place;
    type Trap = TrapNote;
    type Stack = StackNote;
}

pub(super) type Stack = follow::Stack<Counted>;

/// Set in a frame's caller, this keeps the fast loop from finding that spot.
const BY_THE_RULES: SpotId = 1 << 31;

#[derive(Clone, Copy)]
pub(crate) struct FrameNote {
    /// The spot that made the call, if it is one.
    pub marked_caller: SpotId,
    /// The node that it was opened with, and the last that a trace shows it to have jumped to.
    pub first: NodeId,
    pub latest: NodeId,
}

impl FrameNote {
    pub const EMPTY: Self = Self { marked_caller: NOWHERE, first: NO_NODE, latest: NO_NODE };

    pub fn caller(&self) -> SpotId {
        self.marked_caller & !BY_THE_RULES
    }

    /// Has its return go by the rules.
    pub fn watch(&mut self) {
        self.marked_caller |= BY_THE_RULES;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub spot: SpotId,
    /// The context, or the node that has the time of code on no path.
    pub node: NodeId,
}

#[derive(Clone, Copy)]
pub(crate) struct TrapNote {
    /// The node that stands for the trap, if one does.
    pub node: Option<NodeId>,
    pub since: u64,
    /// Its handler has a stack that no thread owns, unless it is on that of what it broke into.
    pub is_shared: bool,
}

/// Why a stack is on no CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stay {
    /// Its thread has waited since then, on that path.
    Waiting(u64, NodeId),
    /// Its thread has gone on without it, and may come back.
    Spare,
    /// If it ever runs, it is another thread's than it seemed. That starts under `cut`, and had run so long already.
    Twin { cut: NodeId, misplaced: u64 },
}

#[derive(Clone)]
pub(crate) struct StackNote {
    pub thread: Thread,
    pub stay: Stay,
    pub segments: Segments,
    pub timed: Vec<Timed>,
    pub taint: Option<Taint>,
}

/// A stack with no calls, for a thread that is about to run with this stack pointer.
pub(super) fn fresh(thread: Thread, sp: i64) -> Stack {
    let shape = Shape { function: FIRMWARE, flow: Flow::Jump(None), privilege: u8::MAX, ..Shape::default() };
    Stack {
        frames: vec![Frame { sp, call: NO_BLOCK, note: FrameNote::EMPTY }],
        traps: Vec::new(),
        exit: Exit { shape, bias: 0, block: NO_BLOCK, place: Place { spot: NOWHERE, node: TOP } },
        pending: Pending::FRESH,
        base: sp,
        note: StackNote { thread, stay: Stay::Spare, segments: Segments::default(), timed: Vec::new(), taint: None },
    }
}

/// The stack of a CPU that has just been reset.
pub(super) fn unstarted(thread: Thread, tree: &mut Tree) -> Stack {
    let mut stack = fresh(thread, 0);
    stack.exit.place.node = tree.root(NodeKind::Before, 0, 0);
    stack
}
