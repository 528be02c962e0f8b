//! Stands between cargo and rustc, to add the recipe to each compilation for the kernel's target.
//!
//! Cargo takes rustflags from only the first of several sources, so setting any would hide the user's. Here, cargo
//! has already settled the user's flags, target and linker by its own rules, and we only append.

use super::recipe::{self, Level};
use super::toolchain::stdout_of;
use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use serde_json::Value;
use std::env::{current_exe, var, var_os};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const LEVEL: &str = "GUPROF_WRAPPER_LEVEL";
const FOLDER: &str = "GUPROF_WRAPPER_FOLDER";
const USERS_WRAPPER: &str = "GUPROF_WRAPPER_NEXT";

/// Cargo sets this for build scripts only. What they compile, such as a boot loader, is not the kernel.
const IN_BUILD_SCRIPT: &str = "CARGO_CFG_TARGET_ARCH";

/// Makes `cargo` run rustc through this program, and then through the user's own wrapper.
pub fn install(cargo: &mut Command, level: Level, folder: &Path, users_wrapper: Option<OsString>) -> Result<()> {
    cargo.env("RUSTC_WRAPPER", current_exe().context("cannot find cargo-guprof's own path")?);
    cargo.env(LEVEL, level.name()).env(FOLDER, folder).env(USERS_WRAPPER, users_wrapper.unwrap_or_default());
    cargo.env_remove(IN_BUILD_SCRIPT);
    Ok(())
}

/// If cargo started this program in place of rustc, becomes rustc. Otherwise returns.
pub fn take_over(arguments: &[OsString]) -> Result<()> {
    let (Ok(level), Some(folder), [compiler, arguments @ ..]) = (var(LEVEL), var_os(FOLDER), arguments) else {
        return Ok(());
    };
    let mut arguments = arguments.to_vec();
    let target = arguments.iter().position(|word| word == "--target").map(|flag| flag + 1);
    if let Some(target) = target.filter(|&at| at < arguments.len() && var_os(IN_BUILD_SCRIPT).is_none()) {
        // Under `cargo clippy` the compiler is clippy's driver, and rustc's path comes after it.
        let rustc = arguments.first().filter(|word| Path::new(word).ends_with("rustc")).unwrap_or(compiler);
        arguments[target] = derive_target(rustc, &arguments[target], Path::new(&folder))?.into();
        let level = Level::from_str(&level, false).map_err(|error| anyhow!("{LEVEL}: {error}"))?;
        arguments.extend(level.rustc_flags().into_iter().map(OsString::from));
        if arguments.array_windows().any(|[flag, name]| flag == "--crate-name" && is_always_optimised(name)) {
            arguments.push("-Copt-level=3".into());
        }
    }
    let mut programs = var_os(USERS_WRAPPER).filter(|next| !next.is_empty()).into_iter().chain([compiler.clone()]);
    let mut command = Command::new(programs.next().expect("the compiler is there"));
    let error = command.args(programs).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn is_always_optimised(name: &OsStr) -> bool {
    recipe::ALWAYS_OPTIMISED.iter().any(|own| name == *own)
}

/// Writes the user's target, with sleds allowed, under its own name, and returns the file's path.
fn derive_target(rustc: &OsStr, target: &OsStr, folder: &Path) -> Result<PathBuf> {
    let printed = stdout_of(Command::new(rustc).args(recipe::PRINT_TARGET).arg(target))?;
    let mut specification: Value = serde_json::from_str(&printed).context("rustc printed no target")?;
    ensure!(
        specification["arch"] == "x86_64" && specification["binary-format"].as_str().is_none_or(|name| name == "elf"),
        "target {} does not make x86-64 ELF files, the only kind that guprof profiles; try x86_64-unknown-none",
        target.display()
    );
    recipe::allow_sleds(&mut specification);

    // Named by its content, the file never changes under another rustc that is reading it.
    let mut content = DefaultHasher::new();
    printed.hash(&mut content);
    let folder = folder.join(format!("targets/{:016x}", content.finish()));
    let name = Path::new(target).file_name().unwrap_or(target).to_string_lossy();
    let file = folder.join(format!("{}.json", name.trim_end_matches(".json")));
    if !file.exists() {
        let write = || -> Result<_> {
            fs::create_dir_all(&folder)?;
            let draft = tempfile::NamedTempFile::new_in(&folder)?;
            fs::write(&draft, format!("{specification:#}\n"))?;
            Ok(draft.persist(&file)?)
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(file)
}
