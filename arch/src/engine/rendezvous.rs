//! Holds every other CPU in a loop that has no sleds, while one changes code or data that they all use.
//!
//! This is the protocol that the Intel and AMD manuals give for cross-modifying code: the others wait for a flag,
//! and run a serialising instruction before any changed code. Each stops recording as it arrives.

use super::park::park;
use super::{Kernel, word};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};
use guprof::record::Cpu;

pub(super) const MAX_CPUS: usize = 4096;

/// While this is set, a CPU that has come must wait.
pub(super) static HOLDING: AtomicBool = AtomicBool::new(false);
/// A bit for each CPU that has come and not yet left.
pub(super) static ANSWERED: [AtomicU32; MAX_CPUS / 32] = [const { AtomicU32::new(0) }; MAX_CPUS / 32];
/// A bit for each CPU that was attached, and that nobody waits for now.
static OFFLINE: [AtomicU32; MAX_CPUS / 32] = [const { AtomicU32::new(0) }; MAX_CPUS / 32];
/// Whether a CPU that leaves, or is attached, begins to record.
static RECORD: AtomicBool = AtomicBool::new(false);

fn bit<'a>(set: &'a [AtomicU32; MAX_CPUS / 32], cpu: Cpu) -> (&'a AtomicU32, u32) {
    let number = cpu.block.number.get() as usize % MAX_CPUS;
    (&set[number / 32], 1 << (number % 32))
}

fn has_answered(cpu: Cpu) -> bool {
    let (word, mask) = bit(&ANSWERED, cpu);
    word.load(SeqCst) & mask != 0
}

/// Whether this CPU must come to a rendezvous.
pub(super) fn is_online(cpu: Cpu) -> bool {
    let (word, mask) = bit(&OFFLINE, cpu);
    cpu.block.attached.get() != 0 && word.load(SeqCst) & mask == 0
}

#[inline(never)]
pub(super) fn set_offline(cpu: Option<Cpu>, offline: bool) {
    match cpu.map(|cpu| bit(&OFFLINE, cpu)) {
        Some((word, mask)) if offline => _ = word.fetch_or(mask, SeqCst),
        Some((word, mask)) => _ = word.fetch_and(!mask, SeqCst),
        None => {}
    }
}

/// What the other CPUs do, with interrupts off.
pub(crate) fn rendezvous() {
    let Some(cpu) = word::this_cpu().filter(|&cpu| HOLDING.load(SeqCst) && is_online(cpu)) else { return };
    word::stop(cpu);
    word::rest(cpu, true);
    park();
    word::rest(cpu, false);
    join(cpu);
    let (word, mask) = bit(&ANSWERED, cpu);
    word.fetch_and(!mask, SeqCst);
}

/// Makes the calling CPU record if the others do.
#[inline(always)]
pub(super) fn join(cpu: Cpu) {
    if RECORD.load(SeqCst) {
        word::start(cpu);
    }
}

fn others<'a>(kernel: &'a Kernel, me: Option<Cpu>) -> impl Iterator<Item = Cpu<'a>> {
    let me = me.map(|cpu| cpu.address());
    kernel.arena.cpus().filter(move |&cpu| is_online(cpu) && Some(cpu.address()) != me)
}

/// Waits until `pending` holds for no other CPU. On a time-out, returns one for which it does.
fn wait(kernel: &Kernel, me: Option<Cpu>, patience_ms: u64, pending: fn(Cpu) -> bool) -> Result<(), usize> {
    let began = kernel.milliseconds();
    while let Some(late) = others(kernel, me).find(|&cpu| pending(cpu)) {
        if kernel.milliseconds().wrapping_sub(began) > patience_ms {
            return Err(late.block.number.get() as usize);
        }
        core::hint::spin_loop();
    }
    Ok(())
}

/// Calls the other CPUs, and waits for them. Fails with the number of one that did not come.
/// [`release`] must follow either way.
pub(super) fn gather(kernel: &Kernel, me: Option<Cpu>, patience_ms: u64) -> Result<(), usize> {
    let Some(cpus) = kernel.cpus.filter(|_| others(kernel, me).next().is_some()) else { return Ok(()) };
    // In this order, a CPU whose bit is seen afterwards is sure to see the flag, even one late for the last round.
    HOLDING.store(true, SeqCst);
    ANSWERED.iter().for_each(|word| word.store(0, SeqCst));
    (cpus.kick)();
    wait(kernel, me, patience_ms, |cpu| !has_answered(cpu))
}

/// Lets the other CPUs go, recording or not, and waits until they have gone.
pub(super) fn release(kernel: &Kernel, me: Option<Cpu>, record: bool, patience_ms: u64) {
    RECORD.store(record, SeqCst);
    HOLDING.store(false, SeqCst);
    // One that is slow to go does no harm: the next rendezvous waits for it to come again.
    let _ = wait(kernel, me, patience_ms, has_answered);
}
