//! Looks closer at where an interrupt came, in the two cases that the open calls cannot tell.
//!
//! A stub that runs with interrupts on, as behind a trap gate, can be interrupted before its first sled or after its
//! last. The time since the last event is then that of whatever took the stub's own trap, and often user mode's.
//! And an interrupt may end a halt that nobody announced.

use super::hooks::{self, Event, guprof_gate_cli, guprof_precise_gate_cli};
use super::sleds::read;
use super::snapshot::{SLED_BYTES, SYSCALL, Stub};
use super::{Kernel, jumps};
use crate::code::{StubStep, stub_step};

const HLT: u8 = 0xf4;
/// How far from its sleds a stub is looked for.
pub(super) const STUB_BYTES: u64 = 256;
const MOST_STEPS: usize = 96;
/// What a door and the gate have pushed before they turn interrupts off.
const GATE_BYTES: u64 = 40;

/// False if neither function below would find anything at `pc`. This is quick, as each interrupt of the kernel asks.
#[inline(always)]
pub(super) fn needs_a_look(kernel: &Kernel, pc: u64) -> bool {
    let is_in_gate = (Event::Call.door(false)..hooks::code().end).contains(&pc);
    // The page before may be gone.
    if is_in_gate || kernel.stubs.contains(&pc) || pc % 4096 == 0 {
        return true;
    }
    // The vectors that share a stub push their numbers and jump there, from anywhere.
    // SAFETY: the kernel was running on that page of its text.
    kernel.readable.contains(&pc) && matches!(unsafe { read(pc - 1) }, [HLT, _] | [_, 0x68 | 0x6a | 0xe9 | 0xeb])
}

/// Whether the byte before `pc` reads as `hlt`. The host finds out whether it is one.
#[inline(always)]
pub(super) fn follows_halt(kernel: &Kernel, pc: u64) -> bool {
    jumps::text(kernel, pc.wrapping_sub(1)).first() == Some(&HLT)
}

/// If the code at `pc` is on its way to a stub's first sled or to an `iretq`, whether that trap is user mode's.
///
/// # Safety
///
/// The kernel was interrupted there, with this stack pointer.
#[inline(never)]
pub(super) unsafe fn is_users_trap(kernel: &Kernel, mut pc: u64, interrupted_sp: u64) -> Option<bool> {
    let mut sp = interrupted_sp;
    // SAFETY: each word is one that the code ahead is about to pop, or its slow path to read.
    let word = |at: u64| (at >= interrupted_sp).then(|| u64::from_le_bytes(unsafe { read(at) }));
    for _ in 0..MOST_STEPS {
        if pc == hooks::address(guprof_gate_cli) || pc == hooks::address(guprof_precise_gate_cli) {
            (pc, sp) = (word(sp + GATE_BYTES)? - SLED_BYTES, sp + GATE_BYTES + 8);
        }
        let (step, bytes, popped) = stub_step(jumps::text(kernel, pc))?;
        match step {
            StubStep::Onward => (pc, sp) = (pc + u64::from(bytes), sp.wrapping_add_signed(popped.into())),
            StubStep::Jump => pc = jumps::target(kernel, pc)?,
            StubStep::Return if hooks::code().contains(&pc) => (pc, sp) = (word(sp)?, sp + 8),
            StubStep::Return => return None,
            StubStep::Call => {
                let callee = jumps::callee_before(kernel, pc + SLED_BYTES)?;
                if callee != Event::Enter.door(kernel.arena.is_precise()) {
                    return None;
                }
                // SAFETY: such a sled is followed by its stub's numbers.
                let stub = unsafe { ((pc + SLED_BYTES) as *const Stub).read() };
                return Some(stub.vector == SYSCALL || word(sp + 8 * u64::from(stub.words) + 8)? & 3 == 3);
            }
            StubStep::InterruptReturn => return Some(word(sp + 8)? & 3 == 3),
        }
    }
    None
}
