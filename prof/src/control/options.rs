//! The ways to record.

/// Whether the profiler records, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing is recorded.
    Off,
    /// Timer samples and call counts (`kgmon -b`).
    Sampling,
    /// A clock reading at every event (`kgmon -B`).
    HighResolution,
}

/// The clock that high-resolution profiling reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The CPU's time-stamp counter.
    #[default]
    Tsc,
    /// Channel 2 of the 8254 timer, at 1,193,182 Hz. It serves one CPU only.
    I8254,
    /// The counter that the kernel gave in its configuration.
    Counter,
}

/// What the trace ring does when it is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TraceMode {
    /// Overwrite the oldest events.
    KeepLatest,
    /// Drop new events.
    StopWhenFull,
}

/// Freezes the trace ring once a call of one function has taken too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trigger {
    /// The function's address.
    pub function: u64,
    /// The longest call that is still normal, from entry to return by the wall clock.
    pub nanoseconds: u64,
}

/// How to record. Start from [`Options::high_resolution`] or [`Options::sampling`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Samples a second, or `None` for high resolution.
    pub rate: Option<u32>,
    /// The clock for high resolution.
    pub clock: Clock,
    /// Whether events also go to the trace ring.
    pub trace: Option<TraceMode>,
    /// When to freeze the trace ring.
    pub trigger: Option<Trigger>,
    /// Whether readings of the TSC are fenced. Short functions' times are then truer, and a call costs more.
    pub precise: bool,
    /// Whether locks, and times with interrupts off, are recorded too. It needs high resolution.
    pub spans: bool,
}

impl Options {
    /// The sampling rates that are accepted, in Hz.
    pub const RATES: core::ops::RangeInclusive<u32> = 100..=10_000;

    /// Reads the TSC at every event, as `kgmon -B` does.
    pub fn high_resolution() -> Self {
        Self::default()
    }

    /// Counts calls and takes `rate` samples a second, as `kgmon -b` does.
    pub fn sampling(rate: u32) -> Self {
        Self { rate: Some(rate), ..Self::default() }
    }

    /// The state that these options put the profiler in.
    pub fn state(&self) -> State {
        match self.rate {
            Some(_) => State::Sampling,
            None => State::HighResolution,
        }
    }
}
