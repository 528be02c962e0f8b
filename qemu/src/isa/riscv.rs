//! RISC-V of 32 and 64 bits, with compressed instructions.

use super::*;

const ZERO: u32 = 0;
const RA: u32 = 1;
const SP: u32 = 2;
const FP: u32 = 8;

const LOAD: u32 = 0x03;
const OP_IMM: u32 = 0x13;
const AUIPC: u32 = 0x17;
const OP_IMM_32: u32 = 0x1b;
const STORE: u32 = 0x23;
const STORE_FP: u32 = 0x27;
const AMO: u32 = 0x2f;
const OP: u32 = 0x33;
const LUI: u32 = 0x37;
const OP_32: u32 = 0x3b;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;
const SYSTEM: u32 = 0x73;

const ECALL: u32 = 0x73;
/// sret, mret and mnret.
const TRAP_RETURNS: [u32; 3] = [0x1020_0073, 0x3020_0073, 0x7020_0073];
const WFI: u32 = 0x1050_0073;
/// pause, wrs.nto and wrs.sto.
const PAUSES: [u32; 3] = [0x0100_000f, 0x00d0_0073, 0x01d0_0073];
const SSTATUS: u32 = 0x100;
const MSTATUS: u32 = 0x300;
const SIE: u32 = 2;
const MIE: u32 = 8;

const STACK_POINTER: usize = 0;
const PRIVILEGE: usize = 1;
const STATUS: usize = 2;
const MISA: usize = 3;
const SATP: usize = 4;
/// Each is followed by its cause, and by where the trap came from.
const STVEC: usize = 5;
const MTVEC: usize = 8;

const MACHINE: u8 = 3;
/// The mode of a CPU on which the codes of `c.fsdsp` are those of `cm.push` and its kin.
const PUSHES: u8 = 1;
/// Added to an interrupt's code, to make its cause. An exception's has one added.
const INTERRUPT: u16 = 0x100;

pub(super) struct Riscv {
    pub is_64: bool,
}

impl Conventions for Riscv {
    fn decode(&self, pc: u64, bytes: &[u8], before: &[u8], mode: u8) -> Instruction {
        let (bits, before) = (bits_of(bytes), bits_of(before));
        if bits & 0xe003 == 0xa002 && mode == PUSHES {
            return self.push_or_pop(bits);
        } else if bits & 3 != 3 {
            return self.compressed(pc, bits);
        }
        let (opcode, rd, function) = (field(bits, 0, 7), field(bits, 7, 5), field(bits, 12, 3));
        let (rs1, rs2) = (field(bits, 15, 5), field(bits, 20, 5));
        // A link in another register is for millicode, which is a part of its caller.
        let transfer = |target| if rd == RA { Flow::Call(target) } else { Flow::Jump(target) };
        let flow = match opcode {
            JAL => {
                transfer(Some(relative(pc, gather(bits, &[(21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)]), 21)))
            }
            JALR if field(before, 0, 12) == rs1 << 7 | AUIPC => {
                transfer(Some(relative(relative(pc.wrapping_sub(4), before & !0xfff, 32), bits >> 20, 12)))
            }
            JALR if (rd, rs1) == (ZERO, RA) => Flow::Return,
            JALR => transfer(None),
            BRANCH => Flow::Branch(relative(pc, gather(bits, &[(8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)]), 13)),
            _ if TRAP_RETURNS.contains(&bits) => Flow::TrapReturn,
            _ if bits == ECALL => Flow::Gate(false),
            _ if bits == WFI => Flow::Halt,
            _ => Flow::Next,
        };
        let computes = matches!(opcode, OP_IMM | OP_IMM_32 | OP | OP_32 | LUI | AUIPC);
        let has_source = matches!(opcode, OP_IMM | OP);
        let stack = match (opcode, rs1) {
            _ if rd != SP => Stack::Kept,
            (OP_IMM, SP) if function == 0 => Stack::Moved(signed(bits >> 20, 12)),
            (OP_IMM | OP, SP) => Stack::Adjusted,
            (OP, _) if rs2 == SP => Stack::Adjusted,
            (OP_IMM | OP, FP) => Stack::Restored,
            _ if computes || matches!(opcode, LOAD | SYSTEM | AMO) => Stack::Switched,
            _ => Stack::Kept,
        };
        Instruction {
            flow,
            may_fault: !(computes || opcode == BRANCH || opcode == JAL),
            stack,
            mask: if opcode == SYSTEM { mask(bits >> 20, function, rs1) } else { None },
            copies_stack: (has_source && rs1 == SP && rd != SP).then_some(rd as u8),
            stack_source: has_source.then_some(rs1 as u8),
            loads_frame: opcode == LOAD && rd == FP,
            ..Instruction::default()
        }
    }

    fn length(&self, bytes: &[u8], _: u8) -> Option<usize> {
        bytes.first().map(|first| if first & 3 == 3 { 4 } else { 2 })
    }

    fn access(&self, bytes: &[u8], _: u8) -> Access {
        let is_sc = field(bits_of(bytes), 0, 7) == AMO && field(bits_of(bytes), 27, 5) == 3;
        if is_sc { Access::OnlyStores } else { Access::AsReported }
    }

    fn registers(&self) -> Vec<(String, Number)> {
        named([
            ("sp", Number::Core(2)),
            ("priv", Number::Privilege),
            ("mstatus", Number::Csr(0x300)),
            ("misa", Number::Csr(0x301)),
            ("satp", Number::Csr(0x180)),
            ("stvec", Number::Csr(0x105)),
            ("scause", Number::Csr(0x142)),
            ("sepc", Number::Csr(0x141)),
            ("mtvec", Number::Csr(0x305)),
            ("mcause", Number::Csr(0x342)),
            ("mepc", Number::Csr(0x341)),
        ])
    }

    fn reader(&self) -> &'static CStr {
        c"riscv_cpu_gdb_read_register"
    }

    fn context(&self, machine: &mut dyn Machine) -> Option<Context> {
        const C_AND_D: u64 = 0b1100;
        let has_fsdsp = machine.register(MISA).is_none_or(|misa| misa & C_AND_D == C_AND_D);
        Some(Context { privilege: privilege(machine)?, mode: if has_fsdsp { 0 } else { PUSHES } })
    }

    fn interrupts_are_on(&self, machine: &mut dyn Machine) -> Option<bool> {
        Some(match privilege(machine)? {
            USER => true,
            MACHINE => machine.register(STATUS)? as u32 & MIE != 0,
            _ => machine.register(STATUS)? as u32 & SIE != 0,
        })
    }

    fn space(&self, machine: &mut dyn Machine) -> Option<u64> {
        Some(machine.register(SATP)? & if self.is_64 { (1 << 44) - 1 } else { (1 << 22) - 1 })
    }

    fn entry(&self, pc: u64, _: Flow, machine: &mut dyn Machine) -> Option<Entry> {
        let place = match privilege(machine)? {
            USER => return None,
            MACHINE => MTVEC,
            _ => STVEC,
        };
        let vector = machine.register(place)?;
        let offset = Some(pc.wrapping_sub(vector & !3)).filter(|&offset| offset < 0x100)?;
        let cause = machine.register(place + 1)?;
        let (is_interrupt, code) = (cause >> if self.is_64 { 63 } else { 31 } == 1, cause & 0x3f);
        (offset == if is_interrupt && vector & 3 == 1 { 4 * code } else { 0 }).then(|| Entry {
            cause: code as u16 + if is_interrupt { INTERRUPT } else { 1 },
            is_synchronous: !is_interrupt,
            below: machine.register(STACK_POINTER),
            from: machine.register(place + 2),
            ..Entry::default()
        })
    }

    fn habit(&self, bytes: &[u8], _: u8) -> Habit {
        let bits = bits_of(bytes);
        let stores = match field(bits, 0, 7) {
            _ if PAUSES.contains(&bits) => return Habit::Pauses,
            STORE | STORE_FP => true,
            // amoadd
            AMO => bits >> 27 == 0,
            opcode => opcode & 1 == 0 && field(bits, 13, 3) > 4,
        };
        if stores { Habit::Stores } else { Habit::Plain }
    }

    fn general_registers(&self) -> u16 {
        32
    }

    fn cause(&self, number: u16) -> Option<Cause> {
        let name = match (number.checked_sub(INTERRUPT), number.checked_sub(1)?) {
            (Some(1..=3), _) => "software interrupt".into(),
            (Some(5..=7), _) => "timer".into(),
            (Some(9..=12), _) => "external interrupt".into(),
            (Some(code), _) => format!("interrupt {code}"),
            (_, 0 | 4 | 6) => "misaligned access".into(),
            (_, 1 | 5 | 7) => "access fault".into(),
            (_, 2 | 22) => "illegal instruction".into(),
            (_, 3) => "breakpoint".into(),
            (_, 8..=11) => "system call".into(),
            (_, 12 | 13 | 15 | 20 | 21 | 23) => "page fault".into(),
            (_, code) => format!("exception {code}"),
        };
        Some(Cause { name, stands_alone: false })
    }
}

impl Riscv {
    fn compressed(&self, pc: u64, bits: u32) -> Instruction {
        let (quadrant, function) = (bits & 3, field(bits, 13, 3));
        let (rd, rs2, bit_12) = (field(bits, 7, 5), field(bits, 2, 5), field(bits, 12, 1));
        let jump = [(3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6), (6, 1, 7), (9, 2, 8), (8, 1, 10), (12, 1, 11)];
        let branch = [(3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8)];
        let flow = match (quadrant, function) {
            (1, 1) if !self.is_64 => Flow::Call(Some(relative(pc, gather(bits, &jump), 12))),
            (1, 5) => Flow::Jump(Some(relative(pc, gather(bits, &jump), 12))),
            (1, 6 | 7) => Flow::Branch(relative(pc, gather(bits, &branch), 9)),
            (2, 4) if rs2 == ZERO && rd != ZERO => match (bit_12, rd) {
                (0, RA) => Flow::Return,
                (0, _) => Flow::Jump(None),
                _ => Flow::Call(None),
            },
            _ => Flow::Next,
        };
        let loads = (quadrant, function) == (2, if self.is_64 { 3 } else { 2 });
        let (is_sum, moves) = ((quadrant, function) == (2, 4) && rs2 != ZERO, bit_12 == 0);
        let sixteens = [(6, 1, 4), (2, 1, 5), (5, 1, 6), (3, 2, 7), (12, 1, 9)];
        let stack = match (quadrant, function) {
            _ if rd != SP => Stack::Kept,
            (1, 0) => Stack::Moved(signed(bit_12 << 5 | rs2, 6)),
            (1, 3) => Stack::Moved(signed(gather(bits, &sixteens), 10)),
            _ if is_sum && !moves => Stack::Adjusted,
            _ if is_sum && rs2 == FP => Stack::Restored,
            (1, 2) | (2, 0) => Stack::Switched,
            _ if is_sum || loads => Stack::Switched,
            _ => Stack::Kept,
        };
        let is_ebreak = bits == 0x9002;
        Instruction {
            flow,
            may_fault: is_ebreak || !matches!((quadrant, function), (1, _) | (_, 0) | (2, 4)) || bits == 0,
            stack,
            copies_stack: (is_sum && moves && rs2 == SP).then_some(rd as u8),
            stack_source: is_sum.then_some(rs2 as u8),
            loads_frame: loads && rd == FP || (quadrant, field(bits, 14, 2), field(bits, 2, 3)) == (0, 1, 0),
            ..Instruction::default()
        }
    }

    /// The Zcmp and Zcmt extensions.
    fn push_or_pop(&self, bits: u32) -> Instruction {
        let saved = match field(bits, 4, 4) {
            15 => 13,
            list => list.saturating_sub(3),
        };
        let bytes = ((saved * if self.is_64 { 8 } else { 4 }).next_multiple_of(16) + 16 * field(bits, 2, 2)) as i32;
        let (flow, stack) = match field(bits, 8, 5) {
            0..=3 if field(bits, 2, 8) < 32 => (Flow::Jump(None), Stack::Kept),
            0..=3 => (Flow::Call(None), Stack::Kept),
            0x18 => (Flow::Next, Stack::Moved(-bytes)),
            0x1a => (Flow::Next, Stack::Moved(bytes)),
            0x1c | 0x1e => (Flow::Return, Stack::Moved(bytes)),
            _ => (Flow::Next, Stack::Kept),
        };
        Instruction { flow, stack, may_fault: true, ..Instruction::default() }
    }
}

fn privilege(machine: &mut dyn Machine) -> Option<u8> {
    Some(machine.register(PRIVILEGE)? as u8 & 3)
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

/// Puts an immediate together from fields: where each lies, its width, and where it goes.
fn gather(bits: u32, fields: &[(u32, u32, u32)]) -> u32 {
    fields.iter().map(|&(low, count, to)| field(bits, low, count) << to).sum()
}
