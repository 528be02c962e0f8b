//! Reads the few instructions around a sled that decide what it means.

use super::hooks::Event;
use super::sleds::read;
use super::{Kernel, forgotten};
use crate::code::{Registers, count_instructions, indirect};

/// The kernel's text from `at` on, up to the length of a retpoline. It is empty outside.
#[inline(never)]
pub(super) fn text(kernel: &Kernel, at: u64) -> &[u8] {
    // A thunk may lie after the last sled's page. Then only its own page is sure to be there.
    let end = if kernel.readable.contains(&at) { kernel.readable.end } else { (at | 0xfff).wrapping_add(1) };
    if !(kernel.readable.contains(&at) || kernel.arena.places.text().contains(&at)) || forgotten::contains(at) {
        return &[];
    }
    // SAFETY: `init`'s caller promised that the text is readable, and no sled is patched while this is borrowed.
    unsafe { core::slice::from_raw_parts(at as *const u8, (end - at).min(32) as usize) }
}

fn code<const N: usize>(kernel: &Kernel, at: u64) -> Option<[u8; N]> {
    text(kernel, at).first_chunk().copied()
}

fn after(kernel: &Kernel, offset_at: u64) -> Option<u64> {
    Some((offset_at + 4).wrapping_add_signed(i32::from_le_bytes(code(kernel, offset_at)?).into()))
}

/// The target of the direct call that ends at `pc`, if the bytes look like one.
pub(super) fn callee_before(kernel: &Kernel, pc: u64) -> Option<u64> {
    code(kernel, pc - 5).filter(|opcode| *opcode == [0xe8]).and_then(|_| after(kernel, pc - 4))
}

/// Whether `pc` is past the entry sled, which follows `preamble` instructions from its function's `start`.
pub(super) fn has_passed(kernel: &Kernel, start: u64, preamble: u64, pc: u64) -> bool {
    let before = (preamble > 0).then(|| text(kernel, start).get(..(pc - start) as usize)).flatten();
    before.map_or(pc > start, |before| u64::from(count_instructions(before)) > preamble)
}

/// Where the jump at `at` goes, if its own bytes say.
#[inline(never)]
pub(super) fn target(kernel: &Kernel, at: u64) -> Option<u64> {
    match code(kernel, at)? {
        [0xe9, _] => after(kernel, at + 1),
        [0x0f, 0x80..=0x8f] => after(kernel, at + 2),
        [0xeb | 0x70..=0x7f, offset] => Some((at + 2).wrapping_add_signed((offset as i8).into())),
        _ => None,
    }
}

/// A tail jump is a jump to the recorder if it reaches an entry hook, and otherwise a return.
fn event_for(kernel: &Kernel, target: u64) -> Event {
    if kernel.arena.places.hooked_function(target).is_some() { Event::Jump } else { Event::Return }
}

/// What the tail jump at `at` is to the recorder. It is a `Branch` if flags or registers decide.
pub(super) fn meaning(kernel: &Kernel, at: u64) -> Event {
    let is_retpoline = |&target: &u64| through_register(kernel, target, &[0; 16]).is_some();
    let target = target(kernel, at).filter(|target| condition(kernel, at).is_none() && !is_retpoline(target));
    target.map_or(Event::Branch, |target| event_for(kernel, target))
}

/// The target of the retpoline at `at`, and its length in instructions.
#[inline(never)]
fn through_register(kernel: &Kernel, at: u64, registers: &Registers) -> Option<(u64, i32)> {
    let thunk = indirect(text(kernel, at), at, registers).filter(|thunk| !thunk.in_memory)?;
    Some((thunk.value, thunk.instructions))
}

/// What a `Branch` turns out to be, and how many instructions it takes. `None` if it is not taken.
///
/// Only its target tells a jump that arrives from one to code with no sleds, whose caller then calls again.
///
/// # Safety
///
/// The jump at `at` is about to run, with these registers and flags.
pub(super) unsafe fn decide(kernel: &Kernel, at: u64, registers: &Registers, flags: u64) -> Option<(Event, i32)> {
    if condition(kernel, at).is_some_and(|code| !is_taken(code, flags)) {
        return None;
    }
    let (target, instructions) = match (target(kernel, at), indirect(text(kernel, at), at, registers)) {
        (Some(target), _) => {
            through_register(kernel, target, registers).map_or((target, 1), |(target, more)| (target, more + 1))
        }
        // SAFETY: the jump is about to read the same word.
        (_, Some(jump)) if jump.in_memory => (u64::from_le_bytes(unsafe { read(jump.value) }), jump.instructions),
        (_, Some(jump)) => (jump.value, jump.instructions),
        _ => return Some((Event::Jump, 1)),
    };
    Some((event_for(kernel, target), instructions))
}

/// The condition code of the jump at `at`, if it is a conditional one.
fn condition(kernel: &Kernel, at: u64) -> Option<u8> {
    match code(kernel, at)? {
        [opcode @ 0x70..=0x7f, _] | [0x0f, opcode @ 0x80..=0x8f] => Some(opcode & 15),
        _ => None,
    }
}

/// Whether a jump with this condition code is taken.
fn is_taken(condition: u8, flags: u64) -> bool {
    let [overflow, carry, zero, sign, parity] = [11, 0, 6, 7, 2].map(|bit| flags >> bit & 1 != 0);
    let tests = [overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow];
    tests[usize::from(condition >> 1 & 7)] != (condition & 1 == 1)
}
