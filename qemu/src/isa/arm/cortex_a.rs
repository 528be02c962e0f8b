//! The CPUs that have a mode, with a stack pointer of its own, for each kind of trap.

use super::*;

pub(super) const NO_IRQ: u32 = 0x80;

const USR: u32 = 0x10;
const MON: u32 = 0x16;
const HYP: u32 = 0x1a;
const TABLE_BYTES: u64 = 32;
/// Where the vectors lie unless an instruction has moved them.
const TABLES: [u64; 2] = [0, 0xffff_0000];
/// Added to a vector's place, to make its cause. Cortex-M has the lower numbers.
const FIRST_CAUSE: u16 = 0x200;

/// For each vector: its name, its mode, and how far past the place to go on at it leaves the link register.
const VECTORS: [(&str, u32, Option<u64>); 8] = [
    ("", 0, None),
    ("undefined instruction", 0x1b, None),
    ("system call", 0x13, Some(0)),
    ("prefetch abort", 0x17, Some(4)),
    ("data abort", 0x17, Some(8)),
    ("trap of a guest", HYP, None),
    ("IRQ", 0x12, Some(4)),
    ("FIQ", 0x11, Some(4)),
];

/// The modes in the order in which QEMU keeps their stack pointers. The system's mode has the user's.
const BANKS: [u32; 8] = [USR, 0x13, 0x17, 0x1b, 0x12, 0x11, HYP, MON];
const SPSR: usize = LINK + 1 + cortex_m::REGISTERS.len();

/// The status that a trap has saved, and each mode's stack pointer. No QEMU tells these by name.
pub(super) fn registers() -> impl Iterator<Item = (String, Number)> {
    let banked = (0..BANKS.len()).map(|bank| Number::Word("env.banked_r13", bank));
    [Number::Word("env.spsr", 0)].into_iter().chain(banked).map(|number| (String::new(), number))
}

/// The stack pointer that a trap into this mode has broken into.
fn below(mode: u32, machine: &mut dyn Machine) -> Option<u64> {
    let earlier = field(machine.register(SPSR)? as u32, 0, 5);
    let bank = BANKS.iter().position(|&it| it == earlier).unwrap_or(0);
    machine.register(if earlier == mode { STACK_POINTER } else { SPSR + 1 + bank })
}

/// `None` if the other modes' registers cannot be read, without which two threads may be taken for one.
pub(super) fn context(status: u32, machine: &mut dyn Machine) -> Option<Context> {
    machine.register(SPSR)?;
    let privilege = match field(status, 0, 5) {
        USR => USER,
        HYP => 2,
        MON => 3,
        _ => 1,
    };
    Some(Context { privilege, mode: if status & 0x20 != 0 { THUMB } else { 0 } })
}

pub(super) fn entry(pc: u64, status: u32, machine: &mut dyn Machine) -> Option<Entry> {
    let (table, place, mode) = (pc - pc % TABLE_BYTES, pc % TABLE_BYTES / 4, field(status, 0, 5));
    let (_, own_mode, past) = VECTORS[place as usize];
    let is_mode = mode == own_mode || place > 0 && (mode == HYP || mode == MON);
    let is_vector = pc.is_multiple_of(4) && (machine.has_vectors_at(table) || TABLES.contains(&table));
    (is_vector && is_mode && status & NO_IRQ != 0).then(|| Entry {
        cause: FIRST_CAUSE + place as u16,
        is_synchronous: place < 6,
        below: below(mode, machine),
        from: past.filter(|_| mode != HYP).and_then(|past| machine.register(LINK)?.checked_sub(past)),
        ..Entry::default()
    })
}

pub(super) fn cause(number: u16) -> Option<Cause> {
    let (name, ..) = VECTORS.get(usize::from(number.checked_sub(FIRST_CAUSE)?))?;
    Some(Cause { name: (*name).into(), stands_alone: false })
}
