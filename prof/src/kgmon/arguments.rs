//! Parses a hand-typed `kgmon` line. Nothing is done unless every word is understood.

use super::Line;
use super::flags::{self, Flags};
use crate::control::Profiler;
use crate::{Error, Options, Trigger};
use core::ops::Range;

pub(super) const USAGE: &str = "\
usage: kgmon [-Bbhpr] [--clock tsc|8254|counter] [--rate HZ] [--precise] [--spans] [--trace] [--stop-when-full]\r
             [--freeze-on ADDRESS>TIME] [--only FROM-TO] [--skip FROM-TO] [--no-filter]\r
  -B start in high resolution   -b start sampling   -h halt   -p print the dump   -r reset\r
  Addresses are in hex. The host's kgmon takes names, and reads a saved dump with -p -M LOG.\r
";

const MAX_RANGES: usize = 8;

pub(super) struct Arguments {
    pub flags: Flags,
    /// The recording that the flags ask for.
    pub start: Option<Options>,
    pub dump: bool,
    pub reset: bool,
    pub help: bool,
    pub filter: Option<Filter>,
}

/// A word that was not understood.
pub(super) enum Mistake<'a> {
    Unknown(&'a str),
    Value {
        flag: &'a str,
        expected: &'static str,
    },
    HostOnly(&'a str),
    TooManyRanges,
    /// Flags that do not go together.
    Clash(&'static str),
}

impl Mistake<'_> {
    pub(super) fn explain<'a>(&self, line: &'a mut Line) -> &'a mut Line {
        const _: () = assert!(MAX_RANGES == 8);
        let parts = match *self {
            Self::Unknown(word) => ["unknown flag `", word, "`; try `kgmon --help`"],
            Self::Value { flag, expected } => [flag, " takes ", expected],
            Self::HostOnly(flag) => [flag, " is a flag of the host's kgmon;", " use it there, with -M on a log"],
            Self::TooManyRanges => ["more than 8 ranges; use the host's kgmon", "", ""],
            Self::Clash(why) => [why, "", ""],
        };
        let [first, middle, last] = parts.map(str::as_bytes);
        line.add(first).add(&middle[..middle.len().min(40)]).add(last)
    }
}

impl Arguments {
    pub(super) const NONE: Self =
        Self { flags: Flags::NONE, start: None, dump: false, reset: false, help: false, filter: None };

    /// Replaces these arguments with those of `line`.
    pub(super) fn parse<'a>(&mut self, line: &'a str) -> Result<(), Mistake<'a>> {
        self.clear();
        let mut words = line.split_ascii_whitespace();
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || Some(attached.or_else(|| words.next())?.trim_matches(['\'', '"']));
            let takes = |expected| Mistake::Value { flag, expected };
            let flags = &mut self.flags;
            match flag {
                "--clock" => flags.clock = Some(value().and_then(flags::clock).ok_or(takes("tsc, 8254 or counter"))?),
                "--rate" => flags.rate = Some(value().and_then(|hz| hz.parse().ok()).ok_or(takes("a rate in Hz"))?),
                "--freeze-on" => {
                    flags.trigger =
                        Some(value().and_then(trigger).ok_or(takes("an address and a time: 0x1040>200us"))?);
                }
                "--only" | "--skip" => {
                    let expected = "addresses here, such as 0x1040-0x1080; the host's kgmon takes names";
                    let addresses = value().and_then(range).ok_or(takes(expected))?;
                    self.filter().add(addresses, flag == "--only")?;
                }
                "-c" | "-M" | "-N" | "-o" | "--port" | "--baud" | "--run" => return Err(Mistake::HostOnly(flag)),
                _ => self.switch(word).ok_or(Mistake::Unknown(word))?,
            }
        }
        if !self.help {
            self.start = self.flags.start().map_err(Mistake::Clash)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn clear(&mut self) {
        *self = Self::NONE;
    }

    #[inline(never)]
    fn filter(&mut self) -> &mut Filter {
        self.filter.get_or_insert_default()
    }

    /// Takes a word that has no value.
    fn switch(&mut self, word: &str) -> Option<()> {
        match word {
            "--precise" => self.flags.precise = true,
            "--spans" => self.flags.spans = true,
            "--trace" => self.flags.trace = true,
            "--stop-when-full" => self.flags.stop_when_full = true,
            "--no-filter" => _ = self.filter(),
            "--help" => self.help = true,
            _ => {
                for letter in word.strip_prefix('-').filter(|letters| !letters.is_empty())?.bytes() {
                    *match letter {
                        b'B' => &mut self.flags.high,
                        b'b' => &mut self.flags.low,
                        b'h' => &mut self.flags.halt,
                        b'p' => &mut self.dump,
                        b'r' => &mut self.reset,
                        _ => return None,
                    } = true;
                }
            }
        }
        Some(())
    }
}

fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

fn trigger(text: &str) -> Option<Trigger> {
    let (function, nanoseconds) = flags::trigger(text)?;
    // Without the prefix, a function named `a` or `add` would pass for an address.
    Some(Trigger { function: address(function).filter(|_| function.starts_with("0x"))?, nanoseconds })
}

/// Reads `FROM-TO`, or one function's address.
fn range(text: &str) -> Option<Range<u64>> {
    let range = match text.split_once('-') {
        Some((start, end)) => address(start)?..address(end)?,
        None => address(text)?..address(text)?.checked_add(1)?,
    };
    (text.starts_with("0x") && !range.is_empty()).then_some(range)
}

/// The ranges of `--only` (true) and `--skip` (false).
#[derive(Default)]
pub(super) struct Filter {
    ranges: [(Range<u64>, bool); MAX_RANGES],
    len: usize,
}

impl Filter {
    fn add(&mut self, addresses: Range<u64>, only: bool) -> Result<(), Mistake<'static>> {
        *self.ranges.get_mut(self.len).ok_or(Mistake::TooManyRanges)? = (addresses, only);
        self.len += 1;
        Ok(())
    }

    /// Replaces the profiler's filter. Each address is set once, so the filter in force is accepted over data.
    #[inline(never)]
    pub(super) fn apply(&self, profiler: &mut dyn Profiler) -> Result<(), Error> {
        let ranges = &self.ranges[..self.len];
        let mut start = 0;
        while start < u64::MAX {
            let edges = ranges.iter().flat_map(|(range, _)| [range.start, range.end]);
            let end = edges.filter(|&edge| edge > start).min().unwrap_or(u64::MAX);
            let within = |kind| ranges.iter().any(|(range, only)| *only == kind && range.contains(&start));
            let wanted = within(true) || ranges.iter().all(|(_, only)| !only);
            profiler.filter(start..end, wanted && !within(false))?;
            start = end;
        }
        Ok(())
    }
}
