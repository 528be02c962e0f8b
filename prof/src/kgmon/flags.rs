//! What `kgmon`'s flags mean, in the kernel and on the host alike.

use crate::{Clock, Options, State, TraceMode, Trigger};

/// Samples a second when `-b` has no `--rate`.
pub const DEFAULT_RATE: u32 = 1000;

/// The flags that choose how to record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    /// `-B`
    pub high: bool,
    /// `-b`
    pub low: bool,
    /// `-h`
    pub halt: bool,
    /// `--clock`
    pub clock: Option<Clock>,
    /// `--rate`
    pub rate: Option<u32>,
    /// `--trace`
    pub trace: bool,
    /// `--stop-when-full`
    pub stop_when_full: bool,
    /// `--freeze-on`
    pub trigger: Option<Trigger>,
    /// `--precise`
    pub precise: bool,
    /// `--spans`
    pub spans: bool,
}

impl Flags {
    /// No flag at all.
    pub const NONE: Self = Self {
        high: false,
        low: false,
        halt: false,
        clock: None,
        rate: None,
        trace: false,
        stop_when_full: false,
        trigger: None,
        precise: false,
        spans: false,
    };

    /// The recording to start, if any: `-h` beats `-B`, which beats `-b`.
    pub fn start(&self) -> Result<Option<Options>, &'static str> {
        let traced = self.trace || self.stop_when_full || self.trigger.is_some();
        let mode = if self.stop_when_full { TraceMode::StopWhenFull } else { TraceMode::KeepLatest };
        let clock = self.clock.unwrap_or_default();
        if traced && !self.high {
            Err("--trace, --stop-when-full and --freeze-on need high resolution (-B)")
        } else if clock != Clock::Tsc && !self.high {
            Err("--clock needs high resolution (-B)")
        } else if (self.precise || self.spans) && !self.high {
            Err("--precise and --spans need high resolution (-B)")
        } else if self.precise && clock != Clock::Tsc {
            Err("--precise fences readings of the TSC, so it does not go with --clock 8254 or counter")
        } else if self.trigger.is_some() && clock == Clock::Counter {
            Err("--freeze-on takes a time, so it does not go with --clock counter")
        } else if self.rate.is_some() && !self.low {
            Err("--rate needs sampling (-b)")
        } else if self.halt {
            Ok(None)
        } else if self.high {
            let Self { trigger, precise, spans, .. } = *self;
            Ok(Some(Options { rate: None, clock, trace: traced.then_some(mode), trigger, precise, spans }))
        } else {
            Ok(self.low.then(|| Options::sampling(self.rate.unwrap_or(DEFAULT_RATE))))
        }
    }
}

/// The line that reports a profiler's state, in FreeBSD's words.
pub fn report(running: Option<Options>) -> &'static str {
    match running.map_or(State::Off, |options| options.state()) {
        State::Off => "kgmon: kernel profiling is off.",
        State::Sampling => "kgmon: kernel profiling is running.",
        State::HighResolution => "kgmon: kernel profiling is running (high resolution).",
    }
}

/// Reads the value of `--clock`.
pub fn clock(name: &str) -> Option<Clock> {
    match name {
        "tsc" => Some(Clock::Tsc),
        "8254" => Some(Clock::I8254),
        "counter" => Some(Clock::Counter),
        _ => None,
    }
}

/// Splits the value of `--freeze-on`, such as `FUNCTION>1.5ms`, into the function and nanoseconds.
pub fn trigger(text: &str) -> Option<(&str, u64)> {
    let (function, time) = text.rsplit_once('>')?;
    static UNITS: [(&str, usize); 5] = [("ns", 0), ("us", 3), ("µs", 3), ("ms", 6), ("s", 9)];
    let (number, places) =
        UNITS.iter().find_map(|&(unit, places)| Some((time.trim().strip_suffix(unit)?.trim_end(), places)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let zeros = core::iter::repeat_n('0', usize::checked_sub(places, fraction.len())?);
    let nanoseconds = (whole.chars().chain(fraction.chars()).chain(zeros))
        .try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
    Some((function.trim(), nanoseconds)).filter(|(function, _)| !function.is_empty() && !whole.is_empty())
}
