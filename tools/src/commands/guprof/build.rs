//! `cargo guprof build`, `clippy` and `exec`: the project's own build, with sleds added.

use crate::sources::build::{self, Flags, Product, recipe::Level};
use crate::sources::tell;
use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum, ValueHint};
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::process::CommandExt;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof build --release                    Your target, rustflags and linker script
  cargo guprof build --target kernel.json -p os   Any flag of `cargo build` is passed on
  cargo guprof build --profiling none             The same code without a profiler

The usual build stays as it is. The last line on stdout is the path of the kernel.";

pub const CLIPPY_EXAMPLES: &str = "\
Examples:
  cargo guprof clippy -- -D warnings";

pub const EXEC_EXAMPLES: &str = "\
Examples:
  cargo guprof exec cargo run --release                  Through your runner
  cargo guprof exec cargo bootimage                      The boot loader gets no sleds
  cargo guprof exec cargo xtask image                    An xtask, or an artifact dependency
  cargo guprof exec --target kernel.json make iso        Sleds for this target alone

The files go where COMMAND always puts them, and the next usual build replaces them. The exit status is COMMAND's.";

#[derive(Args, Debug)]
pub struct Build {
    /// How much profiling to build in
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "high")]
    profiling: Level,
    /// Flags for cargo, such as --release, --target or --features
    #[arg(value_name = "CARGO FLAGS", allow_hyphen_values = true, trailing_var_arg = true)]
    flags: Vec<String>,
}

impl Build {
    /// Builds, checks the result for sleds, and prints its path.
    pub fn run(self) -> Result<()> {
        let (level, flags) = self.level()?;
        let built = build::build(level, flags)?;
        let mut paths = Vec::new();
        for product in &built.products {
            match product {
                Product::Kernel { lack: Some(lack), .. } => tell(format_args!("warning: {lack}")),
                Product::Kernel { .. } => {}
                Product::Library(_) => {
                    tell("link this library with `-z nostart-stop-gc`, then run `cargo guprof doctor KERNEL`");
                }
            }
            paths.push(product.path());
        }
        // A program that asked for cargo's JSON reads every line as such.
        if !built.printed_json {
            writeln!(stdout(), "{}", paths.join("\n"))?;
        }
        Ok(())
    }

    /// Lints the kernel as it would be built.
    pub fn clippy(mut self, has_separator: bool) -> Result<()> {
        // Clap drops a `--` that comes before any of cargo's flags.
        if has_separator && !self.flags.iter().any(|flag| flag == "--") {
            self.flags.insert(0, "--".into());
        }
        let (level, flags) = self.level()?;
        let (mut clippy, _) = build::cargo(&["clippy"], level, flags)?;
        ensure!(clippy.status().context("cannot run cargo")?.success(), "clippy failed");
        Ok(())
    }

    /// Our own flag may stand anywhere among cargo's.
    fn level(self) -> Result<(Level, Flags)> {
        let mut flags = Flags(self.flags);
        let unknown = |name| anyhow!("there is no profiling level '{name}'; use none, low or high");
        let named =
            flags.take("--profiling").pop().map(|name| Level::from_str(&name, false).map_err(|_| unknown(name)));
        Ok((named.unwrap_or(Ok(self.profiling))?, flags))
    }
}

#[derive(Args, Debug)]
pub struct Exec {
    /// How much profiling to build in
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "high")]
    profiling: Level,
    /// The kernel's target [default: build.target, or else every bare-metal x86-64 target that COMMAND builds for]
    #[arg(long, value_name = "TARGET")]
    target: Vec<String>,
    /// Anything that runs cargo, at any depth
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Exec {
    /// Becomes the command.
    pub fn run(self) -> Result<()> {
        let mut command = std::process::Command::new(&self.command[0]);
        build::put_in_force(command.args(&self.command[1..]), self.profiling, self.target)?;
        Err(command.exec()).with_context(|| format!("cannot run {}", self.command[0].display()))
    }
}
