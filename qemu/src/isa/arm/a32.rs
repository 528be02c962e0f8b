//! Arm code, in which every instruction has four bytes.

use super::effects::*;
use super::*;

const FP: u32 = 11;
/// `mov lr, pc` and `add lr, pc, #0`, less their conditions.
const LINKS: [u32; 2] = [0x01a0_e00f, 0x028f_e000];
/// `ldr lr, [pc, lr, lsl #2]`
const CHOOSES_HANDLER: u32 = 0xe79f_e10e;

/// Decodes an instruction as though its condition held.
pub(super) fn decode(pc: u64, bits: u32, before: u32, mode: u8) -> Instruction {
    let it = if bits >> 28 == 15 { unconditional(pc, bits) } else { ordinary(pc, bits) };
    match it.flow {
        Flow::Jump(to) if is_link(before) || mode & IS_LINKED != 0 => Instruction { flow: Flow::Call(to), ..it },
        Flow::TrapReturn if before == CHOOSES_HANDLER => dispatch(),
        _ => it,
    }
}

fn is_link(bits: u32) -> bool {
    LINKS.contains(&field(bits, 0, 28))
}

/// Whether the instruction before this one has just set the link register for it.
pub(super) fn follows_link(pc: u64, machine: &mut dyn Machine) -> bool {
    machine.register(LINK) == Some(pc + 4) && word(machine, pc.wrapping_sub(4)).is_some_and(is_link)
}

pub(super) fn is_exclusive_store(bits: u32) -> bool {
    bits & 0x0f90_00f0 == 0x0180_0090
}

pub(super) fn habit(bits: u32) -> Habit {
    let is = |mask: u32, pattern: u32| bits & mask == pattern;
    match field(bits, 0, 28) {
        // yield and wfe; then hvc and smc.
        0x0320_f001 | 0x0320_f002 => Habit::Pauses,
        _ if is(0x0fd0_00f0, 0x0140_0070) => Habit::CallsFirmware,
        // str and strb; then stm and vstr; then strh and strd.
        _ if is(0x0e10_0000, 0x0400_0000) || is(0x0e10_0010, 0x0600_0000) => Habit::Stores,
        _ if is(0x0a10_0000, 0x0800_0000) || is(0x0e10_00b0, 0xb0) => Habit::Stores,
        _ => Habit::Plain,
    }
}

fn branch(pc: u64, bits: u32) -> u64 {
    target(pc.wrapping_add(8), field(bits, 0, 24) << 2, 26)
}

fn unconditional(pc: u64, bits: u32) -> Instruction {
    let is = |mask: u32, pattern: u32| bits & mask == pattern;
    match bits {
        _ if is(0x0e00_0000, 0x0a00_0000) => leads(Flow::Call(Some(branch(pc, bits) + u64::from(bits >> 23 & 2)))),
        _ if is(0x0ff1_0020, 0x0100_0000) => change_state(field(bits, 18, 2), bits & 0x80 != 0, bits & 1 << 17 != 0),
        // rfe; then srs, which stores on the stack of any mode.
        _ if is(0x0e50_0000, 0x0810_0000) => leads(Flow::TrapReturn),
        _ if is(0x0e50_0000, 0x0840_0000) => Instruction { stack: Stack::Adjusted, ..may_fault() },
        _ if is(0x0f10_0000, 0x0400_0000) => elements(bits),
        _ => may_fault(),
    }
}

fn ordinary(pc: u64, bits: u32) -> Instruction {
    let (is, has) = (|mask: u32, pattern: u32| bits & mask == pattern, |bit| field(bits, bit, 1) == 1);
    let (rn, rd) = (field(bits, 16, 4), field(bits, 12, 4));
    let single = |loaded: u32, offset: Option<u32>| {
        let change = offset.map_or(Stack::Adjusted, |offset| Stack::Moved(with_sign(offset, has(23))));
        access(loaded << rd, rn, if has(21) || !has(24) { change } else { Stack::Kept }, FP)
    };
    match field(bits, 25, 3) {
        // Products; then swaps and exclusive accesses; then accesses to halves and pairs.
        0 if is(0x0100_00f0, 0x90) => plain(),
        0 if is(0xf0, 0x90) => may_fault(),
        0 if is(0x90, 0x90) => {
            let loaded = if is(0x10_0060, 0x40) { 3 } else { has(20).into() };
            single(loaded, has(22).then(|| field(bits, 8, 4) << 4 | field(bits, 0, 4)))
        }
        0 | 1 if is(0x0190_0000, 0x0100_0000) => miscellaneous(bits),
        0 | 1 => arithmetic(bits),
        3 if has(4) => may_fault(),
        2 | 3 => single(has(20).into(), (!has(25)).then(|| field(bits, 0, 12))),
        4 if is(0x50_8000, 0x50_8000) => leads(Flow::TrapReturn),
        // User mode's registers.
        4 if has(22) => may_fault(),
        4 => multiple(bits, FP),
        5 if has(24) => leads(Flow::Call(Some(branch(pc, bits)))),
        5 => leads(Flow::Jump(Some(branch(pc, bits)))),
        7 if has(24) => leads(Flow::Gate(false)),
        _ => coprocessor(bits),
    }
}

fn arithmetic(bits: u32) -> Instruction {
    const SUB: u32 = 2;
    const ADD: u32 = 4;
    const MOV: u32 = 13;
    const MVN: u32 = 15;
    let (rn, rd, operation) = (field(bits, 16, 4), field(bits, 12, 4), field(bits, 21, 4));
    let number = (field(bits, 25, 1) == 1).then(|| field(bits, 0, 8).rotate_right(2 * field(bits, 8, 4)));
    match (operation, number) {
        (8..=11, _) => plain(),
        _ if rd == PC && field(bits, 20, 1) == 1 => leads(Flow::TrapReturn),
        (ADD | SUB, Some(number)) => compute(rd, rn, Some(with_sign(number, operation == ADD)), FP),
        (MOV, None) => compute(rd, field(bits, 0, 4), (field(bits, 4, 8) == 0).then_some(0), FP),
        (MOV | MVN, _) => compute(rd, PC, None, FP),
        _ => compute(rd, rn, None, FP),
    }
}

/// What lies where a comparison would that sets no flags.
fn miscellaneous(bits: u32) -> Instruction {
    let is = |mask: u32, pattern: u32| bits & mask == pattern;
    match field(bits, 0, 28) {
        0x0320_f000 => plain(),
        0x0320_f003 => leads(Flow::Halt),
        0x0160_006e => leads(Flow::TrapReturn),
        _ if is(0x0fff_fff0, 0x012f_ff30) => leads(Flow::Call(None)),
        _ if is(0x0fff_ffc0, 0x012f_ff00) && !is(0x30, 0) => exchange(field(bits, 0, 4)),
        // hlt, bkpt, hvc and smc; then msr to the control bits; then movw and movt.
        _ if is(0x0200_00f0, 0x70) => leads(Flow::Gate(false)),
        _ if is(0x0261_0000, 0x0221_0000) || is(0x0261_02f0, 0x0021_0000) => set_status(),
        _ if is(0x0220_0000, 0x0200_0000) => compute(field(bits, 12, 4), PC, None, FP),
        _ => may_fault(),
    }
}
