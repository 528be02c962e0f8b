//! What `init` learns about the kernel from its sleds.

use super::hooks::{self, Event};
use super::patch;
use super::sleds::{self, Shape, Sleds};
use super::stubs::STUB_BYTES;
use crate::code::{JumpTable, WayBack, count_instructions, returns_unannounced, way_back};
use core::ops::Range;
use guprof::Error;
use guprof::dump::{BUCKET_BYTES, BuildId};
use guprof::record::Places;
use guprof::sleds::MAX_TEXT_BYTES;

const PAGE_BYTES: u64 = 4096;
const IRETQ: [u8; 2] = [0x48, 0xcf];

pub(super) struct Survey {
    /// From the first sled to the last.
    pub(super) sleds: Range<u64>,
    /// Where the first sled's function starts.
    first: u64,
    /// The code around the sleds of stubs.
    pub(super) stubs: Range<u64>,
    /// The compiler hooked returns too.
    pub(super) has_returns: bool,
    /// A function that shares a bucket with the code before it.
    pub(super) misaligned: Option<u64>,
}

/// The starts of the functions that can be hooked.
#[derive(Clone)]
pub(super) struct Functions<'a> {
    survey: &'a Survey,
    sleds: Sleds,
}

impl Iterator for Functions<'_> {
    type Item = u64;

    #[inline(never)]
    fn next(&mut self) -> Option<u64> {
        loop {
            let entry = self.sleds.find(|sled| sled.event == Event::Call)?;
            let is_paired = self.sleds.clone().next().is_some_and(|next| next.function == entry.function);
            // A compiler gives a naked function an entry sled, and does not see its `ret`.
            let is_naked = || returns_unannounced(self.survey.bytes(entry.end()..u64::MAX));
            if is_paired || !entry.compiled || !self.survey.has_returns || !is_naked() {
                return Some(entry.function);
            }
        }
    }
}

impl Survey {
    /// Checks every sled.
    pub(super) fn take() -> Result<Self, Error> {
        if !sleds::all().any(|sled| sled.compiled) {
            return Err(Error::NoSleds);
        }
        let (mut span, mut has_returns, mut first) = (hooks::code(), false, u64::MAX);
        let mut stubs = Range { start: u64::MAX, end: 0 };
        for sled in sleds::all() {
            if matches!(sled.event, Event::Enter | Event::Leave) {
                stubs = stubs.start.min(sled.at.saturating_sub(STUB_BYTES))..stubs.end.max(sled.at + STUB_BYTES);
            }
            span = span.start.min(sled.at)..span.end.max(sled.end());
            if span.end - span.start > MAX_TEXT_BYTES - 2 * PAGE_BYTES
                || !sled.shape.is_idle(sled.bytes())
                || !sled.is_whole()
            {
                return Err(Error::BadSled(sled.at));
            }
            has_returns |= sled.compiled && sled.event != Event::Call;
            first = first.min(sled.function);
        }
        let has_returns = has_returns && !cfg!(guprof = "low");
        let survey = Self { first: first.min(span.start), sleds: span, stubs, has_returns, misaligned: None };
        Ok(Self { misaligned: survey.functions().find(|start| start % BUCKET_BYTES != 0), ..survey })
    }

    pub(super) fn functions(&self) -> Functions<'_> {
        Functions { survey: self, sleds: sleds::all() }
    }

    /// The text that is sure to be mapped.
    pub(super) fn readable(&self) -> Range<u64> {
        self.first / PAGE_BYTES * PAGE_BYTES..self.sleds.end.next_multiple_of(PAGE_BYTES)
    }

    /// The text that the profile covers. Nothing tells where the last function ends, so it is given a page.
    pub(super) fn text(&self) -> Range<u64> {
        self.first / BUCKET_BYTES * BUCKET_BYTES..self.sleds.end.next_multiple_of(BUCKET_BYTES) + PAGE_BYTES
    }

    fn bytes(&self, addresses: Range<u64>) -> &[u8] {
        let end = addresses.end.min(self.readable().end);
        // SAFETY: `init`'s caller promised that the text is readable, and it does not change while it is borrowed.
        unsafe { core::slice::from_raw_parts(addresses.start as *const u8, (end - addresses.start) as usize) }
    }

    /// Names the build by its unpatched text.
    pub(super) fn checksum(&self) -> BuildId {
        static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
        let text = self.bytes(self.sleds.clone());
        BuildId::Text { start: self.sleds.start, len: text.len() as u32, crc: CRC.checksum(text) }
    }

    /// Notes what each function runs before its entry sled, and takes each of LLVM's out of the loop that it may be in.
    ///
    /// # Safety
    ///
    /// No other CPU runs.
    pub(super) unsafe fn mend_entries(&self, places: &Places) {
        for sled in sleds::all().filter(|sled| sled.event == Event::Call) {
            let Some(function) = places.hooked_function(sled.function) else { continue };
            places.set_preamble(function, count_instructions(self.bytes(sled.function..sled.at)));
            if sled.shape != Shape::Jump {
                continue;
            }
            loop {
                let code = sled.at..places.extent(function).end;
                // SAFETY: the function jumps through that table.
                match way_back(self.bytes(code.clone()), |table| unsafe { may_restart(table, &code) }) {
                    // SAFETY: the caller's promise, and the jump was found by decoding from the function's start.
                    WayBack::Jump(bytes) => unsafe {
                        patch::skip_entry_sled(sled.at + bytes.start as u64..sled.at + bytes.end as u64)
                    },
                    WayBack::Unknown if self.has_returns => break places.set_restarts(function),
                    _ => break,
                }
            }
        }
    }

    /// Flags the functions that have no return sled and seem to hold an `iretq`. The slow path checks their stack
    /// as well, so a false alarm does no harm. Returns the addresses from the first of them to the last.
    pub(super) fn find_handlers(&self, places: &Places) -> Range<u64> {
        places.functions().for_each(|function| places.set_handler(function, true));
        let returning = sleds::all().filter(|sled| matches!(sled.event, Event::Return | Event::Jump));
        returning.filter_map(|sled| places.function_at(sled.at)).for_each(|at| places.set_handler(at, false));
        for function in places.functions().filter(|&function| places.is_handler(function)) {
            places.set_handler(function, self.bytes(places.extent(function)).windows(2).any(|pair| pair == IRETQ));
        }
        let extents = places.functions().filter(|&at| places.is_handler(at)).map(|at| places.extent(at));
        extents.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }
}

/// Whether a table of the function with this `code` may lead to its start. It ends where its entries leave the function.
///
/// # Safety
///
/// The table is readable. The page after it need not be.
unsafe fn may_restart(table: JumpTable, code: &Range<u64>) -> bool {
    // Fixed code lies within 2 GiB of zero, so an address's low half tells all of it.
    let (mut at, origin, step) = match table {
        JumpTable::Addresses(address) => (address as u64, 0, 8),
        JumpTable::Distances(distance) => {
            (code.start.wrapping_add_signed(distance), code.start.wrapping_add_signed(distance), 4)
        }
    };
    loop {
        // SAFETY: the caller's promise, and this is the table's first page.
        let target = origin.wrapping_add_signed(i32::from_le_bytes(unsafe { sleds::read(at) }).into());
        at += step;
        // An `endbr64` may come before the sled.
        if (code.start - 4..=code.start).contains(&target) || at % PAGE_BYTES < step {
            return true;
        } else if !code.contains(&target) {
            return false;
        }
    }
}
