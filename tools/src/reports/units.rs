//! Ticks and counts as people read them.

use crate::model::{Clock, Tick};

/// A unit for a column of times.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// Its name: `seconds`, `ms`, `us`, `ns`, `instructions`, `ticks`, or what a counter or a GNU file gave.
    pub name: String,
    /// The size of a tick in it.
    pub per_tick: f64,
    /// Whether it is the tick itself, so that sums need no decimals.
    pub is_whole: bool,
}

const TIME_UNITS: [(&str, f64); 4] = [("seconds", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)];

impl Clock {
    /// The largest unit in which the least of these times, zeros aside, still shows with two decimals, unless the
    /// greatest would then have too many digits.
    pub fn unit_for(&self, ticks: impl IntoIterator<Item = f64>) -> Unit {
        let sizes = ticks.into_iter().map(f64::abs).filter(|&ticks| ticks > 0.0);
        let (least, greatest) = sizes.fold((f64::INFINITY, 0.0), |(low, high), size| (size.min(low), size.max(high)));
        // One sample must show and has no more digits, where a fast clock deserves two.
        let least = if self.tick == Tick::Samples { least.min(1.0) } else { least };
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
            Tick::Counter(unit) => (unit.as_str(), 1.0),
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
            "data-misses" | "code-misses" => "misses",
            "device-accesses" => "accesses",
            name => name,
        }
    }

    /// A time as a number in this unit.
    pub fn show(&self, ticks: i64) -> String {
        if self.is_whole { ticks.to_string() } else { decimal(ticks as f64 * self.per_tick) }
    }

    /// The same, always with a decimal point, as gprof's readers need.
    pub fn show_with_point(&self, ticks: f64) -> String {
        self.show_precise(ticks) + if self.is_whole { ".0" } else { "" }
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
        size => format!("{value:.*}", (0.95 / size).log10().ceil().clamp(3.0, 24.0) as usize),
    }
}

/// A count with its noun: "1 row", "2 rows".
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A sentence for a picture or a page, which no script reads: "12345 us" is "12,345 µs".
pub fn readable(sentence: &str) -> String {
    // A number after one of these names something.
    const NAMING: [&str; 7] = ["CPU", "thread", "interrupt", "id", "line", "the", "--clock"];
    let (mut words, mut before) = (Vec::new(), "");
    for word in sentence.split(' ') {
        let start = word.len() - word.trim_start_matches(['(', '+', '-']).len();
        let end = word.len() - word[start..].trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let is_number = !word[end..].contains(|c: char| c.is_alphabetic() || c == '_') && !NAMING.contains(&before);
        let is_unit = word.trim_end_matches([',', '.', ';', ':', ')']) == "us" && before.ends_with(char::is_numeric);
        let mut text = if is_unit { word.replacen('u', "µ", 1) } else { word.into() };
        (start + 1..end).rev().skip(2).step_by(3).filter(|_| is_number).for_each(|at| text.insert(at, ','));
        words.push(text);
        before = word;
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_are_grouped_and_names_are_not() {
        for (plain, read) in [
            ("548518876 times, for 1234.5678 us.", "548,518,876 times, for 1,234.5678 µs."),
            ("(1000 of 999), self -100000, tell us", "(1,000 of 999), self -100,000, tell us"),
        ] {
            assert_eq!(super::readable(plain), read);
        }
        let names = "thread 1234 on CPU 1024 in f10000 at 0x80000000 by the 8254; use --clock 8254, or 10000.out";
        assert_eq!(super::readable(names), names);
    }
}
