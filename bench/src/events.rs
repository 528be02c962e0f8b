//! Batches of each event that is not a usual call, with nothing else to do.

use crate::workloads::TURNS;
use guprof_x86::{Thread, idle, interrupt_enter, interrupt_leave, interrupts_off, interrupts_on, mark, switch};
use std::arch::asm;
use std::hint::black_box;

/// One batch of `TURNS` such events.
pub fn named(name: &str) -> Option<fn()> {
    static THREAD: Thread = Thread::new();
    Some(match name {
        "mark" => || (0..TURNS).for_each(|_| mark!("turn")),
        "interrupt" => || (0..TURNS).for_each(|_| system_call()),
        "idle" => || (0..TURNS).for_each(|_| idle!(())),
        // With `time_here`, this closure and the last one, ten calls are open.
        "switch" => || nest(6, || (0..TURNS).for_each(|_| switch!(&THREAD, &THREAD))),
        "deep" => || nest(TURNS, || ()),
        "span" => || (0..TURNS / 2).for_each(|_| (interrupts_off!(), interrupts_on!()).0),
        _ => return None,
    })
}

/// A process takes no interrupt, so this shows a stub's two sleds the frame of one from user mode.
#[inline(always)]
fn system_call() {
    // SAFETY: the stack is put back, and sleds keep every register.
    unsafe {
        asm!(
            "push 0x2b",
            "push rsp",
            "push 0x202",
            "push 0x33",
            "push 0",
            interrupt_enter!(128, 0, 0),
            interrupt_leave!(0),
            "add rsp, 40",
        );
    }
}

#[inline(never)]
fn nest(depth: usize, innermost: fn()) {
    if depth == 0 {
        innermost()
    } else {
        nest(depth - 1, innermost)
    }
    black_box(());
}
