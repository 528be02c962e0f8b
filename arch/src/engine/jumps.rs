//! Reads the few instructions around a sled that decide what it means.

use super::Kernel;
use super::hooks::Event;
use super::sleds::read;
use crate::code::{count_instructions, is_indirect_thunk};

/// Bytes of the kernel's text, or `None` near its ends.
fn code<const N: usize>(kernel: &Kernel, at: u64) -> Option<[u8; N]> {
    let inside = kernel.readable.start <= at && at.checked_add(N as u64)? <= kernel.readable.end;
    // SAFETY: `init`'s caller promised that the text is readable.
    inside.then(|| unsafe { read(at) })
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
    let code = code::<32>(kernel, start).filter(|_| preamble > 0);
    let before = code.as_ref().and_then(|code| code.get(..(pc - start) as usize));
    before.map_or(pc > start, |before| u64::from(count_instructions(before)) > preamble)
}

/// Where the jump at `at` goes, unless a register decides.
fn target(kernel: &Kernel, at: u64) -> Option<u64> {
    let target = match code(kernel, at)? {
        [0xe9, _] => after(kernel, at + 1)?,
        [0x0f, 0x80..=0x8f] => after(kernel, at + 2)?,
        [0xeb | 0x70..=0x7f, offset] => (at + 2).wrapping_add_signed((offset as i8).into()),
        _ => return None,
    };
    code::<32>(kernel, target).is_none_or(|code| !is_indirect_thunk(&code)).then_some(target)
}

/// What the tail jump at `at` is to the recorder: a jump if it reaches an entry hook, and otherwise a return.
/// `None` if that is known only when it has happened.
pub(super) fn meaning(kernel: &Kernel, at: u64) -> Option<Event> {
    let is_hooked = kernel.arena.places.hooked_function(target(kernel, at)?).is_some();
    Some(if is_hooked { Event::Jump } else { Event::Return })
}

/// The condition code of the jump at `at`, if it is a conditional one.
pub(super) fn condition(kernel: &Kernel, at: u64) -> Option<u8> {
    match code(kernel, at)? {
        [opcode @ 0x70..=0x7f, _] | [0x0f, opcode @ 0x80..=0x8f] => Some(opcode & 15),
        _ => None,
    }
}

/// Whether a jump with this condition code is taken.
pub(super) fn is_taken(condition: u8, flags: u64) -> bool {
    let [overflow, carry, zero, sign, parity] = [11, 0, 6, 7, 2].map(|bit| flags >> bit & 1 != 0);
    let tests = [overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow];
    tests[usize::from(condition >> 1 & 7)] != (condition & 1 == 1)
}
