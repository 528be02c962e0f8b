//! Work for the parts of a kernel that trouble a profiler: masked interrupts, threads, user mode, faults and NMIs.

use super::shapes::fib;
use super::{Outcome, check, repeat, work};
use crate::devices::apic::Message;
use crate::devices::pit;
use crate::limits::{THREAD_STACK_BYTES, TICK_HZ};
use crate::lock::{InterruptsOff, Lock};
use crate::paging::{self, Access, DEMAND_PAGE};
use crate::trap::{NMIS, PAGE_FAULTS};
use crate::{thread, time, user};
use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::Ordering::Relaxed;

const MASKED_STEPS: u64 = 1_000_000;

/// A sampling timer can interrupt only between the rounds, so it blames this function for all the work.
pub fn run_masked(rounds: u64) -> Outcome {
    repeat(rounds, |_| {
        let _interrupts = InterruptsOff::new();
        check(masked_work(), MASKED_STEPS)
    })
}

#[inline(never)]
fn masked_work() -> u64 {
    work(MASKED_STEPS)
}

pub fn run_busy_wait(milliseconds: u64) -> Outcome {
    let deadline = time::after(milliseconds * 1000);
    time::spin_until(deadline);
    if time::now() >= deadline { Ok(milliseconds) } else { Err("the clock went backwards") }
}

pub fn run_threads(count: u64) -> Outcome {
    let handles: Vec<_> = (0..count).map(|_| thread::spawn("worker", THREAD_STACK_BYTES, worker, 20)).collect();
    // All are joined, even if some could not start.
    let results: Vec<_> = handles.into_iter().map(|handle| handle.map(thread::Handle::join)).collect();
    check(results.into_iter().sum::<Outcome>()?, count * 6765)
}

extern "C" fn worker(n: u64) -> u64 {
    time::sleep(1);
    black_box(fib(n))
}

/// The last of the task's system calls is its exit.
pub fn run_syscalls(calls: u64) -> Outcome {
    let Some(rounds) = calls.checked_sub(1) else { return Ok(0) };
    check(thread::spawn("task", THREAD_STACK_BYTES, user::run_program, rounds)?.join(), rounds * (user::STEPS + 1))
}

pub fn run_faults(count: u64) -> Outcome {
    /// Also keeps the thread on the CPU that has forgotten the mapping.
    static PAGE: Lock<()> = Lock::new(());
    repeat(count, |_| {
        let (_page, before) = (PAGE.lock(), PAGE_FAULTS.load(Relaxed));
        paging::map(DEMAND_PAGE, 0, Access::empty());
        check(touch_page(), 0)?;
        check(PAGE_FAULTS.load(Relaxed) - before, 1)
    })
}

/// Dirties the page, and returns what it held.
#[inline(never)]
fn touch_page() -> u64 {
    let mut word = u64::MAX;
    // SAFETY: the fault's handler maps the page, and the caller has it locked.
    unsafe { core::arch::asm!("xchg [{}], {}", in(reg) DEMAND_PAGE, inout(reg) word, options(nostack)) };
    word
}

/// Under `--exact`, each round's NMI lands one instruction earlier in `fib` and its hooks than the last round's.
pub fn run_nmis(count: u64) -> Outcome {
    /// 1,676 ns, and so that many instructions.
    const DELAY: u16 = 2;
    const SWEEP: u64 = 1000;
    repeat(count, |round| {
        let (before, mut result) = (NMIS.load(Relaxed), None);
        while result.is_none() || NMIS.load(Relaxed) == before {
            let lost_by = time::ticks() + TICK_HZ;
            pit::request(Message::Nmi, DELAY);
            // SAFETY: this changes one register.
            unsafe { core::arch::asm!("2: loop 2b", inout("rcx") round % SWEEP + 1 => _, options(nomem, nostack)) };
            result = result.or_else(|| Some(fib(black_box(12))));
            while NMIS.load(Relaxed) == before && time::ticks() < lost_by {}
        }
        check(result.unwrap_or(0), 144)
    })
}
