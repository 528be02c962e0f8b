//! The user's cargo and rustc, and the source of the standard library that goes with them.

use super::recipe::{self, Level};
use crate::sources::tell;
use anyhow::{Context, Result, bail, ensure};
use std::env::{home_dir, split_paths, var_os};
use std::ffi::{OsStr, OsString};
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

/// Whether cargo has this unstable flag.
pub fn cargo_knows(flag: &str) -> Result<bool> {
    Ok(lists(&stdout_of(cargo().arg("-Zhelp"))?, flag))
}

fn lists(help: &str, flag: &str) -> bool {
    let name = flag.trim_start_matches("-Z").split('=').next();
    help.split([' ', '=']).any(|word| Some(word) == name)
}

/// guprof's own folder for what it fetches and builds.
pub fn cache() -> Option<PathBuf> {
    let named = var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(home_dir()?.join(".cache")))?.join("guprof"))
}

/// Runs `make` on a folder beside `folder` and renames it, so that neither a second build nor Ctrl-C sees half of it.
pub fn make_once(folder: &Path, is_whole: impl Fn() -> bool, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if is_whole() {
        return Ok(());
    }
    let parent = folder.parent().expect("the cache is in a folder");
    fs::create_dir_all(parent)?;
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock()?;
    if !is_whole() {
        let draft = folder.with_added_extension("draft");
        _ = fs::remove_dir_all(&draft);
        make(&draft)?;
        _ = fs::remove_dir_all(folder);
        fs::rename(draft, folder)?;
    }
    Ok(())
}

/// A compiler, with unstable flags allowed.
pub struct Rustc(pub OsString);

impl Rustc {
    /// What it prints for these arguments.
    pub fn ask(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        stdout_of(Command::new(&self.0).args(arguments).envs([recipe::BOOTSTRAP]))
    }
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

/// A compiler, and where its standard library is.
pub struct Toolchain {
    pub rustc: Rustc,
    /// Such as `1.95.0` or `1.97.0-nightly`.
    pub release: String,
    pub sysroot: PathBuf,
}

impl Toolchain {
    /// The one that cargo would use in this folder.
    pub fn find() -> Result<Self> {
        Self::of(Rustc(var_os("RUSTC").unwrap_or("rustc".into())))
    }

    pub fn of(rustc: Rustc) -> Result<Self> {
        let release = rustc.ask(&["-V"])?.split_whitespace().nth(1).context("rustc printed no version")?.into();
        Ok(Self { release, sysroot: rustc.ask(&["--print=sysroot"])?.trim_end().into(), rustc })
    }

    /// Fails unless rustc knows each unstable flag of the recipe.
    pub fn require_flags(&self) -> Result<()> {
        let (help, release, oldest) = (self.rustc.ask(&["-Zhelp"])?, &self.release, recipe::OLDEST_RELEASE);
        for flag in Level::High.all_flags().into_iter().filter(|flag| flag.starts_with("-Z")) {
            ensure!(lists(&help, flag), "Rust {release} has no flag {flag}, which sleds need; use {oldest} or later");
        }
        Ok(())
    }

    /// The source of exactly this compiler's standard library, if it is on this machine.
    pub fn rust_src(&self) -> Option<PathBuf> {
        let named = var_os(recipe::RUST_SRC_VARIABLE).map(PathBuf::from);
        let places = [named, Some(self.sysroot.join(LIBRARY)), self.cache().map(|cache| cache.join(LIBRARY))];
        places.into_iter().flatten().find(|library| library.join("Cargo.lock").exists())
    }

    /// The paths that go into a `core` with sleds. A crate that was compiled against one such `core` fits no other,
    /// even of the same release.
    pub fn origin_of_core(&self) -> [Option<PathBuf>; 3] {
        [Some(self.sysroot.clone()), self.rust_src().or_else(|| Some(self.cache()?.join(LIBRARY))), cache()]
    }

    /// Where [`Self::ensure_rust_src`] would fetch it to, or else what the user must do. The toolchain is theirs, so
    /// nothing is ever added to it.
    pub fn rust_src_cache(&self) -> Result<PathBuf> {
        // conda-forge has the source of releases only.
        if let Some(cache) = self.cache().filter(|_| on_path("micromamba") && !self.release.contains('-')) {
            return Ok(cache);
        }
        let is_rustups = self.sysroot.parent().is_some_and(|folder| folder.ends_with("toolchains"));
        let remedy = match self.sysroot.file_name().filter(|_| is_rustups) {
            Some(name) => format!("add it with `rustup component add rust-src --toolchain {}`", name.display()),
            None => format!("install it at {}", self.sysroot.join(LIBRARY).display()),
        };
        bail!("Rust {} has no rust-src, from which `core` is compiled with sleds; {remedy}", self.release)
    }

    /// [`Self::rust_src`], fetched into guprof's own cache first if need be.
    pub fn ensure_rust_src(&self) -> Result<PathBuf> {
        if let Some(library) = self.rust_src() {
            return Ok(library);
        }
        let cache = self.rust_src_cache()?;
        let fetch = |prefix: &Path| {
            tell(format_args!("rust-src is missing; installing it from conda-forge in {}", cache.display()));
            let mut micromamba = Command::new("micromamba");
            micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "-c", "conda-forge"]);
            micromamba.arg("-p").arg(prefix).arg(format!("rust-src={}", self.release));
            let status = micromamba.stdin(Stdio::null()).stdout(stderr()).status()?;
            ensure!(status.success(), "micromamba failed ({status}); its own message is above");
            Ok(())
        };
        let failed = || format!("cannot fetch rust-src {}; add it to the toolchain yourself", self.release);
        make_once(&cache, || self.rust_src().is_some(), fetch).with_context(failed)?;
        self.rust_src().with_context(failed)
    }

    fn cache(&self) -> Option<PathBuf> {
        Some(cache()?.join(format!("rust-src-{}", self.release)))
    }
}

fn on_path(program: &str) -> bool {
    split_paths(&var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}
