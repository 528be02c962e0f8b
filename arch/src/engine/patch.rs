//! Turns sleds into calls of the hooks, and back.
//!
//! Other CPUs are parked meanwhile. This one runs the very code that it patches, so each sled changes from one valid
//! form to the other in a single store. Either form has an instruction boundary wherever the other's return address
//! points, so a thread may sleep in a hook across any number of changes.

use super::hooks::*;
use super::sleds::{self, Shape, Sled, read};
use super::{Kernel, Mode, cpu, jumps};
use core::arch::asm;
use core::ops::Range;

const CALL: u8 = 0xe8;
const RET: u8 = 0xc3;
/// A segment prefix, which 64-bit code ignores. Six make a call as long as the sled, so no nop follows it.
const PADDING: u8 = 0x2e;

/// Patches every sled for `mode`, or back to its idle form.
///
/// # Safety
///
/// Interrupts are off, and no other CPU runs code with sleds.
pub(super) unsafe fn patch_sleds(kernel: &Kernel, mode: Option<Mode>) {
    let _writable = cpu::Writable::begin();
    for sled in sleds::all() {
        // SAFETY: `init` checked the sled, and the caller keeps others away.
        unsafe {
            match mode.and_then(|mode| hook_for(kernel, sled, mode)) {
                Some(hook) => write_call(sled, hook),
                None if sled.is_idle() => {}
                None => write(sled.at, sled.shape.idle_code()),
            }
        }
    }
}

fn hook_for(kernel: &Kernel, sled: Sled, mode: Mode) -> Option<u64> {
    let places = &kernel.arena.places;
    let event = match sled.event {
        Event::Enter | Event::Leave | Event::Switch | Event::Idle | Event::Wake => sled.event,
        _ if kernel.is_filtered() && places.function_at(sled.at).is_some_and(|at| places.is_skipped(at)) => {
            return None;
        }
        Event::Call => places.hooked_function(sled.function).map(|_| Event::Call)?,
        _ if mode == Mode::Counting => return None,
        Event::Jump if sled.shape == Shape::Jump && jumps::condition(kernel, sled.end()).is_some() => Event::Branch,
        Event::Jump if jumps::leads_to_hook(kernel, sled.end()) => Event::Jump,
        Event::Jump if sled.compiled && sled.shape == Shape::Nop => Event::EarlyReturn,
        Event::Jump => Event::Return,
        other => other,
    };
    let hook = match (event, mode) {
        _ if !sled.compiled => return Some(event.door()),
        (Event::Call, Mode::Counting) => guprof_counting_hook,
        (Event::Call, Mode::Timing) => guprof_entry_hook,
        (Event::Call, Mode::Tracing) => guprof_tracing_entry_hook,
        (Event::Return, Mode::Timing) => guprof_return_hook,
        (Event::Return, Mode::Tracing) => guprof_tracing_return_hook,
        (Event::Jump, Mode::Timing | Mode::Tracing) => guprof_jump_hook,
        _ => return Some(event.door()),
    };
    Some(address(hook))
}

unsafe fn write_call(sled: Sled, hook: u64) {
    let end = if sled.shape == Shape::Jump { sled.end() } else { sled.at + 5 };
    let [a, b, c, d] = (hook.wrapping_sub(end) as u32).to_le_bytes();
    // SAFETY: the caller's promise. An idle jump sled skips the bytes that are written first.
    unsafe {
        match sled.shape {
            Shape::Jump => {
                write(sled.at + 3, &[PADDING, PADDING, PADDING, CALL, a, b, c, d]);
                write(sled.at, &[PADDING; 3]);
            }
            Shape::Return => write(sled.at, &[CALL, a, b, c, d, RET]),
            Shape::Nop => write(sled.at, &[CALL, a, b, c, d]),
        }
    }
}

/// Makes the hooks fit the kernel: its per-CPU word, and no `cli` outside ring 0.
///
/// # Safety
///
/// No hook is running.
pub(super) unsafe fn adapt_hooks(gs_offset: Option<i32>) {
    let _writable = cpu::Writable::begin();
    // SAFETY: each write replaces one whole instruction with another as long.
    unsafe {
        if let Some([a, b, c, d]) = gs_offset.map(i32::to_le_bytes) {
            for step in steps().iter().filter(|step| step.loads_word()) {
                write(step.address(), &[0x65, 0x48, 0x8b, 0x0c, 0x25]);
                write(step.address() + 5, &[a, b, c, d]);
            }
        }
        if !cpu::is_privileged() {
            write(address(guprof_gate_cli), &[0x90]);
        }
    }
}

/// Makes the jump with this `displacement` lead past the entry sled that it led to, for good.
///
/// # Safety
///
/// There is such a jump, and no other CPU runs.
pub(super) unsafe fn skip_entry_sled(displacement: Range<u64>) {
    let _writable = cpu::Writable::begin();
    // SAFETY: the caller's promise. The jump still goes backwards, and less far, so its displacement fits.
    unsafe {
        let shorter = u32::from_le_bytes(read(displacement.start)).wrapping_add(Shape::Jump.bytes() as u32);
        write(displacement.start, &shorter.to_le_bytes()[..(displacement.end - displacement.start) as usize]);
    }
}

/// Changes up to 8 bytes of code with one store.
unsafe fn write(at: u64, bytes: &[u8]) {
    // SAFETY: the caller's promise covers the bytes. Those after them are code too, and are stored unchanged.
    unsafe {
        let mut word: [u8; 8] = read(at);
        word[..bytes.len()].copy_from_slice(bytes);
        asm!("mov [{}], {}", in(reg) at, in(reg) u64::from_le_bytes(word), options(nostack, preserves_flags));
    }
}
