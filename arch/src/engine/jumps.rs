//! Reads the few instructions around a sled that decide what it means.

use super::Kernel;
use super::sleds::read;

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

/// Where the jump at `at` goes, unless a register decides. An epilogue may come first, as in gcc's code.
fn target(kernel: &Kernel, mut at: u64) -> Option<u64> {
    loop {
        at += match code(kernel, at)? {
            [0xe9, _] => return after(kernel, at + 1),
            [0x0f, 0x80..=0x8f] => return after(kernel, at + 2),
            [0xeb | 0x70..=0x7f, offset] => return Some((at + 2).wrapping_add_signed((offset as i8).into())),
            // pop, leave
            [0x58..=0x5f | 0xc9, _] => 1,
            [0x41, 0x58..=0x5f] => 2,
            // add rsp, n
            [0x48, 0x83] if code(kernel, at + 2)? == [0xc4] => 4,
            [0x48, 0x81] if code(kernel, at + 2)? == [0xc4] => 7,
            _ => return None,
        };
    }
}

/// Whether the tail jump at `at` can be expected to reach an entry hook. If not, it must count as a return.
pub(super) fn leads_to_hook(kernel: &Kernel, at: u64) -> bool {
    match target(kernel, at) {
        Some(target) => kernel.arena.places.hooked_function(target).is_some(),
        None => !kernel.is_filtered(),
    }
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
    tests[usize::from(condition >> 1)] != (condition & 1 == 1)
}
