//! x86, in any mode: an instruction's length tells a REX prefix from `inc`, and how wide an offset is.

use super::{Access, Flow, Instruction, Mask, relative};

const LOCK: u8 = 0xf0;
const REPNE: u8 = 0xf2;
const REP: u8 = 0xf3;
const REX_R: u8 = 4;
const REX_B: u8 = 1;
const SP: u8 = 4;
const BP: u8 = 5;

pub(super) fn decode(pc: u64, bytes: &[u8]) -> Instruction {
    let is_prefix =
        |&&byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | LOCK | REPNE | REP);
    let (prefixes, code) =
        bytes.split_at(bytes.iter().take(bytes.len().saturating_sub(1)).take_while(is_prefix).count());
    let rex = prefixes.last().copied().filter(|byte| byte >> 4 == 4).unwrap_or(0);
    let end = pc.wrapping_add(bytes.len() as u64);
    let target = |offset: &[u8]| {
        let bits = offset.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
        relative(end, bits, 8 * offset.len().clamp(1, 4) as u32)
    };
    let repeats = prefixes.contains(&REP) || prefixes.contains(&REPNE);
    let flow = match *code {
        [0xe8, ref offset @ ..] => Flow::Call(Some(target(offset))),
        [0xe9 | 0xeb, ref offset @ ..] => Flow::Jump(Some(target(offset))),
        [0x70..=0x7f | 0xe0..=0xe3, ref offset @ ..] | [0x0f, 0x80..=0x8f, ref offset @ ..] => {
            Flow::Branch(target(offset))
        }
        [0x6c..=0x6f | 0xa4..=0xa7 | 0xaa..=0xaf] if repeats => Flow::Branch(pc),
        [0x9a, ..] => Flow::Call(None),
        [0xea, ..] => Flow::Jump(None),
        [0xff, modrm, ..] if matches!(reg(modrm), 2 | 3) => Flow::Call(None),
        [0xff, modrm, ..] if matches!(reg(modrm), 4 | 5) => Flow::Jump(None),
        [0xc2 | 0xc3 | 0xca | 0xcb, ..] => Flow::Return,
        // iret, sysret, sysexit and rsm.
        [0xcf] | [0x0f, 0x07 | 0x35 | 0xaa] => Flow::TrapReturn,
        [0xcc] => Flow::Breakpoint,
        // hlt and mwait.
        [0xf4] | [0x0f, 0x01, 0xc9] => Flow::Halt,
        _ => Flow::Next,
    };
    let access = match (flow, code) {
        (Flow::Call(_), &[0xe8, ..] | &[0xff, 0xd0..=0xd7]) => Some(Access::Push { after_load: false }),
        (Flow::Call(_), _) => Some(Access::Push { after_load: true }),
        (Flow::Return, _) | (_, [0xcf]) => Some(Access::Load { offset: 0 }),
        _ => None,
    };
    let mask = match code {
        [0xfa] => Some(Mask::Off),
        [0xfb] => Some(Mask::On),
        [0x9d] => Some(Mask::Unknown),
        [0xcd, _] | [0x0f, 0x05] => Some(Mask::Gate),
        _ => None,
    };
    let forges_return = match *code {
        [0x50..=0x57 | 0x68 | 0x6a, ..] => true,
        [0xff, modrm, ..] => reg(modrm) == 6,
        // A move, exchange or sum into the top of the stack.
        [0x01 | 0x81 | 0x83 | 0x87 | 0x89 | 0xc7, modrm, 0x24, ..] => modrm & 0xc7 == SP,
        _ => false,
    };
    let may_fault = prefixes.contains(&LOCK) || !is_sure_to_finish(code, repeats);
    // cld, clac and swapgs.
    let suggests_handler = matches!(code, [0xfc] | [0x0f, 0x01, 0xca | 0xf8]);
    Instruction {
        flow,
        may_fault,
        access,
        mask,
        changes_stack: changes_stack(code, rex),
        forges_return,
        suggests_handler,
    }
}

fn reg(modrm: u8) -> u8 {
    modrm >> 3 & 7
}

/// The common instructions that use only registers, but for division.
fn is_sure_to_finish(code: &[u8], repeats: bool) -> bool {
    match *code {
        [0x0f, 0x1e | 0x1f | 0x80..=0x8f | 0xc8..=0xcf, ..] => true,
        [
            0x0f,
            0x40..=0x4f | 0x90..=0x9f | 0xa3..=0xa5 | 0xab..=0xad | 0xaf | 0xb6 | 0xb7 | 0xba..=0xbf,
            0xc0..=0xff,
            ..,
        ] => true,
        [opcode @ 0..0x40, operand, ..] => matches!((opcode & 7, operand), (0..=3, 0xc0..) | (4 | 5, _)),
        [0x90] => !repeats,
        [0x40..=0x4f | 0x70..=0x7f | 0x8d | 0x91..=0x99 | 0xa8 | 0xa9 | 0xb0..=0xbf | 0xe9 | 0xeb, ..] => true,
        [0x63 | 0x69 | 0x6b | 0x80..=0x8b | 0xc0 | 0xc1 | 0xd0..=0xd3, 0xc0..=0xff, ..] => true,
        [0xf6 | 0xf7, 0xc0..0xf0, ..] | [0xc6 | 0xc7 | 0xfe | 0xff, 0xc0..0xd0, ..] => true,
        _ => false,
    }
}

fn changes_stack(code: &[u8], rex: u8) -> bool {
    let is_reg = |modrm: u8, register| reg(modrm) == register && rex & REX_R == 0;
    let is_rm = |modrm: u8, register| modrm == modrm & 0x38 | 0xc0 | register && rex & REX_B == 0;
    match *code {
        [0x5c | 0xbc, ..] => rex & REX_B == 0,
        [0x89, modrm] => is_rm(modrm, SP) && !is_reg(modrm, BP),
        [0x8b, modrm, ..] => is_reg(modrm, SP) && !is_rm(modrm, BP),
        [0x87, modrm, ..] => is_reg(modrm, SP) || is_rm(modrm, SP),
        // lea, but for those from the stack or frame pointer.
        [0x8d, modrm, ..] => is_reg(modrm, SP) && (modrm < 0x40 || rex & REX_B != 0 || !matches!(modrm & 7, SP | BP)),
        _ => false,
    }
}
