//! The host's `kgmon`.

mod arguments;

pub use arguments::Arguments;
pub(crate) use arguments::seconds;

use crate::sources::kgmon::job::{Job, Route};
use crate::sources::kgmon::{Address, Limits, exit_status, note};
use clap::Parser;
use guprof::kgmon::flags::{self, Flags};
use std::io::{Write, stdout};
use std::path::Path;
use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("{error:#}"));
            exit_status(&error).into()
        }
    }
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let job = Job {
        state: Flags { high: arguments.high, low: arguments.low, halt: arguments.halt, ..Flags::default() },
        recording: &arguments.recording,
        clears_filter: arguments.no_filter,
        resets: arguments.reset,
        dumps: arguments.dump,
        cpu: arguments.cpu,
        output: arguments.output.as_deref().unwrap_or(Path::new("gmon.out")),
        kernel: arguments.kernel.as_deref(),
        line: arguments.run.as_deref(),
    };
    if let Some(saved) = &arguments.saved {
        return job.read_saved(saved, arguments.dump_number);
    }
    let route = Route {
        address: arguments.port.as_deref().filter(|port| !port.is_empty()).map(Address::parse),
        baud: arguments.baud,
        limits: Limits { answer: arguments.timeout, run: arguments.run_timeout },
    };
    // The work is done, so a closed pipe is no failure.
    job.control(route, |state| _ = writeln!(stdout(), "{}", flags::report(state)))
}
