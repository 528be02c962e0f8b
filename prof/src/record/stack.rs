//! The stack of open calls, which has a fixed size however deep the kernel goes.

use super::layout::{Block, Long, Node};
use super::node::{CONTROL, ELIDED, LOST, NONE, NOWHERE, WATCH};
use super::tree::Tree;
use crate::dump::NodeKind;
use core::mem::offset_of;
use core::ops::Range;

/// The place of one open call.
#[repr(C)]
pub struct Frame {
    /// The low half is the node, plus [`JUMPED`]. The high half is [`OpenCall::detail`], which no hook writes.
    pub node: Long,
    /// The stack pointer in the entry hook. A return with another one goes to the slow path.
    pub sp: Long,
    /// An address in the function that set [`JUMPED`]. Until then, a [`LOST`] frame has the seed of its path here.
    pub jumper: Long,
    /// The size of the hash table, or zero where a call must go to the slow path.
    pub slots: Long,
}

/// What a call moves `Block::top` by.
pub const FRAME_BYTES: u32 = size_of::<Frame>() as u32;
/// The bits of `Block::top` that are a frame's offset.
pub const TALLY_SHIFT: u32 = 16;

/// Added to a frame's node once the function has reached a tail jump. It makes the entry hook read `jump_seed` where
/// it would read `seed`.
pub const JUMPED: u32 = (offset_of!(Node, jump_seed) - offset_of!(Node, seed)) as u32;
const _: () = assert!(JUMPED == 8 && size_of::<Node>() % 16 == 0);

/// Frames that no call may use. A hook cut in two by an interrupt that nobody announced can overshoot into them.
const SLACK: usize = 4;
/// The frames of the running thread. The first stands for no call.
pub(super) const THREAD_FRAMES: Range<usize> = SLACK..SLACK + 256;
/// The frames of an NMI that came while the slow path was at work on the others.
pub(super) const NESTED_FRAMES: Range<usize> = THREAD_FRAMES.end + SLACK..THREAD_FRAMES.end + SLACK + 32;
/// All of a block's frames.
pub const FRAMES: usize = NESTED_FRAMES.end + SLACK;

/// `Block::top` while the slow path runs. It matches no call and no return, so hooks in the slow path do nothing.
pub const BUSY: u64 = offset_of!(Block, frames) as u64 + FRAME_BYTES as u64;

/// Flipped in a frame's `sp`, this makes it no address at all, so the return hook never matches it.
const HIDDEN: u64 = 1 << 62;

/// The newest frames are never dropped, so that a recursion that hovers at the limit stays on the fast path.
const FRESH_FRAMES: usize = 8;

/// A frame's contents.
#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    pub(super) node: u32,
    /// For [`LOST`], the place; for [`ELIDED`], the head of the recursion.
    pub(super) detail: u32,
    pub(super) raw_sp: u64,
    /// Set once the function has reached a tail jump.
    pub(super) jumper: Option<u64>,
}

impl OpenCall {
    /// A call whose return the hook may record.
    #[inline(always)]
    pub(super) fn plain(node: u32, sp: u64) -> Self {
        Self { node, detail: 0, raw_sp: sp, jumper: None }
    }

    /// A frame whose end must come to the slow path. `value` is a stack pointer, or a number of ticks.
    #[inline(always)]
    pub(super) fn hidden(node: u32, detail: u32, value: u64) -> Self {
        Self { node, detail, raw_sp: value ^ HIDDEN, jumper: None }
    }

    #[inline(always)]
    pub(super) fn is_hidden(&self) -> bool {
        (self.raw_sp ^ self.raw_sp << 1) >> 63 != 0
    }

    /// The stack pointer at the function's entry. For one that was found running, it is at least this.
    #[inline(always)]
    pub(super) fn sp(&self) -> u64 {
        if self.is_hidden() { self.value() } else { self.raw_sp }
    }

    #[inline(always)]
    pub(super) fn value(&self) -> u64 {
        self.raw_sp ^ HIDDEN
    }
}

impl Frame {
    #[inline(always)]
    pub(super) fn read(&self) -> OpenCall {
        let word = self.node.peek();
        let (node, detail) = (word as u32, (word >> 32) as u32);
        let jumper = (node & JUMPED != 0).then(|| self.jumper.peek());
        OpenCall { node: node & !JUMPED, detail, raw_sp: self.sp.peek(), jumper }
    }

    #[inline(always)]
    pub(super) fn write(&self, open: OpenCall) {
        self.node.set(u64::from(open.detail) << 32 | u64::from(open.node));
        self.sp.set(open.raw_sp);
        if let Some(jumper) = open.jumper {
            self.note_jump(jumper);
        }
    }

    #[inline(always)]
    pub(super) fn note_jump(&self, jumper: u64) {
        self.jumper.set(jumper);
        self.node.set(self.node.peek() | u64::from(JUMPED));
    }
}

/// What a frame stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// No call is known to be open.
    Base,
    /// An interrupt, or the idle wait. Its value is time that it defers: that of the frame under it, if no event
    /// says otherwise.
    Root(NodeKind),
    /// A function or one of its marks, by place.
    Code(u32),
    /// See [`ELIDED`].
    Elided,
    /// See [`WATCH`]. Its value is the clock at the call.
    Watch,
    /// See [`CONTROL`].
    Control,
    /// Left by a hook that an unannounced interrupt cut in two.
    Garbage,
}

/// The frames of a thread, or of an NMI in the slow path. They are named by depth, and the base is 0.
pub(super) struct Stack<'a> {
    tree: Tree<'a>,
    /// The offsets of the base and of the top frame.
    base: usize,
    top: usize,
}

#[inline(always)]
const fn offset_of_frame(index: usize) -> usize {
    offset_of!(Block, frames) + index * size_of::<Frame>()
}

impl<'a> Stack<'a> {
    /// Readies every frame for the hooks.
    pub(super) fn open_frames(block: &Block) {
        for (index, frame) in block.frames.iter().enumerate() {
            let has_room = |room: Range<usize>| (room.start..room.end - 1).contains(&index);
            frame.write(OpenCall::hidden(NONE, NOWHERE, 0));
            frame.slots.set(if has_room(THREAD_FRAMES) || has_room(NESTED_FRAMES) {
                block.pool.slots.get()
            } else {
                0
            });
        }
    }

    /// Sends every later event to the slow path. Another CPU may do this.
    pub(super) fn close_frames(block: &Block) {
        for frame in &block.frames {
            frame.slots.set(0);
            frame.sp.set(HIDDEN);
        }
    }

    #[inline(always)]
    pub(super) fn empty(tree: Tree<'a>, room: Range<usize>) -> Self {
        let stack = Self { tree, base: offset_of_frame(room.start), top: offset_of_frame(room.start) };
        stack.set(0, OpenCall::hidden(tree.0.block().thread_root.peek(), NOWHERE, 0));
        stack
    }

    /// The stack that `Block::top` points into.
    #[inline(always)]
    pub(super) fn at(tree: Tree<'a>, top: u64) -> Self {
        let [thread, nested] = [offset_of_frame(THREAD_FRAMES.start), offset_of_frame(NESTED_FRAMES.start)];
        let top = usize::from(top as u16);
        invariant!(top >= thread && top < offset_of_frame(NESTED_FRAMES.end), "the top is a frame");
        Self { tree, base: if top >= nested { nested } else { thread }, top: top.max(thread) }
    }

    /// The value for `Block::top`.
    #[inline(always)]
    pub(super) fn top_offset(&self) -> u64 {
        self.top as u64
    }

    #[inline(always)]
    pub(super) fn is_nested(&self) -> bool {
        self.base == offset_of_frame(NESTED_FRAMES.start)
    }

    /// How many frames there may be, the base included.
    #[inline(always)]
    fn room(&self) -> usize {
        if self.is_nested() { NESTED_FRAMES.len() } else { THREAD_FRAMES.len() }
    }

    /// How many frames lie above the base.
    #[inline(always)]
    pub(super) fn depth(&self) -> usize {
        (self.top - self.base) / size_of::<Frame>()
    }

    /// The frames above the base, after making them so many. Their contents stay.
    #[inline(always)]
    pub(super) fn resize(&mut self, depth: usize) -> &'a [Frame] {
        invariant!(depth < self.room(), "the stack has room");
        self.top = self.base + depth * size_of::<Frame>();
        self.tree.0.slice(self.base + size_of::<Frame>(), depth)
    }

    #[inline(always)]
    pub(super) fn frame(&self, depth: usize) -> &'a Frame {
        invariant!(depth <= self.depth(), "only open frames are used");
        self.tree.0.at(self.base + depth * size_of::<Frame>())
    }

    #[inline(always)]
    pub(super) fn top_frame(&self) -> &'a Frame {
        self.tree.0.at(self.top)
    }

    #[inline(always)]
    pub(super) fn get(&self, depth: usize) -> OpenCall {
        self.frame(depth).read()
    }

    #[inline(always)]
    pub(super) fn set(&self, depth: usize, open: OpenCall) {
        self.frame(depth).write(open);
    }

    #[inline(always)]
    pub(super) fn top(&self) -> OpenCall {
        self.top_frame().read()
    }

    #[inline(never)]
    pub(super) fn role(&self, depth: usize) -> Role {
        let word = self.frame(depth).node.peek();
        match word as u32 & !JUMPED {
            _ if depth == 0 => Role::Base,
            id if id >= self.tree.top_root() => {
                let node = self.tree.node(id);
                match node.place.peek() {
                    NOWHERE if node.is(NodeKind::Idle) => Role::Root(NodeKind::Idle),
                    NOWHERE if node.is(NodeKind::Unwrapped) => Role::Root(NodeKind::Unwrapped),
                    // `Top` serves for an interrupt when the pool has no room for its root.
                    NOWHERE if node.is(NodeKind::Interrupt) || node.is(NodeKind::Top) => {
                        Role::Root(NodeKind::Interrupt)
                    }
                    place => Role::Code(place),
                }
            }
            LOST => Role::Code((word >> 32) as u32),
            ELIDED => Role::Elided,
            WATCH => Role::Watch,
            CONTROL => Role::Control,
            _ => Role::Garbage,
        }
    }

    #[inline(always)]
    pub(super) fn top_role(&self) -> Role {
        self.role(self.depth())
    }

    /// The role of the frame under the top one.
    #[inline(always)]
    pub(super) fn role_below(&self) -> Role {
        self.role(self.depth().saturating_sub(1))
    }

    #[inline(never)]
    pub(super) fn push(&mut self, open: OpenCall) {
        if self.depth() + 1 >= self.room() {
            self.squeeze(self.room() * 3 / 4);
        }
        self.top += size_of::<Frame>();
        self.top_frame().write(open);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) {
        invariant!(self.depth() > 0, "the base is never popped");
        self.top = self.base.max(self.top - size_of::<Frame>());
    }

    /// Frames in one recursion differ only in their function, which any event tells, so they can be dropped.
    /// Returns the recursion's head, or `NONE` for a frame that is in none.
    #[inline(always)]
    fn recursion(&self, frame: &Frame) -> u32 {
        let word = frame.node.peek();
        match word as u32 {
            id if id & JUMPED != 0 => NONE,
            id if id > CONTROL => match self.tree.node(id).place.peek() {
                NOWHERE => NONE,
                _ => self.tree.head(id),
            },
            ELIDED => (word >> 32) as u32,
            LOST => LOST,
            _ => NONE,
        }
    }

    /// Leaves at most `most` frames: first by dropping recursive ones, and then the oldest, which is a loss.
    #[cold]
    pub(super) fn squeeze(&mut self, most: usize) {
        let functions = self.tree.0.block().pool.functions.peek();
        let (depth, mut kept, mut lossy) = (self.depth(), 0, false);
        // The recursion of the last frame that was kept, and the last two contents that were dropped from it.
        let (mut head, mut dropped) = (NONE, [u64::MAX; 2]);
        for (frame, next) in self.resize(depth).iter().zip(1..) {
            let (word, may_go) = (frame.node.peek(), next + FRESH_FRAMES <= depth);
            if may_go && (word == dropped[0] || word == dropped[1]) {
                continue;
            }
            let recursion = self.recursion(frame);
            if may_go && recursion == head && head != NONE {
                lossy |= matches!(self.role(next), Role::Code(place) if place >= functions);
                dropped = [word, dropped[0]];
                if self.get(kept).node != ELIDED {
                    kept += 1;
                    self.set(kept, OpenCall::hidden(ELIDED, head, 0));
                }
            } else {
                (kept, head, dropped) = (kept + 1, recursion, [u64::MAX; 2]);
                self.set(kept, frame.read());
            }
        }
        if kept > most {
            let oldest = kept - most + 1;
            let oldest = oldest + usize::from(self.role(oldest) == Role::Elided);
            (oldest..kept + 1).zip(1..).for_each(|(from, to)| self.set(to, self.get(from)));
            (kept, lossy) = (kept + 1 - oldest, true);
        }
        self.tree.0.block().losses.too_deep.add(lossy.into());
        self.resize(kept);
    }
}
