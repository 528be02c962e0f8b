//! RISC-V of 32 and 64 bits, with compressed instructions.

use super::{Access, Flow, Instruction, Mask, field, relative};

const ZERO: u32 = 0;
const RA: u32 = 1;
const SP: u32 = 2;
const FP: u32 = 8;

const LOAD: u32 = 0x03;
const OP_IMM: u32 = 0x13;
const AUIPC: u32 = 0x17;
const OP_IMM_32: u32 = 0x1b;
const STORE: u32 = 0x23;
const OP: u32 = 0x33;
const LUI: u32 = 0x37;
const OP_32: u32 = 0x3b;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;
const SYSTEM: u32 = 0x73;

const SRET: u32 = 0x1020_0073;
const MRET: u32 = 0x3020_0073;
const WFI: u32 = 0x1050_0073;
const SSTATUS: u32 = 0x100;
const MSTATUS: u32 = 0x300;
const SSCRATCH: u32 = 0x140;
const MSCRATCH: u32 = 0x340;
const SIE: u32 = 2;
const MIE: u32 = 8;

/// `before` is the instruction before this one in its block, or zero.
pub(super) fn decode(pc: u64, bits: u32, before: u32, is_64: bool) -> Instruction {
    if bits & 3 != 3 {
        return compressed(pc, bits, is_64);
    }
    let (opcode, rd, function) = (field(bits, 0, 7), field(bits, 7, 5), field(bits, 12, 3));
    let (rs1, rs2) = (field(bits, 15, 5), field(bits, 20, 5));
    // A link in another register is for millicode, which is a part of its caller.
    let transfer = |target| if rd == RA { Flow::Call(target) } else { Flow::Jump(target) };
    let flow = match opcode {
        JAL => transfer(Some(relative(pc, gather(bits, &[(21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)]), 21))),
        JALR if field(before, 0, 12) == rs1 << 7 | AUIPC => {
            transfer(Some(relative(relative(pc.wrapping_sub(4), before & !0xfff, 32), bits >> 20, 12)))
        }
        JALR if (rd, rs1) == (ZERO, RA) => Flow::Return,
        JALR => transfer(None),
        BRANCH => Flow::Branch(relative(pc, gather(bits, &[(8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)]), 13)),
        _ if bits == SRET || bits == MRET => Flow::TrapReturn,
        _ if bits == WFI => Flow::Halt,
        _ => Flow::Next,
    };
    let is_whole_register = function == if is_64 { 3 } else { 2 };
    let access = match opcode {
        LOAD if rd == RA && is_whole_register => Some(Access::Load { offset: 0 }),
        STORE if rs2 == RA && is_whole_register => {
            let height = gather(bits, &[(7, 5, 0), (25, 7, 5)]) as u16;
            Some(Access::Save { offset: 0, height: (rs1 == SP && height < 0x800).then_some(height) })
        }
        _ => None,
    };
    let computes = matches!(opcode, OP_IMM | OP_IMM_32 | OP | OP_32 | LUI | AUIPC);
    let from_stack = matches!(opcode, OP_IMM | OP) && matches!(rs1, SP | FP);
    Instruction {
        flow,
        may_fault: !(computes || opcode == BRANCH || opcode == JAL),
        access,
        mask: if opcode == SYSTEM { mask(bits >> 20, function, rs1) } else { None },
        changes_stack: rd == SP && (computes && !from_stack || opcode == LOAD || opcode == SYSTEM),
        forges_return: rd == RA && (computes || opcode == SYSTEM),
        suggests_handler: opcode == SYSTEM && function == 1 && rd != ZERO && matches!(bits >> 20, SSCRATCH | MSCRATCH),
    }
}

/// `source` is a register, or an immediate for the functions from 5 up.
fn mask(csr: u32, function: u32, source: u32) -> Option<Mask> {
    let enable = match csr {
        SSTATUS => SIE,
        MSTATUS => MIE,
        _ => return None,
    };
    match (function, source & enable != 0) {
        (2 | 3, _) if source == ZERO => None,
        (1, _) if source == ZERO => Some(Mask::Off),
        (1..=3, _) => Some(Mask::Unknown),
        (5 | 6, true) => Some(Mask::On),
        (5, false) | (7, true) => Some(Mask::Off),
        _ => None,
    }
}

fn compressed(pc: u64, bits: u32, is_64: bool) -> Instruction {
    let (quadrant, function) = (bits & 3, field(bits, 13, 3));
    let (rd, rs2, bit_12) = (field(bits, 7, 5), field(bits, 2, 5), field(bits, 12, 1));
    let jump = [(3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6), (6, 1, 7), (9, 2, 8), (8, 1, 10), (12, 1, 11)];
    let branch = [(3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8)];
    let flow = match (quadrant, function) {
        (1, 1) if !is_64 => Flow::Call(Some(relative(pc, gather(bits, &jump), 12))),
        (1, 5) => Flow::Jump(Some(relative(pc, gather(bits, &jump), 12))),
        (1, 6 | 7) => Flow::Branch(relative(pc, gather(bits, &branch), 9)),
        (2, 4) if rs2 == ZERO && rd != ZERO => match (bit_12, rd) {
            (0, RA) => Flow::Return,
            (0, _) => Flow::Jump(None),
            _ => Flow::Call(None),
        },
        _ => Flow::Next,
    };
    let (load, store, height) = if is_64 { (3, 7, [(10, 3, 3), (7, 3, 6)]) } else { (2, 6, [(9, 4, 2), (7, 2, 6)]) };
    let loads = (quadrant, function) == (2, load);
    let access = if loads && rd == RA {
        Some(Access::Load { offset: 0 })
    } else if (quadrant, function, rs2) == (2, store, RA) {
        Some(Access::Save { offset: 0, height: Some(gather(bits, &height) as u16) })
    } else {
        None
    };
    let moves = (quadrant, function, bit_12) == (2, 4, 0) && rs2 != ZERO;
    let is_ebreak = bits == 0x9002;
    Instruction {
        flow,
        may_fault: is_ebreak || !matches!((quadrant, function), (1, _) | (_, 0) | (2, 4)) || bits == 0,
        access,
        mask: None,
        changes_stack: rd == SP && (loads || moves && rs2 != FP),
        forges_return: rd == RA && (moves || (quadrant, function) == (1, 0)),
        suggests_handler: false,
    }
}

/// Puts an immediate together from fields: where each lies, its width, and where it goes.
fn gather(bits: u32, fields: &[(u32, u32, u32)]) -> u32 {
    fields.iter().map(|&(low, count, to)| field(bits, low, count) << to).sum()
}
