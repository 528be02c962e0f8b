//! `cargo guprof build`: the project's own build, with sleds added.

use crate::sources::build::{project, recipe, toolchain, wrapper};
use crate::sources::{image::Image, tell};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use project::{Flags, Project};
use recipe::Level;
use serde_json::Value;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use toolchain::Toolchain;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof build --release                    Your target, rustflags and linker script
  cargo guprof build --target kernel.json -p os   Any flag of `cargo build` is passed on
  cargo guprof build --profiling none             The same code without a profiler

The usual build stays as it is. The last line on stdout is the path of the kernel.";

pub const CLIPPY_EXAMPLES: &str = "\
Examples:
  cargo guprof clippy -- -D warnings";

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
        let (mut cargo, level) = self.cargo(&["build", "--message-format=json-render-diagnostics"])?;
        let mut cargo = cargo.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
        let messages = BufReader::new(cargo.stdout.take().expect("stdout is piped")).split(b'\n');
        let messages: Vec<Value> = messages.flatten().filter_map(|line| serde_json::from_slice(&line).ok()).collect();
        ensure!(cargo.wait()?.success(), "the build failed; cargo's own message is above");

        let mut products: Vec<_> = messages.iter().filter_map(|message| message["executable"].as_str()).collect();
        products.sort_unstable();
        if products.is_empty() {
            let files = messages.iter().filter_map(|message| message["filenames"].as_array()).flatten();
            let Some(library) = files.filter_map(Value::as_str).rfind(|file| file.ends_with(".a")) else {
                bail!("cargo built neither an executable nor a static library; name the kernel with -p or --bin");
            };
            tell("link this library with `-z nostart-stop-gc`, then run `cargo guprof doctor KERNEL`");
            products.push(library);
        } else if level != Level::None {
            check_sleds(&products)?;
        }
        Ok(writeln!(std::io::stdout(), "{}", products.join("\n"))?)
    }

    /// Lints the kernel as it would be built.
    pub fn clippy(mut self, has_separator: bool) -> Result<()> {
        // Clap drops a `--` that comes before any of cargo's flags.
        if has_separator && !self.flags.iter().any(|flag| flag == "--") {
            self.flags.insert(0, "--".into());
        }
        ensure!(self.cargo(&["clippy"])?.0.status().context("cannot run cargo")?.success(), "clippy failed");
        Ok(())
    }

    fn cargo(self, subcommand: &[&str]) -> Result<(Command, Level)> {
        let mut flags = Flags(self.flags);
        let level = match flags.take_level() {
            Some(name) => Level::from_str(&name, false)
                .map_err(|_| anyhow!("there is no profiling level '{name}'; use none, low or high"))?,
            None => self.profiling,
        };
        let toolchain = Toolchain::find()?;
        toolchain.require_flags()?;
        let project = Project::find(flags)?;
        let rust_src = toolchain.ensure_rust_src()?;
        let folder = project.target_folder.join("guprof").join(level.name());
        prepare(&folder, level).with_context(|| format!("cannot prepare {}", folder.display()))?;

        let mut cargo = toolchain::cargo();
        cargo.args(subcommand).args(&project.flags).env(recipe::RUST_SRC_VARIABLE, rust_src);
        cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
        wrapper::install(&mut cargo, level, &folder, project.wrapper)?;
        Ok((cargo, level))
    }
}

/// Cargo does not see the flags that the wrapper adds, so what another recipe built has to be cleared for it.
fn prepare(folder: &Path, level: Level) -> Result<()> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    let (stamp, recipe): (PathBuf, _) = (folder.with_extension("flags"), level.rustc_flags().join("\n"));
    if fs::read_to_string(&stamp).is_ok_and(|earlier| earlier != recipe) {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::write(stamp, recipe)?)
}

fn check_sleds(executables: &[&str]) -> Result<()> {
    for path in executables {
        let image = Image::read(Path::new(path))?;
        image.require_sleds()?;
        if let Err(lack) = image.require_profiler() {
            tell(format_args!("warning: {lack}"));
        }
    }
    Ok(())
}
