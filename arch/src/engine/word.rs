//! The one word that each CPU has for the profiler, and the two events that go with changing it.
//!
//! | Value | Meaning |
//! |---|---|
//! | 0 | not attached |
//! | (number + 1) << 32 | not recording; with bit 63, parked at a rendezvous |
//! | low half not zero | the address of the CPU's block |
//!
//! A hook looks at the low half only, so a thread that is still in one after a halt can do no harm.

use super::hooks::{Event, guprof_word};
use super::{calibrate, kernel};
use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;
use guprof::record::Cpu;
use guprof::record::layout::Block;

const PARKED: u64 = 1 << 63;

fn gs_offset() -> Option<i64> {
    Some(kernel()?.cpus?.gs_offset.into())
}

fn get() -> u64 {
    let Some(offset) = gs_offset() else { return guprof_word.load(Relaxed) };
    let word;
    // SAFETY: the kernel lent this word on every CPU.
    unsafe { asm!("mov {}, gs:[{}]", out(reg) word, in(reg) offset, options(nostack, preserves_flags, readonly)) };
    word
}

#[inline(never)]
fn set(word: u64) {
    let Some(offset) = gs_offset() else { return guprof_word.store(word, Relaxed) };
    // SAFETY: the kernel lent this word on every CPU.
    unsafe { asm!("mov gs:[{}], {}", in(reg) offset, in(reg) word, options(nostack, preserves_flags)) };
}

/// The calling CPU's part of the memory, if it is attached. Interrupts are off.
pub(super) fn this_cpu() -> Option<Cpu<'static>> {
    let word = get();
    let number = match word as u32 {
        0 => ((word & !PARKED) >> 32).checked_sub(1)?,
        // SAFETY: only `start` stores such a word.
        _ => unsafe { &*(word as *const Block) }.number.get().into(),
    };
    kernel()?.arena.cpu(number as usize)
}

/// Marks the calling CPU as attached and not recording.
#[inline(never)]
pub(super) fn rest(cpu: Cpu, parked: bool) {
    set((u64::from(cpu.block.number.get()) + 1) << 32 | if parked { PARKED } else { 0 });
}

/// Has the calling CPU measure its hooks now, so that its start will be quick. It does not record.
pub(super) fn prepare(cpu: Cpu) {
    set(cpu.address());
    calibrate::once(&cpu);
    rest(cpu, false);
}

/// Makes the calling CPU record.
#[inline(always)]
pub(super) fn start(cpu: Cpu) {
    set(cpu.address());
    calibrate::once(&cpu);
    Event::Start.announce();
}

/// Makes the calling CPU stop, if it records.
#[inline(always)]
pub(super) fn stop(cpu: Cpu) {
    // The slow path is still at work if an NMI or a fault in it came here, and then the CPU must be cut off.
    let was_recording = cpu.is_recording();
    Event::Stop.announce();
    if was_recording && !cpu.is_recording() {
        calibrate::again(&cpu);
    }
    rest(cpu, false);
}
