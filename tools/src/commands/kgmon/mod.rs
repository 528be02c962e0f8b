//! The host's `kgmon`.

mod arguments;
mod command;

pub use arguments::Arguments;
pub(crate) use arguments::seconds;

use crate::sources::kgmon::{exit_status, note};
use clap::Parser;
use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    match command::run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("{error:#}"));
            exit_status(&error).into()
        }
    }
}
