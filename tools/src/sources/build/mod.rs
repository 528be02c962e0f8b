//! The build for profiling: the project's own, with sleds added.

mod project;
pub mod recipe;
mod sysroot;
mod target;
pub(crate) mod toolchain;
pub(crate) mod wrapper;

pub(crate) use project::Flags;

use super::image::Image;
use anyhow::{Context, Result, bail, ensure};
use project::{Project, Settings};
use recipe::Level;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write, stdout};
use std::path::Path;
use std::process::{Command, Stdio};
use target::Target;
use toolchain::Toolchain;
use wrapper::Wrapper;

/// What a build made.
pub(crate) struct Built {
    pub products: Vec<Product>,
    /// The flags asked for cargo's messages in JSON, and those went to our standard output.
    pub printed_json: bool,
}

pub(crate) enum Product {
    /// With sleds, if the level has any. `lack` says that it has no profiler.
    Kernel { path: String, lack: Option<anyhow::Error> },
    /// A static library, for the user to link.
    Library(String),
}

impl Product {
    pub fn path(&self) -> &str {
        let (Self::Kernel { path, .. } | Self::Library(path)) = self;
        path
    }
}

/// Makes every cargo that `command` starts, at any depth, build for profiling in its usual target folder.
pub(crate) fn put_in_force(command: &mut Command, level: Level, targets: Vec<String>) -> Result<()> {
    let (toolchain, settings) = (Toolchain::find()?, Settings::read(&[])?);
    toolchain.require_flags()?;
    let folder = toolchain::cache().context("there is no home folder to keep `core` in; set XDG_CACHE_HOME")?;
    let targets = target::names(&toolchain.rustc, &settings.targets(targets))?;
    Wrapper { level, folder, targets, next: settings.wrapper(), replaces_core: false }.install(command)
}

/// Cargo, set to build for profiling in a folder of its own, and the names of the kernel's targets.
pub(crate) fn cargo(subcommand: &[&str], level: Level, flags: Flags) -> Result<(Command, Vec<String>)> {
    let toolchain = Toolchain::find()?;
    toolchain.require_flags()?;
    let project = Project::find(flags)?;
    let targets = target::names(&toolchain.rustc, &project.targets)?;
    let folder = project.target_folder.join("guprof").join(level.name());

    let mut cargo = toolchain::cargo();
    cargo.args(subcommand).args(&project.flags).env(recipe::RUST_SRC_VARIABLE, toolchain.ensure_rust_src()?);
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    let (next, replaces_core) = (project.settings.wrapper(), project.replaces_core);
    Wrapper { level, folder, targets: targets.clone(), next, replaces_core }.install(&mut cargo)?;
    Ok((cargo, targets))
}

/// Builds, and checks that what came out has sleds.
pub(crate) fn build(level: Level, mut flags: Flags) -> Result<Built> {
    let given = flags.take("--message-format").join(",");
    let printed_json = given.contains("json");
    let format = match given.as_str() {
        _ if printed_json => &given,
        "short" => "json-render-diagnostics,json-diagnostic-short",
        _ => "json-render-diagnostics",
    };
    let (mut cargo, targets) = cargo(&["build", "--message-format", format], level, flags)?;
    let mut cargo = cargo.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
    let mut messages = Vec::<Value>::new();
    for line in BufReader::new(cargo.stdout.take().expect("stdout is piped")).split(b'\n').flatten() {
        if printed_json {
            _ = stdout().write_all(&[&line, &b"\n"[..]].concat());
        }
        messages.extend(serde_json::from_slice(&line).ok());
    }
    ensure!(cargo.wait()?.success(), "the build failed; cargo's own message is above");
    Ok(Built { products: products(&messages, level, &targets)?, printed_json })
}

fn products(messages: &[Value], level: Level, targets: &[String]) -> Result<Vec<Product>> {
    // A workspace may hold the kernel's runner and boot loader too. Cargo gives each target a folder of its name.
    let is_the_kernels = |path: &&str| {
        let folders = Path::new(path).iter().rev().take_while(|folder| *folder != level.name());
        folders.filter_map(|folder| folder.to_str()).any(|name| match targets {
            [] => name.contains('-') && Toolchain::find().is_ok_and(|tools| Target::is_bare_kernel(&tools.rustc, name)),
            named => named.iter().any(|target| target == name),
        })
    };
    let mut executables: Vec<_> = messages.iter().filter_map(|message| message["executable"].as_str()).collect();
    if executables.iter().any(is_the_kernels) {
        executables.retain(is_the_kernels);
    }
    executables.sort_unstable();
    if executables.is_empty() {
        let files = messages.iter().filter_map(|message| message["filenames"].as_array()).flatten();
        let Some(library) = files.filter_map(Value::as_str).rfind(|file| file.ends_with(".a")) else {
            bail!("cargo built neither an executable nor a static library; name the kernel with -p or --bin");
        };
        return Ok(vec![Product::Library(library.into())]);
    }
    let check = |path: &str| {
        let image = (level != Level::None).then(|| Image::read(Path::new(path))).transpose()?;
        image.as_ref().map(Image::require_sleds).transpose()?;
        Ok(Product::Kernel { path: path.into(), lack: image.and_then(|image| image.require_profiler().err()) })
    };
    executables.into_iter().map(check).collect()
}
