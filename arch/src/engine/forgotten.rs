//! Text that the kernel has given up. It may be data by now, or unmapped, so its sleds are not even read.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use guprof::Error;

const MAX_RANGES: usize = 16;

/// Starts and ends. They change, and are looked at, only under the control's lock.
static RANGES: [[AtomicU64; 2]; MAX_RANGES] = [const { [AtomicU64::new(0), AtomicU64::new(0)] }; MAX_RANGES];

/// Whether a sled that starts at `at` is in such text.
pub(super) fn contains(at: u64) -> bool {
    let mut used = RANGES.iter().take_while(|[_, end]| end.load(Relaxed) != 0);
    used.any(|[start, end]| (start.load(Relaxed)..end.load(Relaxed)).contains(&at))
}

/// A range that touches an earlier one joins it, so that a kernel may give text up page by page.
pub(super) fn add(text: Range<u64>) -> Result<(), Error> {
    for [start, end] in RANGES.iter().filter(|_| !text.is_empty()) {
        let old = match end.load(Relaxed) {
            0 => text.clone(),
            end => start.load(Relaxed)..end,
        };
        if old.start <= text.end && text.start <= old.end {
            start.store(old.start.min(text.start), Relaxed);
            end.store(old.end.max(text.end), Relaxed);
            return Ok(());
        }
    }
    if text.is_empty() { Ok(()) } else { Err(Error::TooManyRanges(MAX_RANGES)) }
}
