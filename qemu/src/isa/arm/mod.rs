//! The 32-bit Arm.
//!
//! | File | Job |
//! |---|---|
//! | `a32`, `thumb` | Read the two encodings |
//! | `effects` | What the kinds of instruction that both have do |
//! | `cortex_a`, `cortex_m` | What the registers say. Cortex-R and the older cores are like Cortex-A |

mod a32;
mod cortex_a;
mod cortex_m;
mod effects;
mod thumb;

use super::*;

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;

/// The bits of a mode.
const THUMB: u8 = 1;
const CORTEX_M: u8 = 2;
const IN_HANDLER: u8 = 4;
/// The other world has just returned here, which changed stacks.
const HAS_CROSSED: u8 = 8;
/// A handler has just read the thread's stack pointer.
const IS_SAVING: u8 = 16;
/// From this one up is how many instructions an `it` still holds for.
const ONE_IN_IT: u8 = 32;
/// Arm code has no `it`. There it says that the last block has ended between the two halves of a call.
const IS_LINKED: u8 = ONE_IN_IT;

/// Places among the registers. Those of Cortex-M follow the numbered ones, and then those of Cortex-A.
const STACK_POINTER: usize = 0;
const CPSR: usize = 1;
const XPSR: usize = 2;
const TTBR0: usize = 3;
const R0: usize = 4;
const LINK: usize = R0 + LR as usize;

pub(super) struct Arm;

/// The status register, and whether it is a Cortex-M's.
fn status(machine: &mut dyn Machine) -> Option<(u32, bool)> {
    let status = machine.register(CPSR).or_else(|| machine.register(XPSR))? as u32;
    // Cortex-M's bit for Thumb is the others' for Jazelle, which QEMU lacks. Their modes all have bit 4.
    Some((status, status & 1 << 24 != 0 || status & 0x10 == 0))
}

fn word(machine: &mut dyn Machine, address: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    machine.memory(address, &mut bytes).then(|| u32::from_le_bytes(bytes))
}

impl Conventions for Arm {
    fn decode(&self, pc: u64, bytes: &[u8], before: &[u8], mode: u8) -> Instruction {
        let (bits, before) = (bits_of(bytes), bits_of(before));
        let (it, is_conditional) = match mode & THUMB {
            0 => (a32::decode(pc, bits, before, mode), bits >> 28 < 14),
            _ => (thumb::decode(pc, bits, bytes.len(), before, mode), mode >= ONE_IN_IT),
        };
        let has_crossed = it.has_crossed || mode & HAS_CROSSED != 0;
        // A trap's return changes the mode, and with it the stack.
        let stack = if has_crossed || it.flow == Flow::TrapReturn { Stack::Switched } else { it.stack };
        let may_save = mode & IS_SAVING != 0 && it.may_fault && (it.flow, stack) == (Flow::Next, Stack::Kept);
        let may_end_trap = it.may_end_trap && mode & IN_HANDLER != 0;
        let it = Instruction { stack, may_save, may_end_trap, has_crossed, ..it };
        if is_conditional { effects::conditional(it) } else { it }
    }

    fn mode_after(&self, bytes: &[u8], mode: u8) -> u8 {
        let is_saving = mode & IN_HANDLER != 0 && cortex_m::reads_process_stack(bytes);
        let mode = mode & !HAS_CROSSED | if is_saving { IS_SAVING } else { 0 };
        match *bytes {
            [state, 0xbf] if state & 15 != 0 => mode % ONE_IN_IT + held_by(state.into()),
            _ => mode.checked_sub(ONE_IN_IT).unwrap_or(mode),
        }
    }

    fn length(&self, bytes: &[u8], mode: u8) -> Option<usize> {
        Some(if mode & THUMB != 0 && *bytes.get(1)? < 0xe8 { 2 } else { 4 })
    }

    fn access(&self, bytes: &[u8], mode: u8) -> Access {
        let is_exclusive = match (mode & THUMB, bytes.len()) {
            (0, _) => a32::is_exclusive_store(bits_of(bytes)),
            (_, length) => length == 4 && thumb::is_exclusive_store(bits_of(bytes).rotate_left(16)),
        };
        if is_exclusive { Access::OnlyStores } else { Access::AsReported }
    }

    fn habit(&self, bytes: &[u8], mode: u8) -> Habit {
        if mode & THUMB == 0 { a32::habit(bits_of(bytes)) } else { thumb::habit(bits_of(bytes), bytes.len()) }
    }

    fn general_registers(&self) -> u16 {
        PC as u16
    }

    fn asks_to_sleep(&self, machine: &mut dyn Machine) -> bool {
        machine.register(R0).is_some_and(is_psci_sleep)
    }

    fn registers(&self) -> Vec<(String, Number)> {
        let mut all = named([
            ("sp", Number::Core(13)),
            ("cpsr", Number::Core(25)),
            ("xpsr", Number::None),
            ("TTBR0", Number::None),
        ]);
        all.extend((0..13).map(|number| (format!("r{number}"), Number::Core(number))));
        all.extend(named([("sp", Number::Core(13)), ("lr", Number::Core(14))]));
        all.extend(named(cortex_m::REGISTERS));
        all.extend(cortex_a::registers());
        all
    }

    fn reader(&self) -> &'static CStr {
        c"arm_cpu_gdb_read_register"
    }

    fn context(&self, machine: &mut dyn Machine) -> Option<Context> {
        let (status, is_m) = status(machine)?;
        let context = if is_m { cortex_m::context(status, machine) } else { cortex_a::context(status, machine)? };
        Some(Context { mode: context.mode + held_by(field(status, 10, 2) << 2 | field(status, 25, 2)), ..context })
    }

    fn prelude(&self, pc: u64, mode: &mut u8, machine: &mut dyn Machine) -> &'static [u8] {
        *mode |= if *mode & THUMB == 0 && a32::follows_link(pc, machine) { IS_LINKED } else { 0 };
        if *mode & CORTEX_M != 0 { cortex_m::prelude(pc, mode, machine) } else { &[] }
    }

    fn interrupts_are_on(&self, machine: &mut dyn Machine) -> Option<bool> {
        let (status, is_m) = status(machine)?;
        Some(if is_m { cortex_m::interrupts_are_on(machine) } else { status & cortex_a::NO_IRQ == 0 })
    }

    fn space(&self, machine: &mut dyn Machine) -> Option<u64> {
        // The top bits may hold an id that a kernel changes, and the low ones hold attributes.
        Some(machine.register(TTBR0)? & 0xff_ffff_ff80)
    }

    fn entry(&self, pc: u64, _: Flow, machine: &mut dyn Machine) -> Option<Entry> {
        let (status, is_m) = status(machine)?;
        if is_m { cortex_m::entry(pc, status, machine) } else { cortex_a::entry(pc, status, machine) }
    }

    fn is_vector(&self, pc: u64, mode: u8, machine: &mut dyn Machine) -> Option<bool> {
        (mode & CORTEX_M != 0).then(|| mode & IN_HANDLER != 0 && cortex_m::may_be_vector(pc, machine))
    }

    fn handled(&self, machine: &mut dyn Machine) -> Option<u16> {
        status(machine).map(|(status, _)| cortex_m::exception(status))
    }

    fn cause(&self, number: u16) -> Option<Cause> {
        cortex_a::cause(number).or_else(|| cortex_m::cause(number))
    }
}

/// The part of a mode for an `it` with this mask.
fn held_by(mask: u32) -> u8 {
    4u32.saturating_sub(mask.trailing_zeros()) as u8 * ONE_IN_IT
}

/// Where a branch leads. Addresses wrap.
fn target(base: u64, offset: u32, count: u32) -> u64 {
    relative(base, offset, count) & u64::from(u32::MAX)
}
