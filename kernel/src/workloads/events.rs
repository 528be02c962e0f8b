//! Each event that a kernel announces, with nothing else to do, so that the profiler's cost for it stands alone.

use super::{Outcome, check, repeat};
use crate::trap::SPURIOUS;
use core::arch::{asm, naked_asm};
use core::hint::black_box;
use guprof_x86::{Thread, idle, mark, switch};

/// With the shell's own calls, ten are open.
pub fn run_events(rounds: u64) -> Outcome {
    check(nest(2, rounds)?, rounds * 8)
}

#[inline(never)]
fn nest(depth: u64, rounds: u64) -> Outcome {
    if depth == 0 { repeat(rounds, |_| Ok(each_event())) } else { black_box(nest(depth - 1, rounds)) }
}

/// A mark, an idle wait, an interrupt, a switch, and a tail jump through a pointer to code with sleds and without.
#[inline(never)]
pub fn each_event() -> u64 {
    static THREAD: Thread = Thread::new();
    mark!("announcing");
    idle!(());
    // SAFETY: the handler of this vector does nothing, and interrupts are as they were afterwards.
    unsafe {
        asm!("int {}", const SPURIOUS);
        let flags: u64;
        asm!("pushfq", "pop {}", "cli", out(reg) flags);
        switch!(&THREAD, &THREAD);
        asm!("push {}", "popfq", in(reg) flags);
    }
    through_pointer(black_box(one)) + through_pointer(black_box(seven))
}

#[inline(never)]
extern "C" fn through_pointer(target: extern "C" fn() -> u64) -> u64 {
    target()
}

#[inline(never)]
extern "C" fn one() -> u64 {
    black_box(1)
}

#[unsafe(naked)]
extern "C" fn seven() -> u64 {
    naked_asm!("mov eax, 7", "ret");
}
