//! What every layout of gmon.out holds, and the choice of a reader.

mod bsd;
mod gnu;
mod of_dump;
mod write;

pub use of_dump::encode;
pub use write::write;

use super::merge_by_key;
use anyhow::{Result, bail, ensure};
use guprof::profile::MAX_TOTAL;
use std::ops::Range;

/// The family that a gmon.out belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// FreeBSD and 4.4BSD.
    Bsd,
    /// Earlier BSD, and DJGPP.
    OldBsd,
    /// GNU's tagged records.
    Gnu,
}

/// The type of a histogram's bins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Counter {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
}

/// What a gmon.out may leave unsaid.
#[derive(Clone, Copy, Debug)]
pub struct Hints {
    /// The size of a pointer: 4 or 8.
    pub pointer_bytes: usize,
    /// The program is for Windows, where a count is a `long` of 4 bytes, and MinGW clears no padding.
    pub is_windows: bool,
    /// The type of the bins, for a file that does not state it.
    pub counter: Option<Counter>,
}

/// Ticks by address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram {
    /// The addresses that it covers.
    pub range: Range<u64>,
    /// How many bins share that range. A bin need not span a whole number of bytes.
    pub bin_count: u32,
    /// The bins that are not zero, each with its index.
    pub bins: Vec<(u32, i64)>,
}

/// The calls from one place to one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// An address in the caller, or zero.
    pub from: u64,
    /// An address in the callee.
    pub to: u64,
    /// How many.
    pub count: u64,
}

/// The contents of a gmon.out. Its ticks and counts add up to no more than [`MAX_TOTAL`].
#[derive(Clone, Debug, PartialEq)]
pub struct Gmon {
    /// The family of the file.
    pub layout: Layout,
    /// Ticks to one `dimension`, or zero if the file does not say.
    pub rate: f64,
    /// What is measured: `seconds`, unless a GNU file says otherwise.
    pub dimension: String,
    /// Ticks by address. Ranges may repeat.
    pub histograms: Vec<Histogram>,
    /// The arcs, which may repeat.
    pub calls: Vec<Call>,
}

/// Whether these bytes start as a gmon.out or a companion file does. The old BSD layout has no such sign.
pub fn is_profile(bytes: &[u8]) -> bool {
    bytes.starts_with(gnu::MAGIC) || bsd::pointer_bytes(bytes).is_some() || is_companion(bytes)
}

fn is_companion(bytes: &[u8]) -> bool {
    bytes.starts_with(&crate::files::companion::MAGIC)
}

impl Hints {
    /// For a program that is not for Windows, of which the user said nothing.
    pub fn new(pointer_bytes: usize) -> Self {
        Self { pointer_bytes, is_windows: false, counter: None }
    }

    /// The bytes of an arc's last word that hold its count, in the BSD layouts.
    fn count_bytes(self) -> usize {
        if self.is_windows { 4 } else { self.pointer_bytes }
    }
}

impl Gmon {
    /// Reads a gmon.out of any layout. An error reads on from the file's name.
    pub fn parse(bytes: &[u8], hints: Hints) -> Result<Self> {
        ensure!(!bytes.is_empty(), "it is empty; record the profile again");
        ensure!(!is_companion(bytes), "it is a companion file; give the profile that lies beside it");
        let parsed = if bytes.starts_with(gnu::MAGIC) { gnu::parse(bytes, hints) } else { bsd::parse(bytes, hints) };
        if parsed.is_err() && super::is_executable(bytes) && !is_profile(bytes) {
            bail!("it is an executable, not a profile; give one kernel, then the profiles");
        }
        parsed.and_then(|gmon| gmon.check().map(|()| gmon))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let ticks = self.histograms.iter().flat_map(|histogram| &histogram.bins).map(|bin| bin.1.unsigned_abs());
        let total: u128 = ticks.chain(self.calls.iter().map(|call| call.count)).map(u128::from).sum();
        ensure!(total <= MAX_TOTAL.into(), "its times and counts add up to over 2^60, so it is damaged");
        Ok(())
    }

    /// Leaves one histogram for each range, and one record for each arc.
    pub fn merge_repeats(&mut self) {
        let shape = |histogram: &Histogram| (histogram.range.start, histogram.range.end, histogram.bin_count);
        merge_by_key(&mut self.histograms, shape, |kept, next| kept.bins.append(&mut next.bins));
        for histogram in &mut self.histograms {
            merge_by_key(&mut histogram.bins, |bin| bin.0, |kept, next| kept.1 += next.1);
        }
        merge_by_key(&mut self.calls, |call| (call.from, call.to), |kept, next| kept.count += next.count);
    }
}

impl Histogram {
    pub(super) fn new(range: Range<u64>, counter: Counter, bytes: &[u8]) -> Result<Self> {
        let size = counter.bytes();
        ensure!(
            bytes.len().is_multiple_of(size),
            "its histogram is not a whole number of {size}-byte bins; check --counter"
        );
        ensure!(bytes.is_empty() || !range.is_empty(), "its histogram covers no address, so it is damaged");
        let bin_count = u32::try_from(bytes.len() / size)?;
        let bins = (0..bin_count).zip(bytes.chunks_exact(size).map(|bin| counter.read(bin)));
        Ok(Self { range, bin_count, bins: bins.filter(|bin| bin.1 != 0).collect() })
    }

    /// The addresses of a bin. Like the profilers that write these files, it counts in units of two bytes.
    pub fn addresses(&self, bin: u32) -> Range<u64> {
        let bytes = self.range.end - self.range.start;
        let unit = if bytes / 2 >= self.bin_count.into() { 2 } else { 1 };
        let edge = |bin: u32| {
            let units = u128::from(bytes / unit) * u128::from(bin) / u128::from(self.bin_count);
            self.range.start + units as u64 * unit
        };
        edge(bin)..edge(bin + 1).max(edge(bin) + 1)
    }
}

impl Counter {
    /// Reads FreeBSD's field: the number of bits, negative for a signed type.
    pub(super) fn stated(bits: i32) -> Option<Self> {
        use Counter::*;
        let types = [(8, U8), (-8, I8), (16, U16), (-16, I16), (32, U32), (-32, I32), (64, U64), (-64, I64)];
        types.into_iter().find(|&(stated, _)| stated == bits).map(|(_, counter)| counter)
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 => 4,
            Self::U64 | Self::I64 => 8,
        }
    }

    fn read(self, bytes: &[u8]) -> i64 {
        let value = little_endian(bytes);
        match self {
            Self::I8 => (value as i8).into(),
            Self::I16 => (value as i16).into(),
            Self::I32 => (value as i32).into(),
            Self::I64 => value as i64,
            // A value that does not fit is past the limit on totals either way.
            _ => i64::try_from(value).unwrap_or(i64::MAX),
        }
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The unread part of a file.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Takes `len` bytes, which belong to `what`.
    pub fn take(&mut self, len: u64, what: &str) -> Result<&'a [u8]> {
        let left = self.0.len();
        let Some(bytes) = usize::try_from(len).ok().and_then(|len| self.0.split_off(..len)) else {
            bail!("it is truncated: {what} needs {len} more bytes and {left} are left; copy or record it again");
        };
        Ok(bytes)
    }

    pub fn number(&mut self, len: usize, what: &str) -> Result<u64> {
        self.take(len as u64, what).map(little_endian)
    }
}
