//! A stack's true depth, found by painting, to check the depth that a profile reports.

use crate::lock::InterruptsOff;
use crate::thread;
use core::hint::black_box;

const PAINT: u64 = 0x7a1e_7a1e_7a1e_7a1e;
const LOCALS_BYTES: usize = 200;
pub const MOST_CALLS: u64 = 10_000;

/// The bytes of stack that a new thread uses for a recursion so many calls deep.
pub fn stack_used(calls: u64) -> Result<u64, &'static str> {
    let bytes = crate::limits::THREAD_STACK_BYTES + calls as usize * 4 * LOCALS_BYTES;
    Ok(thread::spawn("climber", bytes, climber, calls)?.join())
}

extern "C" fn climber(calls: u64) -> u64 {
    let _interrupts = InterruptsOff::new();
    let stack = thread::own_stack();
    // The lowest word is the canary.
    let bottom = (stack.start + 8) as *mut u64;
    // SAFETY: this fills the part of the thread's stack that is below `rsp`, and interrupts are off.
    unsafe {
        core::arch::asm!("mov rcx, rsp", "sub rcx, rdi", "shr rcx, 3", "rep stosq",
            inout("rdi") bottom => _, in("rax") PAINT, out("rcx") _);
    }
    climb(calls);
    let mut lowest = bottom;
    // SAFETY: the paint ends within the stack.
    while unsafe { lowest.read_volatile() } == PAINT {
        lowest = lowest.wrapping_add(1);
    }
    (stack.end - lowest.addr()) as u64
}

#[inline(never)]
fn climb(calls: u64) {
    let locals = black_box([0u8; LOCALS_BYTES]);
    if calls > 1 {
        climb(calls - 1);
    }
    black_box(&locals);
}
