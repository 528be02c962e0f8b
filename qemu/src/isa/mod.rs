//! All that is particular to an instruction set: how an instruction ends a block, what it does to the stack pointer,
//! and what the registers say of privilege and traps. Each set has one file.
//!
//! The plugin includes this folder as source, so it uses no crate. QEMU tells each instruction's length, so none is
//! decoded in full.

mod aarch64;
mod arm;
mod riscv;
mod x86;

use std::ffi::CStr;

/// An instruction set, as QEMU's targets divide them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// x86-64, in any mode.
    X86_64,
    /// i386, in any mode.
    I386,
    /// The 64-bit Arm.
    Aarch64,
    /// The 32-bit Arm, from Cortex-M to Cortex-A.
    Arm,
    /// RV32.
    Riscv32,
    /// RV64.
    Riscv64,
}

/// Where a CPU goes after an instruction, if it takes no trap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Flow {
    /// To the next one.
    #[default]
    Next,
    /// To the next one, after waiting for an interrupt.
    Halt,
    /// Into a handler, unless QEMU does the work itself and goes on with the next one. It says whether the CPU
    /// stores a frame on the way.
    Gate(bool),
    /// To itself or the next one.
    Repeat,
    /// To this address or the next instruction.
    Branch(u64),
    /// To this address, or else to one in a register or in memory.
    Jump(Option<u64>),
    /// Likewise, leaving a return address.
    Call(Option<u64>),
    /// To a return address.
    Return,
    /// Out of a trap's handler.
    TrapReturn,
}

/// What an instruction does to the stack pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Stack {
    /// Nothing.
    #[default]
    Kept,
    /// Adds so many bytes.
    Moved(i32),
    /// Sets it from the frame pointer, which frees the frame.
    Restored,
    /// Moves it on the same stack, by an amount that only the register tells.
    Adjusted,
    /// Sets it to a value that may be on another stack.
    Switched,
}

/// What an instruction does to the CPU's acceptance of interrupts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mask {
    /// Turns them on.
    On,
    /// Turns them off.
    Off,
    /// Sets it from a register or from memory.
    Unknown,
}

/// What an instruction says of whether its CPU only waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    /// Nothing.
    Plain,
    /// It changes memory, other than as a try for a lock does. So a loop that has it is no spin.
    Stores,
    /// It hints at a spin.
    Pauses,
    /// It sends the event that a halt may wait for.
    Signals,
    /// It calls firmware, in whose place QEMU may halt the CPU.
    CallsFirmware,
}

/// What is known of one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// Where it leads.
    pub flow: Flow,
    /// The CPU may pass over it, though `flow` and `stack` do not say so.
    pub is_conditional: bool,
    /// It is a trap's return if it leads to a special value.
    pub may_end_trap: bool,
    /// It may store a thread's registers on that thread's stack, from a handler that is on another.
    pub may_save: bool,
    /// The CPU has changed stacks on its way to it, after the last block.
    pub has_crossed: bool,
    /// False only if it is sure to finish, and to lead where `flow` says.
    pub may_fault: bool,
    /// What it does to the stack pointer.
    pub stack: Stack,
    /// What it does to interrupts.
    pub mask: Option<Mask>,
    /// It tells the CPU where traps enter, from the register of this number.
    pub sets_vectors: Option<u8>,
    /// The register that holds its target, where a trap may leave no other word of that.
    pub through: Option<u8>,
    /// The register that it makes from the stack pointer.
    copies_stack: Option<u8>,
    /// The register that it makes the stack pointer from.
    stack_source: Option<u8>,
    /// It loads the frame pointer, which may then be another thread's.
    loads_frame: bool,
}

/// How an instruction's accesses differ from those that QEMU reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// They do not.
    AsReported,
    /// It is a conditional store, which QEMU makes of a load and a store.
    OnlyStores,
    /// It reads or writes a port.
    Port(Port),
    /// It moves data between a port and memory.
    PortAndMemory(Port),
}

/// Where an instruction has a port's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// In itself.
    Fixed(u8),
    /// At this place in [`Isa::registers`].
    InRegister(u8),
}

/// The privilege of user mode. Each level that can rule another has a higher number.
pub const USER: u8 = 0;

/// What holds for all of a block, beside its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// Its privilege, from [`USER`] up.
    pub privilege: u8,
    /// Whatever else its instruction set needs to decode it.
    pub mode: u8,
}

/// What the registers say at the first instruction of a trap's handler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// For [`Isa::cause`]; 0 if it is not known.
    pub cause: u16,
    /// An instruction is known to have caused it.
    pub is_synchronous: bool,
    /// The registers look so at other times too.
    pub is_doubtful: bool,
    /// It leaves interrupts as they were, and may have come while some were off.
    pub keeps_mask: bool,
    /// How many bytes the CPU has stored on the handler's stack, and on that of what it interrupted, be that the same.
    pub pushed: u8,
    /// See `pushed`.
    pub stacked: u8,
    /// The stack pointer of what was interrupted, if it can be told.
    pub below: Option<u64>,
    /// Where that was to go on, if it can be told.
    pub from: Option<u64>,
    /// What [`Isa::handled`] said there, if it can be told.
    pub within: Option<u16>,
}

/// How a register is found in a QEMU whose plugins cannot ask by name.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// By gdb's number.
    Core(u16),
    /// As RISC-V's control register.
    Csr(u16),
    /// As RISC-V's privilege.
    Privilege,
    /// As the field of this name in the state that QEMU saves of an Arm CPU.
    Field(&'static str),
    /// As an element of such a field that is an array of 64-bit words.
    Element(&'static str, usize),
    /// As the low 32 bits of an element of any such array, or of an x86's, in any QEMU.
    Word(&'static str, usize),
    /// Either, once it has been found so far into the CPU, with its size.
    Offset(usize, usize),
    /// It is not.
    None,
}

/// A CPU that stands at the start of a block.
pub trait Machine {
    /// The register at this place in [`Isa::registers`], if QEMU tells it.
    fn register(&mut self, place: usize) -> Option<u64>;
    /// Fills `into` from a virtual address, if it can.
    fn memory(&mut self, address: u64, into: &mut [u8]) -> bool;
    /// Whether an instruction has set the vectors to this address.
    fn has_vectors_at(&self, address: u64) -> bool;
    /// The causes of the traps whose handlers have begun and not ended, where [`Isa::handled`] tells them.
    fn handlers(&self) -> &[u16];
}

/// What each set's file provides. The first of its registers is the stack pointer.
trait Conventions: Sync {
    /// `before` has the bytes of the instruction before this one in its block.
    fn decode(&self, pc: u64, bytes: &[u8], before: &[u8], mode: u8) -> Instruction;
    fn length(&self, bytes: &[u8], mode: u8) -> Option<usize>;
    fn access(&self, bytes: &[u8], mode: u8) -> Access;
    fn habit(&self, bytes: &[u8], mode: u8) -> Habit;
    fn registers(&self) -> Vec<(String, Number)>;
    fn general_registers(&self) -> u16;
    fn reader(&self) -> &'static CStr;
    fn context(&self, machine: &mut dyn Machine) -> Option<Context>;
    fn interrupts_are_on(&self, machine: &mut dyn Machine) -> Option<bool>;
    fn space(&self, machine: &mut dyn Machine) -> Option<u64>;
    fn entry(&self, pc: u64, after: Flow, machine: &mut dyn Machine) -> Option<Entry>;

    /// The mode of the instruction after this one.
    fn mode_after(&self, _bytes: &[u8], mode: u8) -> u8 {
        mode
    }

    fn prelude(&self, _pc: u64, _mode: &mut u8, _: &mut dyn Machine) -> &'static [u8] {
        &[]
    }

    fn is_vector(&self, _pc: u64, _mode: u8, _: &mut dyn Machine) -> Option<bool> {
        None
    }

    fn handled(&self, _: &mut dyn Machine) -> Option<u16> {
        None
    }

    fn asks_to_sleep(&self, _: &mut dyn Machine) -> bool {
        false
    }

    fn repetitions_left(&self, _: &mut dyn Machine) -> Option<u32> {
        None
    }

    fn cause(&self, _: u16) -> Option<Cause> {
        None
    }

    fn link_bytes(&self, _mode: u8) -> u8 {
        0
    }

    fn narrow(&self, mode: u8) -> u8 {
        mode
    }
}

/// The name of what caused a trap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The name.
    pub name: String,
    /// It says all, so where the trap entered need not be named.
    pub stands_alone: bool,
}

impl Isa {
    /// The set of one of QEMU's targets.
    pub fn of_target(name: &str) -> Option<Self> {
        Some(match name {
            "x86_64" => Self::X86_64,
            "i386" => Self::I386,
            "aarch64" => Self::Aarch64,
            "arm" => Self::Arm,
            "riscv32" => Self::Riscv32,
            "riscv64" => Self::Riscv64,
            _ => return None,
        })
    }

    /// The set of a CPU that has just been reset, if it is not its target's. QEMU's AArch64 has the 32-bit CPUs too,
    /// which seem to it to start in user mode.
    pub fn other_at_reset(self, machine: &mut dyn Machine) -> Option<Self> {
        (self == Self::Aarch64 && self.context(machine).is_none_or(|it| it.privilege == USER)).then_some(Self::Arm)
    }

    fn conventions(self) -> &'static dyn Conventions {
        match self {
            Self::X86_64 => &x86::X86 { is_64: true },
            Self::I386 => &x86::X86 { is_64: false },
            Self::Aarch64 => &aarch64::Aarch64,
            Self::Arm => &arm::Arm,
            Self::Riscv32 => &riscv::Riscv { is_64: false },
            Self::Riscv64 => &riscv::Riscv { is_64: true },
        }
    }

    /// Decodes a block, given each instruction's address and bytes.
    pub fn decode<'a>(self, block: impl Iterator<Item = (u64, &'a [u8])>, mut mode: u8) -> Vec<Instruction> {
        let (set, mut before) = (self.conventions(), &[][..]);
        let decode = |(pc, bytes)| {
            let instruction = set.decode(pc, bytes, before, mode);
            (before, mode) = (bytes, set.mode_after(bytes, mode));
            instruction
        };
        let mut all: Vec<_> = block.map(decode).collect();
        let returns = all.last().is_some_and(|last| last.flow == Flow::Return && !last.is_conditional);
        let (mut copy, mut has_loaded_frame) = (None, false);
        for instruction in &mut all {
            instruction.stack = match instruction.stack {
                // A compiler's `alloca` goes through another register.
                Stack::Switched if copy.is_some() && instruction.stack_source == copy => Stack::Adjusted,
                Stack::Restored if has_loaded_frame => Stack::Switched,
                Stack::Restored if !returns => Stack::Adjusted,
                other => other,
            };
            copy = instruction.copies_stack.or(copy.filter(|_| !instruction.may_fault));
            has_loaded_frame |= instruction.loads_frame;
        }
        all
    }

    /// The length of the instruction that these bytes begin with; `None` on x86, where it takes a whole decoder.
    pub fn length(self, bytes: &[u8], mode: u8) -> Option<usize> {
        self.conventions().length(bytes, mode)
    }

    /// How an instruction's accesses differ from those that QEMU reports.
    pub fn access(self, bytes: &[u8], mode: u8) -> Access {
        self.conventions().access(bytes, mode)
    }

    /// Whether devices may lie at ports, beside memory.
    pub fn has_ports(self) -> bool {
        matches!(self, Self::X86_64 | Self::I386)
    }

    /// The registers that a [`Machine`] is asked for: QEMU's name for each, and its number.
    pub fn registers(self) -> Vec<(String, Number)> {
        self.conventions().registers()
    }

    /// QEMU's own function that reads a [`Number::Core`].
    pub fn reader(self) -> &'static CStr {
        self.conventions().reader()
    }

    /// What holds for the block that is about to run.
    pub fn context(self, machine: &mut dyn Machine) -> Option<Context> {
        self.conventions().context(machine)
    }

    /// An instruction that QEMU has run outside any block, just before this one's first and in the same page. What else
    /// it has done on the way here goes into `mode`.
    pub fn prelude(self, pc: u64, mode: &mut u8, machine: &mut dyn Machine) -> &'static [u8] {
        self.conventions().prelude(pc, mode, machine)
    }

    /// Whether traps may enter at this block, where a table tells that.
    pub fn is_vector(self, pc: u64, mode: u8, machine: &mut dyn Machine) -> Option<bool> {
        self.conventions().is_vector(pc, mode, machine)
    }

    /// The cause of the trap whose handler runs, or 0. It is asked after an instruction that
    /// [may end one](Instruction::may_end_trap).
    pub fn handled(self, machine: &mut dyn Machine) -> Option<u16> {
        self.conventions().handled(machine)
    }

    /// The stack pointer.
    pub fn stack_pointer(self, machine: &mut dyn Machine) -> Option<u64> {
        machine.register(0)
    }

    /// Whether the CPU takes interrupts.
    pub fn interrupts_are_on(self, machine: &mut dyn Machine) -> Option<bool> {
        self.conventions().interrupts_are_on(machine)
    }

    /// A number that tells one address space from another.
    pub fn space(self, machine: &mut dyn Machine) -> Option<u64> {
        self.conventions().space(machine)
    }

    /// Whether the CPU is as a trap leaves it. `after` is the gate that its last block ended in, if it did.
    pub fn entry(self, pc: u64, after: Flow, machine: &mut dyn Machine) -> Option<Entry> {
        self.conventions().entry(pc, after, machine)
    }

    /// What an instruction says of whether its CPU only waits.
    pub fn habit(self, bytes: &[u8], mode: u8) -> Habit {
        self.conventions().habit(bytes, mode)
    }

    /// How many registers hold a loop's state. They are the first by gdb's numbers.
    pub fn general_registers(self) -> u16 {
        self.conventions().general_registers()
    }

    /// Whether the call of firmware that is about to be made halts the CPU.
    pub fn asks_to_sleep(self, machine: &mut dyn Machine) -> bool {
        self.conventions().asks_to_sleep(machine)
    }

    /// The low half of the register that a [`Flow::Repeat`] counts down.
    pub fn repetitions_left(self, machine: &mut dyn Machine) -> Option<u32> {
        self.conventions().repetitions_left(machine)
    }

    /// The name of an [`Entry::cause`].
    pub fn cause(self, number: u16) -> Option<Cause> {
        self.conventions().cause(number)
    }

    /// How many bytes a call pushes.
    pub fn link_bytes(self, mode: u8) -> u8 {
        self.conventions().link_bytes(mode)
    }

    /// The mode in which a file of this set runs, where the registers say `mode`.
    pub fn narrow(self, mode: u8) -> u8 {
        self.conventions().narrow(mode)
    }
}

/// Whether this function of Arm's PSCI is `CPU_SUSPEND` or `CPU_OFF`, for either width.
fn is_psci_sleep(function: u64) -> bool {
    matches!(function as u32 & !(1 << 30), 0x8400_0001 | 0x8400_0002)
}

/// An instruction of up to four bytes, as a number.
fn bits_of(bytes: &[u8]) -> u32 {
    bytes.iter().take(4).rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte))
}

/// `count` bits, from bit `low` up.
fn field(bits: u32, low: u32, count: u32) -> u32 {
    bits >> low & ((1 << count) - 1)
}

/// A signed number of `count` bits.
fn signed(bits: u32, count: u32) -> i32 {
    (bits << (32 - count)) as i32 >> (32 - count)
}

/// Adds a signed offset of `count` bits to an address.
fn relative(pc: u64, offset: u32, count: u32) -> u64 {
    pc.wrapping_add_signed(signed(offset, count).into())
}

fn named<const N: usize>(registers: [(&str, Number); N]) -> Vec<(String, Number)> {
    registers.map(|(name, number)| (name.into(), number)).into()
}
