//! The stream of 64-bit words from the plugin in QEMU to the observer, and what the plugin must do to make it.
//!
//! The plugin includes this folder as source, so it uses no crate and no path that starts at `crate`. The stream is
//! never saved, and both ends come from one build, so it has no version.
//!
//! | Tag, in the low 4 bits | Sent | The other bits |
//! |---|---|---|
//! | [`RUN`] | when a block starts | its number from bit 32; the observer ignores the rest |
//! | [`DECLARE`] | before a block first runs | see [`Declaration`] |
//! | [`CUT`] | next after a block that stopped early | how many of its instructions never began |
//! | [`CPU`] | before a `RUN` on another CPU | its number |
//! | [`PUSHED`], [`SAVED`], [`LOADED`] | by a watched instruction | see [`Watch`] |
//! | [`CLOCK`] | before the first `RUN` after a halt | the guest's clock in nanoseconds |
//! | [`SLEEP`] | before a `RUN` that ends in a halt | the same, or never where that clock counts instructions |
//! | [`MASK`] | next after a block that asks for it | 1 if interrupts are on, 0 if off |
//! | [`TRAP`] | when QEMU announces a trap, if it does | |
//!
//! Between two blocks the order is `CUT`, `MASK`, `TRAP`, `CLOCK`, `CPU`, `SLEEP`, `RUN`.

pub mod isa;
mod plan;

pub use isa::Isa;
pub use plan::{Plan, Step, Watch};

/// A block starts.
pub const RUN: u64 = 0;
/// An x86 call stored its return address.
pub const PUSHED: u64 = 1;
/// The link register was stored.
pub const SAVED: u64 = 2;
/// A return address was loaded, into the link register or by an x86 return.
pub const LOADED: u64 = 3;
/// A block was translated.
pub const DECLARE: u64 = 4;
/// The last block stopped early.
pub const CUT: u64 = 5;
/// Another CPU runs from here on.
pub const CPU: u64 = 6;
/// The guest's clock, when a CPU runs after one has halted.
pub const CLOCK: u64 = 7;
/// The guest's clock, when a CPU is about to halt.
pub const SLEEP: u64 = 8;
/// Whether the last block left interrupts on.
pub const MASK: u64 = 9;
/// This CPU's next block is the start of a trap's handler.
pub const TRAP: u64 = 10;

/// Blocks have numbers below this. A number may be declared again, once QEMU has dropped its block.
pub const MAX_BLOCKS: u32 = 1 << 22;
/// CPUs have numbers below this.
pub const MAX_CPUS: usize = 64;

const TAG_BITS: u32 = 4;

/// Makes a word that holds one number.
pub const fn word(tag: u64, value: u64) -> u64 {
    value << TAG_BITS | tag
}

/// What kind of word this is.
pub const fn tag(word: u64) -> u64 {
    word & ((1 << TAG_BITS) - 1)
}

/// The number in a word that holds one.
pub const fn value(word: u64) -> u64 {
    word >> TAG_BITS
}

/// The block that a [`RUN`] or a [`DECLARE`] is about.
pub const fn block(word: u64) -> u32 {
    (word >> 32) as u32
}

/// A block's instructions. Its words are a head with its number and two counts, its address, and then the
/// instructions' lengths and their bytes, eight to a word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Declaration {
    /// The virtual address of the first instruction.
    pub pc: u64,
    /// The length of each instruction. QEMU makes no block of over 512.
    pub lengths: Vec<u8>,
    /// Their bytes.
    pub bytes: Vec<u8>,
}

impl Declaration {
    /// Adds an instruction.
    pub fn push(&mut self, instruction: &[u8]) {
        self.lengths.push(instruction.len() as u8);
        self.bytes.extend_from_slice(instruction);
    }

    /// The words that declare this as the block of that number.
    pub fn words(&self, number: u32) -> Vec<u64> {
        let head = u64::from(number) << 32 | (self.bytes.len() as u64) << 16 | word(DECLARE, self.lengths.len() as u64);
        let mut bytes = [&self.lengths[..], &self.bytes].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        [head, self.pc].into_iter().chain(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)).collect()
    }

    /// Reads the declaration that these words start with, and tells how many they were. `None` if it is damaged.
    pub fn read(&mut self, words: &[u64]) -> Option<usize> {
        let &[head, pc, ref rest @ ..] = words else { return None };
        let (instructions, bytes) = (usize::from(head as u16 >> TAG_BITS), usize::from((head >> 16) as u16));
        let rest = rest.get(..(instructions + bytes).div_ceil(8))?;
        self.pc = pc;
        self.bytes.clear();
        rest.iter().for_each(|word| self.bytes.extend_from_slice(&word.to_le_bytes()));
        self.lengths.clear();
        self.lengths.extend(self.bytes.drain(..instructions));
        self.bytes.truncate(bytes);
        let sum: usize = self.lengths.iter().map(|&length| usize::from(length)).sum();
        (instructions > 0 && sum == bytes).then_some(2 + rest.len())
    }

    /// Each instruction's address and bytes.
    pub fn instructions(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.lengths.iter().scan(0, |at, &length| {
            let start = std::mem::replace(at, *at + usize::from(length));
            Some((self.pc.wrapping_add(start as u64), &self.bytes[start..*at]))
        })
    }

    /// The address after the last instruction.
    pub fn end(&self) -> u64 {
        self.pc.wrapping_add(self.bytes.len() as u64)
    }
}
