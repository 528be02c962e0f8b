//! What the kinds of instruction do that Arm and Thumb code share.

use super::*;

/// It touches nothing that is followed, and is sure to finish.
pub(super) fn plain() -> Instruction {
    Instruction::default()
}

pub(super) fn may_fault() -> Instruction {
    Instruction { may_fault: true, ..plain() }
}

pub(super) fn leads(flow: Flow) -> Instruction {
    Instruction { flow, may_fault: matches!(flow, Flow::Halt | Flow::Gate(_) | Flow::TrapReturn), ..plain() }
}

pub(super) fn with_sign(amount: u32, is_added: bool) -> i32 {
    if is_added { amount as i32 } else { (amount as i32).wrapping_neg() }
}

/// `bx`.
pub(super) fn exchange(register: u32) -> Instruction {
    Instruction { may_end_trap: true, ..leads(if register == LR { Flow::Return } else { Flow::Jump(None) }) }
}

/// Makes one register from another, by adding `amount` if that is known. `frame` is the frame pointer.
pub(super) fn compute(to: u32, from: u32, amount: Option<i32>, frame: u32) -> Instruction {
    let is_from_frame = from == frame && amount.is_some();
    let stack = match (to, from) {
        (PC, LR) if amount == Some(0) => return leads(Flow::Return),
        (PC, _) => return leads(Flow::Jump(None)),
        (SP, SP) => amount.map_or(Stack::Adjusted, Stack::Moved),
        (SP, _) if is_from_frame => Stack::Restored,
        (SP, _) => Stack::Switched,
        _ => Stack::Kept,
    };
    let copies_stack = (to != SP && (from == SP || is_from_frame)).then_some(to as u8);
    Instruction { stack, copies_stack, stack_source: Some(from as u8), ..plain() }
}

/// A store, or a load of the registers that have a bit in `loaded`. `change` is what becomes of its base register.
pub(super) fn access(loaded: u32, base: u32, change: Stack, frame: u32) -> Instruction {
    let has = |register: u32| loaded >> register & 1 != 0;
    // The oldest convention keeps the caller's stack pointer in the frame.
    let is_epilogue = has(SP) && has(frame) && !has(0) && (base == SP || base == frame);
    let stack = match base {
        _ if is_epilogue => Stack::Restored,
        _ if has(SP) => Stack::Switched,
        SP => change,
        _ => Stack::Kept,
    };
    let flow = match stack {
        _ if !has(PC) => Flow::Next,
        Stack::Moved(1..) | Stack::Restored => Flow::Return,
        _ => Flow::Jump(None),
    };
    Instruction { flow, stack, may_end_trap: has(PC), loads_frame: has(frame), ..may_fault() }
}

/// `ldm` and `stm`, whose fields lie alike in both encodings.
pub(super) fn multiple(bits: u32, frame: u32) -> Instruction {
    let (list, has) = (field(bits, 0, 16), |bit| field(bits, bit, 1) == 1);
    let change = if has(21) { Stack::Moved(with_sign(4 * list.count_ones(), has(23))) } else { Stack::Kept };
    access(if has(20) { list } else { 0 }, field(bits, 16, 4), change, frame)
}

/// Those of the coprocessors and the floating-point unit, likewise.
pub(super) fn coprocessor(bits: u32) -> Instruction {
    let register = field(bits, 12, 4);
    match bits {
        _ if bits & 0x0e2f_0000 == 0x0c2d_0000 => {
            let words = field(bits, 0, if field(bits, 8, 4) < 14 { 8 } else { 7 });
            Instruction { stack: Stack::Moved(with_sign(4 * words, field(bits, 23, 1) == 1)), ..may_fault() }
        }
        // To VBAR, MVBAR or HVBAR.
        _ if bits & 0x0f1f_0fdf == 0x0e0c_0f10 => {
            Instruction { sets_vectors: Some(R0 as u8 + register as u8), ..may_fault() }
        }
        _ if bits & 0x0f10_fe10 == 0x0e10_de10 => Instruction { stack: Stack::Switched, ..may_fault() },
        _ => may_fault(),
    }
}

/// Neon's loads and stores of elements, likewise.
pub(super) fn elements(bits: u32) -> Instruction {
    let moves = field(bits, 16, 4) == SP && field(bits, 0, 4) != PC;
    Instruction { stack: if moves { Stack::Adjusted } else { Stack::Kept }, ..may_fault() }
}

/// A write to the status register that may change the mode, and with it the stack.
pub(super) fn set_status() -> Instruction {
    Instruction { mask: Some(Mask::Unknown), stack: Stack::Switched, ..may_fault() }
}

/// Cortex-A's `cps`. `effect` is 2 to enable and 3 to disable.
pub(super) fn change_state(effect: u32, names_irq: bool, changes_mode: bool) -> Instruction {
    let mask = (names_irq && effect >= 2).then_some(if effect == 2 { Mask::On } else { Mask::Off });
    Instruction { mask, stack: if changes_mode { Stack::Switched } else { Stack::Kept }, ..may_fault() }
}

/// Linux's way from a trap's own mode to the handler, in the kernel's mode. It is written as a trap's return.
pub(super) fn dispatch() -> Instruction {
    Instruction { stack: Stack::Switched, ..leads(Flow::Jump(None)) }
}

/// The same instruction, where the CPU may pass over it.
pub(super) fn conditional(it: Instruction) -> Instruction {
    let (flow, is_conditional) = match it.flow {
        Flow::Jump(Some(to)) => (Flow::Branch(to), false),
        flow => (flow, matches!(flow, Flow::Jump(_) | Flow::Call(_) | Flow::Return | Flow::TrapReturn)),
    };
    let stack = match it.stack {
        // Where it leads tells whether it has popped.
        Stack::Moved(0..=0xff) if is_conditional => it.stack,
        Stack::Moved(_) | Stack::Restored => Stack::Adjusted,
        other => other,
    };
    Instruction { flow, is_conditional, stack, mask: it.mask.and(Some(Mask::Unknown)), ..it }
}
