//! The little that must be known of an instruction. QEMU tells each one's length, so none is decoded in full.

mod aarch64;
mod riscv;
mod x86;

use super::Declaration;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// x86-64 and i386, in any mode.
    X86,
    /// The 64-bit Arm.
    Aarch64,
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
    /// Into a handler, which may do what the instruction in its place would have done.
    Breakpoint,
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

/// How an instruction moves a return address to or from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// An x86 call.
    Push {
        /// It first loads its target.
        after_load: bool,
    },
    /// A store of the link register.
    Save {
        /// How far after the instruction's first access it lies.
        offset: u8,
        /// How far above the stack pointer it lies, if the address is made from that.
        height: Option<u16>,
    },
    /// A load of the link register, or an x86 return.
    Load {
        /// How far after the instruction's first access it lies.
        offset: u8,
    },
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
    /// Enters a handler, with them off or as they were.
    Gate,
}

/// What is known of one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// Where it leads.
    pub flow: Flow,
    /// False only if it is sure to finish.
    pub may_fault: bool,
    /// What it does with a return address.
    pub access: Option<Access>,
    /// What it does to interrupts.
    pub mask: Option<Mask>,
    /// It sets the stack pointer from something other than itself or the frame pointer.
    pub changes_stack: bool,
    /// It puts a value of its own making where the next return will look.
    pub forges_return: bool,
    /// A handler is likely to begin with it, and a thread is not.
    pub suggests_handler: bool,
}

impl Isa {
    /// Decodes each instruction of a block.
    pub fn decode(self, block: &Declaration) -> impl Iterator<Item = Instruction> {
        let mut before = 0;
        block.instructions().map(move |(pc, bytes)| {
            let bits = bytes.iter().take(4).rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
            let before = std::mem::replace(&mut before, bits);
            match self {
                Self::X86 => x86::decode(pc, bytes),
                Self::Aarch64 => aarch64::decode(pc, bits),
                Self::Riscv32 | Self::Riscv64 => riscv::decode(pc, bits, before, self == Self::Riscv64),
            }
        })
    }
}

/// `count` bits, from bit `low` up.
fn field(bits: u32, low: u32, count: u32) -> u32 {
    bits >> low & ((1 << count) - 1)
}

/// Adds a signed offset of `count` bits to an address.
fn relative(pc: u64, offset: u32, count: u32) -> u64 {
    pc.wrapping_add_signed(((offset << (32 - count)) as i32 >> (32 - count)).into())
}
