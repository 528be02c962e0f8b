//! Turns sleds into calls of the hooks, and back.
//!
//! Other CPUs are parked meanwhile, but this one may take an NMI. So a sled's *tail* is written while its *head* keeps
//! it from running, and the head changes in a single store. Either form has an instruction boundary wherever the
//! other's return address points, so a thread may sleep in a hook across any number of changes.
//!
//! A kernel may have put something else where a sled was. Nothing is written there, nor to any byte outside a sled.

use super::hooks::*;
use super::sleds::{self, Shape, Sled};
use super::{Kernel, Mode, cpu, jumps};
use core::arch::asm;
use core::ops::Range;

const CALL: u8 = 0xe8;
const RET: u8 = 0xc3;
const SHORT_JUMP: u8 = 0xeb;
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
        let Some(is_call) = recognise(sled) else { continue };
        // SAFETY: the bytes are the sled's, and the caller keeps others away.
        unsafe {
            if is_call {
                write_idle(sled);
            }
            if let Some(hook) = mode.and_then(|mode| hook_for(kernel, sled, mode)) {
                write_call(sled, hook);
            }
        }
    }
}

/// Whether the sled calls a hook, or `None` unless all its bytes are as the compiler or this file left them.
fn recognise(sled: Sled) -> Option<bool> {
    let bytes = sled.bytes();
    let leads_to_hook = |offset, end: u64| code().contains(&end.wrapping_add_signed(i32::from_le_bytes(offset).into()));
    let (tail_calls, head_calls) = match (sled.shape, bytes) {
        (Shape::Jump, &[x, y, PADDING, PADDING, PADDING, PADDING, CALL, a, b, c, d]) => {
            (leads_to_hook([a, b, c, d], sled.end()), [x, y] == [PADDING; 2])
        }
        (Shape::Return, &[x, a, b, c, d, RET, ..]) | (Shape::Nop, &[x, a, b, c, d]) => {
            (leads_to_hook([a, b, c, d], sled.at + 5), x == CALL)
        }
        _ => (false, false),
    };
    if tail_calls && head_calls {
        return Some(true);
    }
    let tail = bytes.get(sled.shape.idle_code().len()..).filter(|_| sled.shape.is_idle(bytes))?;
    (tail_calls || is_nops(tail)).then_some(false)
}

/// Whether `code` is empty or long nops, as LLVM fills a sled with. They differ with the CPU that it compiles for.
fn is_nops(code: &[u8]) -> bool {
    let is_part = |byte: &u8| matches!(byte, 0 | 2 | 8 | 0x0f | 0x1f | 0x2e | 0x40 | 0x44 | 0x66 | 0x80 | 0x84 | 0x90);
    code.is_empty() || (code.iter().all(is_part) && code.windows(2).any(|pair| matches!(pair, [0x0f, 0x1f])))
}

fn hook_for(kernel: &Kernel, sled: Sled, mode: Mode) -> Option<u64> {
    let places = &kernel.arena.places;
    let function = places.function_at(sled.at);
    // Only its exits tell a call of such a function from a turn of its loop.
    let is_followed = mode == Mode::Counting && function.is_some_and(|function| places.restarts(function));
    let event = match sled.event {
        Event::Enter | Event::Leave | Event::Switch | Event::Idle | Event::Wake => sled.event,
        Event::Ready => Some(sled.event).filter(|_| mode != Mode::Counting)?,
        event if event.is_of_a_span() => kernel.arena.has_spans().then_some(event)?,
        _ if function.is_some_and(|function| places.is_skipped(function)) => return None,
        Event::Call => places.hooked_function(sled.function).map(|_| Event::Call)?,
        _ if mode == Mode::Counting && !(is_followed && sled.event != Event::Mark) => return None,
        Event::Jump => jumps::meaning(kernel, sled.end()),
        other => other,
    };
    let precise = kernel.arena.is_precise();
    let [entry_hook, return_hook] = timing_hooks(mode == Mode::Tracing, precise);
    Some(match (event, mode) {
        _ if !sled.compiled || mode == Mode::SlowClock || is_followed => event.door(precise),
        (Event::Call, Mode::Counting) => address(guprof_counting_hook),
        (Event::Call, _) => entry_hook,
        (Event::Return, _) => return_hook,
        (Event::Jump, _) => address(guprof_jump_hook),
        _ => event.door(precise),
    })
}

/// The sled is idle.
unsafe fn write_call(sled: Sled, hook: u64) {
    let end = if sled.shape == Shape::Jump { sled.end() } else { sled.at + 5 };
    let [a, b, c, d] = (hook.wrapping_sub(end) as u32).to_le_bytes();
    // SAFETY: the caller's promise.
    unsafe {
        match sled.shape {
            Shape::Jump => replace(sled.at, &[PADDING, PADDING, PADDING, PADDING, PADDING, PADDING, CALL, a, b, c, d]),
            Shape::Nop => replace(sled.at, &[CALL, a, b, c, d]),
            Shape::Return => {
                write(sled.at + 1, &[a, b, c, d, RET]);
                write(sled.at, &[CALL]);
            }
        }
    }
}

unsafe fn write_idle(sled: Sled) {
    // SAFETY: the caller's promise.
    unsafe {
        match *sled.shape.idle_code() {
            [byte] => write(sled.at, &[byte]),
            [first, second] => write_head(sled.at, [first, second]),
            ref code => replace(sled.at, code),
        }
    }
}

/// Replaces one instruction with another as long. Meanwhile a jump leads over it.
unsafe fn replace(at: u64, code: &[u8]) {
    let Some((&head, tail)) = code.split_first_chunk() else { return };
    // SAFETY: the caller's promise.
    unsafe {
        write_head(at, [SHORT_JUMP, tail.len() as u8]);
        write(at + 2, tail);
        write_head(at, head);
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
            write(address(guprof_precise_gate_cli), &[0x90]);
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
    let (at, less) = (displacement.start, Shape::Jump.bytes());
    // SAFETY: the caller's promise. The jump still goes backwards, and less far, so its displacement fits.
    unsafe {
        match displacement.end - at {
            1 => asm!("add [{}], {}", in(reg) at, in(reg_byte) less as u8, options(nostack)),
            _ => asm!("add [{}], {:e}", in(reg) at, in(reg) less, options(nostack)),
        }
    }
}

/// Changes two bytes of code with one store.
unsafe fn write_head(at: u64, head: [u8; 2]) {
    // SAFETY: the caller's promise covers the bytes.
    unsafe { asm!("mov [{}], {:x}", in(reg) at, in(reg) u16::from_le_bytes(head), options(nostack, preserves_flags)) };
}

/// Changes code a byte at a time.
#[inline(never)]
unsafe fn write(at: u64, bytes: &[u8]) {
    for (&byte, at) in bytes.iter().zip(at..) {
        // SAFETY: the caller's promise covers the bytes.
        unsafe { asm!("mov [{}], {}", in(reg) at, in(reg_byte) byte, options(nostack, preserves_flags)) };
    }
}
