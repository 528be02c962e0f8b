//! Cortex-M, which stores a frame as it takes an exception, and ends one by a return to a special value.
//!
//! Handlers and privileged threads have one privilege here, as they share their code.

use super::effects::may_fault;
use super::*;

/// `sg`
pub(super) const GATEWAY: u32 = 0xe97f_e97f;

pub(super) const REGISTERS: [(&str, Number); 17] = [
    // It is only read in a handler, where it is the one that is not in use.
    ("psp", Number::Field("env.v7m.other_sp")),
    // These are only read from the other world.
    ("msp_ns", Number::Field("env.v7m.other_ss_msp")),
    ("psp_ns", Number::Field("env.v7m.other_ss_psp")),
    ("msp_s", Number::Field("env.v7m.other_ss_msp")),
    ("psp_s", Number::Field("env.v7m.other_ss_psp")),
    // By its name, `control` is that of the present world.
    ("", Number::Field("env.v7m.secure")),
    ("control", Number::Field("env.v7m.control[M_REG_NS]")),
    ("control_s", Number::Field("env.v7m.control[M_REG_S]")),
    ("primask", Number::Field("env.v7m.primask[M_REG_NS]")),
    ("basepri", Number::Field("env.v7m.basepri[M_REG_NS]")),
    ("faultmask", Number::Field("env.v7m.faultmask[M_REG_NS]")),
    ("primask_s", Number::Field("env.v7m.primask[M_REG_S]")),
    ("basepri_s", Number::Field("env.v7m.basepri[M_REG_S]")),
    ("faultmask_s", Number::Field("env.v7m.faultmask[M_REG_S]")),
    ("primask_ns", Number::None),
    ("basepri_ns", Number::None),
    ("faultmask_ns", Number::None),
];
const PSP: usize = LINK + 1;
const OTHER_WORLD: usize = PSP + 1;
const IS_SECURE: usize = PSP + 5;
const CONTROL: usize = PSP + 6;
const MASKS: std::ops::Range<usize> = PSP + 8..PSP + REGISTERS.len();

const VTOR: u64 = 0xe000_ed08;
const FPCCR: u64 = 0xe000_ef34;
const EXCEPTIONS: u16 = 512;
const FIRST_IRQ: u16 = 16;
/// The words of a frame that hold these.
const STACKED_LINK: u64 = 5;
const STACKED_PC: u64 = 6;
const STACKED_STATUS: u64 = 7;

pub(super) fn exception(status: u32) -> u16 {
    field(status, 0, 9) as u16
}

pub(super) fn context(status: u32, machine: &mut dyn Machine) -> Context {
    if exception(status) != 0 {
        return Context { privilege: 1, mode: THUMB | CORTEX_M | IN_HANDLER };
    }
    let place = CONTROL + usize::from(machine.register(IS_SECURE) == Some(1));
    let is_user = machine.register(place).is_some_and(|control| control & 1 == 1);
    Context { privilege: if is_user { USER } else { 1 }, mode: THUMB | CORTEX_M }
}

pub(super) fn interrupts_are_on(machine: &mut dyn Machine) -> bool {
    MASKS.into_iter().all(|place| machine.register(place).is_none_or(|mask| mask == 0))
}

/// `msr` to the register of this number, in either world.
pub(super) fn set_special(number: u32) -> Instruction {
    match number & 0x7f {
        8 | 9 | 20 => Instruction { stack: Stack::Switched, ..may_fault() },
        16..=19 => Instruction { mask: Some(Mask::Unknown), ..may_fault() },
        _ => may_fault(),
    }
}

/// `mrs` from `psp`.
pub(super) fn reads_process_stack(bytes: &[u8]) -> bool {
    bits_of(bytes) & 0xf07f_ffff == 0x8009_f3ef
}

/// QEMU crosses into the secure world outside any block: by a gateway, or by a return from `blxns`.
pub(super) fn prelude(pc: u64, mode: &mut u8, machine: &mut dyn Machine) -> &'static [u8] {
    const BYTES: [u8; 4] = GATEWAY.to_le_bytes();
    let mut room = [0; 64];
    let earlier = &mut room[..pc.min(64) as usize];
    if *mode & IN_HANDLER != 0 && machine.memory(pc - earlier.len() as u64, earlier) {
        *mode |= if earlier.windows(4).step_by(2).any(reads_process_stack) { IS_SAVING } else { 0 };
    }
    let before = pc.checked_sub(4).and_then(|address| word(machine, address)).unwrap_or(0);
    *mode |= if before >> 16 & 0xff87 == 0x4784 { HAS_CROSSED } else { 0 };
    if before == GATEWAY && !pc.is_multiple_of(0x400) { &BYTES } else { &[] }
}

/// Where a handler starts, if memory can be read there.
fn vector(machine: &mut dyn Machine, exception: u16) -> Option<u64> {
    let table = word(machine, VTOR)?;
    Some((word(machine, u64::from(table) + 4 * u64::from(exception))? & !1).into())
}

pub(super) fn may_be_vector(pc: u64, machine: &mut dyn Machine) -> bool {
    let (Some(table), mut vectors) = (word(machine, VTOR), [0; 4 * EXCEPTIONS as usize]) else { return true };
    // A table need not be followed by memory, and the protection unit may hide it.
    let parts = (u64::from(table)..).step_by(64).zip(vectors.chunks_mut(64));
    let read = parts.map(|(address, part)| machine.memory(address, part)).take_while(|&is_read| is_read).count();
    match read {
        0 => machine.register(LINK).is_some_and(|link| is_exit(link as u32)),
        _ => vectors.as_chunks().0.contains(&(pc as u32 | 1).to_le_bytes()),
    }
}

/// Whether a return to this value ends a handler.
fn is_exit(link: u32) -> bool {
    link >> 24 == 0xff
}

/// What a CPU has stored as it took an exception.
struct Frame {
    /// Where the words lie that every frame has.
    words: u64,
    start: u64,
    end: u64,
}

impl Frame {
    /// The frame that a return to `link` would take, where the handler's stack pointer is `sp`.
    fn of(link: u32, sp: u64, machine: &mut dyn Machine) -> Option<Self> {
        let has = |bit| field(link, bit, 1) == 1;
        let (is_secure, is_for_secure, is_on_process_stack) = (has(6), has(0), has(3) && has(2));
        let start = match is_on_process_stack {
            _ if is_secure != is_for_secure => {
                // The bit for the stack is about the handler's world.
                let control = machine.register(CONTROL + usize::from(is_secure)).unwrap_or(0);
                machine.register(OTHER_WORLD + 2 * usize::from(is_secure) + usize::from(has(3) && control & 2 != 0))?
            }
            true => machine.register(PSP)?,
            false => sp,
        };
        // Secure code has its other registers stored too, if the other world has had to run.
        let words = start + if is_secure && !(is_for_secure && has(5)) { 0x28 } else { 0 };
        let floats = match has(4) {
            true => 0,
            false if is_secure && word(machine, FPCCR).is_some_and(|control| control & 1 << 26 != 0) => 0x88,
            false => 0x48,
        };
        let padding = word(machine, words + 4 * STACKED_STATUS).map_or(0, |status| 4 * field(status, 9, 1));
        Some(Self { words, start, end: words + 0x20 + floats + u64::from(padding) })
    }

    fn get(&self, place: u64, machine: &mut dyn Machine) -> Option<u32> {
        word(machine, self.words + 4 * place)
    }
}

pub(super) fn entry(pc: u64, status: u32, machine: &mut dyn Machine) -> Option<Entry> {
    let cause = Some(exception(status)).filter(|&cause| cause != 0)?;
    let mut link = Some(machine.register(LINK)? as u32).filter(|&link| is_exit(link))?;
    let start = vector(machine, cause);
    if start.is_some_and(|start| start != pc) {
        return None;
    }
    let sp = machine.register(STACK_POINTER)?;
    let (mut frame, mut top) = (Frame::of(link, sp, machine)?, sp);
    let within = loop {
        top = if frame.start == top { frame.end } else { top };
        let within = if link & 8 != 0 { Some(0) } else { frame.get(STACKED_STATUS, machine).map(exception) };
        // A handler that has yet to begin will seem to follow this one, so it is what that broke into that counts.
        let is_unbegun = within.is_some_and(|within| within != 0 && !machine.handlers().contains(&within));
        match frame.get(STACKED_LINK, machine).filter(|&earlier| is_unbegun && is_exit(earlier) && top - sp < 0x80) {
            Some(earlier) => (link, frame) = (earlier, Frame::of(earlier, top, machine)?),
            None => break within,
        }
    };
    Some(Entry {
        cause,
        is_synchronous: matches!(cause, 3..=7 | 11 | 12),
        is_doubtful: start.is_none(),
        keeps_mask: true,
        pushed: (top - sp) as u8,
        stacked: (frame.end - frame.start) as u8,
        below: Some(frame.end),
        // A frame that software has made may hold a pointer to Thumb code.
        from: frame.get(STACKED_PC, machine).map(|pc| u64::from(pc & !1)),
        within,
    })
}

pub(super) fn cause(number: u16) -> Option<Cause> {
    let name = match number {
        2 => "NMI",
        3 => "HardFault",
        4 => "MemManage",
        5 => "BusFault",
        6 => "UsageFault",
        7 => "SecureFault",
        11 => "SVCall",
        12 => "DebugMonitor",
        14 => "PendSV",
        15 => "SysTick",
        FIRST_IRQ..EXCEPTIONS => &format!("IRQ {}", number - FIRST_IRQ),
        _ => return None,
    };
    Some(Cause { name: name.into(), stands_alone: true })
}
