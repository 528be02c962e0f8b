//! Call graphs whose true profile is known. `black_box` keeps the compiler from reshaping them.

use super::{Outcome, check, repeat, work};
use crate::limits::THREAD_STACK_BYTES;
use crate::thread;
use core::arch::naked_asm;
use core::hint::black_box;
use guprof_x86::{asm_entry, asm_jump, asm_return, mark};

pub fn run_fib(n: u64) -> Outcome {
    check(fib(n), (0..n).fold((0, 1), |(this, next), _| (next, this + next)).0)
}

#[inline(never)]
pub fn fib(n: u64) -> u64 {
    if n < 2 { n } else { black_box(fib(n - 1)) + black_box(fib(n - 2)) }
}

/// Large enough that the few instructions around each loop do not show in the ratios.
const ABC_UNIT: u64 = 10_000;

pub fn run_abc(rounds: u64) -> Outcome {
    repeat(rounds, |_| check(a(), 610 * ABC_UNIT))
}

#[inline(never)]
fn a() -> u64 {
    b() + work((610 - 530) * ABC_UNIT)
}

#[inline(never)]
fn b() -> u64 {
    c() + work((530 - 26) * ABC_UNIT)
}

#[inline(never)]
fn c() -> u64 {
    work(26 * ABC_UNIT)
}

const SKEW_UNIT: u64 = 1000;

pub fn run_skew(calls: u64) -> Outcome {
    check(cheap_caller(calls)? + costly_caller(calls)?, calls * 100 * SKEW_UNIT)
}

#[inline(never)]
fn cheap_caller(calls: u64) -> Outcome {
    repeat(calls, |_| Ok(shared_callee(SKEW_UNIT)))
}

#[inline(never)]
fn costly_caller(calls: u64) -> Outcome {
    repeat(calls, |_| Ok(shared_callee(99 * SKEW_UNIT)))
}

#[inline(never)]
fn shared_callee(steps: u64) -> u64 {
    work(steps)
}

pub fn run_marks(rounds: u64) -> Outcome {
    check(repeat(rounds, |round| Ok(marked(round % 4 == 3)))?, rounds * 11_100 + rounds / 4 * 2000)
}

#[inline(never)]
fn marked(rare: bool) -> u64 {
    mark!("small");
    let mut count = work(100);
    mark!("medium");
    count += work(1000);
    if rare {
        mark!("rare");
        count += work(2000);
    }
    mark!("large");
    count + work(10_000)
}

pub fn run_counted(calls: u64) -> Outcome {
    repeat(calls, |_| check(counted(), 110))
}

/// Sums 1 to 10, and has the sum doubled: 33 instructions.
#[unsafe(naked)]
extern "C" fn counted() -> u64 {
    naked_asm!(
        asm_entry!(),
        "xor eax, eax",    // 1
        "mov ecx, 10",     // 1
        "2: add eax, ecx", // 10
        "dec ecx",         // 10
        "jnz 2b",          // 10
        asm_jump!("{}"),   // 1
        sym counted_tail,
    );
}

/// Doubles `eax`: 2 instructions.
#[unsafe(naked)]
extern "C" fn counted_tail() -> u64 {
    naked_asm!(asm_entry!(), "add eax, eax", asm_return!());
}

pub fn run_brief(calls: u64) -> Outcome {
    repeat(calls, |_| check(blink(), 10))
}

#[inline(never)]
fn blink() -> u64 {
    work(10)
}

const QUICK_STEPS: u64 = 100;
const SLOW_STEPS: u64 = 1_000_000;

/// The slow request is seven tenths of the way through.
pub fn run_outlier(requests: u64) -> Outcome {
    let steps = repeat(requests, |number| Ok(handle_request(number == requests * 7 / 10)))?;
    check(steps, requests * QUICK_STEPS + requests.min(1) * SLOW_STEPS)
}

#[inline(never)]
fn handle_request(slow: bool) -> u64 {
    (if slow { slow_path() } else { 0 }) + work(QUICK_STEPS)
}

#[inline(never)]
fn slow_path() -> u64 {
    work(SLOW_STEPS)
}

pub fn run_deep(depth: u64) -> Outcome {
    /// Enough for an unoptimised build.
    const FRAME_BYTES: usize = 128;
    check(thread::spawn("diver", THREAD_STACK_BYTES + depth as usize * FRAME_BYTES, dive, depth)?.join(), 2 * depth)
}

extern "C" fn dive(depth: u64) -> u64 {
    if depth == 0 { 0 } else { descend(depth) + ping(depth) }
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    if depth == 1 { 1 } else { black_box(descend(depth - 1)) + 1 }
}

#[inline(never)]
fn ping(depth: u64) -> u64 {
    if depth == 1 { 1 } else { black_box(pong(depth - 1)) + 1 }
}

#[inline(never)]
fn pong(depth: u64) -> u64 {
    if depth == 1 { 1 } else { black_box(ping(depth - 1)) + 1 }
}

/// Under `--clock counter`, two callers of one function have 24 and 1,000 bytes a round.
pub fn run_bytes(rounds: u64) -> Outcome {
    repeat(rounds, |_| check(small_buyer() + large_buyer(), 1024))
}

#[inline(never)]
fn small_buyer() -> u64 {
    black_box(buffer_of(24))
}

#[inline(never)]
fn large_buyer() -> u64 {
    black_box(buffer_of(1000))
}

#[inline(never)]
fn buffer_of(bytes: usize) -> u64 {
    black_box(alloc::vec::Vec::<u8>::with_capacity(bytes)).capacity() as u64
}
