//! The flags that say how to record, which `kgmon` and `cargo guprof record` share. They turn names into addresses.

use super::note;
use crate::symbols::{Symbol, Symbols, module_path, printable};
use anyhow::{Result, anyhow, bail, ensure};
use guprof::kgmon::flags::{self, Flags};
use guprof::{Clock, Options, Trigger};
use std::collections::BTreeSet;
use wildmatch::WildMatch;

/// How to record.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Recording {
    /// The clock for high resolution; `counter` is the one that the kernel gave [default: tsc]
    #[arg(long, value_name = "tsc|8254|counter")]
    #[arg(value_parser = |name: &str| flags::clock(name).ok_or("give tsc, 8254 or counter"))]
    pub clock: Option<Clock>,
    /// Samples a second, from 100 to 10000 [default: 1000]
    #[arg(long, value_name = "HZ")]
    pub rate: Option<u32>,
    /// Fence the clock's readings: short functions get truer times on a real CPU, and a call costs more
    #[arg(long)]
    pub precise: bool,
    /// Also record locks, and times with interrupts off, where the kernel announces them
    #[arg(long)]
    pub spans: bool,
    /// Also write each event to the trace ring, which keeps the latest
    #[arg(long)]
    pub trace: bool,
    /// Trace, and keep the first events
    #[arg(long)]
    pub stop_when_full: bool,
    /// Trace until a call of FUNCTION has taken over TIME, in ns, us, ms or s
    #[arg(long, value_name = "FUNCTION>TIME", value_parser = threshold)]
    pub freeze_on: Option<(String, u64)>,
    /// Hook only the functions that match: a name, a crate or module, or a pattern with * and ?. May repeat
    #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub only: Vec<String>,
    /// Leave the functions that match unhooked, so that their time goes to their callers. May repeat
    #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub skip: Vec<String>,
}

pub(crate) fn threshold(text: &str) -> Result<(String, u64), &'static str> {
    let (function, nanoseconds) = flags::trigger(text).ok_or("give a function and a time, in quotes: 'poll>200us'")?;
    Ok((function.into(), nanoseconds))
}

/// Which functions to hook: addresses from zero up are hooked or not, and that changes at each edge.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub first_hooked: bool,
    pub edges: Vec<u64>,
}

impl Filter {
    pub const EVERYTHING: Self = Self { first_hooked: true, edges: Vec::new() };
}

/// A kernel's symbols, and how far it runs from where it was linked.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub symbols: &'a Symbols,
    pub slide: u64,
}

impl Recording {
    /// Refuses flags that do not go together, or with `low`, which is `-b` in place of `-B`.
    pub fn check(&self, low: bool) -> Result<()> {
        self.options(Flags { high: !low, low, ..Flags::default() }, None).map(drop)
    }

    pub(crate) fn has_filter(&self) -> bool {
        !self.only.is_empty() || !self.skip.is_empty()
    }

    pub(crate) fn needs_names(&self) -> bool {
        self.has_filter() || self.freeze_on.is_some()
    }

    /// The recording to start, given `-B`, `-b` and `-h` in `state`. Without `names`, this only checks the flags.
    pub(crate) fn options(&self, state: Flags, names: Option<Names<'_>>) -> Result<Option<Options>> {
        let trigger = self.freeze_on.as_ref().map(|(name, nanoseconds)| {
            let function = names.map_or(Ok(0), |names| names.address_of(name))?;
            anyhow::Ok(Trigger { function, nanoseconds: *nanoseconds })
        });
        let &Self { clock, rate, trace, stop_when_full, precise, spans, .. } = self;
        let flags =
            Flags { clock, rate, trace, stop_when_full, precise, spans, trigger: trigger.transpose()?, ..state };
        if let Some(rate) = rate.filter(|rate| !Options::RATES.contains(rate)) {
            bail!(guprof::Error::BadRate(rate));
        }
        flags.start().map_err(|mistake| anyhow!(mistake))
    }

    /// The filter of `--only` and `--skip`, which must leave the function of `trigger` hooked.
    pub(crate) fn filter(&self, names: Names<'_>, trigger: Option<Trigger>) -> Result<Filter> {
        let (only, skip) = (names.matching_any(&self.only)?, names.matching_any(&self.skip)?);
        let is_hooked = |address| (self.only.is_empty() || only.contains(&address)) && !skip.contains(&address);
        ensure!(
            trigger.is_none_or(|trigger| is_hooked(trigger.function.wrapping_sub(names.slide))),
            "the filter leaves out the function of --freeze-on; change --only or --skip so that it is hooked"
        );
        let mut filter = Filter { first_hooked: self.only.is_empty(), edges: Vec::new() };
        let (mut state, mut hooked, mut all) = (filter.first_hooked, 0, 0);
        for function in names.symbols.functions() {
            if is_hooked(function.address) != state {
                state = !state;
                filter.edges.push(function.address.wrapping_add(names.slide));
            }
            (hooked, all) = (hooked + usize::from(state), all + 1);
        }
        ensure!(hooked > 0, "the filter leaves no function to profile; change --only or --skip");
        ensure!(filter.edges.is_sorted(), "the kernel's code wraps around the address space, so it cannot be filtered");
        note(format_args!("the filter keeps {hooked} of the kernel's {all} functions."));
        Ok(filter)
    }
}

/// A function's cold and split-off parts run within its call, so they go if anything else is left.
fn whole(mut functions: Vec<&Symbol>) -> Vec<&Symbol> {
    let is_part = |symbol: &&Symbol| [".cold", ".part."].iter().any(|part| symbol.linkage_name.contains(part));
    if !functions.iter().all(is_part) {
        functions.retain(|symbol| !is_part(symbol));
    }
    functions
}

impl Names<'_> {
    pub(crate) fn address_of(&self, name: &str) -> Result<u64> {
        let linked = match name.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            Some(address) => address,
            None => match &whole(self.symbols.named(name))[..] {
                [function] => function.address,
                [] => bail!("no function is named `{}`; it may have been inlined", printable(name)),
                several => {
                    let line = |symbol: &&Symbol| format!("\n  {:#x} {}", symbol.address, printable(&symbol.name));
                    let list: String = several.iter().take(10).map(line).collect();
                    bail!(
                        "{} functions are named `{}`; give one's whole name or its address:{list}",
                        several.len(),
                        printable(name)
                    )
                }
            },
        };
        Ok(linked.wrapping_add(self.slide))
    }

    /// The link-time addresses of the functions that match any of `patterns`.
    fn matching_any(&self, patterns: &[String]) -> Result<BTreeSet<u64>> {
        let mut addresses = BTreeSet::new();
        for pattern in patterns {
            let found = self.matching(pattern);
            ensure!(
                !found.is_empty(),
                "no function matches `{}`; it may have been inlined (`gprof4 -z` lists every name)",
                printable(pattern)
            );
            addresses.extend(found.iter().map(|symbol| symbol.address));
        }
        Ok(addresses)
    }

    /// The first reading of `pattern` that fits anything: a name, a module or a wildcard, a part of a name.
    fn matching(&self, pattern: &str) -> Vec<&Symbol> {
        let those = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
            self.symbols.functions().filter(|symbol| symbol.names().any(fits)).collect()
        };
        let mut found = self.symbols.named(pattern);
        if found.is_empty() {
            // By module as well as by name, so that `tcp::*` takes `<tcp::Socket as Drop>::drop` too.
            let (glob, below) = (WildMatch::new(pattern), format!("{}::", pattern.trim_end_matches("::")));
            let in_module = |module: String| module.starts_with(&below) || glob.matches(&module);
            found = those(&|name| glob.matches(name) || in_module(module_path(name).join("::") + "::"));
        }
        if found.is_empty() {
            found = those(&|name| name.contains(pattern));
        }
        found
    }
}
