//! The clock that tells how long all CPUs were halted. Only its advance during a halt means anything.

use crate::private::{self, Icount};
use std::sync::LazyLock;
use std::time::Instant;

pub enum Clock {
    /// The guest sleeps for as long as its timers say, with or without `-icount`.
    Real,
    /// QEMU skips to the guest's next timer.
    Skipping(Icount),
}

impl Clock {
    /// Make and use it only on the thread that runs the guest.
    pub fn find() -> Option<Self> {
        if skips() { Icount::find().map(Self::Skipping) } else { Some(Self::Real) }
    }

    /// Nanoseconds. The guest has `dozed` through so many instructions, which QEMU has not skipped.
    pub fn now(&self, dozed: u64) -> u64 {
        match self {
            Self::Real => real(),
            Self::Skipping(icount) => icount.skipped() + dozed,
        }
    }
}

/// Whether QEMU has `-icount sleep=off`, which no symbol tells.
pub fn skips() -> bool {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let words: Vec<_> = line.split(|&byte| byte == 0).collect();
    let values = words.windows(2).filter(|pair| matches!(pair[0], b"-icount" | b"--icount"));
    let properties = values.flat_map(|pair| pair[1].split(|&byte| byte == b','));
    matches!(properties.filter_map(|it| it.strip_prefix(b"sleep=")).next_back(), Some(b"off" | b"no" | b"false" | b"n"))
}

/// What [`Clock::Real`] reads, for any thread.
pub fn real() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    private::time_running().unwrap_or_else(|| START.elapsed().as_nanos() as u64)
}
