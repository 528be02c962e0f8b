//! Finds the exception with which a kernel's death began.
//!
//! Kernels take exceptions and live, and QEMU's log does not tell when a handler returns. So an exception counts only
//! if the CPU could not deliver it, or if the frame that the CPU pushed for it is still on the stack.

use guprof_qemu::{Trap, Traps};
use std::collections::HashMap;

/// How much stack a handler may have used when it faults, panics or hangs.
const HANDLER_BYTES: u64 = 8 << 10;

/// The trap that led to the CPU's state. `sp` is its stack pointer, and `word` reads its memory.
pub fn first(traps: &Traps, mut sp: u64, mut word: impl FnMut(u64) -> Option<u64>) -> Option<Trap> {
    let log = &traps.latest;
    let mut exceptions = HashMap::<_, Vec<usize>>::new();
    for (at, trap) in log.iter().enumerate().filter(|(_, trap)| trap.is_exception) {
        exceptions.entry((trap.pc, trap.cs, trap.sp)).or_default().push(at);
    }
    let mut found = log.iter().rposition(|trap| trap.is_exception && trap.sp == sp).filter(|_| traps.triple_faulted);
    loop {
        while let Some(at) = found.filter(|&at| at > 0 && log[at].arose_in_delivering(&log[at - 1])) {
            found = Some(at - 1);
        }
        let before = found.unwrap_or(log.len());
        // A frame is rip, cs, rflags, rsp and ss, and ends on a multiple of 16.
        let frames = (0..HANDLER_BYTES).step_by(16).map(|above| (sp & !15).wrapping_add(above + 8));
        let outer = frames.into_iter().find_map(|frame| {
            let [pc, cs, sp] = [0, 8, 24].map(|offset| word(frame.wrapping_add(offset)));
            let taken = exceptions.get(&(pc?, cs? & 0xffff, sp?))?;
            taken[..taken.partition_point(|&at| at < before)].last().copied()
        });
        let Some(outer) = outer else { return found.map(|at| log[at]) };
        (found, sp) = (Some(outer), log[outer].sp);
    }
}

/// Such as `a page fault (vector 14, error code 0x2) on address 0x8`.
pub fn describe(trap: &Trap) -> String {
    let name = match trap.vector {
        vector if !trap.is_exception => return format!("interrupt {vector}, whose handler could not be entered,"),
        0 => "a divide error",
        1 => "a debug exception",
        5 => "an exceeded bound",
        6 => "an invalid opcode",
        7 => "a use of the FPU while it was off",
        8 => "a double fault",
        10 => "an invalid TSS",
        11 => "a segment that is not present",
        12 => "a stack-segment fault",
        13 => "a general protection fault",
        14 => "a page fault",
        16 | 19 => "a floating-point exception",
        17 => "an alignment check",
        18 => "a machine check",
        _ => "an exception",
    };
    let code = matches!(trap.vector, 10..=14).then(|| format!(", error code {:#x}", trap.error_code));
    let address = trap.address.map(|address| format!(" on address {address:#x}"));
    format!("{name} (vector {}{}){}", trap.vector, code.unwrap_or_default(), address.unwrap_or_default())
}
