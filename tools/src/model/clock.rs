//! What a tick is, and the units that ticks are shown in.

use crate::files::Gmon;
use guprof::dump::{Header, Source};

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
}

/// A unit for a column of times.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// Its name: `seconds`, `ms`, `us`, `ns`, `instructions`, `ticks`, or what a GNU file gave.
    pub name: String,
    /// The size of a tick in it.
    pub per_tick: f64,
    /// Whether it is the tick itself, so that sums need no decimals.
    pub is_whole: bool,
}

const TIME_UNITS: [(&str, f64); 4] = [("seconds", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)];

impl Clock {
    /// The clock that a dump names.
    pub fn of_dump(header: &Header) -> Self {
        let tick = match header.source {
            Source::Tsc => Tick::Tsc,
            Source::Instructions => Tick::Instructions,
            Source::I8254 => Tick::I8254,
            Source::Samples => Tick::Samples,
        };
        Self { tick, per_second: header.ticks_per_second as f64, call_cost: header.call_cost as f64 / 256.0 }
    }

    /// What a bare gmon.out shows of its clock.
    pub fn of_gmon(gmon: &Gmon) -> Self {
        let tick = match gmon.dimension.as_str() {
            // No timer interrupts a million times a second.
            "seconds" if gmon.rate >= 1e6 => Tick::Unnamed,
            "seconds" => Tick::Samples,
            other => Tick::Other(crate::symbols::printable(other).into()),
        };
        Self { tick, per_second: gmon.rate, call_cost: 0.0 }
    }

    /// A short, stable name for scripts.
    pub fn name(&self) -> &str {
        match &self.tick {
            Tick::Tsc => "tsc",
            Tick::Instructions => "instructions",
            Tick::I8254 => "8254",
            Tick::Samples => "samples",
            Tick::Unnamed => "unknown",
            Tick::Other(unit) => unit,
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
            Tick::Other(unit) => format!("a count of {unit}"),
        }
    }

    /// Whether ticks can be shown as seconds.
    pub fn is_time(&self) -> bool {
        self.per_second > 0.0 && !matches!(self.tick, Tick::Instructions | Tick::Other(_))
    }

    /// The largest unit in which the least of these times, zeros aside, still shows with two decimals, unless the
    /// greatest would then have too many digits.
    pub fn unit_for(&self, ticks: impl IntoIterator<Item = f64>) -> Unit {
        let sizes = ticks.into_iter().map(f64::abs).filter(|&ticks| ticks > 0.0);
        let (least, greatest) = sizes.fold((f64::INFINITY, 0.0), |(low, high), size| (size.min(low), size.max(high)));
        // Samples have no more digits to show, where a fast clock deserves two.
        let (at_least, at_most) = if self.tick == Tick::Samples { (0.009_999, 1e4) } else { (0.1, 1e7) };
        self.largest_unit((least / at_least).max(greatest * 1e3 / at_most))
    }

    /// One time in a unit of its own, such as "12.34 ms" or "610 instructions".
    pub fn show(&self, ticks: i64) -> String {
        let unit = self.unit_of(ticks);
        format!("{} {}", unit.show(ticks), unit.name)
    }

    /// The unit that suits one time.
    pub fn unit_of(&self, ticks: i64) -> Unit {
        self.largest_unit(if ticks == 0 { f64::INFINITY } else { ticks.abs() as f64 })
    }

    /// The largest unit of which these ticks make at least one.
    fn largest_unit(&self, ticks: f64) -> Unit {
        let (name, per_tick) = match &self.tick {
            Tick::Instructions => ("instructions", 1.0),
            _ if self.per_second == 0.0 => ("ticks", 1.0),
            Tick::Other(unit) => (unit.as_str(), 1.0 / self.per_second),
            _ => {
                let fits = |&(_, per_second): &(&str, f64)| ticks * per_second / self.per_second >= 1.0;
                let (name, per_second) = TIME_UNITS.into_iter().find(fits).unwrap_or(TIME_UNITS[3]);
                (name, per_second / self.per_second)
            }
        };
        Unit { name: name.into(), per_tick, is_whole: !self.is_time() && per_tick == 1.0 }
    }
}

impl Unit {
    /// Its name in a heading such as `ms/call`.
    pub fn abbreviation(&self) -> &str {
        match self.name.as_str() {
            "seconds" => "s",
            "instructions" => "insns",
            name => name,
        }
    }

    /// A time as a number in this unit.
    pub fn show(&self, ticks: i64) -> String {
        if self.is_whole { ticks.to_string() } else { decimal(ticks as f64 * self.per_tick) }
    }

    /// A time with a fraction as a number in this unit.
    pub fn show_precise(&self, ticks: f64) -> String {
        if self.is_whole { format!("{}", ticks.round() as i64) } else { decimal(ticks * self.per_tick) }
    }
}

/// A number with two decimals, or with as many as it takes for one that is not zero not to read 0.00.
pub fn decimal(value: f64) -> String {
    match value.abs() {
        0.0 => "0.00".into(),
        // Integers format several times faster, and a large report has millions of these.
        size if (0.005..1e15).contains(&size) => {
            let hundredths = (size * 100.0).round() as u64;
            format!("{}{}.{:02}", if value < 0.0 { "-" } else { "" }, hundredths / 100, hundredths % 100)
        }
        0.005.. => format!("{value:.2}"),
        0.000_95.. => format!("{value:.3}"),
        0.000_095.. => format!("{value:.4}"),
        _ => format!("{value:.0e}"),
    }
}
