//! Work with known answers about waiting: for the clock, and for a lock.

use super::{Outcome, check, work};
use crate::limits::THREAD_STACK_BYTES;
use crate::lock::{InterruptsOff, Lock};
use crate::{boot, thread, time};
use core::hint::spin_loop;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::SeqCst;

pub fn run_nap(ticks: u64) -> Outcome {
    check(thread::spawn("sleeper", THREAD_STACK_BYTES, sleeper, ticks)?.join(), ticks)
}

extern "C" fn sleeper(ticks: u64) -> u64 {
    // The nap starts just after a tick, so that it lasts whole ones.
    time::sleep(1);
    nap(ticks)
}

#[inline(never)]
fn nap(ticks: u64) -> u64 {
    time::sleep(ticks);
    core::hint::black_box(ticks)
}

static CONTENDED: Lock<()> = Lock::new(());
static QUIET: Lock<()> = Lock::new(());

const HOLD_STEPS: u64 = 100;

/// Two threads take turns at `CONTENDED`, and one of them takes `QUIET` as well.
pub fn run_locks(count: u64) -> Outcome {
    let contest =
        Contest { rivals_turns: count / 2, step: AtomicU8::new(AWAY), meets: count > 1 && boot::online() > 1 };
    let rival = thread::spawn("rival", THREAD_STACK_BYTES, rival, &raw const contest as u64)?;
    let first = if contest.meets { contest.hold_against_rival() } else { 0 };
    let contended = first + take_turns(&CONTENDED, count - contest.rivals_turns - first) + rival.join();
    check(contended + take_turns(&QUIET, count), 2 * count)
}

extern "C" fn rival(contest: u64) -> u64 {
    // SAFETY: `run_locks` joins this thread before its contest goes.
    let contest = unsafe { &*(contest as *const Contest) };
    let first = if contest.meets { contest.come_second() } else { 0 };
    first + take_turns(&CONTENDED, contest.rivals_turns - first)
}

#[inline(never)]
fn take_turns(lock: &Lock<()>, turns: u64) -> u64 {
    for _ in 0..turns {
        let _held = lock.lock();
        work(HOLD_STEPS);
    }
    turns
}

// The steps of the handshake.
const AWAY: u8 = 0;
const READY: u8 = 1;
const MET: u8 = 2;
const HELD: u8 = 3;
const FOUND_TAKEN: u8 = 4;

/// The two threads meet with interrupts off, so each has a CPU. Until then both let interrupts in now and again, as a
/// third party may be waiting for every CPU.
struct Contest {
    rivals_turns: u64,
    meets: bool,
    step: AtomicU8,
}

impl Contest {
    fn advance(&self, from: u8, to: u8) -> bool {
        self.step.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }

    fn wait_for(&self, step: u8) {
        while self.step.load(SeqCst) != step {
            spin_loop();
        }
    }

    /// Acquires the lock once, and keeps it until the rival has found it taken.
    #[inline(never)]
    fn hold_against_rival(&self) -> u64 {
        loop {
            while self.step.load(SeqCst) != READY {
                spin_loop();
            }
            let _interrupts = InterruptsOff::new();
            if self.advance(READY, MET) {
                let _held = CONTENDED.lock();
                self.step.store(HELD, SeqCst);
                self.wait_for(FOUND_TAKEN);
                return 1;
            }
        }
    }

    /// Acquires the lock once, after a wait.
    #[inline(never)]
    fn come_second(&self) -> u64 {
        loop {
            let _interrupts = InterruptsOff::new();
            self.step.store(READY, SeqCst);
            (0..100).take_while(|_| self.step.load(SeqCst) == READY).for_each(|_| spin_loop());
            if !self.advance(READY, AWAY) {
                self.wait_for(HELD);
                drop(CONTENDED.lock_or_first(|| self.step.store(FOUND_TAKEN, SeqCst)));
                return 1;
            }
        }
    }
}
