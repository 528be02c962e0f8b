//! x86, in any mode: an instruction's length tells a REX prefix from `inc`, and how wide an offset is. The mode is the
//! size of a word on the stack.

use super::*;

const OPERAND_SIZE: u8 = 0x66;
const LOCK: u8 = 0xf0;
const REPNE: u8 = 0xf2;
const REP: u8 = 0xf3;
const REX_R: u8 = 4;
const REX_B: u8 = 1;
const SP: u8 = 4;
const BP: u8 = 5;

const STACK_POINTER: usize = 0;
const EFLAGS: usize = 1;
const CS: usize = 2;
const CR0: usize = 3;
const CR3: usize = 4;
const EFER: usize = 5;
const DX: u8 = 6;
const COUNT: usize = 7;
/// The same register, read straight from the CPU where QEMU allows that, which is quicker.
const QUICK_COUNT: usize = 8;

pub(super) struct X86 {
    pub is_64: bool,
}

impl Conventions for X86 {
    fn decode(&self, pc: u64, bytes: &[u8], _: &[u8], word: u8) -> Instruction {
        let (prefixes, code) = split(bytes);
        let rex = prefixes.last().copied().filter(|byte| byte >> 4 == 4).unwrap_or(0);
        let target = |offset: &[u8]| pc.wrapping_add(bytes.len() as u64).wrapping_add_signed(number(offset).into());
        let repeats = prefixes.contains(&REP) || prefixes.contains(&REPNE);
        let flow = match *code {
            [0xe8, ref offset @ ..] => Flow::Call(Some(target(offset))),
            [0xe9 | 0xeb, ref offset @ ..] => Flow::Jump(Some(target(offset))),
            [0x70..=0x7f | 0xe0..=0xe3, ref offset @ ..] | [0x0f, 0x80..=0x8f, ref offset @ ..] => {
                Flow::Branch(target(offset))
            }
            [0x6c..=0x6f | 0xa4..=0xa7 | 0xaa..=0xaf] if repeats => Flow::Repeat,
            [0x9a, ..] => Flow::Call(None),
            [0xea, ..] => Flow::Jump(None),
            [0xff, modrm, ..] if matches!(reg(modrm), 2 | 3) => Flow::Call(None),
            [0xff, modrm, ..] if matches!(reg(modrm), 4 | 5) => Flow::Jump(None),
            [0xc2 | 0xc3 | 0xca | 0xcb, ..] => Flow::Return,
            // iret, sysret, sysexit and rsm.
            [0xcf] | [0x0f, 0x07 | 0x35 | 0xaa] => Flow::TrapReturn,
            // int and ud2; then syscall, sysenter, vmrun and vmmcall.
            [0xcc | 0xcd | 0xce | 0xf1, ..] | [0x0f, 0x0b] => Flow::Gate(true),
            [0x0f, 0x05 | 0x34] | [0x0f, 0x01, 0xd8 | 0xd9] => Flow::Gate(false),
            // hlt and mwait.
            [0xf4] | [0x0f, 0x01, 0xc9] => Flow::Halt,
            _ => Flow::Next,
        };
        let mask = match code {
            [0xfa] => Some(Mask::Off),
            [0xfb] => Some(Mask::On),
            [0x9d] => Some(Mask::Unknown),
            _ => None,
        };
        let operands = Operands { rex };
        let is_resized = prefixes.contains(&OPERAND_SIZE) && rex & 8 == 0;
        let word = if is_resized { if word == 2 { 4 } else { 2 } } else { word.into() };
        let moved = match *code {
            [0x89, modrm] => operands.rm(modrm).map(|to| (operands.reg(modrm), to)),
            [0x8b, modrm] => operands.rm(modrm).map(|from| (from, operands.reg(modrm))),
            _ => None,
        };
        Instruction {
            flow,
            may_fault: prefixes.contains(&LOCK) || !is_sure_to_finish(code, repeats),
            stack: operands.stack(code, word),
            mask,
            copies_stack: moved.filter(|&(from, _)| from == SP).map(|(_, to)| to),
            stack_source: moved.map(|(from, _)| from),
            loads_frame: match *code {
                [0x5d] => rex & REX_B == 0,
                [0x8b | 0x87, modrm, ..] => operands.reg(modrm) == BP && moved != Some((SP, BP)),
                _ => moved.is_some_and(|(from, to)| from != SP && to == BP),
            },
            ..Instruction::default()
        }
    }

    fn length(&self, _: &[u8], _: u8) -> Option<usize> {
        None
    }

    fn access(&self, bytes: &[u8], _: u8) -> Access {
        match *split(bytes).1 {
            [0xe4..=0xe7, port] => Access::Port(Port::Fixed(port)),
            [0xec..=0xef] => Access::Port(Port::InRegister(DX)),
            [0x6c..=0x6f] => Access::PortAndMemory(Port::InRegister(DX)),
            _ => Access::AsReported,
        }
    }

    fn registers(&self) -> Vec<(String, Number)> {
        let (name, stack, flags) = if self.is_64 { ("rsp", 7, 17) } else { ("esp", 4, 9) };
        let [eflags, cs, cr0, cr3, efer] = [0, 1, 10, 12, 15].map(|after| Number::Core(flags + after));
        let count = (if self.is_64 { "rcx" } else { "ecx" }, Number::Core(if self.is_64 { 2 } else { 1 }));
        let dx = (if self.is_64 { "rdx" } else { "edx" }, Number::Core(if self.is_64 { 3 } else { 2 }));
        let (stack, quick) = ((name, Number::Core(stack)), ("", Number::Word("env.regs", 1)));
        named([stack, ("eflags", eflags), ("cs", cs), ("cr0", cr0), ("cr3", cr3), ("efer", efer), dx, count, quick])
    }

    fn reader(&self) -> &'static CStr {
        c"x86_cpu_gdb_read_register"
    }

    fn context(&self, machine: &mut dyn Machine) -> Option<Context> {
        const VIRTUAL_8086: u64 = 1 << 17;
        const LONG_MODE: u64 = 1 << 10;
        Some(if machine.register(CR0)? & 1 == 0 {
            Context { privilege: 1, mode: 2 }
        } else if machine.register(EFLAGS)? & VIRTUAL_8086 != 0 {
            Context { privilege: USER, mode: 2 }
        } else {
            let is_long = self.is_64 && machine.register(EFER)? & LONG_MODE != 0;
            Context { privilege: u8::from(machine.register(CS)? & 3 != 3), mode: if is_long { 8 } else { 4 } }
        })
    }

    fn interrupts_are_on(&self, machine: &mut dyn Machine) -> Option<bool> {
        Some(machine.register(EFLAGS)? & 0x200 != 0)
    }

    fn space(&self, machine: &mut dyn Machine) -> Option<u64> {
        Some(machine.register(CR3)? & 0xf_ffff_ffff_f000)
    }

    /// No register tells where traps enter, so it looks for the frame that the CPU stores.
    fn entry(&self, _: u64, after: Flow, machine: &mut dyn Machine) -> Option<Entry> {
        let (Context { privilege, mode }, sp) = (self.context(machine)?, machine.register(STACK_POINTER)?);
        let own = machine.register(CS)?;
        let (bytes, after_gate) = (u64::from(mode), matches!(after, Flow::Gate(_)));
        let mut word = |index: u64| {
            let mut value = [0; 8];
            machine
                .memory(sp.wrapping_add(index * bytes), &mut value[..mode.into()])
                .then_some(u64::from_le_bytes(value))
        };
        let mut frame = |codes: u64| {
            if after == Flow::Gate(false) || privilege == USER || mode == 2 || mode == 8 && sp % 16 != 8 - 8 * codes {
                return None;
            }
            let selector = word(codes + 1).filter(|selector| (7..0x1_0000).contains(selector))?;
            let is_outer = |stack: u64| selector & 3 != 0 && stack & 3 == selector & 3 && stack < 0x1_0000;
            (selector == own || word(codes + 4).is_some_and(is_outer) || after_gate).then_some(())?;
            word(codes + 2).filter(|flags| flags & !0x3f_7fd5 == 2)?;
            let has_stack = mode == 8 || selector & 3 != 0;
            let pushed = (codes + if has_stack { 5 } else { 3 }) * bytes;
            let below = if has_stack { word(codes + 3) } else { Some(sp + pushed) };
            // What a thread has left on its stack may look like the first three words.
            let is_sound =
                below.is_some_and(|below| below >= 0x1000) && word(codes + 4).is_some_and(|ss| ss < 0x1_0000);
            (is_sound || mode != 8 || after_gate).then_some(Entry {
                is_synchronous: codes > 0,
                is_doubtful: !after_gate,
                pushed: pushed as u8,
                below,
                from: word(codes),
                ..Entry::default()
            })
        };
        frame(0).or_else(|| frame(1)).or(after_gate.then(Entry::default))
    }

    fn habit(&self, bytes: &[u8], _: u8) -> Habit {
        let (prefixes, code) = split(bytes);
        let stores = match *code {
            [0x90] if prefixes.contains(&REP) => return Habit::Pauses,
            [0x6c..=0x6f | 0xa2..=0xa5 | 0xaa | 0xab | 0xe6 | 0xe7 | 0xee | 0xef, ..] => true,
            [0x0f, opcode, ..0xc0, ..] => {
                matches!(opcode, 0x11 | 0x29 | 0x2b | 0x7e | 0x7f | 0xc0..=0xc3 | 0xd6 | 0xe7)
            }
            [opcode @ ..0x38, ..0xc0, ..] => opcode & 6 == 0,
            [0x88 | 0x89 | 0xc0 | 0xc1 | 0xc6 | 0xc7 | 0xd0..=0xd3, ..0xc0, ..] => true,
            [0x80..=0x83, modrm @ ..0xc0, ..] => reg(modrm) != 7,
            [0xfe | 0xff, modrm @ ..0xc0, ..] => reg(modrm) < 2,
            _ => false,
        };
        if stores { Habit::Stores } else { Habit::Plain }
    }

    fn general_registers(&self) -> u16 {
        if self.is_64 { 16 } else { 8 }
    }

    fn repetitions_left(&self, machine: &mut dyn Machine) -> Option<u32> {
        machine.register(QUICK_COUNT).or_else(|| machine.register(COUNT)).map(|count| count as u32)
    }

    fn link_bytes(&self, mode: u8) -> u8 {
        mode
    }

    fn narrow(&self, mode: u8) -> u8 {
        if self.is_64 { mode } else { mode.min(4) }
    }
}

/// An instruction's prefixes, and the rest.
fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    let is_prefix =
        |&&byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | LOCK | REPNE | REP);
    bytes.split_at(bytes.iter().take(bytes.len().saturating_sub(1)).take_while(is_prefix).count())
}

fn reg(modrm: u8) -> u8 {
    modrm >> 3 & 7
}

/// A signed immediate.
fn number(bytes: &[u8]) -> i32 {
    signed(bits_of(bytes), 8 * bytes.len().clamp(1, 4) as u32)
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

/// Reads the registers that an instruction names.
struct Operands {
    rex: u8,
}

impl Operands {
    fn reg(&self, modrm: u8) -> u8 {
        reg(modrm) | (self.rex & REX_R) << 1
    }

    /// `None` if it is in memory.
    fn rm(&self, modrm: u8) -> Option<u8> {
        (modrm >= 0xc0).then_some(modrm & 7 | (self.rex & REX_B) << 3)
    }

    fn stack(&self, code: &[u8], word: i32) -> Stack {
        let (is_reg, is_rm) = (|modrm| self.reg(modrm) == SP, |modrm| self.rm(modrm) == Some(SP));
        let from = |register| if register == Some(BP) { Stack::Restored } else { Stack::Switched };
        let is_low = self.rex & REX_B == 0;
        match *code {
            [0x5c | 0x94 | 0xbc, ..] if is_low => Stack::Switched,
            [0x06 | 0x0e | 0x16 | 0x1e | 0x50..=0x57 | 0x68 | 0x6a | 0x9c | 0xe8, ..] | [0x0f, 0xa0 | 0xa8] => {
                Stack::Moved(-word)
            }
            [0x07 | 0x17 | 0x1f | 0x58..=0x5f | 0x9d | 0xc3] | [0x0f, 0xa1 | 0xa9] => Stack::Moved(word),
            [0x8f, modrm, ..] if reg(modrm) == 0 => {
                if is_rm(modrm) {
                    Stack::Switched
                } else {
                    Stack::Moved(word)
                }
            }
            [0xc2, ref bytes @ ..] => Stack::Moved(word + bits_of(bytes) as i32),
            [0x60] => Stack::Moved(-8 * word),
            [0x61] => Stack::Moved(8 * word),
            [0xc9] => Stack::Restored,
            [0x44 | 0x4c | 0xc8, ..] => Stack::Adjusted,
            // A far transfer may go through a gate or change tasks. Then lss.
            [0x9a | 0xca | 0xcb | 0xcf | 0xea, ..] | [0x0f, 0xb2, ..] => Stack::Switched,
            [0xff, modrm, ..] => match reg(modrm) {
                2 | 6 => Stack::Moved(-word),
                3 | 5 => Stack::Switched,
                0 | 1 if is_rm(modrm) => Stack::Adjusted,
                _ => Stack::Kept,
            },
            [0x81 | 0x83, modrm, ref bytes @ ..] if is_rm(modrm) => match reg(modrm) {
                0 => Stack::Moved(number(bytes)),
                5 => Stack::Moved(number(bytes).wrapping_neg()),
                7 => Stack::Kept,
                _ => Stack::Adjusted,
            },
            [0x89, modrm] if is_rm(modrm) => from(Some(self.reg(modrm))),
            [0x8b, modrm, ..] if is_reg(modrm) => from(self.rm(modrm)),
            [0x8d, modrm @ (0x64 | 0xa4), 0x24, ref bytes @ ..] if is_reg(modrm) && is_low => {
                Stack::Moved(number(bytes))
            }
            [0x8d, modrm @ (0x65 | 0xa5), ..] if is_reg(modrm) && is_low => Stack::Restored,
            [0x87, modrm, ..] if is_reg(modrm) || is_rm(modrm) => Stack::Switched,
            [0x8d, modrm, ..] | [0x0f, 0x40..=0x4f | 0xb7, modrm, ..] if is_reg(modrm) => Stack::Switched,
            [0xc7 | 0xc1, modrm, ..] | [0x0f, 0x20, modrm] if is_rm(modrm) => Stack::Switched,
            // Sums and logic on whole registers, but for comparisons.
            [opcode @ 0..0x38, modrm, ..] if opcode & 7 == 1 && is_rm(modrm) || opcode & 7 == 3 && is_reg(modrm) => {
                Stack::Adjusted
            }
            _ => Stack::Kept,
        }
    }
}
