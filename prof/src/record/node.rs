//! A node of a CPU's tree, and the ids that stand for none.

use super::layout::{Byte, Half, Long, Short};
use crate::dump::NodeKind;

/// One call path. The first cache line's worth is what the hooks touch.
#[repr(C)]
pub struct Node {
    /// The hash of the whole path. Two paths share one with a chance of about 2^-60.
    pub key: Long,
    /// Multiplies (site, callee) into a child's hash. It is the same on every CPU.
    pub seed: Long,
    /// Likewise, for a child that is jumped to.
    pub jump_seed: Long,
    /// A 4-byte bucket and its high word: the caller's ticks up to each of these calls, hooks included.
    pub before: Long,
    /// Likewise, this function's ticks up to each return.
    pub own: Long,
    /// How often it was entered.
    pub calls: Long,
    /// How often the return hook's cost is in `own`.
    pub returns: Long,
    /// The next node in this slot of the hash table.
    pub next: Short,
    /// What a call adds to `Block::top`: its cost for the tally, and a frame unless it is a tail call.
    pub step: Short,

    /// Like `seed`, for a mark. A mark shares its function's, since the next one takes its place.
    pub(super) mark_seed: Long,
    /// For the root of an interrupt or of user mode, it is the thread's root.
    pub(super) parent: Short,
    /// For a recursive call: the node that stands for it.
    pub(super) folded_into: Short,
    pub(super) pc: Short,
    /// Plus one; zero if it is outside the text.
    pub(super) site: Short,
    pub(super) place: Short,
    /// How many nodes come before this one in its slot. That never changes, so the walk's cost is known.
    pub probes: Half,
    pub(super) kind: Byte,
}

impl Node {
    #[inline(always)]
    pub(super) fn is(&self, kind: NodeKind) -> bool {
        self.kind.peek() == kind as u8
    }

    #[inline(always)]
    pub(super) fn kind(&self) -> NodeKind {
        NodeKind::from_code(self.kind.peek().into()).unwrap_or(NodeKind::Top)
    }

    pub(super) fn path(&self) -> Path {
        let (parent, pc, site, place) = (self.parent.peek(), self.pc.peek(), self.site.peek(), self.place.peek());
        Path { kind: self.kind(), parent, pc, site, place }
    }
}

/// What a function or mark did on paths for which the pool had no room.
#[repr(C)]
pub struct Unplaced {
    pub(super) calls: Long,
    pub(super) ticks: Long,
}

pub(super) const NODE_BYTES: u32 = size_of::<Node>() as u32;
const _: () = assert!(NODE_BYTES == 96);

/// No node: the end of a slot's chain, or a root's parent.
pub(super) const NONE: u32 = 0;
/// In a frame: a call for whose path the pool had no room.
pub(super) const LOST: u32 = NODE_BYTES;
/// In a frame: recursive calls whose frames were dropped.
pub(super) const ELIDED: u32 = 2 * NODE_BYTES;
/// In a frame: the start of a call that the trigger watches.
pub(super) const WATCH: u32 = 3 * NODE_BYTES;
/// In a frame: one of the profiler's own functions.
pub(super) const CONTROL: u32 = 4 * NODE_BYTES;
/// The caller and the callee of calibration's calls.
pub(super) const SCRATCH: u32 = 5 * NODE_BYTES;
/// How many of those there are.
pub const SENTINELS: usize = 6;

/// Stands for no function or mark.
pub(super) const NOWHERE: u32 = u32::MAX;

/// What a node stands for.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) kind: NodeKind,
    pub(super) parent: u32,
    pub(super) pc: u32,
    pub(super) site: u32,
    pub(super) place: u32,
}
