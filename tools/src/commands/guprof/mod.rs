//! `cargo guprof`: builds a kernel for profiling, boots it under QEMU, and records a profile.

mod boot;
mod build;
mod doctor;
mod flags;
mod guest;
mod manuals;
mod observe;
mod record;
mod repeat;

use crate::sources::{build::wrapper, is_plain, signals, tell};
use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};
use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  cargo guprof observe kernel.elf -- make qemu       Profile any kernel, with no change to it
  kernel=$(cargo guprof build --release)             Build, and keep the path
  cargo guprof doctor $kernel                        Check the tools and the kernel
  cargo guprof record $kernel --run 'run_test all'   Boot, profile one line, power off
  gprof4 $kernel                                     Read the profile

Exit status: 0; 20 for a kernel with no profiler; 2 for a wrong command line; otherwise 1.";

/// Observes any kernel under QEMU, or builds one for profiling, boots it and records a profile
#[derive(Debug, Parser)]
#[command(name = "cargo-guprof", bin_name = "cargo guprof", version, after_help = EXAMPLES)]
#[command(max_term_width = 120)]
enum Cli {
    /// Profile any kernel under QEMU, with no change to it
    #[command(after_help = observe::EXAMPLES)]
    Observe(Box<observe::Observe>),
    /// Build the kernel with sleds, and print its path
    #[command(after_help = build::EXAMPLES)]
    Build(build::Build),
    /// Run any command with the build for profiling in force: cargo run, bootimage, an xtask, make
    #[command(after_help = build::EXEC_EXAMPLES)]
    Exec(build::Exec),
    /// Boot a kernel under QEMU, with its console here and a port for kgmon
    #[command(after_help = boot::EXAMPLES)]
    Boot(boot::Boot),
    /// Boot a kernel, profile it, save the profile and power off
    #[command(after_help = record::EXAMPLES)]
    Record(Box<record::Record>),
    /// Check the toolchain, QEMU and a kernel, and give the remedy for each lack
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(doctor::Doctor),
    /// Run clippy on the kernel as `build` would compile it
    #[command(after_help = build::CLIPPY_EXAMPLES)]
    Clippy(build::Build),
    /// Write the man pages and shell completions of guprof, kgmon and gprof4
    #[command(after_help = manuals::EXAMPLES)]
    Manuals(manuals::Manuals),
}

/// The command line, for the man page and completions.
pub fn command() -> clap::Command {
    Cli::command()
}

/// The same, as the program `guprof` has it.
fn plain_command() -> clap::Command {
    let reword = |command: clap::Command| {
        let examples = command.get_after_help().map(|text| text.to_string().replace("cargo guprof", "guprof"));
        // The comments stand in a column, which a line that names no guprof would leave.
        command.after_help(examples.unwrap_or_default().replace("\n  gprof4 $kernel      ", "\n  gprof4 $kernel"))
    };
    reword(command()).name("guprof").bin_name("guprof").mut_subcommands(reword)
}

/// Runs the command.
pub fn main() -> ExitCode {
    let result = run(std::env::args_os().collect());
    // After a signal too, since the message says where the profile went.
    result.as_ref().err().into_iter().for_each(|error| tell(format_args!("{error:#}")));
    signals::obey();
    result.map_or_else(|error| crate::sources::kgmon::exit_status(&error).into(), |()| ExitCode::SUCCESS)
}

fn is_subcommand(word: &OsStr) -> bool {
    word == "help" || word.as_encoded_bytes().starts_with(b"-") || command().find_subcommand(word).is_some()
}

fn run(mut arguments: Vec<OsString>) -> Result<()> {
    guprof_qemu::launch::take_over(arguments.get(1..).unwrap_or_default()).context("cannot start QEMU")?;
    // Cargo passes the subcommand's name first; a user who runs cargo-guprof directly need not.
    if arguments.get(1).is_some_and(|word| word == "guprof") {
        arguments.remove(1);
    } else if wrapper::take_over(arguments.get(1..).unwrap_or_default(), is_subcommand)? {
        return Ok(());
    }
    let has = |flag: &str| arguments.iter().any(|word| word == flag);
    let has_separator = has("--");
    // After the first of cargo's flags, clap would pass these on too.
    if arguments.get(1).is_some_and(|word| word == "build" || word == "clippy") && (has("--help") || has("-h")) {
        arguments.splice(2.., ["--help".into()]);
    }
    let command = if is_plain() { plain_command() } else { command() };
    match Cli::from_arg_matches(&command.get_matches_from(arguments))? {
        Cli::Observe(observe) => observe.run(),
        Cli::Build(build) => build.run(),
        Cli::Exec(exec) => exec.run(),
        Cli::Boot(boot) => boot.run(),
        Cli::Record(record) => record.run(),
        Cli::Doctor(doctor) => doctor.run(),
        Cli::Clippy(build) => build.clippy(has_separator),
        Cli::Manuals(manuals) => manuals.run(),
    }
}
