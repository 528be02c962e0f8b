//! Thumb code, with instructions of two and four bytes.

use super::effects::*;
use super::*;

const FP: u32 = 7;
/// `mov r0, sp`
const PASSES_STACK: u32 = 0x4668;
const POP: u32 = 0xbc00;

/// Decodes an instruction as though no `it` held for it.
pub(super) fn decode(pc: u64, bits: u32, length: usize, before: u32, mode: u8) -> Instruction {
    let (base, is_m) = (pc.wrapping_add(4), mode & CORTEX_M != 0);
    let it = if length == 2 { narrow(base, bits, is_m) } else { wide(base, bits.rotate_left(16), is_m) };
    match it.flow {
        // Where `pop` cannot leave Thumb code, a function returns through a low register.
        Flow::Jump(None) if bits & 0xffc7 == 0x4700 && before == POP | 1 << field(bits, 3, 3) => {
            Instruction { flow: Flow::Return, ..it }
        }
        Flow::TrapReturn if before == PASSES_STACK => dispatch(),
        _ => it,
    }
}

/// The first half is in the high bits.
pub(super) fn is_exclusive_store(bits: u32) -> bool {
    bits & 0xfff0_0000 == 0xe840_0000 || bits & 0xfff0_0040 == 0xe8c0_0040
}

pub(super) fn habit(bits: u32, length: usize) -> Habit {
    let is = |mask: u32, pattern: u32| length == 4 && bits.rotate_left(16) & mask == pattern;
    match bits {
        // yield and wfe; then sev; then hvc and smc.
        0xbf10 | 0xbf20 | 0x8001_f3af | 0x8002_f3af => Habit::Pauses,
        0xbf40 | 0x8004_f3af => Habit::Signals,
        _ if is(0xffe0_f000, 0xf7e0_8000) => Habit::CallsFirmware,
        _ if length == 2 && matches!(bits >> 8, 0x50..=0x55 | 0x60..=0x67 | 0x70..=0x77 | 0x80..=0x87) => Habit::Stores,
        _ if length == 2 && matches!(bits >> 8, 0x90..=0x97 | 0xc0..=0xc7) => Habit::Stores,
        _ if is_exclusive_store(bits.rotate_left(16)) => Habit::Plain,
        // str and its kin; then stm, strd and vstr.
        _ if is(0xff10_0000, 0xf800_0000) || is(0xfa10_0000, 0xe800_0000) => Habit::Stores,
        _ => Habit::Plain,
    }
}

fn hint(number: u32, is_m: bool) -> Instruction {
    match number {
        0 => plain(),
        // Elsewhere `wfe` is for spinning on a lock.
        2 if is_m => leads(Flow::Halt),
        3 => leads(Flow::Halt),
        _ => may_fault(),
    }
}

fn narrow(base: u64, bits: u32, is_m: bool) -> Instruction {
    let (low, middle, high, byte) = (field(bits, 0, 3), field(bits, 3, 3), field(bits, 8, 3), field(bits, 0, 8));
    let (rd, rm, has) = (field(bits, 7, 1) << 3 | low, field(bits, 3, 4), |bit| field(bits, bit, 1) == 1);
    let (load, listed) = (|list| access(list, 0, Stack::Kept, FP), 4 * field(bits, 0, 9).count_ones() as i32);
    match bits >> 8 {
        0x1c..=0x1f => compute(low, middle, Some(with_sign(field(bits, 6, 3), !has(9))), FP),
        0x44 => compute(rd, if rm == SP { SP } else { rd }, None, FP),
        0x46 => compute(rd, rm, Some(0), FP),
        0x47 => {
            let it = if has(7) { leads(Flow::Call(None)) } else { exchange(rm) };
            // The other world has stacks of its own.
            if has(2) { Instruction { stack: Stack::Switched, may_fault: true, ..it } } else { it }
        }
        0x00..=0x45 | 0xa0..=0xa7 | 0xb2 => plain(),
        0x48..=0x4f | 0x98..=0x9f => load(1 << high),
        0x58 | 0x59 | 0x68..=0x6f => load(1 << low),
        0xa8..=0xaf => compute(high, SP, Some(4 * byte as i32), FP),
        0xb0 => compute(SP, SP, Some(with_sign(4 * field(bits, 0, 7), !has(7))), FP),
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            leads(Flow::Branch(target(base, field(bits, 9, 1) << 6 | field(bits, 3, 5) << 1, 8)))
        }
        0xb4 | 0xb5 => access(0, SP, Stack::Moved(-listed), FP),
        0xbc | 0xbd => access(field(bits, 8, 1) << PC | byte, SP, Stack::Moved(listed), FP),
        // Cortex-M has three masks, and ignores `cps` without privilege.
        0xb6 if byte >> 5 == 3 && is_m => Instruction { mask: Some(Mask::Unknown), ..may_fault() },
        0xb6 if byte >> 5 == 3 => change_state(2 + field(bits, 4, 1), has(1), false),
        // hlt, bkpt and svc.
        0xba if byte >> 6 == 2 => leads(Flow::Gate(false)),
        0xbe | 0xdf => leads(Flow::Gate(false)),
        0xbf if byte & 15 == 0 => hint(byte >> 4, is_m),
        0xba | 0xbf => plain(),
        0xc8..=0xcf => load(byte),
        0xd0..=0xdd => leads(Flow::Branch(target(base, byte << 1, 9))),
        0xe0..=0xe7 => leads(Flow::Jump(Some(target(base, field(bits, 0, 11) << 1, 12)))),
        // The oldest cores may run the halves of a call apart.
        0xe8..=0xef | 0xf8..=0xff => leads(Flow::Call(None)),
        _ => may_fault(),
    }
}

/// The first half is in the high bits.
fn wide(base: u64, bits: u32, is_m: bool) -> Instruction {
    let (is, has) = (|mask: u32, pattern: u32| bits & mask == pattern, |bit| field(bits, bit, 1) == 1);
    let (rn, rt, rd, byte) = (field(bits, 16, 4), field(bits, 12, 4), field(bits, 8, 4), field(bits, 0, 8));
    match bits >> 25 & 15 {
        // sg; then tbb and tbh; then exclusive accesses; then pairs.
        4 if bits == cortex_m::GATEWAY => Instruction { has_crossed: true, ..plain() },
        4 if is(0x01f0_ffe0, 0x00d0_f000) => Instruction { flow: Flow::Jump(None), ..may_fault() },
        4 if is(0x0160_0000, 0x0040_0000) => may_fault(),
        4 if has(22) => {
            let change = if has(21) { Stack::Moved(with_sign(4 * byte, has(23))) } else { Stack::Kept };
            access(if has(20) { 1 << rt | 1 << rd } else { 0 }, rn, change, FP)
        }
        // rfe; then srs, which stores on the stack of any mode; then clrm.
        4 if has(24) == has(23) && has(20) => leads(Flow::TrapReturn),
        4 if has(24) == has(23) => Instruction { stack: Stack::Adjusted, ..may_fault() },
        4 if rn == PC => may_fault(),
        4 => multiple(bits, FP),
        8..=11 if has(15) => control(base, bits, is_m),
        // A comparison.
        5 | 8..=11 if rd == PC => plain(),
        5 if rn == PC => compute(rd, field(bits, 0, 4), is(0x01e0_70f0, 0x0040_0000).then_some(0), FP),
        5 => compute(rd, rn, None, FP),
        8..=11 => {
            let twelve = field(bits, 26, 1) << 11 | field(bits, 12, 3) << 8 | byte;
            let amount = match field(bits, 21, 5) {
                operation @ (8 | 13) => Some(with_sign(expanded(twelve), operation == 8)),
                operation @ (16 | 21) => Some(with_sign(twelve, operation == 16)),
                _ => None,
            };
            // `movw` and `movt` have a part of their number where the others have a register.
            compute(rd, if is(0x0370_0000, 0x0240_0000) { PC } else { rn }, amount, FP)
        }
        12 if is(0x0110_0000, 0x0100_0000) => elements(bits),
        12 => {
            let writes_back = rn != PC && is(0x0080_0900, 0x0900);
            let change = if writes_back { Stack::Moved(with_sign(byte, has(9))) } else { Stack::Kept };
            access(if is(0x0070_0000, 0x0050_0000) { 1 << rt } else { 0 }, rn, change, FP)
        }
        13 if is(0x01d0_0000, 0x0190_0000) => may_fault(),
        13 => plain(),
        _ => coprocessor(bits),
    }
}

/// The number that twelve bits stand for.
fn expanded(twelve: u32) -> u32 {
    match twelve >> 8 {
        pattern @ 0..4 => field(twelve, 0, 8) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize],
        _ => (0x80 | field(twelve, 0, 7)).rotate_right(twelve >> 7),
    }
}

/// Branches, and the instructions for the system.
fn control(base: u64, bits: u32, is_m: bool) -> Instruction {
    let (is, has) = (|mask: u32, pattern: u32| bits & mask == pattern, |bit| field(bits, bit, 1) == 1);
    let (sign, j1, j2, low) = (field(bits, 26, 1), field(bits, 13, 1), field(bits, 11, 1), field(bits, 0, 11) << 1);
    let far = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | field(bits, 16, 10) << 12 | low;
    let near = sign << 20 | j2 << 19 | j1 << 18 | field(bits, 16, 6) << 12 | low;
    match (has(14), has(12), field(bits, 20, 7)) {
        (false, true, _) => leads(Flow::Jump(Some(target(base, far, 25)))),
        (true, true, _) => leads(Flow::Call(Some(target(base, far, 25)))),
        (true, ..) if is_m => may_fault(),
        (true, ..) => leads(Flow::Call(Some(target(base & !3, far, 25)))),
        _ if field(bits, 23, 3) != 7 => leads(Flow::Branch(target(base, near, 21))),
        (.., 0x38) if is_m => cortex_m::set_special(field(bits, 0, 8)),
        (.., 0x38) if is(0x120, 0x100) => set_status(),
        (.., 0x3a) if is(0x700, 0) => hint(field(bits, 0, 8), is_m),
        (.., 0x3a) => change_state(field(bits, 9, 2), has(6), has(8)),
        (.., 0x3c) => exchange(field(bits, 16, 4)),
        (.., 0x3d) => leads(Flow::TrapReturn),
        // mrs; then hvc and smc.
        (.., 0x3e | 0x3f) if field(bits, 8, 4) == SP => Instruction { stack: Stack::Switched, ..may_fault() },
        (.., 0x7e | 0x7f) if !has(13) => leads(Flow::Gate(false)),
        _ => may_fault(),
    }
}
