//! Getting every CPU into Rust.

mod machine;

pub use machine::{Machine, discover};

use crate::cpu::{CPUS, Cpu};
use crate::devices::apic::{self, Message, Target};
use crate::limits::{CPU_STACK_BYTES, MAX_CPUS};
use crate::time;
use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering};

core::arch::global_asm!(
    include_str!("entry.s"),
    main = sym crate::main,
    join = sym crate::join,
    CPUS = sym CPUS,
    CPU_BYTES = const size_of::<Cpu>(),
    INDEX = const offset_of!(Cpu, index),
    MAX_CPUS = const MAX_CPUS,
    STACK_BYTES = const CPU_STACK_BYTES,
    EFER = const x86::msr::IA32_EFER,
    GS_BASE = const x86::msr::IA32_GS_BASE,
    options(att_syntax),
);

unsafe extern "C" {
    static trampoline: u8;
    static trampoline_end: u8;
}

/// The page at which the other CPUs start.
const TRAMPOLINE_PAGE: u8 = 8;
const PATIENCE_MICROSECONDS: u64 = 60_000_000;

static ONLINE: AtomicUsize = AtomicUsize::new(1);

/// Wakes the CPUs with these APIC ids, and waits until all have called [`report_online`].
pub fn start_other_cpus(apic_ids: &[u8]) {
    if apic_ids.len() == 1 {
        return;
    }
    let (start, end) = (&raw const trampoline, &raw const trampoline_end);
    // SAFETY: the page is conventional memory, and the boot loader's information has been read.
    unsafe { start.copy_to((usize::from(TRAMPOLINE_PAGE) << 12) as *mut u8, end.addr() - start.addr()) };

    let startup = Message::Startup(TRAMPOLINE_PAGE);
    for (message, microseconds) in [(Message::Init, 10_000), (startup, 200), (startup, 200)] {
        apic_ids.iter().filter(|&&id| id != apic::id()).for_each(|&id| apic::send(Target::One(id), message));
        time::spin_until(time::after(microseconds));
    }
    let deadline = time::after(PATIENCE_MICROSECONDS);
    while ONLINE.load(Ordering::Acquire) < apic_ids.len() {
        assert!(time::now() < deadline, "only {ONLINE:?} of {} CPUs started", apic_ids.len());
        core::hint::spin_loop();
    }
}

pub fn report_online() {
    ONLINE.fetch_add(1, Ordering::Release);
}

/// How many CPUs run.
pub fn online() -> usize {
    ONLINE.load(Ordering::Acquire)
}
