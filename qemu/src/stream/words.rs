//! The stream's 64-bit words. Each has a tag in its low four bits.
//!
//! Between two blocks the order is `CUT` or `SLEEP` and `CLOCK`; `WAIT`, `CPU`, what the registers say, `RUN`. `PAGE`
//! and `DECLARE` may come anywhere after the `CLOCK`, and `COST` anywhere.

use crate::isa::{Context, Entry};

/// A block starts. Its number is from bit 32 up, and the observer ignores the rest.
pub const RUN: u64 = 0;
/// The stack pointer, where the instructions before do not tell it. Of two, the first is a [detour](super::Plan::detour).
pub const STACK: u64 = 1;
/// The address space.
pub const SPACE: u64 = 2;
/// The stack pointer that a trap interrupted.
pub const BELOW: u64 = 3;
/// A block was translated: see [`Declaration`].
pub const DECLARE: u64 = 4;
/// The last block stopped early, and so many of its instructions never began.
pub const CUT: u64 = 5;
/// The CPU of this number runs from here on.
pub const CPU: u64 = 6;
/// A later reading of the clock, before which no CPU has run since the `SLEEP`. There may be many.
pub const CLOCK: u64 = 7;
/// The last block has halted its CPU, when a clock read so many nanoseconds.
pub const SLEEP: u64 = 8;
/// 1 if interrupts are on, and 0 if off.
pub const MASK: u64 = 9;
/// This CPU's next block seems to begin a trap's handler: see [`entry_word`].
pub const TRAP: u64 = 10;
/// The next [`PAGE_WORDS`] words are a page of memory, to be kept in the slot of this number.
pub const PAGE: u64 = 11;
/// This CPU gives way, as it only waits for another.
pub const WAIT: u64 = 12;
/// Where the code that a trap interrupted was to go on.
pub const FROM: u64 = 13;
/// The last block has ended a trap's handler, though by an ordinary return or jump. So many bytes were stored under
/// the stack pointer of the thread that it had interrupted, by the CPU and by the handler.
pub const LEFT: u64 = 14;
/// An instruction of this CPU's last block has taken one tick of another unit than instructions: see [`Cost`].
pub const COST: u64 = 15;

/// Blocks have numbers below this. A number may be declared again, once QEMU has dropped its block.
pub const MAX_BLOCKS: u32 = 1 << 22;
/// CPUs have numbers below this.
pub const MAX_CPUS: usize = 64;
/// The size of a page that is sent, whatever the guest's is.
pub const PAGE_BYTES: usize = 4096;
/// The same in words.
pub const PAGE_WORDS: usize = PAGE_BYTES / 8;
/// How many pages both ends keep.
pub const PAGE_SLOTS: usize = 1024;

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

/// The address in a word that holds one. Those of a higher half are below zero.
pub const fn address(word: u64) -> i64 {
    word as i64 >> TAG_BITS
}

/// The block that a [`RUN`] or a [`DECLARE`] is about.
pub const fn block(word: u64) -> u32 {
    (word >> 32) as u32
}

/// The [`TRAP`] word for an entry, whose `below` and `from` have words of their own.
pub const fn entry_word(entry: &Entry) -> u64 {
    let flags = entry.is_synchronous as u64 | (entry.is_doubtful as u64) << 1 | (entry.keeps_mask as u64) << 2;
    word(TRAP, (entry.stacked as u64) << 32 | (entry.cause as u64) << 16 | (entry.pushed as u64) << 8 | flags)
}

/// The entry in a [`TRAP`] word.
pub const fn entry(word: u64) -> Entry {
    let bits = value(word);
    let (stacked, cause, pushed) = ((bits >> 32) as u8, (bits >> 16) as u16, (bits >> 8) as u8);
    let (is_synchronous, is_doubtful, keeps_mask) = (bits & 1 != 0, bits & 2 != 0, bits & 4 != 0);
    Entry { cause, is_synchronous, is_doubtful, keeps_mask, pushed, stacked, below: None, from: None, within: None }
}

/// One tick of another unit than instructions. A device's first has the length of its name from bit 36 up, and the
/// name in the next words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// How far into the block its instruction lies.
    pub offset: u16,
    /// The number of the device that was accessed, or 0.
    pub device: u16,
}

impl Cost {
    /// Its word.
    pub const fn word(self) -> u64 {
        word(COST, (self.device as u64) << 16 | self.offset as u64)
    }

    /// Its words, with the device's name.
    pub fn words(self, name: &str) -> Vec<u64> {
        let mut bytes = name.as_bytes().to_vec();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let head = self.word() | (name.len() as u64) << 36;
        [head].into_iter().chain(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)).collect()
    }

    /// The offset in a word, if that is a cost of no device.
    #[inline(always)]
    pub fn plain(word: u64) -> Option<u16> {
        (word & !(0xffff << TAG_BITS) == COST).then_some(value(word) as u16)
    }

    /// Reads the cost that these words start with, and the bytes of a name, which end in zeros. `None` if it is damaged.
    pub fn read(words: &[u64]) -> Option<(Self, &[u64])> {
        let (&head, rest) = words.split_first()?;
        let cost = Self { offset: value(head) as u16, device: (value(head) >> 16) as u16 };
        Some((cost, rest.get(..(head >> 36).div_ceil(8) as usize)?))
    }
}

/// A block's instructions. Its words are a head with its number and two counts, its address, its context and its
/// place in a page, and then the instructions' lengths and their bytes, eight to a word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Declaration {
    /// The virtual address of the first instruction.
    pub pc: u64,
    /// What holds for all of it.
    pub context: Context,
    /// The slot of the page that it begins in.
    pub slot: u16,
    /// How far into that page it begins.
    pub offset: u16,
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

    /// Keeps only so many instructions.
    pub fn truncate(&mut self, count: usize) {
        self.lengths.truncate(count);
        self.bytes.truncate(self.lengths.iter().map(|&length| usize::from(length)).sum());
    }

    /// The words that declare this as the block of that number.
    pub fn words(&self, number: u32) -> Vec<u64> {
        let head = u64::from(number) << 32 | (self.bytes.len() as u64) << 16 | word(DECLARE, self.lengths.len() as u64);
        let context = u16::from_le_bytes([self.context.privilege, self.context.mode]);
        let place = u64::from(self.slot) << 32 | u64::from(self.offset) << 16 | u64::from(context);
        let mut bytes = [&self.lengths[..], &self.bytes].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        [head, self.pc, place].into_iter().chain(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)).collect()
    }

    /// Reads the declaration that these words start with, and tells how many they were. `None` if it is damaged.
    pub fn read(&mut self, words: &[u64]) -> Option<usize> {
        let &[head, pc, place, ref rest @ ..] = words else { return None };
        let (instructions, bytes) = (usize::from(head as u16 >> TAG_BITS), usize::from((head >> 16) as u16));
        let rest = rest.get(..(instructions + bytes).div_ceil(8))?;
        (self.pc, self.slot, self.offset) = (pc, (place >> 32) as u16, (place >> 16) as u16);
        self.context = Context { privilege: place as u8, mode: (place >> 8) as u8 };
        self.bytes.clear();
        rest.iter().for_each(|word| self.bytes.extend_from_slice(&word.to_le_bytes()));
        self.lengths.clear();
        self.lengths.extend(self.bytes.drain(..instructions));
        self.bytes.truncate(bytes);
        let sum: usize = self.lengths.iter().map(|&length| usize::from(length)).sum();
        let is_placed = usize::from(self.slot) < PAGE_SLOTS && usize::from(self.offset) < PAGE_BYTES;
        (instructions > 0 && sum == bytes && is_placed).then_some(3 + rest.len())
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
