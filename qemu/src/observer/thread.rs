//! A thread's open calls and traps.
//!
//! A frame is known by where its return address is stored. A return that loads it from anywhere else is not this
//! frame's, and that is all that tells the observer of a change of threads.

use super::blocks::Shape;
use super::spots::{NOWHERE, SpotId};
use super::tree::{NO_NODE, NodeId, TOP};
use crate::stream::isa::Flow;

/// The largest frame that is believed.
const FAR: u32 = 1 << 20;
/// Addresses this close are taken to be on one stack, even where the stack may have changed.
pub(super) const NEAR: u32 = 2048;

/// An open call, a trap's handler, or the function that a thread started in. An address of 0 stands for none.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// Where its return address is stored, until it is loaded again.
    pub(super) slot: u64,
    /// Where it last stored another: that of its own callee on x86, or else a second copy of the link register.
    pub(super) scratch: u64,
    /// Where a return address was loaded from that is neither.
    pub(super) stray: u64,
    /// The spot that made the call, if it is one.
    pub(super) caller: SpotId,
    /// The node that it was opened with, and the last that a trace shows it to have jumped to.
    pub(super) first: NodeId,
    pub(super) latest: NodeId,
    /// The low bits of the last known stack pointer, and of the top of that stack.
    pub(super) sp: u32,
    pub(super) base: u32,
    /// How far the stack pointer can be from `sp` and still be on that stack.
    pub(super) reach: u32,
}

impl Frame {
    const BASE: Self = Self {
        slot: 0,
        scratch: 0,
        stray: 0,
        caller: NOWHERE,
        first: NO_NODE,
        latest: NO_NODE,
        sp: 0,
        base: 0,
        reach: 0,
    };

    /// A frame above this one.
    #[inline(always)]
    pub(super) fn above(&self, caller: SpotId, node: NodeId) -> Self {
        Self { slot: 0, scratch: 0, stray: 0, caller, first: node, latest: node, ..*self }
    }

    /// Notes where an x86 call stored this frame's return address. Returns how many bytes of stack are in use.
    #[inline(always)]
    pub(super) fn push(&mut self, slot: u64, word_bytes: u64) -> u32 {
        self.slot = slot;
        self.sink(slot, slot + word_bytes)
    }

    /// Notes a store of the link register.
    #[inline(always)]
    pub(super) fn save(&mut self, address: u64) {
        *(if self.slot == 0 { &mut self.slot } else { &mut self.scratch }) = address;
    }

    #[inline(always)]
    pub(super) fn load(&mut self, address: u64) {
        if address == self.slot {
            (self.slot, self.stray) = (0, 0);
        } else if address != self.scratch {
            self.stray = address;
        }
    }

    /// Notes the stack pointer, with the stack in use at least up to `top`. Returns how many bytes are in use.
    #[inline(always)]
    pub(super) fn sink(&mut self, sp: u64, top: u64) -> u32 {
        let (sp, top) = (sp as u32, top as u32);
        let is_same_stack = (self.sp.wrapping_sub(sp) as i32).unsigned_abs() <= self.reach;
        if !is_same_stack || (top.wrapping_sub(self.base) as i32) > 0 {
            self.base = top;
        }
        (self.sp, self.reach) = (sp, FAR);
        self.base.wrapping_sub(sp)
    }

    /// Notes that the stack may have been changed for another.
    pub(super) fn doubt_stack(&mut self) {
        self.reach = self.reach.min(NEAR);
    }

    /// How far an address lies below the last known stack pointer.
    pub(super) fn depth_of(&self, address: u64) -> u32 {
        self.sp.wrapping_sub(address as u32)
    }
}

/// What kind of code a CPU runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    /// The kernel, or what it has called.
    Kernel,
    User,
    #[default]
    Firmware,
    /// None yet: the thread took a trap before its first instruction.
    Unborn,
}

/// The end of a block, from which a CPU has yet to go on.
#[derive(Clone, Copy, Default)]
pub(super) struct Exit {
    pub(super) mode: Mode,
    pub(super) spot: SpotId,
    /// The context, or the root for the mode.
    pub(super) node: NodeId,
    pub(super) shape: Shape,
}

/// A trap whose handler has not returned.
#[derive(Clone, Copy)]
pub(super) struct Trap {
    /// The handler's frame.
    pub(super) depth: usize,
    /// What it broke into.
    pub(super) exit: Exit,
    /// Its root, or none if firmware took it.
    pub(super) root: Option<NodeId>,
    /// Whether interrupts were on, if that is known.
    pub(super) were_on: Option<bool>,
    /// Where it seemed to enter, if only its return can prove that it was a trap.
    pub(super) unproven: Option<u32>,
}

impl Trap {
    /// Whether it came in user mode, or on the way there.
    pub(super) fn is_from_outside(&self) -> bool {
        self.exit.mode == Mode::User || self.exit.shape.flow == Flow::TrapReturn
    }
}

/// A call that has pushed its return address, and is on its way through a retpoline in its own function.
pub(super) struct BegunCall {
    /// The caller's frame.
    pub(super) depth: usize,
    pub(super) exit: Exit,
    /// Where the return address lies.
    pub(super) slot: u64,
}

pub(super) struct Thread {
    /// Its number in a trace.
    pub(super) number: u32,
    /// The address of the function that it started in, or 0.
    pub(super) name: u64,
    pub(super) root: NodeId,
    /// Outermost first. There is always one.
    pub(super) frames: Vec<Frame>,
    pub(super) traps: Vec<Trap>,
    /// At most one for each frame.
    pub(super) begun_calls: Vec<BegunCall>,
    /// The recording that has counted it.
    pub(super) counted_in: Option<u64>,
    /// The frame of its outermost call of the trigger's function, and when that began.
    pub(super) timed: Option<(usize, u64)>,
}

impl Thread {
    pub(super) fn new(number: u32) -> Self {
        let (traps, begun_calls) = Default::default();
        Self {
            number,
            name: 0,
            root: TOP,
            frames: vec![Frame::BASE],
            traps,
            begun_calls,
            counted_in: None,
            timed: None,
        }
    }

    /// The place of the innermost frame.
    pub(super) fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    pub(super) fn top(&self) -> &Frame {
        &self.frames[self.depth()]
    }

    pub(super) fn top_mut(&mut self) -> &mut Frame {
        let depth = self.depth();
        &mut self.frames[depth]
    }

    /// The trap that the innermost frame handles.
    pub(super) fn top_trap(&self) -> Option<&Trap> {
        self.traps.last().filter(|trap| trap.depth == self.depth())
    }

    /// Says that its stack starts at this address.
    pub(super) fn start_stack(&mut self, top: u64, reach: u32) {
        let frame = self.top_mut();
        (frame.sp, frame.base, frame.reach) = (top as u32, top as u32, reach);
    }

    /// How far a trap's return is from where this trap's would be, by the address that it loaded from.
    pub(super) fn distance(&self, trap: &Trap, address: u64) -> u64 {
        let handler = &self.frames[trap.depth];
        if address == handler.slot {
            return 0;
        }
        // No callback sees an x86 CPU store its frame. That lies above the handler's calls and below the thread's.
        let frame = &self.frames[trap.depth - 1];
        let below_thread = match (trap.exit.mode, trap.exit.shape.flow) {
            (Mode::Kernel, Flow::Call(_)) => frame.scratch.wrapping_sub(address).min(frame.depth_of(address).into()),
            (Mode::Kernel, _) => frame.depth_of(address).into(),
            _ => u64::MAX,
        };
        address.wrapping_sub(handler.scratch).min(below_thread)
    }

    /// Forgets the outer half of the frames.
    pub(super) fn forget_callers(&mut self) {
        let gone = self.frames.len() / 2;
        self.frames.drain(..gone);
        self.frames[0].caller = NOWHERE;
        self.traps.retain(|trap| trap.depth > gone);
        self.traps.iter_mut().for_each(|trap| trap.depth -= gone);
        self.timed = None;
    }
}
