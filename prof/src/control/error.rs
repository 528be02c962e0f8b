//! Why the profiler refuses: as a value, as two numbers for the host, and in words.

use super::Message;
use core::fmt;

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
    /// The 8254 cannot serve several CPUs, nor can their counters order a trace.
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
    /// `precise` or `spans` was asked for along with sampling, `precise` with another clock than the TSC, or a trigger
    /// with a counter.
    BadOptions,
    /// A trigger's time was given, and nothing tells the TSC's rate.
    UnknownTscRate,
    /// The kernel runs with CET's shadow stacks or branch tracking, which the hooks would trip.
    ControlFlowEnforced,
    /// More than this many separate ranges of text were given up.
    TooManyRanges(usize),
    /// The clock is to be the kernel's counter, and it gave none.
    NoCounter,
}

/// The language of a kernel, whose names a remedy must use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Language {
    Rust,
    C,
}

impl Language {
    /// That of the kernel which this library is built for.
    pub const KERNEL: Self = if cfg!(feature = "c") { Self::C } else { Self::Rust };
}

impl Error {
    /// The error's code, which never changes, and the number that it holds.
    #[doc(hidden)]
    pub fn parts(self) -> (u8, u64) {
        let code = match self {
            Self::NotConfigured => 1,
            Self::NotInitialised => 2,
            Self::AlreadyInitialised => 3,
            Self::NoSleds => 4,
            Self::BadSled(_) => 5,
            Self::Misaligned(_) => 6,
            Self::TooLittleMemory(_) => 7,
            Self::LowResolutionBuild => 8,
            Self::NoSampler => 9,
            Self::BadRate(_) => 10,
            Self::NoTraceRing => 11,
            Self::BadTraceOptions => 12,
            Self::UnknownFunction(_) => 13,
            Self::ClockNeedsOneCpu => 14,
            Self::No8254 => 15,
            Self::WouldMix => 16,
            Self::Running => 17,
            Self::Busy => 18,
            Self::CpuSilent(_) => 19,
            Self::BadOptions => 20,
            Self::UnknownTscRate => 21,
            Self::ControlFlowEnforced => 22,
            Self::TooManyRanges(_) => 23,
            Self::NoCounter => 24,
        };
        // Apart, the two matches compile to a few instructions and no table.
        match self {
            Self::BadSled(at) | Self::Misaligned(at) | Self::UnknownFunction(at) => (code, at),
            Self::TooLittleMemory(size) | Self::CpuSilent(size) | Self::TooManyRanges(size) => (code, size as u64),
            Self::BadRate(rate) => (code, rate.into()),
            _ => (code, 0),
        }
    }

    /// The reverse of [`Self::parts`]. `None` for a code of a later release.
    #[doc(hidden)]
    pub fn from_parts(code: u8, number: u64) -> Option<Self> {
        use Error::*;
        let (size, rate) = (number as usize, number as u32);
        let of_init =
            [NotConfigured, NotInitialised, AlreadyInitialised, NoSleds, BadSled(number), TooLittleMemory(size)];
        let of_kernel =
            [Misaligned(number), LowResolutionBuild, NoSampler, NoTraceRing, TooManyRanges(size), NoCounter];
        let of_options = [BadRate(rate), BadTraceOptions, BadOptions, UnknownFunction(number), WouldMix];
        let of_machine = [ClockNeedsOneCpu, No8254, UnknownTscRate, ControlFlowEnforced];
        let of_moment = [Running, Busy, CpuSilent(size)];
        let all = [&of_init[..], &of_kernel, &of_options, &of_machine, &of_moment];
        all.into_iter().flatten().copied().find(|error| error.parts().0 == code)
    }

    /// The cause and the remedy, each short enough for a frame.
    #[doc(hidden)]
    pub fn message(self, language: Language) -> Message {
        let by_language = |rust, c| if language == Language::C { c } else { rust };
        let text = match self {
            Self::NotConfigured => by_language(
                "profiling is not configured in this kernel; build it with `cargo guprof build --profiling high`",
                "profiling is not configured in this kernel; drop -DGUPROF_OFF",
            ),
            Self::NotInitialised => by_language(
                "the profiler has no memory yet; call guprof's `init` at boot",
                "the profiler has no memory yet; call guprof_init at boot",
            ),
            Self::AlreadyInitialised => by_language(
                "guprof's `init` was called twice; call it once, at boot",
                "guprof_init was called twice; call it once, at boot",
            ),
            Self::NoSleds => by_language(
                "this kernel has no sleds; build it with `cargo guprof build`, and keep its sled table in the link",
                "this kernel has no sleds; compile it with GUPROF_CFLAGS from guprof.mk, and keep its sled table in the link",
            ),
            Self::BadSled(_) => by_language(
                "the code at 0x{} is not a sled that guprof knows; run `cargo guprof doctor` on the kernel",
                "the code at 0x{} is not a sled that guprof knows; run `guprof doctor` on the kernel",
            ),
            Self::Misaligned(_) => by_language(
                "the function at 0x{} is not 16-byte aligned; compile with -falign-functions=16 or `cargo guprof build`",
                "the function at 0x{} is not 16-byte aligned; compile it with GUPROF_CFLAGS from guprof.mk, or use -B",
            ),
            Self::TooLittleMemory(_) => by_language(
                "the profiler was given too little memory; give `init` at least {} bytes",
                "the profiler was given too little memory; give guprof_init at least {} bytes",
            ),
            Self::LowResolutionBuild => by_language(
                "this kernel has low-resolution profiling only; use -b, or build it with `cargo guprof build --profiling high`",
                "this kernel has no sleds at its returns; compile it with GUPROF_CFLAGS from guprof.mk",
            ),
            Self::NoSampler => by_language(
                "this kernel gave the profiler no sampling timer; use -B, or add `sampler` to its Config",
                "this kernel gave the profiler no sampling timer; use -B, or add `set_rate` to its guprof_config",
            ),
            Self::BadRate(_) => "cannot sample at {} Hz; give a rate from 100 to 10000",
            Self::NoTraceRing => by_language(
                "this kernel gave the profiler no trace ring; add `trace_ring` to its Config",
                "this kernel gave the profiler no trace ring; add `trace_ring` to its guprof_config",
            ),
            Self::BadTraceOptions => "a trigger needs --trace, and --trace needs -B",
            Self::UnknownFunction(_) => {
                "no profiled function starts at 0x{}; name one that is neither inlined nor skipped"
            }
            Self::ClockNeedsOneCpu => {
                "the 8254, or a trace by a counter, cannot serve several CPUs; use --clock tsc, or boot one CPU"
            }
            Self::No8254 => "this machine's 8254 does not count; use --clock tsc",
            Self::WouldMix => {
                "the data so far was recorded with another mode, clock, rate, trace or filter; repeat the flags that started it, or dump it if you need it, then add -r"
            }
            Self::Running => "profiling is running; halt it first",
            Self::Busy => "another kgmon is at work in this kernel; try again when it has finished",
            Self::CpuSilent(_) => by_language(
                "CPU {} did not answer; it must take interrupts, and the handler for `kick` must call `rendezvous`; one that goes offline calls `detach_cpu` first",
                "CPU {} did not answer; it must take interrupts, and the handler for `kick` must call guprof_rendezvous; one that goes offline calls guprof_detach_cpu first",
            ),
            Self::BadOptions => {
                "--precise and --spans need -B, --precise needs the TSC, and a trigger needs a clock of time"
            }
            Self::UnknownTscRate => by_language(
                "a trigger needs the TSC's rate, and this machine has no 8254 and does not state it; add `tsc_hz` to the kernel's Config",
                "a trigger needs the TSC's rate, and this machine has no 8254 and does not state it; call guprof_set_tsc_hz before guprof_init",
            ),
            Self::ControlFlowEnforced => {
                "this kernel runs with CET's shadow stacks or branch tracking, which the hooks would trip; leave IA32_S_CET zero in a build for profiling"
            }
            Self::TooManyRanges(_) => "the kernel gave up more than {} separate ranges of text; join some of them",
            Self::NoCounter => by_language(
                "this kernel gave the profiler no counter; add `counter` to its Config",
                "this kernel gave the profiler no counter; call guprof_set_counter before guprof_init",
            ),
        };
        Message { text, number: self.parts().1 }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message(Language::KERNEL).fmt(f)
    }
}

impl core::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::ToString;

    fn errors(number: u64) -> impl Iterator<Item = Error> {
        (1..=u8::MAX).map_while(move |code| Error::from_parts(code, number))
    }

    #[test]
    fn every_code_names_its_own_error() {
        assert_eq!(errors(7).last(), Some(Error::NoCounter));
        assert!(errors(7).zip(1..).all(|(error, code)| error.parts().0 == code));
    }

    #[test]
    fn a_c_kernel_is_never_told_a_rust_name() {
        for text in errors(0).map(|error| error.message(Language::C).to_string()) {
            let names = ["cargo", "Config", "`init`", "`rendezvous`", "`sampler`", "`detach_cpu`"];
            assert!(!names.iter().any(|name| text.contains(name)), "{text}");
        }
    }

    #[test]
    fn every_message_fits_a_reply() {
        for language in [Language::Rust, Language::C] {
            errors(4095).for_each(|error| assert!(error.message(language).to_string().len() <= 165, "{error}"));
        }
    }

    #[test]
    fn addresses_are_in_hex_and_counts_are_not() {
        assert!(Error::BadSled(u64::MAX - 15).to_string().starts_with("the code at 0xfffffffffffffff0 is"));
        assert!(Error::BadRate(0).to_string().starts_with("cannot sample at 0 Hz"));
        assert!(Error::TooLittleMemory(usize::MAX).to_string().ends_with("at least 18446744073709551615 bytes"));
    }
}
