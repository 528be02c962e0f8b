//! `gprof4`: reads a kernel and its profiles, and writes a report, an export or a comparison.

mod arguments;
mod choice;
mod format;
mod gate;
mod getopt;
mod habits;
mod kernels;
mod output;

pub use arguments::Arguments;

use crate::files::Data;
use crate::files::{gmon, store};
use crate::model::{Diff, Model};
use crate::symbols::{Executable, printable};
use crate::{model, reports};
use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};
use format::Format;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The exit status for a wrong command line, which is clap's too.
const USAGE: u8 = 2;

/// The command line, for the man page and the shell completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let mut command = command();
    let mut arguments = match Arguments::try_parse_from(getopt::normalise(&command, std::env::args_os())) {
        Ok(arguments) => arguments,
        Err(error) => {
            say(&habits::advice(&error).unwrap_or_else(|| error.exit()));
            return ExitCode::from(USAGE);
        }
    };
    if let Err(error) = arguments.supply_kernels() {
        say(&format!("{error:#}"));
        return ExitCode::FAILURE;
    }
    if arguments.kernel == Path::new(arguments::DEFAULT_KERNEL) && !arguments.kernel.exists() {
        say("there is no a.out here; name the kernel, as in `gprof4 KERNEL`, or see --help");
        return ExitCode::from(USAGE);
    }
    if let Some(fault) = arguments.misplaced() {
        command.error(clap::error::ErrorKind::ArgumentConflict, fault).exit();
    }
    run(&arguments).unwrap_or_else(|error| {
        say(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Writes a line to standard error, which may be a closed pipe too.
fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "gprof4: {}", printable(text));
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let default = [PathBuf::from(arguments::DEFAULT_PROFILE)];
    let profiles = if arguments.profiles.is_empty() { &default } else { &arguments.profiles[..] };
    match &arguments.output {
        Some(path) => output::check_apart(path, profiles.iter().chain([&arguments.kernel]).chain(&arguments.symbols))?,
        None => ensure!(
            !arguments.format.is_binary() || !std::io::stdout().is_terminal(),
            "this format is binary, so it is not written to a terminal; give -o FILE"
        ),
    }
    match profiles {
        [old, new] if arguments.diff => compare(arguments, [(&arguments.kernel, old), (&arguments.kernel, new)]),
        [old, kernel, new] if arguments.diff => compare(arguments, [(&arguments.kernel, old), (kernel, new)]),
        _ => report(arguments, profiles),
    }
}

fn load(arguments: &Arguments, kernel: &Path, profiles: &[PathBuf]) -> Result<Model> {
    let executable = Executable::open_with(kernel, arguments.symbols.as_deref())?;
    let recording = model::open(&executable, profiles, arguments.reading())?;
    let join = if arguments.inlined { Model::with_inlined } else { Model::new };
    let model = join(executable, recording, &arguments.naming())?;
    let executable = &model.executable;
    if let Some(path) = &arguments.output {
        output::check_apart(path, &executable.images().map(|image| image.path().into()).collect::<Vec<_>>())?;
    }
    let needs =
        [(arguments.lines, "--lines"), (arguments.inlined, "--inlined"), (arguments.format == Format::Source, "-A")];
    if let Some((_, flag)) = needs.into_iter().find(|need| need.0) {
        ensure!(
            !executable.lines()?.is_empty(),
            "{} has no line table for {flag}; build it with debug information, or give its debug file with -S{}",
            executable.name,
            executable.debug_file_fault()
        );
    }
    Ok(model)
}

fn report(arguments: &Arguments, profiles: &[PathBuf]) -> Result<ExitCode> {
    let model = load(arguments, &arguments.kernel, profiles)?;
    let selection = arguments.selection(&model)?;
    if arguments.sum {
        save_sum(&model, Path::new("gmon.sum"))?;
    }
    let view = model.select(&selection);
    let own = output::deliver(arguments.output.as_deref(), |out| format::write(out, &view, &selection, arguments))?;
    let shared = if arguments.format.is_export() { reports::warnings::of(&view) } else { Vec::new() };
    shared.iter().chain(own.iter().flatten()).for_each(|warning| say(&format!("warning: {warning}")));
    Ok(gate::judge_coverage(&view, arguments)?.as_ref().map_or(ExitCode::SUCCESS, gate::announce))
}

fn save_sum(model: &Model, path: &Path) -> Result<()> {
    match model.data() {
        Data::Dump(profile) => store::save(path, &profile.encode(), model.slide).map(drop),
        Data::Gmon(gmon) => {
            let mut gmon = gmon.clone();
            gmon.merge_repeats();
            output::deliver(Some(path), |out| gmon::write(out, &gmon, model.executable.hints())).map(drop)
        }
    }
}

fn compare(arguments: &Arguments, runs: [(&PathBuf, &PathBuf); 2]) -> Result<ExitCode> {
    let [old, new] = runs.map(|(kernel, profile)| load(arguments, kernel, std::slice::from_ref(profile)));
    let (old, new) = (old?, new?);
    let (old, new) = (old.select(&arguments.selection(&old)?), new.select(&arguments.selection(&new)?));
    let diff = Diff::new(&old, &new)?;
    let verdict = gate::judge(&diff, arguments);
    output::deliver(arguments.output.as_deref(), |out| format::write_diff(out, &diff, verdict.as_ref(), arguments))?;
    Ok(verdict.as_ref().map_or(ExitCode::SUCCESS, gate::announce))
}
