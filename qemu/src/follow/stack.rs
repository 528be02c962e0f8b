//! A thread's open calls and traps.

use super::NEAR;
use crate::code::{BlockId, Blocks, NO_BLOCK, Shape, Target, is_foreign};
use crate::isa::Flow;

/// What the counting side keeps with each part of a stack. No rule looks at it.
pub(crate) trait Notes: Clone {
    type Frame: Copy;
    type Place: Copy;
    type Trap: Copy;
    type Stack: Clone;
}

/// The end of a block, from which a CPU has yet to go on.
#[derive(Clone)]
pub(crate) struct Exit<N: Notes> {
    pub shape: Shape,
    pub bias: u64,
    /// Its block, or `NO_BLOCK` for code in no file that runs on no path, as user mode and firmware do.
    pub block: BlockId,
    pub place: N::Place,
}

impl<N: Notes> Copy for Exit<N> {}

impl<N: Notes> Exit<N> {
    pub fn is_on_path(&self) -> bool {
        self.block != NO_BLOCK
    }

    /// Whether an address that this code holds is the target's, or that of the same code under another bias.
    pub fn means(&self, address: u64, target: &Target, blocks: &Blocks) -> bool {
        // In a 32-bit mode, addresses wrap.
        address.wrapping_add(self.bias) as u32 == target.run_time_pc() as u32
            && self.shape.privilege == target.shape.privilege
            || !is_foreign(self.shape.function) && blocks.is_at(self.shape.function, address, target)
    }

    /// Whether the target tries again an instruction that did not finish.
    pub fn is_retried_by(&self, target: &Target, blocks: &Blocks) -> bool {
        self.shape.last_may_fault && self.means(self.shape.last, target, blocks)
    }

    /// Whether the target can come next with no trap. `None` if that depends on a register.
    pub fn leads_to(&self, target: &Target, blocks: &Blocks) -> Option<bool> {
        let means = |address| self.means(address, target, blocks);
        Some(
            match self.shape.flow {
                Flow::Jump(None) | Flow::Call(None) | Flow::Return | Flow::TrapReturn => return None,
                Flow::Next | Flow::Halt | Flow::Gate(_) | Flow::Repeat => means(self.shape.end),
                Flow::Branch(taken) => means(taken) || means(self.shape.end),
                Flow::Jump(Some(address)) | Flow::Call(Some(address)) => means(address),
            } || self.is_retried_by(target, blocks),
        )
    }
}

/// An open call, a trap's handler, or the function that a thread started in.
#[derive(Clone)]
pub(crate) struct Frame<N: Notes> {
    /// The stack pointer once it has returned.
    pub sp: i64,
    /// The block that made the call, if it is one.
    pub call: BlockId,
    pub note: N::Frame,
}

impl<N: Notes> Copy for Frame<N> {}

/// Where a frame set the stack pointer to another stack's.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    pub depth: usize,
    /// The stack pointer before.
    pub sp: i64,
    /// The offset of the block that did it.
    pub at: u64,
    /// No call has been made since.
    pub is_recent: bool,
    /// The stack pointer after, unless the thread had been on that stack before.
    pub to: Option<i64>,
}

/// What the innermost frames are in the middle of. A trap puts it aside.
#[derive(Clone)]
pub(crate) struct Pending<N: Notes> {
    pub departure: Option<Departure>,
    /// A call that is on its way through a retpoline in its own function, and the stack pointer after it.
    pub hop: Option<(Exit<N>, i64)>,
    /// The thread or the handler has made no call yet.
    pub is_fresh: bool,
    /// The stack pointer that the last block left, whatever the CPU has done since.
    pub left: Option<i64>,
}

impl<N: Notes> Copy for Pending<N> {}

impl<N: Notes> Pending<N> {
    pub const FRESH: Self = Self { departure: None, hop: None, is_fresh: true, left: None };
}

/// What a trap broke into.
#[derive(Clone)]
pub(crate) struct Trap<N: Notes> {
    /// The handler's frame.
    pub depth: usize,
    pub exit: Exit<N>,
    /// The stack pointer there, and the run-time address at which it was to go on.
    pub sp: Option<i64>,
    pub from: Option<u64>,
    pub space: u64,
    pub pending: Pending<N>,
    pub is_synchronous: bool,
    /// The CPU itself has stored registers on the stack that it broke into.
    pub is_stacked: bool,
    /// The handler has returned, into a routine that runs in its place.
    pub is_signal: bool,
    pub note: N::Trap,
}

impl<N: Notes> Copy for Trap<N> {}

#[derive(Clone)]
pub(crate) struct Stack<N: Notes> {
    /// Outermost first. There is always one.
    pub frames: Vec<Frame<N>>,
    pub traps: Vec<Trap<N>>,
    /// How its last block ended. While one runs, this may be an earlier one's.
    pub exit: Exit<N>,
    pub pending: Pending<N>,
    /// The stack pointer with which its thread started.
    pub base: i64,
    pub note: N::Stack,
}

impl<N: Notes> Stack<N> {
    /// The place of the innermost frame.
    pub fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    pub fn top(&self) -> &Frame<N> {
        &self.frames[self.depth()]
    }

    pub fn top_mut(&mut self) -> &mut Frame<N> {
        let depth = self.depth();
        &mut self.frames[depth]
    }

    /// The trap that the innermost frame handles.
    pub fn top_trap(&self) -> Option<&Trap<N>> {
        self.traps.last().filter(|trap| trap.depth == self.depth())
    }

    /// Where the innermost frame has left its stack, if it has.
    pub fn departure(&self) -> Option<Departure> {
        self.pending.departure.filter(|departure| departure.depth == self.depth())
    }

    /// The stack pointer that it has set since its last call, if that is on a stack which is new to it.
    pub fn way_out(&self) -> Option<i64> {
        self.departure().filter(|departure| departure.is_recent)?.to
    }

    /// Whether the next call or jump through a register may mean more than it did before.
    pub fn is_wary(&self) -> bool {
        self.pending.is_fresh || self.pending.departure.is_some_and(|departure| departure.is_recent)
    }

    /// The stack pointer by which a step is known, where the CPU has since changed stacks on its way to the target.
    pub fn before_crossing(&self, target: &Target) -> Option<i64> {
        match self.exit.shape.flow {
            Flow::TrapReturn => {
                // A trap that came after the change has the new one.
                let trap = self.traps.last().filter(|trap| trap.from == Some(target.run_time_pc()))?;
                trap.sp.filter(|_| trap.sp == trap.pending.left)
            }
            _ => self.pending.left,
        }
    }

    /// Notes that the last block has set the stack pointer from elsewhere.
    pub fn switch(&mut self, before: i64, after: i64, is_own: bool) {
        let top = self.top();
        let frees_frame = top.call != NO_BLOCK && before < after && top.sp.wrapping_sub(after) as u64 <= NEAR / 2;
        match self.departure() {
            // Any register may serve as the frame pointer.
            None if frees_frame => {}
            Some(earlier) if earlier.sp.abs_diff(after) <= NEAR / 2 && before.abs_diff(after) > NEAR / 2 => {
                self.pending.departure = None
            }
            Some(earlier) if earlier.is_recent => {}
            _ if before.abs_diff(after) <= NEAR / 2 => {}
            _ => {
                let (depth, at) = (self.depth(), self.exit.shape.pc);
                // A kernel may keep a thread's first frame above where that starts.
                let to = Some(after).filter(|_| !is_own && after.wrapping_sub(self.base) as u64 > 4 * NEAR);
                self.pending.departure = Some(Departure { depth, sp: before, at, is_recent: true, to });
            }
        }
    }

    /// Notes that the innermost frame makes a call.
    pub fn note_call(&mut self) {
        self.pending.is_fresh = false;
        let own = self.pending.departure.filter(|departure| departure.depth <= self.depth());
        self.pending.departure = own.map(|departure| Departure { is_recent: false, ..departure });
    }

    /// Drops the frames under this one.
    pub fn forget_callers(&mut self, depth: usize) {
        self.frames.drain(..depth);
        self.frames[0].call = NO_BLOCK;
        self.traps.retain(|trap| trap.depth > depth);
        self.traps.iter_mut().for_each(|trap| trap.depth -= depth);
        let pendings = self.traps.iter_mut().map(|trap| &mut trap.pending).chain([&mut self.pending]);
        for pending in pendings {
            pending.departure =
                pending.departure.and_then(|it| Some(Departure { depth: it.depth.checked_sub(depth)?, ..it }));
        }
    }
}
