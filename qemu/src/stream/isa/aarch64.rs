//! AArch64.

use super::{Access, Flow, Instruction, Mask, field, relative};

const FP: u32 = 29;
const LR: u32 = 30;
const SP: u32 = 31;
const NOP: u32 = 0xd503_201f;
const WFI: u32 = 0xd503_207f;
/// The bit for IRQs in the operand of `daifset` and `daifclr`.
const IRQ: u32 = 1 << 9;

pub(super) fn decode(pc: u64, bits: u32) -> Instruction {
    let is = |mask: u32, pattern: u32| bits & mask == pattern;
    let (rd, rn) = (field(bits, 0, 5), field(bits, 5, 5));
    let target = |low, count| relative(pc, field(bits, low, count) << 2, count + 2);
    let flow = match bits {
        WFI => Flow::Halt,
        _ if is(0xfc00_0000, 0x1400_0000) => Flow::Jump(Some(target(0, 26))),
        _ if is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
        // b.cond, and cbz and cbnz; then tbz and tbnz.
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => Flow::Branch(target(5, 19)),
        _ if is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        // Branches to a register, with or without pointer authentication.
        _ if is(0xfe00_0000, 0xd600_0000) => match field(bits, 21, 3) {
            1 => Flow::Call(None),
            2 if rn >= LR => Flow::Return,
            4 => Flow::TrapReturn,
            _ => Flow::Jump(None),
        },
        _ => Flow::Next,
    };
    let mask = match bits {
        _ if is(0xffff_f0ff | IRQ, 0xd503_40df | IRQ) => Some(Mask::Off),
        _ if is(0xffff_f0ff | IRQ, 0xd503_40ff | IRQ) => Some(Mask::On),
        // msr daif
        _ if is(0xffff_ffe0, 0xd51b_4220) => Some(Mask::Unknown),
        _ => None,
    };
    let authenticates = is(0xffff_0000, 0xdac1_0000);
    let computes = is(0x1c00_0000, 0x1000_0000) || is(0x0e00_0000, 0x0a00_0000) && !authenticates;
    // add and sub, with an immediate or an extended register, are the ones that can write the stack pointer.
    let adds = is(0xbf00_0000, 0x9100_0000) || is(0xbfe0_0000, 0x8b20_0000);
    Instruction {
        flow,
        may_fault: !(computes
            || bits == NOP
            || matches!(flow, Flow::Branch(_) | Flow::Jump(Some(_)) | Flow::Call(Some(_)))),
        access: access(bits),
        mask,
        changes_stack: adds && rd == SP && rn != SP && rn != FP,
        // The second is a load of a literal.
        forges_return: (computes || is(0xff00_0000, 0x5800_0000)) && rd == LR,
        // A read of elr_el1 or esr_el1.
        suggests_handler: is(0xffff_ffe0, 0xd538_4020) || is(0xffff_ffe0, 0xd538_5200),
    }
}

/// Loads and stores of all 64 bits of the link register, alone or in a pair.
fn access(bits: u32) -> Option<Access> {
    let (first, second) = (field(bits, 0, 5), field(bits, 10, 5));
    let (offset, height) = match bits >> 23 {
        // Pairs: without a hint, post-indexed, with an offset, pre-indexed.
        0x150..=0x153 if first == LR || second == LR => {
            let offset = if first == LR { 0 } else { 8 };
            (offset, if bits >> 23 & 1 == 0 { field(bits, 15, 6) * 8 } else { 0 } + offset)
        }
        // With a scaled offset.
        0x1f2 if first == LR => (0, field(bits, 10, 12) * 8),
        // Unscaled or indexed, or with a register's offset, but not an atomic.
        0x1f0 if first == LR && (field(bits, 21, 1) == 0 || field(bits, 10, 2) == 2) => (0, 0),
        _ => return None,
    };
    let offset = offset as u8;
    Some(match field(bits, 22, 1) {
        0 => Access::Save { offset, height: (field(bits, 5, 5) == SP).then_some(height as u16) },
        _ => Access::Load { offset },
    })
}
