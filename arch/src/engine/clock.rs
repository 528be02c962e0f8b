//! The clocks: the TSC, whose rate is measured here, channel 2 of the 8254, and the kernel's own counter.

use super::{cpu, initialised_kernel};
use crate::port::{inb, outb};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use guprof::control::Rules;
use guprof::record::layout::Block;

const HZ_8254: u64 = Rules::HZ_8254;

const COUNTER: u16 = 0x42;
const COMMAND: u16 = 0x43;
/// Bit 0 is channel 2's gate, and bit 1 connects it to the speaker.
const SYSTEM_CONTROL: u16 = 0x61;
/// Channel 2, low byte then high byte, mode 2, binary.
const FREE_RUNNING: u8 = 0b1011_0100;
const LATCH: u8 = 0b1000_0000;
const WRAP: u64 = 1 << 16;

#[inline(always)]
pub(super) fn tsc() -> u64 {
    // SAFETY: every x86-64 CPU has it.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// The 8254's count, which falls. Only for ring 0, after [`program`].
#[inline]
fn count() -> u16 {
    // SAFETY: the kernel leaves this channel alone while the profiler reads it.
    unsafe {
        outb(COMMAND, LATCH);
        u16::from_le_bytes([inb(COUNTER), inb(COUNTER)])
    }
}

/// The count and the TSC just as the count changes, or `None` if it never does.
#[inline(never)]
fn edge() -> Option<(u16, u64)> {
    let first = count();
    (0..20_000).map(|_| count()).find(|&next| next != first).map(|next| (next, tsc()))
}

/// Makes channel 2 count, and says whether it does.
///
/// # Safety
///
/// Nothing else uses channel 2.
unsafe fn program() -> bool {
    if !cpu::is_privileged() {
        return false;
    }
    // SAFETY: the caller's promise, and this is ring 0.
    unsafe {
        outb(SYSTEM_CONTROL, inb(SYSTEM_CONTROL) & 0b1100 | 1);
        outb(COMMAND, FREE_RUNNING);
        outb(COUNTER, 0);
        outb(COUNTER, 0);
    }
    edge().is_some()
}

/// Makes the 8254 ready to be the clock. False if there is none.
///
/// # Safety
///
/// Nothing else uses channel 2, and no recording reads it.
pub(super) unsafe fn start_8254(tsc_hz: u64) -> bool {
    TSC_PER_WRAP.store((tsc_hz.saturating_mul(WRAP) / HZ_8254).max(1), Relaxed);
    // SAFETY: the caller's promise.
    tsc_hz != 0 && unsafe { program() }
}

/// Times the TSC by the 8254, in 25 ms. `None` if there is no 8254.
///
/// # Safety
///
/// Nothing else uses channel 2.
#[inline(never)]
pub(super) unsafe fn measure_tsc() -> Option<u64> {
    const TRIAL_TICKS: u16 = (HZ_8254 / 200) as u16;
    // SAFETY: the caller's promise.
    unsafe { program() }.then_some(())?;
    let mut rates = [0; 5];
    for _ in 0..rates.len() {
        let (first, began) = edge()?;
        while first.wrapping_sub(count()) < TRIAL_TICKS {
            // Port accesses are slow to emulate, so most of the wait is spent without any.
            (0..2000).for_each(|turn| _ = core::hint::black_box(turn));
        }
        let (last, ended) = edge()?;
        let mut rate = ended.wrapping_sub(began).saturating_mul(HZ_8254) / u64::from(first.wrapping_sub(last)).max(1);
        rates.iter_mut().for_each(|place| (*place, rate) = (rate.max(*place), rate.min(*place)));
    }
    // The median outvotes a trial in which the host or the firmware took the CPU away.
    Some((rates[2] + 500_000) / 1_000_000 * 1_000_000)
}

// The 8254 serves one CPU, and only its slow path comes here.
static TSC_PER_WRAP: AtomicU64 = AtomicU64::new(1);
static TICKS: AtomicU64 = AtomicU64::new(0);
static TSC_THEN: AtomicU64 = AtomicU64::new(0);
/// The TSC's ticks between the last two readings.
pub(super) static WAITED: AtomicU64 = AtomicU64::new(0);

/// A short time by the TSC, in the 8254's unit.
#[inline(always)]
pub(super) fn to_8254(time: u64) -> u64 {
    time.wrapping_mul(WRAP) / TSC_PER_WRAP.load(Relaxed).max(1)
}

/// The 8254 as a 64-bit clock. It wraps every 55 ms, perhaps many times between events, so the TSC tells how often.
#[inline(always)]
fn ticks() -> u64 {
    let per_wrap = TSC_PER_WRAP.load(Relaxed);
    let (count, now) = loop {
        let (before, count, after) = (tsc(), count(), tsc());
        if after.wrapping_sub(before) <= per_wrap / 8 {
            break (count, after);
        }
    };
    let ticks = TICKS.load(Relaxed);
    let stepped = u64::from(count.wrapping_neg().wrapping_sub(ticks as u16));
    let waited = (now.wrapping_sub(TSC_THEN.load(Relaxed)) as i64).max(0) as u64;
    let wraps = (waited + per_wrap / 2).saturating_sub(stepped * per_wrap / WRAP) / per_wrap;
    TSC_THEN.store(now, Relaxed);
    WAITED.store(waited, Relaxed);
    TICKS.store(ticks + stepped + wraps * WRAP, Relaxed);
    ticks + stepped + wraps * WRAP
}

/// Spends up to 256 instructions, as if at random. An event takes about one tick of the 8254, so a run of them could keep
/// step with it, and the ticks would then always fall in the same part of each.
#[inline(always)]
pub(super) fn dither() {
    let turns = (tsc().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57) + 1;
    // SAFETY: it only counts down.
    unsafe { core::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) turns => _, options(nomem, nostack)) };
}

/// Reads the 8254 or the kernel's counter, whichever is the clock, on the CPU whose block this is.
#[inline(never)]
pub(super) fn read_slow_clock(block: &Block) -> u64 {
    // SAFETY: there is a block.
    let kernel = unsafe { initialised_kernel() };
    match kernel.counter.filter(|_| kernel.arena.is_on_counter()) {
        Some(counter) => block.slow_clock.advance((counter.read)(), counter.mask),
        None => block.slow_clock.advance(ticks(), u64::MAX),
    }
}
