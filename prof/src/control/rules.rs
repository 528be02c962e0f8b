//! Which recordings a kernel can make, and which can share their data.

use super::{Clock, Error, Options};
use crate::dump::Source;
use crate::record::{Arena, Setup};
use core::ops::Range;

/// What a kernel's build and its machine allow.
#[derive(Clone, Copy)]
pub struct Abilities {
    /// The compiler hooked returns too.
    pub has_returns: bool,
    /// The kernel lent a timer.
    pub has_sampler: bool,
    /// The kernel lent a counter.
    pub has_counter: bool,
    /// A function that shares a bucket of samples with the code before it.
    pub misaligned: Option<u64>,
    /// Zero if unknown.
    pub tsc_hz: u64,
}

/// A profiler's data, and how it was recorded.
pub struct Rules<'a> {
    /// The data.
    pub arena: &'a Arena<'a>,
    /// What the kernel allows.
    pub abilities: &'a Abilities,
    /// How the data so far was recorded, if there is any.
    pub recorded: &'a Option<Options>,
}

impl Rules<'_> {
    /// The 8254's ticks in a second.
    pub const HZ_8254: u64 = 1_193_182;

    /// Whether `options` can be started, after a reset if `reset`. `check_clock` is asked unless that is the TSC.
    pub fn check(
        &self,
        options: &Options,
        reset: bool,
        check_clock: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (can, on_tsc, on_counter) = (self.abilities, options.clock == Clock::Tsc, options.clock == Clock::Counter);
        let require = |condition: bool, error| if condition { Ok(()) } else { Err(error) };
        require(options.trigger.is_none() || options.trace.is_some(), Error::BadTraceOptions)?;
        if let Some(rate) = options.rate {
            require(options.trace.is_none(), Error::BadTraceOptions)?;
            require(!options.precise && !options.spans, Error::BadOptions)?;
            require(Options::RATES.contains(&rate), Error::BadRate(rate))?;
            require(can.has_sampler, Error::NoSampler)?;
            can.misaligned.map_or(Ok(()), |function| Err(Error::Misaligned(function)))?;
        } else {
            require((on_tsc || !options.precise) && !(on_counter && options.trigger.is_some()), Error::BadOptions)?;
            require(can.has_counter || !on_counter, Error::NoCounter)?;
            require(can.has_returns, Error::LowResolutionBuild)?;
            require(options.trace.is_none() || self.arena.has_ring(), Error::NoTraceRing)?;
            if !on_tsc {
                check_clock()?;
            }
        }
        if let Some(trigger) = options.trigger {
            let function = self.arena.places.hooked_function(trigger.function);
            require(function.is_some(), Error::UnknownFunction(trigger.function))?;
            require(!on_tsc || can.tsc_hz != 0, Error::UnknownTscRate)?;
        }
        require(reset || self.recorded.as_ref().is_none_or(|recorded| recorded == options), Error::WouldMix)
    }

    /// How the recorder is to be set up for `options`, before the hooks' costs are known.
    pub fn setup(&self, options: &Options) -> Setup {
        let (source, ticks_per_second) = match (options.rate, options.clock) {
            (Some(rate), _) => (Source::Samples, rate.into()),
            (None, Clock::I8254) => (Source::I8254, Self::HZ_8254),
            (None, Clock::Counter) => (Source::Counter, 1),
            (None, Clock::Tsc) => (Source::Tsc, self.abilities.tsc_hz),
        };
        let trigger = options.trigger.and_then(|trigger| {
            Some((self.arena.places.hooked_function(trigger.function)?, ticks(trigger.nanoseconds, ticks_per_second)))
        });
        let Options { precise, spans, trace, .. } = *options;
        Setup { source, ticks_per_second, precise, spans, trace, trigger }
    }

    /// Hooks or skips every function that starts in `addresses`.
    pub fn filter(&self, addresses: Range<u64>, hooked: bool) -> Result<(), Error> {
        let places = &self.arena.places;
        for function in places.starting_in(addresses).filter(|&function| places.is_skipped(function) == hooked) {
            if self.recorded.is_some() {
                return Err(Error::WouldMix);
            }
            places.set_skipped(function, !hooked);
        }
        Ok(())
    }
}

/// Whole seconds are kept apart, as dividing 128 bits would cost a kernel a routine of its own.
fn ticks(nanoseconds: u64, ticks_per_second: u64) -> u64 {
    const BILLION: u64 = 1_000_000_000;
    let fraction = (nanoseconds % BILLION).saturating_mul(ticks_per_second) / BILLION;
    (nanoseconds / BILLION).saturating_mul(ticks_per_second).saturating_add(fraction).min(i64::MAX as u64)
}
