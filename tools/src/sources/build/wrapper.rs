//! Stands between cargo and rustc, to add the recipe to each compilation for the kernel's target.
//!
//! Cargo takes rustflags from only the first of several sources, so setting any would hide the user's. Here, cargo
//! has already settled the user's flags, target and linker by its own rules, and we only append.

use super::recipe::{self, Level};
use super::sysroot;
use super::target::{self, Target};
use super::toolchain::{Rustc, Toolchain, stdout_of};
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::env::{current_exe, var, var_os};
use std::ffi::{OsStr, OsString};
use std::io::{Write, stdout};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const LEVEL: &str = "GUPROF_WRAPPER_LEVEL";
const FOLDER: &str = "GUPROF_WRAPPER_FOLDER";
const TARGETS: &str = "GUPROF_WRAPPER_TARGETS";
const REPLACES_CORE: &str = "GUPROF_WRAPPER_REPLACES_CORE";
const NEXT: &str = "GUPROF_WRAPPER_NEXT";

/// Cargo sets this for build scripts only. What they compile, such as a boot loader, is not the kernel.
const IN_BUILD_SCRIPT: &str = "CARGO_CFG_TARGET_ARCH";

/// What the wrapper is told through its environment.
#[derive(Clone)]
pub struct Wrapper {
    pub level: Level,
    /// Where it may write.
    pub folder: PathBuf,
    /// The names of the kernel's targets. With none, any for bare-metal x86-64 is taken for one.
    pub targets: Vec<String>,
    /// The user's own wrapper, which runs after this one.
    pub next: Option<OsString>,
    /// The standard library that cargo compiles stands in for a precompiled one. The user's own keeps their profile.
    pub replaces_core: bool,
}

impl Wrapper {
    /// Makes any cargo that `command` starts run rustc through this program.
    pub fn install(&self, command: &mut Command) -> Result<()> {
        // Under `exec`, the wrapper that is set is this one already.
        let next = var_os(NEXT).or(self.next.clone()).unwrap_or_default();
        command.env("RUSTC_WRAPPER", current_exe().context("cannot find cargo-guprof's own path")?).env(NEXT, next);
        command.env(LEVEL, self.level.name()).env(FOLDER, &self.folder).env(TARGETS, self.targets.join("/"));
        command.env(REPLACES_CORE, self.replaces_core.to_string());
        // Cargo would answer for one level with what the wrapper said at another.
        command.env("CARGO_CACHE_RUSTC_INFO", "0").env_remove(IN_BUILD_SCRIPT);
        Ok(())
    }

    fn installed() -> Option<Self> {
        Some(Self {
            level: Level::from_str(&var(LEVEL).ok()?, false).ok()?,
            folder: var_os(FOLDER)?.into(),
            targets: var(TARGETS).ok()?.split_terminator('/').map(String::from).collect(),
            next: var_os(NEXT).filter(|next| !next.is_empty()),
            replaces_core: var(REPLACES_CORE).ok()?.parse().ok()?,
        })
    }

    /// Adds the recipe if this compilation is for the kernel's target, and says whether it is.
    fn add_recipe(&self, rustc: Rustc, arguments: &mut Vec<OsString>) -> Result<bool> {
        let after = |flag: &str| arguments.array_windows().position(|[word, _]| word == flag).map(|at| at + 1);
        let is_chosen = |&at: &usize| self.targets.is_empty() || self.targets.contains(&target::name(&arguments[at]));
        let Some(at) = after("--target").filter(is_chosen) else { return Ok(false) };
        // rustc itself will say what is wrong with a target.
        let Ok(target) = Target::read(&rustc, &arguments[at]) else { return Ok(false) };
        if !target.makes_x86_64_elf() || (self.targets.is_empty() && !target.is_bare_metal()) {
            return Ok(false);
        }
        let flags =
            self.level.rustc_flags_for(after("--crate-name").and_then(|at| arguments[at].to_str()).unwrap_or(""));
        let file = target.write_with_sleds(&self.folder)?;
        if takes_precompiled_core(arguments) {
            arguments.extend(["--sysroot".into(), sysroot::ensure(self, &Toolchain::of(rustc)?, &file)?.into()]);
        }
        let has = |part| arguments.iter().any(|word| word.to_str().is_some_and(|word| word.contains(part)));
        if self.replaces_core && has(recipe::STANDARD_LIBRARY_MARK) && !has("opt-level=") {
            arguments.push(recipe::STANDARD_LIBRARY_FLAG.into());
        }
        arguments[at] = file.into();
        arguments.extend(flags.into_iter().map(OsString::from));
        Ok(true)
    }

    /// Cargo does not see the flags that we add, but it rebuilds for another compiler. So we pass for one.
    fn print_version(&self, compiler: &mut Command, toolchain: &Toolchain) -> Result<()> {
        let recipe = target::digest((self.level.all_flags(), &self.targets, toolchain.origin_of_core()));
        let core = if self.replaces_core { "" } else { ", with the project's own core" };
        Ok(writeln!(stdout(), "{}\nguprof: {recipe}{core}", stdout_of(compiler)?.trim_end())?)
    }
}

/// False for a question, for a part of the standard library, and where cargo or the user has compiled that.
fn takes_precompiled_core(arguments: &[OsString]) -> bool {
    !arguments.iter().filter_map(|word| word.to_str()).any(|word| {
        ["--print", "--sysroot"].iter().any(|flag| word.starts_with(flag))
            || word.ends_with(recipe::STANDARD_LIBRARY_MARK)
            || word.contains(":core=")
    })
}

/// Does a compiler's job if cargo started this program in place of one, and says whether it did.
///
/// `is_ours` tells a subcommand, which a command under `exec` may run too, from a compiler.
pub fn take_over(arguments: &[OsString], is_ours: impl Fn(&OsStr) -> bool) -> Result<bool> {
    let (Some(wrapper), [compiler, arguments @ ..]) = (Wrapper::installed(), arguments) else { return Ok(false) };
    if is_ours(compiler) {
        return Ok(false);
    }
    let mut command = Command::new(wrapper.next.as_ref().unwrap_or(compiler));
    command.args(wrapper.next.is_some().then_some(compiler));
    let mut arguments = arguments.to_vec();
    if var_os(IN_BUILD_SCRIPT).is_none() {
        // Under `cargo clippy` the compiler is clippy's driver, and rustc's path comes after it.
        let rustc = arguments.first().filter(|word| Path::new(word).ends_with("rustc")).unwrap_or(compiler);
        let rustc = Rustc(rustc.clone());
        if arguments.last().is_some_and(|word| word == "-vV") {
            return wrapper.print_version(command.args(arguments), &Toolchain::of(rustc)?).map(|()| true);
        }
        if wrapper.add_recipe(rustc, &mut arguments)? {
            command.envs([recipe::BOOTSTRAP]);
        }
    }
    Err(command.args(arguments).exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}
