//! AArch64.

use super::*;

const FP: u32 = 29;
const LR: u32 = 30;
const SP: u32 = 31;
const NOP: u32 = 0xd503_201f;
const YIELD: u32 = 0xd503_203f;
const WFE: u32 = 0xd503_205f;
const WFI: u32 = 0xd503_207f;
/// The bit for IRQs in the operand of `daifset` and `daifclr`.
const IRQ: u32 = 1 << 9;

const STACK_POINTER: usize = 0;
const CPSR: usize = 1;
const SP_EL0: usize = 2;
const TTBR0: usize = 3;
/// That of EL1, and then the others'.
const ELR: usize = 4;
const X0: usize = 7;

const VECTOR_BYTES: u64 = 0x80;
const TABLE_BYTES: u64 = 0x800;
const SYSTEM_CALL: u16 = 1;
const FAULT: u16 = 2;

pub(super) struct Aarch64;

impl Conventions for Aarch64 {
    fn decode(&self, pc: u64, bytes: &[u8], _: &[u8], _: u8) -> Instruction {
        let bits = bits_of(bytes);
        let is = |mask: u32, pattern: u32| bits & mask == pattern;
        let (rd, rn) = (field(bits, 0, 5), field(bits, 5, 5));
        let target = |low, count| relative(pc, field(bits, low, count) << 2, count + 2);
        let flow = match bits {
            WFI | WFE => Flow::Halt,
            // wfet and wfit.
            _ if is(0xffff_ffc0, 0xd503_1000) => Flow::Halt,
            _ if is(0xfc00_0000, 0x1400_0000) => Flow::Jump(Some(target(0, 26))),
            _ if is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
            // b.cond, and cbz and cbnz; then tbz and tbnz; then the compare-and-branch family.
            _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => Flow::Branch(target(5, 19)),
            _ if is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
            _ if is(0x7e00_0000, 0x7400_0000) => Flow::Branch(target(5, 9)),
            // retaasppc and retabsppc.
            _ if is(0xffc0_001f, 0x5500_001f) => Flow::Return,
            // svc, hvc and smc.
            _ if is(0xffe0_001c, 0xd400_0000) => Flow::Gate(false),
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
        let is_direct = matches!(flow, Flow::Branch(_) | Flow::Jump(Some(_)) | Flow::Call(Some(_)));
        // add and sub, with an immediate or an extended register.
        let (adds_number, adds_register) = (is(0xbf80_0000, 0x9100_0000), is(0xbfe0_0000, 0x8b20_0000));
        let is_logical = is(0x9f80_0000, 0x9200_0000) && field(bits, 29, 2) != 3;
        // addvl and addpl.
        let adds_vectors = is(0xffa0_f800, 0x0420_5000);
        let stack = match rn {
            // msr spsel
            _ if is(0xffff_feff, 0xd500_40bf) || is(0xffff_ffe0, 0xd518_4200) => Stack::Switched,
            SP if let Some(bytes) = written_back(bits) => Stack::Moved(bytes),
            _ if rd != SP => Stack::Kept,
            SP if adds_number => {
                let bytes = (field(bits, 10, 12) << (12 * field(bits, 22, 1))) as i32;
                Stack::Moved(if field(bits, 30, 1) == 1 { -bytes } else { bytes })
            }
            SP if adds_register => Stack::Adjusted,
            FP if adds_number => Stack::Restored,
            _ if adds_vectors => Stack::Adjusted,
            _ if adds_number || adds_register || is_logical => Stack::Switched,
            _ => Stack::Kept,
        };
        let is_pair_load = is(0xfe40_0000, 0xa840_0000);
        Instruction {
            flow,
            may_fault: !(computes || bits == NOP || is_direct),
            stack,
            mask,
            // msr vbar_el1, and those of the other levels.
            sets_vectors: is(0xfff8_ffe0, 0xd518_c000).then_some(X0 as u8 + rd as u8),
            through: match flow {
                Flow::Return => Some(LR),
                Flow::Jump(None) => Some(rn),
                Flow::Call(None) if rn != LR => Some(rn),
                _ => None,
            }
            .map(|register| X0 as u8 + register as u8),
            copies_stack: ((adds_number || adds_register) && rn == SP && rd != SP).then_some(rd as u8),
            stack_source: Some(rn as u8),
            loads_frame: (is_pair_load || is(0xfec0_0000, 0xf840_0000)) && rd == FP
                || is_pair_load && field(bits, 10, 5) == FP,
            ..Instruction::default()
        }
    }

    fn length(&self, _: &[u8], _: u8) -> Option<usize> {
        Some(4)
    }

    fn access(&self, bytes: &[u8], _: u8) -> Access {
        // stxr and stxp, with or without release.
        let bits = bits_of(bytes);
        let is_exclusive = bits & 0x3fe0_0000 == 0x0800_0000 || bits & 0xbfe0_0000 == 0x8820_0000;
        if is_exclusive { Access::OnlyStores } else { Access::AsReported }
    }

    fn registers(&self) -> Vec<(String, Number)> {
        let mut all = named([
            ("sp", Number::Core(31)),
            ("cpsr", Number::Core(33)),
            ("SP_EL0", Number::Element("env.sp_el", 0)),
            ("TTBR0_EL1", Number::None),
            ("ELR_EL1", Number::Element("env.elr_el", 1)),
            ("ELR_EL2", Number::Element("env.elr_el", 2)),
            ("ELR_EL3", Number::Element("env.elr_el", 3)),
        ]);
        all.extend((0..31).map(|number| (format!("x{number}"), Number::Core(number))));
        all
    }

    fn reader(&self) -> &'static CStr {
        c"aarch64_cpu_gdb_read_register"
    }

    fn context(&self, machine: &mut dyn Machine) -> Option<Context> {
        Some(Context { privilege: (machine.register(CPSR)? >> 2 & 3) as u8, mode: 0 })
    }

    fn interrupts_are_on(&self, machine: &mut dyn Machine) -> Option<bool> {
        Some(machine.register(CPSR)? & 0x80 == 0)
    }

    fn space(&self, machine: &mut dyn Machine) -> Option<u64> {
        // The top bits hold an id that a kernel may change.
        Some(machine.register(TTBR0)? & 0xffff_ffff_fffe)
    }

    fn entry(&self, pc: u64, after: Flow, machine: &mut dyn Machine) -> Option<Entry> {
        if !pc.is_multiple_of(VECTOR_BYTES) || !machine.has_vectors_at(pc - pc % TABLE_BYTES) {
            return None;
        }
        let slot = pc % TABLE_BYTES / VECTOR_BYTES;
        let is_synchronous = slot.is_multiple_of(4);
        let cause = match (is_synchronous, after) {
            (false, _) => 0,
            (_, Flow::Gate(_)) => SYSTEM_CALL,
            _ => FAULT,
        };
        // The table's quarters are for the same level on SP_EL0, the same level on its own stack, and lower levels.
        let level = self.context(machine)?.privilege;
        let from = machine.register(ELR + usize::from(level.checked_sub(1)?));
        let below = match (slot / 4, level) {
            (1, _) => machine.register(STACK_POINTER),
            (0, _) | (2, 1) => machine.register(SP_EL0),
            _ => None,
        };
        // Other code may lie in a vector that is not used, and a trap may return to it.
        (from != Some(pc)).then_some(Entry { cause, is_synchronous, below, from, ..Entry::default() })
    }

    fn habit(&self, bytes: &[u8], _: u8) -> Habit {
        let bits = bits_of(bytes);
        let is = |mask: u32, pattern: u32| bits & mask == pattern;
        let stores = match bits {
            YIELD => return Habit::Pauses,
            // hvc and smc.
            _ if is(0xffe0_001e, 0xd400_0002) => return Habit::CallsFirmware,
            // Of the atomic operations, only ldadd.
            _ if is(0x3f20_0c00, 0x3820_0000) => field(bits, 12, 4) == 0,
            // str and its kin; then stp; then stlr.
            _ => {
                is(0x3ec0_0000, 0x3800_0000)
                    || is(0x3e40_0000, 0x3c00_0000)
                    || is(0x3a40_0000, 0x2800_0000)
                    || is(0x3fe0_0000, 0x0880_0000)
            }
        };
        if stores { Habit::Stores } else { Habit::Plain }
    }

    fn general_registers(&self) -> u16 {
        32
    }

    fn asks_to_sleep(&self, machine: &mut dyn Machine) -> bool {
        machine.register(X0).is_some_and(is_psci_sleep)
    }

    fn cause(&self, number: u16) -> Option<Cause> {
        let name = [(SYSTEM_CALL, "system call"), (FAULT, "fault")].into_iter().find(|it| it.0 == number)?.1;
        Some(Cause { name: name.into(), stands_alone: false })
    }
}

/// What a load or a store adds to its base register.
fn written_back(bits: u32) -> Option<i32> {
    if bits & 0x3a80_0000 == 0x2880_0000 {
        let (size, is_vector) = (field(bits, 30, 2), field(bits, 26, 1) == 1);
        return Some(signed(field(bits, 15, 7), 7) << (2 + if is_vector { size } else { size / 2 }));
    }
    (bits & 0x3b20_0400 == 0x3800_0400).then(|| signed(field(bits, 12, 9), 9))
}
