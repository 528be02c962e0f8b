//! Remembers why `init` or `start` failed, so that the host can say it for a kernel that prints no errors.

use crate::{Console, ENABLED, Error};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use guprof::wire::Failure;

/// A [`Failure`], for whoever reads the machine's memory.
#[cfg_attr(profiling, unsafe(export_name = "guprof_last_failure"))]
static LAST: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

/// Keeps a failure, or forgets the last on success. One that only follows from an earlier one does not hide it.
pub(crate) fn note(result: Result<(), Error>) -> Result<(), Error> {
    let is_sequel = result == Err(Error::NotInitialised) && LAST[0].load(Relaxed) != 0;
    if ENABLED && !is_sequel {
        let failure = result.map_or_else(Failure::from, |()| Failure { code: 0, number: 0 });
        LAST[0].store(failure.code, Relaxed);
        LAST[1].store(failure.number, Relaxed);
    }
    result
}

/// Prints the last failure, if there is one.
pub(crate) fn print(console: &mut dyn Console) {
    if ENABLED && LAST[0].load(Relaxed) != 0 {
        guprof::kgmon::print_failure(console, Failure { code: LAST[0].load(Relaxed), number: LAST[1].load(Relaxed) });
    }
}
