//! What a tick is.

use crate::files::Gmon;
use crate::symbols::printable;
use guprof::dump::{Origin, Source};
use guprof::profile::Profile;

/// What one tick stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tick {
    /// A step of the time-stamp counter.
    Tsc,
    /// One instruction.
    Instructions,
    /// A step of the 8254.
    I8254,
    /// A timer sample.
    Samples,
    /// A step of a fast clock that a bare gmon.out does not name.
    Unnamed,
    /// One of these things, such as `loads`. They have no rate.
    Counter(String),
    /// A part of this unit, which is not one of time. [`Clock::per_second`] is then ticks to the unit.
    Other(String),
}

/// The clock of a profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Clock {
    /// What one tick stands for.
    pub tick: Tick,
    /// Its rate, or zero if that is unknown.
    pub per_second: f64,
    /// The ticks that one call's hooks take, or zero if that is unknown.
    pub call_cost: f64,
    /// Where a tick is a miss in a cache that the observer modelled, what the profile says of that cache.
    pub cache: Option<String>,
}

impl Clock {
    /// The clock that a dump names.
    pub fn of_dump(Profile { header, unit, facts, .. }: &Profile) -> Self {
        let tick = match header.source {
            Source::Tsc => Tick::Tsc,
            Source::Instructions => Tick::Instructions,
            Source::I8254 => Tick::I8254,
            Source::Samples => Tick::Samples,
            Source::Counter if unit.is_empty() => Tick::Counter("ticks".into()),
            Source::Counter => Tick::Counter(printable(unit).into()),
        };
        let per_second = if header.source == Source::Counter { 0.0 } else { header.ticks_per_second as f64 };
        let is_modelled = header.origin == Origin::Observer && unit.ends_with("misses");
        let cache = is_modelled.then(|| printable(facts.get("cache").map_or("no stated size", String::as_str)).into());
        Self { tick, per_second, call_cost: header.call_cost as f64 / 256.0, cache }
    }

    /// What a bare gmon.out shows of its clock.
    pub fn of_gmon(gmon: &Gmon) -> Self {
        let tick = match gmon.dimension.as_str() {
            // No timer interrupts a million times a second.
            "seconds" if gmon.rate >= 1e6 => Tick::Unnamed,
            "seconds" => Tick::Samples,
            other => Tick::Other(printable(other).into()),
        };
        Self { tick, per_second: gmon.rate, call_cost: 0.0, cache: None }
    }

    /// A short, stable name for scripts.
    pub fn name(&self) -> &str {
        match &self.tick {
            Tick::Tsc => "tsc",
            Tick::Instructions => "instructions",
            Tick::I8254 => "8254",
            Tick::Samples => "samples",
            Tick::Unnamed => "unknown",
            Tick::Counter(unit) | Tick::Other(unit) => unit,
        }
    }

    /// A phrase for the head of a report, such as "the TSC at 2.445 GHz".
    pub fn describe(&self) -> String {
        let rate = match self.per_second {
            0.0 => "an unknown rate".into(),
            rate if rate >= 1e9 => format!("{:.3} GHz", rate / 1e9),
            rate if rate >= 1e6 => format!("{:.3} MHz", rate / 1e6),
            rate => format!("{rate} Hz"),
        };
        match &self.tick {
            Tick::Tsc => format!("the TSC at {rate}"),
            Tick::Instructions => "a count of instructions".into(),
            Tick::I8254 => format!("the 8254 at {rate}"),
            Tick::Samples => format!("timer samples at {rate}"),
            Tick::Unnamed => format!("an unnamed clock at {rate}"),
            Tick::Counter(unit) | Tick::Other(unit) => match &self.cache {
                Some(cache) => format!("a count of {unit}, modelled in a cache of {cache}"),
                None => format!("a count of {unit}"),
            },
        }
    }

    /// Whether a tick is a thing that was counted, so that the same work gives the same number.
    pub fn is_count(&self) -> bool {
        matches!(self.tick, Tick::Instructions | Tick::Counter(_))
    }

    /// Whether ticks can be shown as seconds.
    pub fn is_time(&self) -> bool {
        self.per_second > 0.0 && !matches!(self.tick, Tick::Instructions | Tick::Other(_))
    }
}
