//! The command line.

use crate::sources::kgmon::{Address, Recording};
use clap::Parser;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Flags bundle, in any order. kgmon pauses the profiler, dumps, resets, and then sets the state:
-h beats -B, which beats -b, and with none of them the state stays as it was.

Examples:
  kgmon -rB                           Reset, and start in high resolution
  kgmon --run 'run_test json 100'     Run a line in the kernel's shell
  kgmon -hp                           Halt, and write gmon.out and gmon.out.guprof
  kgmon -rb --rate 5000               Sample at 5 kHz
  kgmon -rB --spans                   Record locks, and times with interrupts off, too
  kgmon -rB --skip 'core::*'          Leave core's functions unhooked
  kgmon -rB --freeze-on 'poll>200us'  Trace until a call of poll takes over 200 us
  kgmon -p --port /dev/ttyUSB0        Dump over a serial line
  kgmon -p -M minicom.log -N kernel   Take the last dump out of a saved log
  kgmon -p -M memory.core -N kernel   Take the profile out of QEMU's dump-guest-memory

Exit status: 0, 20 for a kernel without profiling, 2 for a bad command line, 1 for any other failure.";

/// Starts and halts a kernel's profiler, and saves what it recorded. With no flag, reports its state
#[derive(Debug, Parser)]
#[command(name = "kgmon", version, disable_help_flag = true, args_override_self = true, after_help = EXAMPLES)]
pub struct Arguments {
    /// Start high-resolution profiling
    #[arg(short = 'B')]
    pub(super) high: bool,
    /// Start sampling
    #[arg(short = 'b')]
    pub(super) low: bool,
    /// Halt profiling
    #[arg(short = 'h')]
    pub(super) halt: bool,
    /// Dump the profile, which stays in the kernel too
    #[arg(short = 'p')]
    pub(super) dump: bool,
    /// Reset the profile of every CPU; with -p, once the dump is on the disk
    #[arg(short = 'r')]
    pub(super) reset: bool,
    /// Dump only this CPU
    #[arg(short = 'c', value_name = "CPU", requires = "dump")]
    pub(super) cpu: Option<u32>,
    /// Write FILE and FILE.guprof [default: gmon.out]
    #[arg(short = 'o', value_name = "FILE", requires = "dump")]
    pub(super) output: Option<PathBuf>,
    /// Read a saved terminal log or a memory image, and no running kernel
    #[arg(short = 'M', value_name = "LOG|CORE")]
    pub(super) saved: Option<PathBuf>,
    /// The kernel's ELF file [default: the one that `cargo guprof boot` runs]
    #[arg(short = 'N', value_name = "KERNEL")]
    pub(super) kernel: Option<PathBuf>,
    /// Take this dump of the log, counted from 1 [default: the last]
    #[arg(long = "dump", value_name = "N", requires = "saved", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) dump_number: Option<u32>,
    /// Run a line in the kernel's shell: before the other flags if -h or -p is among them, else after
    #[arg(long, value_name = "LINE", conflicts_with = "saved")]
    pub(super) run: Option<String>,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),

    #[command(flatten, next_help_heading = "Recording")]
    pub(super) recording: Recording,
    /// Hook every function again
    #[arg(long, conflicts_with_all = ["only", "skip"])]
    pub(super) no_filter: bool,

    /// A Unix socket, a tty or tcp:HOST:PORT [default: the kernel that `cargo guprof boot` runs]
    #[arg(long, env = "KGMON_PORT", value_name = "PATH", help_heading = "Line")]
    pub(super) port: Option<std::ffi::OsString>,
    /// The speed of a tty
    #[arg(long, value_name = "N", default_value_t = Address::DEFAULT_BAUD, help_heading = "Line")]
    #[arg(value_parser = clap::value_parser!(u32).range(1200..))]
    pub(super) baud: u32,
    /// Give up on a kernel that has not answered for this long
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = seconds, help_heading = "Line")]
    pub(super) timeout: Duration,
    /// Give up on a --run line that has not ended after this long
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds, help_heading = "Line")]
    pub(super) run_timeout: Duration,
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a positive number of seconds, such as 30 or 0.5")
}
