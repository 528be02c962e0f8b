//! The reference kernel: a small multiprocessor kernel with a shell, and one user of guprof's public API.
//!
//! `profiler.rs` sets guprof up. Its other traces are the macros in `trap/stubs.rs`, `thread.rs` and `lock.rs`, three handlers in
//! `trap/mod.rs`, the `kgmon` command in `shell/mod.rs` and the dump in `panic.rs`.

#![no_std]
#![no_main]

extern crate alloc;

mod boot;
mod cpu;
mod devices;
mod heap;
mod limits;
mod lock;
mod paging;
mod panic;
mod profiler;
mod shell;
mod thread;
mod time;
mod trap;
mod user;
mod workloads;

use devices::{apic, ioapic, serial};

/// Where the first CPU arrives from `boot/entry.s`, with interrupts off and what its boot loader passed.
extern "C" fn main(magic: u32, information: u32) -> ! {
    cpu::init();
    trap::init();
    serial::init();
    let mut machine = boot::discover(magic, information);
    profiler::init(machine.cpus().len(), &mut machine.free_memory);
    heap::init(machine.free_memory.clone());
    paging::init();
    user::init();
    ioapic::init(&machine);
    apic::init();
    time::calibrate();
    boot::start_other_cpus(machine.cpus());
    shell::start(machine.cpus().len());
    thread::schedule()
}

/// Where every other CPU arrives.
extern "C" fn join() -> ! {
    cpu::init();
    trap::init();
    apic::init();
    profiler::attach_cpu();
    boot::report_online();
    thread::schedule()
}
