//! `cargo guprof doctor`: what is missing, and how to get it. It changes nothing.

mod host;
mod kernel;
mod sleds;

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use std::io::{Write, stdout};
use std::path::PathBuf;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof doctor           The toolchain and QEMU
  cargo guprof doctor $kernel   The kernel too

Each line starts with `ok`, `note` or `FAIL`. Any FAIL makes the exit status 1.";

#[derive(Args, Debug)]
pub struct Doctor {
    /// A kernel's ELF file, to check as well
    #[arg(value_hint = ValueHint::FilePath)]
    kernel: Option<PathBuf>,
}

/// What a check found, unless it failed.
enum Finding {
    Fine(String),
    /// Profiling works, with the limit that this names.
    Note(String),
}

type Checks = Vec<(&'static str, Result<Finding>)>;

impl Doctor {
    pub fn run(self) -> Result<()> {
        let mut checks = host::checks();
        checks.extend(self.kernel.as_deref().map(kernel::checks).unwrap_or_default());
        for (subject, finding) in &checks {
            let (verdict, text) = match finding {
                Ok(Finding::Fine(text)) => ("ok", text.clone()),
                Ok(Finding::Note(text)) => ("note", text.clone()),
                Err(lack) => ("FAIL", format!("{lack:#}")),
            };
            // With a reader that has gone, the exit status still tells.
            _ = writeln!(stdout(), "{verdict:<5} {subject:<11} {}", crate::symbols::printable(&text));
        }
        let failed: Vec<_> = checks.iter().filter(|(_, finding)| finding.is_err()).map(|check| check.0).collect();
        ensure!(failed.is_empty(), "these need mending: {}", failed.join(", "));
        Ok(())
    }
}
