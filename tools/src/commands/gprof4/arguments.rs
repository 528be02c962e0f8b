//! The command line. Where BSD's gprof and GNU's give one letter two meanings, BSD's holds.

use super::format::Format;
use crate::files::Counter;
use crate::model::Grouping;
use crate::reports::Sort;
use clap::Parser;
use clap::builder::ArgPredicate;
use std::path::PathBuf;

const USAGE: &str = "gprof4 [FLAGS] [KERNEL [PROFILE...]]
       gprof4 --diff [FLAGS] KERNEL OLD_PROFILE NEW_PROFILE
       gprof4 --diff [FLAGS] OLD_KERNEL OLD_PROFILE NEW_KERNEL NEW_PROFILE";

/// As in gprof.
pub(super) const DEFAULT_KERNEL: &str = "a.out";
pub(super) const DEFAULT_PROFILE: &str = "gmon.out";

const EXAMPLES: &str = "Examples:
  gprof4 -u kernel                           The flat profile and call graph of ./gmon.out
  gprof4 -b -p --top 20 kernel               The 20 functions with the most self time
  gprof4 --format tree -F tcp::poll kernel   What happens in and below one function
  gprof4 --format tree --bottom-up kernel    Who calls the expensive functions
  gprof4 --group crate -b -p kernel          Time by crate
  gprof4 --format html -o report.html kernel
  gprof4 --format latency --top 10 kernel    The slowest calls in a trace, and where they were
  gprof4 --format waits --top 10 kernel      Where threads slept, and for how long
  gprof4 --format coverage -z kernel         The files and functions that an observed run missed
  gprof4 --format pprof -o kernel.pb.gz kernel monday.out tuesday.out
  gprof4 --diff --fail-over 2% old/kernel old.out new/kernel new.out

A NAME is a function's demangled name, or the last parts of its path: `fib` or `workloads::fib`.
It may also be `FILE.c`, `FILE.c:function` or `FILE.c:LINE`, or `IMAGE` or `IMAGE:function`.
KERNEL may be left out if `guprof observe` or `guprof record` made the profile, which then names it.

Exit status: 0; 1 if a file or name cannot be used, or a gate cannot judge the runs; 2 for a wrong command line;
3 if a --fail-over flag finds a regression, or fewer lines ran than --fail-under asks.";

/// Shows where a kernel spent its time, from the profile that `kgmon -p` wrote or from any other gmon.out
#[derive(Debug, Parser)]
#[command(name = "gprof4", version, override_usage = USAGE, after_help = EXAMPLES, max_term_width = 120)]
#[command(args_override_self = true, disable_version_flag = true)]
pub struct Arguments {
    /// The kernel that was profiled: an ELF or PE/COFF file, its debug file, or a listing from nm
    #[arg(value_name = "KERNEL", default_value = DEFAULT_KERNEL)]
    pub kernel: PathBuf,
    /// The profiles to sum [default: gmon.out]
    #[arg(value_name = "PROFILE")]
    pub profiles: Vec<PathBuf>,
    /// Print the version
    #[arg(short = 'V', visible_short_alias = 'v', long, action = clap::ArgAction::Version)]
    pub version: (),

    /// What to write
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    #[arg(default_value_if("annotated_source", ArgPredicate::IsPresent, "source"))]
    pub format: Format,
    /// The same as --format source; with -ANAME, only that function
    #[arg(short = 'A', long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(conflicts_with_all = ["format", "diff"], help_heading = "Output")]
    pub annotated_source: Vec<String>,
    /// Look for source files under these folders too
    #[arg(short = 'I', long, value_name = "FOLDERS", value_delimiter = ':', help_heading = "Output")]
    pub directory_path: Vec<PathBuf>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
    /// Draw the time off the CPU, by the path that blocked, with --format svg
    #[arg(long, conflicts_with = "diff", help_heading = "Output")]
    pub off_cpu: bool,
    /// Leave out the explanations
    #[arg(short, long, help_heading = "Output")]
    pub brief: bool,
    /// List only the first N rows
    #[arg(long, value_name = "N", help_heading = "Output")]
    pub top: Option<usize>,
    /// The order of the rows
    #[arg(long, value_enum, default_value_t, value_name = "BY", help_heading = "Output")]
    pub sort: Sort,
    /// Shorten names to fit lines of N characters; 0 never does [default: the terminal's width]
    #[arg(short, long, value_name = "N", help_heading = "Output")]
    pub width: Option<usize>,
    /// List the functions that never ran too
    #[arg(short = 'z', long = "display-unused-functions", help_heading = "Output")]
    pub unused: bool,
    /// Add source positions: time by call site, and by line where it was sampled or observed; -pNAME keeps one function's
    #[arg(long, alias = "line", help_heading = "Output")]
    pub lines: bool,
    /// Give source files their whole path
    #[arg(long, help_heading = "Output")]
    pub print_path: bool,
    /// Also write the sum of the profiles to gmon.sum
    #[arg(short, long, conflicts_with = "diff", help_heading = "Output")]
    pub sum: bool,

    /// What a row stands for
    #[arg(long, value_enum, default_value_t, value_name = "BY", help_heading = "Rows")]
    pub group: Grouping,
    /// Give inlined functions rows and frames of their own, in a profile from `guprof observe`
    #[arg(long, conflicts_with_all = ["sum", "no_static", "fail_over"], help_heading = "Rows")]
    pub inlined: bool,
    /// Fold symbols that are mere labels into their function
    #[arg(short = 'u', long, help_heading = "Rows")]
    pub fold_labels: bool,
    /// Fold each local function into the one before it
    #[arg(short = 'a', long, help_heading = "Rows")]
    pub no_static: bool,
    /// Show names as the linker has them
    #[arg(long, overrides_with = "demangle", help_heading = "Rows")]
    pub no_demangle: bool,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "", hide = true)]
    pub demangle: Option<String>,

    /// Count only this CPU
    #[arg(short, long, value_name = "N", value_parser = cpu, help_heading = "What counts")]
    pub cpu: Option<u32>,
    /// Count only the threads of this name, or the one of this number, with the traps and interrupts that they took
    #[arg(long, value_name = "NAME|NUMBER", help_heading = "What counts")]
    pub thread: Option<String>,
    /// Report on each CPU in turn
    #[arg(long, conflicts_with_all = ["cpu", "diff"], help_heading = "What counts")]
    pub per_cpu: bool,
    /// Give each thread of an observed profile its own lines, with its number, in threads, waits and stacks
    #[arg(long, help_heading = "What counts")]
    pub per_thread: bool,
    /// Count only the time in and below NAME
    #[arg(short = 'F', long, alias = "time", short_alias = 'n', value_name = "NAME", help_heading = "What counts")]
    pub focus: Vec<String>,
    /// Leave out the time in and below NAME
    #[arg(short = 'E', long, alias = "no-time", short_alias = 'N', value_name = "NAME", help_heading = "What counts")]
    pub exclude: Vec<String>,
    /// Delete the arcs from FROM to TO; -k FROM/TO does the same
    #[arg(short = 'k', long, num_args = 2, value_names = ["FROM", "TO"], help_heading = "What counts")]
    pub delete_arcs: Vec<String>,

    /// Print the flat profile; with -pNAME, only that function's line
    #[arg(short = 'p', long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(help_heading = "The text report")]
    pub flat_profile: Vec<String>,
    /// Print no flat profile; with -PNAME, print it without that function
    #[arg(short = 'P', long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(help_heading = "The text report")]
    pub no_flat_profile: Vec<String>,
    /// Print the call graph; with -qNAME, only that function and what it calls
    #[arg(short = 'q', long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(help_heading = "The text report")]
    pub graph: Vec<String>,
    /// Print no call graph; with -QNAME, print it without that function
    #[arg(short = 'Q', long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(help_heading = "The text report")]
    pub no_graph: Vec<String>,
    /// Print no call graph
    #[arg(short = 'l', help_heading = "The text report")]
    pub omit_graph: bool,
    /// Print no flat profile
    #[arg(short = 'L', help_heading = "The text report")]
    pub omit_flat: bool,
    /// Keep only NAME and what it calls in the call graph
    #[arg(short = 'f', value_name = "NAME", help_heading = "The text report")]
    pub keep: Vec<String>,
    /// Leave NAME, and what only it calls, out of the call graph
    #[arg(short = 'e', value_name = "NAME", help_heading = "The text report")]
    pub hide: Vec<String>,

    /// Start from where the time was spent, and show its callers
    #[arg(long, help_heading = "The tree")]
    pub bottom_up: bool,
    /// Gather the branches that have less than this share of the work [default: 0.5%]
    #[arg(long, value_name = "PERCENT", value_parser = percentage, help_heading = "The tree")]
    pub threshold: Option<f64>,
    /// Show only N levels, of the tree or of a replay
    #[arg(long, value_name = "N", help_heading = "The tree")]
    pub depth: Option<usize>,

    /// Replay only the slowest call of NAME
    #[arg(long, value_name = "NAME", help_heading = "The trace")]
    pub slowest: Option<String>,
    /// Judge calls by the clock, with interrupts and waits in them, for latency and --slowest
    #[arg(long, help_heading = "The trace")]
    pub wall: bool,

    /// Exit with status 3 if fewer of the lines ran, in a profile from `guprof observe`
    #[arg(long, value_name = "PERCENT", value_parser = share, conflicts_with = "diff", help_heading = "Coverage")]
    pub fail_under: Option<f64>,
    /// Count only the source files whose paths hold this, in which * is any text [default: all but Rust's library and cargo's downloads]
    #[arg(long, value_name = "PATTERN", conflicts_with = "diff", help_heading = "Coverage")]
    pub files: Vec<String>,
    /// Leave out the source files whose paths hold this
    #[arg(long, value_name = "PATTERN", conflicts_with = "diff", help_heading = "Coverage")]
    pub no_files: Vec<String>,

    /// Compare two runs, which may be of different builds
    #[arg(long, conflicts_with_all = ["symbols", "lines"], help_heading = "Comparing")]
    pub diff: bool,
    /// Exit with status 3 if the work grew by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percentage, requires = "diff", help_heading = "Comparing")]
    pub fail_over: Option<f64>,
    /// The same for the elapsed time, which has idle time in it
    #[arg(long, value_name = "PERCENT", value_parser = percentage, requires = "diff", help_heading = "Comparing")]
    pub fail_over_elapsed: Option<f64>,
    /// The same for the longest time with interrupts off
    #[arg(long, value_name = "PERCENT", value_parser = percentage, requires = "diff", help_heading = "Comparing")]
    pub fail_over_interrupts_off: Option<f64>,

    /// Take the symbols from this debug file or nm listing
    #[arg(short = 'S', long, alias = "external-symbol-table", value_name = "FILE", help_heading = "Reading")]
    pub symbols: Option<PathBuf>,
    /// Look for the profile's programs, libraries and modules here if they have moved; it may be given again
    #[arg(long, value_name = "PATH", help_heading = "Reading")]
    pub with: Vec<PathBuf>,
    /// Ignore PROFILE.guprof, and estimate as classic gprof does
    #[arg(long, help_heading = "Reading")]
    pub no_companion: bool,
    /// The type of the histogram's bins, for a file that does not state it [default: u16]
    #[arg(long, value_enum, value_name = "TYPE", help_heading = "Reading")]
    pub counter: Option<Counter>,
    /// Ticks a second, for a file that does not state it
    #[arg(long, value_name = "HZ", value_parser = rate, help_heading = "Reading")]
    pub rate: Option<f64>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|percent| (0.0..=1e6).contains(percent)).ok_or("give a percentage, such as 2% or 0.5")
}

fn share(text: &str) -> Result<f64, &'static str> {
    percentage(text).ok().filter(|&percent| percent <= 100.0).ok_or("give a percentage from 0 to 100, such as 80%")
}

fn cpu(text: &str) -> Result<u32, &'static str> {
    text.parse().map_err(|_| "give a CPU's number; for what GNU gprof's -c lists, use -z")
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (1e-3..=1e12).contains(rate)).ok_or("give a number above zero, such as 100 or 18.2")
}
