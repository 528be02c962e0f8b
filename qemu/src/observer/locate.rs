//! Tells the kernel's code from any other by its bytes, and so finds where it runs.
//!
//! A *bias* is how far from its file's addresses the kernel runs. There may be several at once. Bytes alone do not
//! settle it, as kernels patch themselves and share functions with their loaders, so the way in counts too.

use super::kernel::{FunctionId, Text};
use crate::stream::Declaration;

const PAGE_BYTES: u64 = 4096;
const MAX_BIASES: usize = 64;
/// So many equal bytes are no accident where the kernel is expected, twice as many where it may be, and three times
/// as many anywhere.
const TELLING_BYTES: usize = 8;
/// A bias under which this many bytes have matched is trusted with blocks that do not.
const TRUSTED_BYTES: usize = 32;
/// Patches can replace the whole of a shorter block.
const JUDGED_INSTRUCTIONS: usize = 4;
/// The file is of another build if more than one judged block in this many is unlike it.
const TOLERATED: u64 = 50;

/// Whether the kernel's file is what ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// None of its code ran, and nothing ran at its addresses.
    NeverRan,
    /// Next to none of its code ran, and other code ran at its addresses.
    Replaced,
    /// More of the code differs from the file than patches explain, as that of another build would.
    Differs {
        /// The blocks that were unlike the file.
        blocks: u64,
        /// The blocks that were long enough to judge.
        of: u64,
    },
    /// It ran.
    Ran,
}

/// How a block was first reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Approach {
    /// From this function of the kernel, which ran with this bias.
    Kernel { bias: u64, function: FunctionId },
    /// By a trap.
    Trap,
    /// By a trap's return, to somewhere new.
    TrapReturn,
    /// From other code, through a register. A call does not count, as a loader calls its own copy of `memcpy`.
    Leap,
    /// From other code, in any other way.
    Step,
}

struct Bias {
    offset: u64,
    /// The file names it, so it is no guess.
    is_given: bool,
    matched_bytes: usize,
}

#[derive(Default)]
pub(super) struct Locator {
    biases: Vec<Bias>,
    has_run: bool,
    was_replaced: bool,
    judged: u64,
    unlike: u64,
}

/// The bytes in those of a block's instructions that equal the file's at `address`.
fn likeness(text: &Text, block: &Declaration, address: u64) -> Option<usize> {
    let file = text.bytes_at(address)?;
    let is_equal = |&(pc, bytes): &(u64, &[u8])| {
        file.get(pc.wrapping_sub(block.pc) as usize..).is_some_and(|file| file.iter().take(bytes.len()).eq(bytes))
    };
    Some(block.instructions().filter(is_equal).map(|(_, bytes)| bytes.len()).sum())
}

impl Locator {
    pub(super) fn new(text: &Text) -> Self {
        let mut locator = Self::default();
        for offset in text.code.iter().map(|code| code.load_address.wrapping_sub(code.address)).chain([0]) {
            if locator.biases.len() < MAX_BIASES / 2 && locator.biases.iter().all(|bias| bias.offset != offset) {
                locator.biases.push(Bias { offset, is_given: true, matched_bytes: 0 });
            }
        }
        locator
    }

    pub(super) fn sighting(&self) -> Sighting {
        // Another build may well begin with the same few instructions.
        let is_trusted = self.biases.iter().any(|bias| bias.matched_bytes >= TRUSTED_BYTES);
        match self.has_run {
            _ if self.was_replaced && !is_trusted => Sighting::Replaced,
            false => Sighting::NeverRan,
            true if self.unlike * TOLERATED > self.judged => Sighting::Differs { blocks: self.unlike, of: self.judged },
            true => Sighting::Ran,
        }
    }

    /// The block's bias, if it is the kernel's.
    pub(super) fn place(&mut self, text: &Text, block: &Declaration, approach: Approach) -> Option<u64> {
        let Some((index, equal)) = self.known(text, block, approach).or_else(|| self.discover(text, block, approach))
        else {
            let seen = self.biases.iter().filter(|bias| bias.matched_bytes > 0).map(|bias| bias.offset);
            self.was_replaced |= seen.chain([0]).any(|offset| text.bytes_at(block.pc.wrapping_sub(offset)).is_some());
            return None;
        };
        self.has_run = true;
        self.biases[index].matched_bytes += equal;
        if block.lengths.len() >= JUDGED_INSTRUCTIONS {
            self.judged += 1;
            self.unlike += u64::from(equal * 4 < block.bytes.len());
        }
        Some(self.biases[index].offset)
    }

    /// The best of the biases that are known, and the block's likeness under it.
    fn known(&self, text: &Text, block: &Declaration, approach: Approach) -> Option<(usize, usize)> {
        let most = self.biases.iter().map(|bias| bias.matched_bytes).max()?;
        let fits = self.biases.iter().enumerate().filter_map(|(index, bias)| {
            let address = block.pc.wrapping_sub(bias.offset);
            let equal = likeness(text, block, address)?;
            let (is_exact, is_trusted) = (equal == block.bytes.len(), bias.matched_bytes >= TRUSTED_BYTES);
            let starts = || text.function_from(address).is_some();
            let is_alike = equal >= TELLING_BYTES && equal * 2 >= block.bytes.len();
            let is_home = is_trusted && bias.matched_bytes == most;
            let fits = match approach {
                Approach::Kernel { bias: offset, .. } if offset == bias.offset => {
                    is_trusted || bias.is_given || equal > 0
                }
                Approach::Kernel { .. } | Approach::Trap => is_exact || is_home,
                Approach::TrapReturn | Approach::Leap => {
                    is_exact && bias.matched_bytes > 0 || is_home && (equal > 0 || starts())
                }
                Approach::Step => false,
            };
            (fits || is_alike && (is_exact || is_trusted) || (is_exact || is_alike) && starts())
                .then_some((index, equal))
        });
        fits.max_by_key(|&(index, equal)| (equal, self.biases[index].matched_bytes))
    }

    fn discover(&mut self, text: &Text, block: &Declaration, approach: Approach) -> Option<(usize, usize)> {
        if self.biases.len() == MAX_BIASES {
            return None;
        }
        let may_search = match approach {
            Approach::Leap => !self.has_run && block.bytes.len() >= 2 * TELLING_BYTES,
            Approach::Step => false,
            _ => true,
        };
        let at_entry = if self.has_run { None } else { at_entry(text, block) };
        let (address, equal) = at_entry.or_else(|| may_search.then(|| search(text, block, approach))?)?;
        let offset = block.pc.wrapping_sub(address);
        let index = self.biases.iter().position(|bias| bias.offset == offset).unwrap_or_else(|| {
            self.biases.push(Bias { offset, is_given: false, matched_bytes: 0 });
            self.biases.len() - 1
        });
        Some((index, equal))
    }
}

/// Whether this is the first block of a kernel that a loader has moved.
fn at_entry(text: &Text, block: &Declaration) -> Option<(u64, usize)> {
    let is_moved_by_pages = block.pc % PAGE_BYTES == text.entry % PAGE_BYTES;
    let (equal, len) = (likeness(text, block, text.entry)?, block.bytes.len());
    let fits = match is_moved_by_pages {
        true => equal == len || equal >= TELLING_BYTES && equal * 2 >= len,
        false => equal == len && len >= 2 * TELLING_BYTES,
    };
    fits.then_some((text.entry, equal))
}

/// The one place in the file that this block can be: as far into a page, or else at a function's start.
fn search(text: &Text, block: &Declaration, approach: Approach) -> Option<(u64, usize)> {
    let len = block.bytes.len();
    let is_expected = matches!(approach, Approach::Kernel { .. } | Approach::Trap);
    let in_pages = text.code.iter().flat_map(|code| {
        let first = (block.pc.wrapping_sub(code.address) % PAGE_BYTES) as usize;
        (first..code.bytes.len()).step_by(PAGE_BYTES as usize).map(|at| code.address.wrapping_add(at as u64))
    });
    let in_pages = in_pages.filter_map(|address| {
        let equal = likeness(text, block, address).filter(|&equal| equal > 0 && equal * 2 >= len)?;
        let is_likely = text.function_from(address).is_some()
            || matches!(approach, Approach::Kernel { function, .. } if function == text.function_at(address));
        let doubts = usize::from(!is_expected) + usize::from(!is_likely) + usize::from(equal < len);
        (equal >= doubts * TELLING_BYTES + usize::from(!is_expected) * TELLING_BYTES).then_some((address, equal))
    });
    let is_copy = |&start: &u64| text.bytes_at(start).is_some_and(|file| file.starts_with(&block.bytes));
    let copies = text.extents.iter().map(|extent| extent.start).filter(is_copy).map(|start| (start, len));
    only_best(in_pages).or_else(|| (is_expected && len >= 3 * TELLING_BYTES).then(|| only_best(copies))?)
}

fn only_best(candidates: impl Iterator<Item = (u64, usize)>) -> Option<(u64, usize)> {
    let mut all: Vec<_> = candidates.collect();
    all.sort_by_key(|&(_, equal)| equal);
    let best = all.pop()?;
    all.last().is_none_or(|second| second.1 < best.1).then_some(best)
}
