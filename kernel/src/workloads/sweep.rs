//! Lands an interrupt, and then an NMI, on every instruction of a short run of calls and of the profiler's hooks.
//!
//! Under `--exact` the 8254 fires a fixed number of instructions after it is set, and each round wastes one more of
//! them. A profile must then show the same calls and times under all three callers.

use super::events::each_event;
use super::{Outcome, check, repeat};
use crate::devices::apic::Message;
use crate::devices::pit;
use crate::trap;
use core::hint::black_box;
use guprof_x86::mark;

/// A step of the 8254 is this many instructions, or a little more.
const STEP: u64 = 838;
const LEAVES: u64 = 16;
/// The profiler has no frames for so many calls.
const DEEP: u64 = 300;

/// A closure might become a function of its own, and stand in the call path.
macro_rules! disturbed {
    ($message:expr, $steps:expr, $wait:expr, $call:expr) => {{
        pit::request($message, $steps);
        waste($wait);
        let result = $call;
        waste(u64::from($steps) * STEP);
        result
    }};
}

pub fn run_sweep(instructions: u64) -> Outcome {
    let steps = instructions.div_ceil(STEP) as u16;
    let waits = u64::from(steps) * STEP;
    repeat(instructions, |round| {
        let wait = waits - round;
        let results = [undisturbed(), with_interrupts(steps, wait), with_nmis(steps, wait)];
        check(results.iter().sum(), 3 * (LEAVES + 2 + 8))
    })
}

/// The same for calls in a recursion that is deeper than the profiler's stack.
pub fn run_deep_sweep(instructions: u64) -> Outcome {
    check(swept_recursion(DEEP + 2 * instructions, instructions), DEEP + 2 * instructions)
}

/// It sweeps on the way back, once in each call whose frame the profiler has given up.
#[inline(never)]
fn swept_recursion(depth: u64, instructions: u64) -> u64 {
    if depth == 0 {
        return 0;
    }
    let sum = black_box(swept_recursion(depth - 1, instructions)) + 1;
    let Some(round) = depth.checked_sub(DEEP + 1) else { return sum };
    let message = if round % 2 == 0 { Message::Interrupt(trap::WAKE_UP) } else { Message::Nmi };
    let steps = instructions.div_ceil(STEP) as u16;
    sum + black_box(disturbed!(message, steps, u64::from(steps) * STEP - round / 2, swept_recursion(black_box(0), 0)))
}

#[inline(never)]
fn undisturbed() -> u64 {
    black_box(swept())
}

#[inline(never)]
fn with_interrupts(steps: u16, wait: u64) -> u64 {
    disturbed!(Message::Interrupt(trap::WAKE_UP), steps, wait, swept())
}

#[inline(never)]
fn with_nmis(steps: u16, wait: u64) -> u64 {
    disturbed!(Message::Nmi, steps, wait, swept())
}

#[inline(always)]
fn waste(instructions: u64) {
    // SAFETY: this changes one register.
    unsafe { core::arch::asm!("2: loop 2b", inout("rcx") instructions => _, options(nomem, nostack)) };
}

/// Tail calls, each event for the slow path, and enough call sites that some share a slot of a well-filled hash table.
#[inline(never)]
fn swept() -> u64 {
    let four = |leaf: fn() -> u64| leaf() + leaf() + leaf() + leaf();
    let first = swept_jumper() + swept_jumper() + each_event();
    mark!("rest");
    first + four(swept_leaf) + four(swept_leaf) + four(swept_leaf) + four(swept_leaf)
}

#[inline(never)]
fn swept_jumper() -> u64 {
    swept_leaf()
}

#[inline(never)]
fn swept_leaf() -> u64 {
    let mut one = 1;
    // SAFETY: this is no instruction at all. It keeps the compiler from merging the calls.
    unsafe { core::arch::asm!("/* {} */", inout(reg) one, options(nostack)) };
    one
}
