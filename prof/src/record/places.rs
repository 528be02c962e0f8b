//! The kernel's functions and marks, by address. Each has a number, its place: functions first, then marks.

use super::layout::{Byte, Short};
use core::ops::Range;

const SKIPPED: u8 = 1;
const HANDLER: u8 = 2;
const ABANDONED: u8 = 4;
const RESTARTS: u8 = 8;
/// The bits from here up count the instructions before the entry sled.
const PREAMBLE_SHIFT: u8 = 5;

/// The index has an entry for so many bytes of text, so that a search takes a step or two.
pub(super) const INDEX_BYTES: usize = 64;

/// A longer name is cut.
pub(super) const MAX_NAME_BYTES: usize = 256;

/// One mark.
#[repr(C)]
pub struct Mark {
    pub(super) pc: Short,
    pub(super) name: Short,
    pub(super) name_len: Short,
    pub(super) ran: Short,
}

/// The table of functions and marks.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub(super) text_start: u64,
    pub(super) text_bytes: u32,
    pub(super) functions: &'a [Short],
    /// How many functions start before each piece of the text.
    pub(super) index: &'a [Short],
    pub(super) flags: &'a [Byte],
    pub(super) marks: &'a [Mark],
    pub(super) names: &'a [u8],
}

impl Places<'_> {
    /// The addresses that the profile covers.
    pub fn text(&self) -> Range<u64> {
        self.text_start..self.address(self.text_bytes)
    }

    pub(super) fn address(&self, offset: u32) -> u64 {
        self.text_start.wrapping_add(offset.into())
    }

    #[inline(always)]
    pub(super) fn offset(&self, pc: u64) -> Option<u32> {
        let offset = pc.wrapping_sub(self.text_start);
        (offset < self.text_bytes.into()).then_some(offset as u32)
    }

    /// The places of all functions.
    pub fn functions(&self) -> Range<u32> {
        0..self.functions.len() as u32
    }

    /// The last function that starts at or before `pc`. Ends are unknown, so `pc` may be in unhooked code after it.
    #[inline(never)]
    pub fn function_at(&self, pc: u64) -> Option<u32> {
        self.search(pc)
    }

    /// The same, for a caller that cannot afford a call.
    #[inline(always)]
    pub(super) fn search(&self, pc: u64) -> Option<u32> {
        let offset = self.offset(pc)?;
        let mut next = self.index.get(offset as usize / INDEX_BYTES)?.peek() as usize;
        while self.functions.get(next).is_some_and(|start| start.peek() <= offset) {
            next += 1;
        }
        (next as u32).checked_sub(1)
    }

    pub(super) fn fill_index(&self) {
        let mut next = 0;
        for (piece, entry) in self.index.iter().enumerate() {
            while self.functions.get(next).is_some_and(|start| (start.get() as usize) < piece * INDEX_BYTES) {
                next += 1;
            }
            entry.set(next as u32);
        }
    }

    /// A return address as a node keeps it.
    #[inline]
    pub(super) fn site(&self, address: u64) -> u32 {
        self.offset(address).map_or(0, |offset| offset + 1)
    }

    /// The function that starts at `address`, if the filter lets it be hooked.
    pub fn hooked_function(&self, address: u64) -> Option<u32> {
        self.function_at(address).filter(|&place| self.start(place) == address && !self.is_skipped(place))
    }

    pub(super) fn mark_at(&self, pc: u64) -> Option<u32> {
        let index = self.marks.binary_search_by_key(&self.offset(pc)?, |mark| mark.pc.get()).ok()?;
        Some((self.functions.len() + index) as u32)
    }

    pub(super) fn mark(&self, place: u32) -> Option<&Mark> {
        self.marks.get((place as usize).checked_sub(self.functions.len())?)
    }

    pub(super) fn name(&self, mark: &Mark) -> &[u8] {
        let rest = self.names.get(mark.name.get() as usize..).unwrap_or_default();
        rest.get(..MAX_NAME_BYTES.min(mark.name_len.get() as usize)).unwrap_or(rest)
    }

    /// The function that a place is, or is in.
    #[inline]
    pub(super) fn function_of(&self, place: u32) -> Option<u32> {
        match self.mark(place) {
            Some(mark) => self.function_at(self.address(mark.pc.get())),
            None => Some(place),
        }
    }

    /// The address of a function or mark, or the end of the text for the place after the last.
    pub fn start(&self, place: u32) -> u64 {
        self.address(match (self.functions.get(place as usize), self.mark(place)) {
            (Some(entry), _) => entry.get(),
            (_, Some(mark)) => mark.pc.get(),
            _ => self.text_bytes,
        })
    }

    /// From a function's start to the next one's.
    pub fn extent(&self, function: u32) -> Range<u64> {
        let last = function + 1 == self.functions().end;
        self.start(function)..if last { self.text().end } else { self.start(function + 1) }
    }

    /// Whether the filter leaves this function out.
    pub fn is_skipped(&self, function: u32) -> bool {
        self.has(function, SKIPPED)
    }

    /// Leaves a function out, or takes it back in.
    pub fn set_skipped(&self, function: u32, skipped: bool) {
        self.set(function, SKIPPED, skipped);
    }

    /// Whether this function may be entered by an interrupt and leave by an interrupt return, with no event.
    pub fn is_handler(&self, function: u32) -> bool {
        self.has(function, HANDLER)
    }

    /// See [`Self::is_handler`].
    pub fn set_handler(&self, function: u32, handler: bool) {
        self.set(function, HANDLER, handler);
    }

    /// Whether a jump inside this function may lead to its entry sled, which is then no call.
    pub fn restarts(&self, function: u32) -> bool {
        self.has(function, RESTARTS)
    }

    /// Notes that one may.
    pub fn set_restarts(&self, function: u32) {
        self.set(function, RESTARTS, true);
    }

    /// How many of its instructions a function runs before its entry sled, such as `endbr64`.
    pub fn preamble(&self, function: u32) -> u64 {
        self.flags.get(function as usize).map_or(0, |flags| (flags.get() >> PREAMBLE_SHIFT).into())
    }

    /// See [`Self::preamble`]. Once only.
    pub fn set_preamble(&self, function: u32, instructions: u32) {
        self.set(function, (instructions.min(7) as u8) << PREAMBLE_SHIFT, true);
    }

    /// The place and offset of the function at `pc`, if its calls need no special care.
    #[inline(always)]
    pub(super) fn plain(&self, pc: u64) -> Option<(u32, u32)> {
        let function = self.search(pc)?;
        self.flags.get(function as usize).filter(|flags| flags.peek() & !ABANDONED == 0)?;
        Some((function, self.functions.get(function as usize)?.peek()))
    }

    /// Whether a call of this function lost its frame while it may still have been running, on some other stack.
    pub(super) fn was_abandoned(&self, function: u32) -> bool {
        self.has(function, ABANDONED)
    }

    pub(super) fn set_abandoned(&self, function: u32, abandoned: bool) {
        self.set(function, ABANDONED, abandoned);
    }

    /// The functions that start in `addresses`.
    pub fn starting_in(&self, addresses: Range<u64>) -> Range<u32> {
        let before = |end| self.functions.partition_point(|entry| self.address(entry.get()) < end) as u32;
        before(addresses.start)..before(addresses.end)
    }

    /// The addresses of each run of skipped functions.
    pub fn skipped(&self) -> impl Iterator<Item = Range<u64>> {
        let mut rest = self.functions();
        core::iter::from_fn(move || {
            let first = rest.find(|&function| self.is_skipped(function))?;
            let end = rest.find(|&function| !self.is_skipped(function));
            Some(self.start(first)..end.map_or(self.text().end, |function| self.start(function)))
        })
    }

    #[inline]
    fn has(&self, function: u32, flag: u8) -> bool {
        self.flags.get(function as usize).is_some_and(|flags| flags.get() & flag != 0)
    }

    fn set(&self, function: u32, flag: u8, on: bool) {
        if let Some(flags) = self.flags.get(function as usize) {
            flags.flag(flag, on);
        }
    }
}
