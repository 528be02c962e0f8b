//! The user's cargo and rustc, and the source of the standard library that goes with them.

use super::recipe::{self, Level};
use crate::sources::tell;
use anyhow::{Context, Result, bail, ensure};
use std::env::{home_dir, split_paths, var_os};
use std::fs::{self, File};
use std::io::stderr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// The cargo that started us, with unstable flags allowed.
pub fn cargo() -> Command {
    let mut cargo = Command::new(var_os("CARGO").unwrap_or("cargo".into()));
    cargo.envs([recipe::BOOTSTRAP]);
    cargo
}

fn rustc(flag: &str) -> Result<String> {
    stdout_of(Command::new(var_os("RUSTC").unwrap_or("rustc".into())).arg(flag).envs([recipe::BOOTSTRAP]))
}

/// Runs a command to its end. If it fails, the error has its own words.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output =
        command.output().with_context(|| format!("cannot run {program}; is Rust installed and on the PATH?"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", complaint.trim().trim_start_matches("error: "));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The compiler that cargo would use in this folder.
pub struct Toolchain {
    /// Such as `1.95.0` or `1.97.0-nightly`.
    pub release: String,
    sysroot: PathBuf,
}

impl Toolchain {
    /// Asks rustc.
    pub fn find() -> Result<Self> {
        let release = rustc("-V")?.split_whitespace().nth(1).context("rustc printed no version")?.into();
        Ok(Self { release, sysroot: rustc("--print=sysroot")?.trim_end().into() })
    }

    /// Fails unless cargo and rustc know each unstable flag of the recipe.
    pub fn require_flags(&self) -> Result<()> {
        let known = rustc("-Zhelp")? + &stdout_of(cargo().arg("-Zhelp"))?;
        let flags = Level::High.rustc_flags().into_iter().chain(recipe::CARGO.iter().copied());
        for name in flags.filter_map(|flag| flag.strip_prefix("-Z")?.split('=').next()) {
            ensure!(
                known.split([' ', '=']).any(|word| word == name),
                "Rust {} has no flag -Z{name}, which sleds need; use {1}, as in `cargo +{1} guprof build`",
                self.release,
                recipe::TESTED_RELEASE
            );
        }
        Ok(())
    }

    /// The source of exactly this compiler's standard library, if it is on this machine.
    pub fn rust_src(&self) -> Option<PathBuf> {
        let named = var_os(recipe::RUST_SRC_VARIABLE).map(PathBuf::from);
        let places = [named, Some(self.sysroot.join(LIBRARY)), self.cache().map(|cache| cache.join(LIBRARY))];
        places.into_iter().flatten().find(|library| library.join("Cargo.lock").exists())
    }

    /// [`Self::rust_src`], installed first if need be.
    pub fn ensure_rust_src(&self) -> Result<PathBuf> {
        if let Some(library) = self.rust_src() {
            return Ok(library);
        }
        // conda-forge has the source of releases only.
        if let Some(cache) = self.cache().filter(|_| on_path("micromamba") && !self.release.contains('-')) {
            let failed = || format!("cannot install rust-src {} in {}", self.release, cache.display());
            self.install_from_conda(&cache).with_context(failed)?;
        } else if on_path("rustup") {
            tell("rust-src is missing; installing it with rustup");
            install(Command::new("rustup").args(["component", "add", "rust-src"]))?;
        }
        self.rust_src().with_context(|| {
            let library = self.sysroot.join(LIBRARY);
            format!("rust-src is not at {}; install that of rustc {} there", library.display(), self.release)
        })
    }

    fn cache(&self) -> Option<PathBuf> {
        let named = var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(named.or_else(|| Some(home_dir()?.join(".cache")))?.join(format!("guprof/rust-src-{}", self.release)))
    }

    /// Installs beside the cache and renames, so that neither a second build nor Ctrl-C sees half of it.
    fn install_from_conda(&self, cache: &Path) -> Result<()> {
        let parent = cache.parent().expect("the cache is in a folder");
        fs::create_dir_all(parent)?;
        let lock = File::create(parent.join("rust-src.lock"))?;
        lock.lock()?;
        if self.rust_src().is_none() {
            tell(format_args!("rust-src is missing; installing it from conda-forge in {}", cache.display()));
            let draft = tempfile::tempdir_in(parent)?;
            let prefix = draft.path().join("prefix");
            let mut micromamba = Command::new("micromamba");
            micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "-c", "conda-forge"]);
            install(micromamba.arg("-p").arg(&prefix).arg(format!("rust-src={}", self.release)))?;
            _ = fs::remove_dir_all(cache);
            fs::rename(prefix, cache)?;
        }
        Ok(())
    }
}

fn on_path(program: &str) -> bool {
    split_paths(&var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

fn install(installer: &mut Command) -> Result<()> {
    match installer.stdin(Stdio::null()).stdout(stderr()).status()? {
        status if status.success() => Ok(()),
        status => bail!("{} failed ({status}); its own message is above", installer.get_program().display()),
    }
}
