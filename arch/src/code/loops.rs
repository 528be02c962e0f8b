//! Finds the loops that would run a function's entry sled again.
//!
//! If a function has no prologue and begins with a loop, LLVM puts the entry sled inside that loop. Every turn would
//! then count as a call.

use super::instruction::{Flow, decode};
use core::ops::Range;

/// How LLVM's entry and tail sleds begin: a jump over a long nop.
const SLED: [u8; 4] = [0xeb, 0x09, 0x66, 0x0f];
const SLED_BYTES: usize = 11;
/// Bytes 6 to 8 of its return sled, which tell that nop from padding.
const RETURN_SLED: [u8; 3] = [0, 0, 2];
/// Where a jump leads if the loop starts with an `endbr64`.
const BEFORE_ENDBR64: isize = -4;

/// How a function may come to its entry sled again.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WayBack {
    None,
    /// By a jump of its own, whose displacement is at these offsets.
    Jump(Range<usize>),
    /// Through a table, or by a jump that may be another function's. Only a run can tell.
    Unknown,
}

/// Where a `switch` has its targets.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum JumpTable {
    /// As 8-byte addresses, at this address.
    Addresses(i32),
    /// As 4-byte distances from the table, which lies so far from the start of the code.
    Distances(i64),
}

/// The first jump back to the entry sled that `code` starts with, tail calls aside.
///
/// `code` may go on past the function's end, into functions that have no sleds. The function's own code surely goes on
/// as far as its jumps lead, and from there up to the next padding. `may_restart` says whether a table that
/// the code names may lead to the sled.
pub(crate) fn way_back(code: &[u8], may_restart: impl Fn(JumpTable) -> bool) -> WayBack {
    // `push` or `sub rsp`. No prologue is in a loop.
    if let Some([0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..] | [0x48, 0x81 | 0x83, 0xec, ..]) = code.get(SLED_BYTES..) {
        return WayBack::None;
    }
    let (mut next, mut reach, mut tail_call, mut before) = (SLED_BYTES, 0, 0, Flow::Onward);
    let (mut otherwise, mut has_table, mut is_own) = (WayBack::None, false, true);
    while let Some(rest @ [_, ..]) = code.get(next..) {
        let runs_on = matches!(before, Flow::Onward | Flow::Jump { conditional: true, .. });
        if !runs_on && next > reach {
            if before != Flow::Call && !has_table {
                break;
            }
            is_own &= !is_padding(rest);
        }
        let Some((length, flow)) = decode(rest) else { return WayBack::Unknown };
        let at = next;
        (next, before) = (at + length, flow);
        match flow {
            // The rest of a sled never runs.
            _ if rest.starts_with(&SLED) => {
                (next, tail_call, before) = (at + SLED_BYTES, at + SLED_BYTES, Flow::Onward)
            }
            Flow::Return if rest.get(6..9) == Some(&RETURN_SLED) => next = at + SLED_BYTES,
            _ if at == tail_call => {}
            Flow::Jump { width, .. } => match next as isize + displacement(&code[next - width..next]) {
                0 if is_own => return WayBack::Jump(next - width..next),
                0 | BEFORE_ENDBR64 => otherwise = WayBack::Unknown,
                target if is_own && (target as usize) < code.len() => reach = reach.max(target as usize),
                _ => {}
            },
            Flow::IndirectJump if is_own => {
                has_table = true;
                if jump_table(&code[..at], rest).is_none_or(&may_restart) {
                    otherwise = WayBack::Unknown;
                }
            }
            _ => {}
        }
    }
    otherwise
}

/// The table of the indirect jump that starts `rest`, if it is in one of LLVM's two usual forms.
fn jump_table(before: &[u8], rest: &[u8]) -> Option<JumpTable> {
    match (before, rest) {
        // `jmp [table + 8 * rax]`
        (_, &[0xff, 0x24, 0xc5 | 0xcd, a, b, c, d, ..]) => Some(JumpTable::Addresses(i32::from_le_bytes([a, b, c, d]))),
        // `lea rcx, [rip + table]; movsxd rax, [rcx + 4 * rax]; add rax, rcx; jmp rax`, with any registers.
        (&[.., 0x8d, _, a, b, c, d, _, 0x63, _, _, _, 0x01, _], _) => {
            Some(JumpTable::Distances(before.len() as i64 - 7 + i64::from(i32::from_le_bytes([a, b, c, d]))))
        }
        _ => None,
    }
}

/// Whether `code` starts with `int3` or a nop.
fn is_padding(code: &[u8]) -> bool {
    let prefixes = code.iter().take_while(|byte| matches!(byte, 0x66 | 0x2e)).count();
    matches!(code[prefixes..], [0xcc | 0x90, ..] | [0x0f, 0x1f, ..])
}

fn displacement(bytes: &[u8]) -> isize {
    bytes.first_chunk().map_or((bytes[0] as i8).into(), |&long| i32::from_le_bytes(long) as isize)
}

#[cfg(test)]
mod tests {
    use super::JumpTable;
    use super::WayBack::{self, Jump, Unknown};

    const SLED: &[u8] = &[0xeb, 0x09, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 2, 0, 0];
    const RET: &[u8] = &[0xc3, 0x2e, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 2, 0, 0];
    const TABLE: &[u8] = &[0xff, 0xe0];

    /// In a function that has these parts after its entry sled.
    fn found(parts: &[&[u8]]) -> WayBack {
        super::way_back(&[SLED, &parts.concat()].concat(), |_| false)
    }

    fn back(by: u8) -> u8 {
        by.wrapping_neg()
    }

    #[test]
    fn short_and_long_jumps_are_found() {
        assert_eq!(found(&[&[0x75, back(13)]]), Jump(12..13));
        assert_eq!(found(&[&[0x75, back(2)], &[0xe9, back(18), 0xff, 0xff, 0xff]]), Jump(14..18));
    }

    #[test]
    fn a_jump_past_a_return_is_found_if_a_branch_or_a_table_leads_there() {
        assert_eq!(found(&[&[0x74, 11], RET, &[0xeb, back(26)]]), Jump(25..26));
        assert_eq!(found(&[TABLE, RET, &[0xeb, back(26)]]), Jump(25..26));
    }

    #[test]
    fn tail_calls_operands_and_the_next_function_are_left_alone() {
        assert_eq!(found(&[SLED, &[0xeb, back(24)]]), WayBack::None);
        assert_eq!(found(&[SLED, TABLE]), WayBack::None);
        assert_eq!(found(&[&[0x48, 0x8b, 0x75, back(15)], RET]), WayBack::None);
        assert_eq!(found(&[RET, &[0xeb, back(24)]]), WayBack::None);
    }

    #[test]
    fn a_table_or_a_jump_that_may_be_the_next_functions_is_left_to_the_run() {
        assert_eq!(found(&[TABLE, RET]), Unknown);
        assert_eq!(found(&[TABLE, &[0xcc, 0xcc], &[0xeb, back(17)]]), Unknown);
        assert_eq!(found(&[&[0xe8, 0, 1, 0, 0], &[0x66, 0x90], &[0xeb, back(20)]]), Unknown);
    }

    #[test]
    fn a_table_in_a_usual_form_is_asked_about() {
        let fixed = [SLED, &[0xff, 0x24, 0xc5, 0, 0x20, 0, 0]].concat();
        let moved = [SLED, &[0x48, 0x8d, 0x0d, 0, 1, 0, 0, 0x48, 0x63, 0x04, 0x81, 0x48, 0x01, 0xc8], TABLE].concat();
        for (code, table) in [(fixed, JumpTable::Addresses(0x2000)), (moved, JumpTable::Distances(18 + 0x100))] {
            assert_eq!(super::way_back(&code, |asked| asked == table), Unknown);
            assert_eq!(super::way_back(&code, |_| false), WayBack::None);
        }
    }

    #[test]
    fn a_function_with_a_prologue_has_no_way_back() {
        assert_eq!(found(&[&[0x53], TABLE, &[0xeb, back(16)]]), WayBack::None);
    }
}
