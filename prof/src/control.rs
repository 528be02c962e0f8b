//! What can be asked of a profiler, from code or through `kgmon`.

use crate::dump::BuildId;
use core::fmt;
use core::ops::Range;

/// A byte stream to whoever runs `kgmon`: a serial port, a debug console, a network connection.
pub trait Console {
    /// Sends every byte, unchanged.
    fn write(&mut self, bytes: &[u8]);
    /// Returns a received byte, or `None` at once if there is none.
    fn read(&mut self) -> Option<u8>;
}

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

/// Why the profiler refused. Its `Display` names the cause and the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The kernel was built without profiling.
    NotConfigured,
    /// The kernel has not called `init`.
    NotInitialised,
    /// `init` was called twice.
    AlreadyInitialised,
    /// The compiler emitted no sleds, or the linker dropped their table.
    NoSleds,
    /// The code at this address is not the sled that the table promises.
    BadSled(u64),
    /// The function at this address does not start on a 16-byte boundary.
    Misaligned(u64),
    /// The memory given to `init` is smaller than this many bytes.
    TooLittleMemory(usize),
    /// The kernel was built for sampling only.
    LowResolutionBuild,
    /// Sampling needs a timer, and the kernel gave none.
    NoSampler,
    /// The sampling rate is outside [`Options::RATES`].
    BadRate(u32),
    /// Tracing needs a ring, and the kernel gave none.
    NoTraceRing,
    /// Tracing or a trigger was asked for along with sampling, or a trigger without tracing.
    BadTraceOptions,
    /// No hooked function starts at this address.
    UnknownFunction(u64),
    /// The 8254 cannot serve several CPUs.
    ClockNeedsOneCpu,
    /// The 8254 does not count.
    No8254,
    /// The mode, clock, rate, tracing or filter differs from that of the data already recorded.
    WouldMix,
    /// The operation needs a halted profiler.
    Running,
    /// Another CPU or thread is controlling the profiler.
    Busy,
    /// This CPU did not come to the rendezvous.
    CpuSilent(usize),
    /// `precise` or `spans` was asked for along with sampling, or `precise` along with the 8254.
    BadOptions,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotConfigured => f.write_str(
                "profiling is not configured in this kernel; build it with `cargo guprof build --profiling high`",
            ),
            Self::NotInitialised => f.write_str("the profiler has no memory yet; call guprof's `init` at boot"),
            Self::AlreadyInitialised => f.write_str("guprof's `init` was called twice; call it once, at boot"),
            Self::NoSleds => f.write_str(
                "this kernel has no sleds; build it with `cargo guprof build`, and keep its sled table in the link",
            ),
            Self::BadSled(at) => write!(
                f,
                "the code at {at:#x} is not a sled that guprof knows; run `cargo guprof doctor` on the kernel"
            ),
            Self::Misaligned(at) => write!(
                f,
                "the function at {at:#x} is not 16-byte aligned; compile with -falign-functions=16 or `cargo guprof build`"
            ),
            Self::TooLittleMemory(needed) => {
                write!(f, "the profiler was given too little memory; give `init` at least {needed} bytes")
            }
            Self::LowResolutionBuild => f.write_str(
                "this kernel has low-resolution profiling only; use -b, or build it with `cargo guprof build --profiling high`",
            ),
            Self::NoSampler => {
                f.write_str("this kernel gave the profiler no sampling timer; use -B, or add `sampler` to its Config")
            }
            Self::BadRate(rate) => write!(f, "cannot sample at {rate} Hz; give a rate from 100 to 10000"),
            Self::NoTraceRing => {
                f.write_str("this kernel gave the profiler no trace ring; add `trace_ring` to its Config")
            }
            Self::BadTraceOptions => f.write_str("a trigger needs --trace, and --trace needs -B"),
            Self::UnknownFunction(at) => {
                write!(f, "no profiled function starts at {at:#x}; name one that is neither inlined nor skipped")
            }
            Self::ClockNeedsOneCpu => {
                f.write_str("the 8254 is one device and cannot time several CPUs; use --clock tsc, or boot one CPU")
            }
            Self::No8254 => f.write_str("this machine's 8254 does not count; use --clock tsc"),
            Self::WouldMix => f.write_str(
                "the data so far was recorded with another mode, clock, rate, trace or filter; repeat the flags that started it, or dump it if you need it, then add -r",
            ),
            Self::BadOptions => f.write_str("--precise and --spans need -B, and --precise needs the TSC"),
            Self::Running => f.write_str("profiling is running; halt it first"),
            Self::Busy => f.write_str("another kgmon is at work in this kernel; try again when it has finished"),
            Self::CpuSilent(cpu) => write!(
                f,
                "CPU {cpu} did not answer; it must take interrupts, and the handler for `kick` must call `rendezvous`"
            ),
        }
    }
}

impl core::error::Error for Error {}

/// What a host needs to match a running kernel with its ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Which build this is.
    pub build: BuildId,
    /// The run-time address of [`crate::dump::ANCHOR_SYMBOL`].
    pub anchor: u64,
}

/// A profiler, held exclusively, as `kgmon` sees it.
pub trait Profiler {
    /// Which kernel this is.
    fn identity(&self) -> Identity;
    /// The options in force, or `None` when halted.
    fn running(&self) -> Option<Options>;
    /// Whether `start` would accept `options`, were it called after a halt and, if `reset`, a reset.
    fn check(&self, options: &Options, reset: bool) -> Result<(), Error>;
    /// Starts recording. Does nothing if these options are in force already.
    fn start(&mut self, options: Options) -> Result<(), Error>;
    /// Stops recording. Does nothing if halted.
    fn halt(&mut self) -> Result<(), Error>;
    /// Clears the data, but not the filter. The profiler must be halted.
    fn reset(&mut self) -> Result<(), Error>;
    /// Hooks or skips every function that starts in `addresses`. The profiler must be halted, and the filter
    /// may change only while there is no data.
    fn filter(&mut self, addresses: Range<u64>, hooked: bool) -> Result<(), Error>;
    /// Writes the data in the [`crate::dump`] format. The profiler must be halted. Until it is started or
    /// reset, every call writes the same bytes.
    fn dump(&self, out: &mut dyn FnMut(&[u8])) -> Result<(), Error>;
    /// Milliseconds from any origin, for time-outs.
    fn milliseconds(&self) -> u64;
}
