//! A profile on disk: `gmon.out` in FreeBSD's layout, and beside it the companion that holds the whole dump.
//!
//! Two files cannot be renamed in one step. So the new companion first waits under a third name, the rename of
//! `gmon.out` is the one step that commits, and [`load_companion`] looks under both names. Wherever a save is cut
//! off, a whole pair is there: the old one or the new one.

use super::{companion, gmon};
use anyhow::{Context, Result, bail, ensure};
use guprof::profile::Profile;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// What lies beside a `gmon.out`.
#[derive(Debug, PartialEq, Eq)]
pub enum Companion {
    /// There is no companion.
    Missing,
    /// The companion is sound, but was written with another `gmon.out`.
    Stale,
    /// The companion was written with this very `gmon.out`.
    Found(Box<Profile>),
}

/// `FILE.guprof`, given `FILE`.
pub fn companion_path(gmon: &Path) -> PathBuf {
    gmon.with_added_extension("guprof")
}

fn waiting_path(gmon: &Path) -> PathBuf {
    gmon.with_added_extension("guprof.new")
}

/// Writes `dump` as `path` and its companion, and returns once both are safe on the disk.
///
/// `slide` is the kernel's run-time addresses less those in its ELF file, or zero if that is unknown.
pub fn save(path: &Path, dump: &[u8], slide: u64) -> Result<Profile> {
    let profile = Profile::decode(dump)?;
    let [gmon, companion] = encode(&profile, || dump, slide)?;
    replace_pair(path, &gmon, &companion).with_context(|| cannot_write(path))?;
    Ok(profile)
}

/// The contents of both files.
fn encode<Dump: AsRef<[u8]>>(profile: &Profile, dump: impl FnOnce() -> Dump, slide: u64) -> Result<[Vec<u8>; 2]> {
    let (gmon, dump) = std::thread::scope(|scope| {
        let (gmon, dump) = (scope.spawn(|| gmon::encode(profile, slide)), dump());
        (gmon.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), dump)
    });
    let dump = dump.as_ref();
    ensure!(dump.len() <= companion::MAX_SAVED_BYTES, "the dump is over the limit of 2 GiB; use a smaller trace ring");
    let companion = companion::encode(&gmon, dump);
    Ok([gmon, companion])
}

/// Where a recording is to go, settled before the run: that may remove any folder, the current one too.
#[derive(Clone)]
pub struct Place {
    /// As the user gave it.
    pub path: PathBuf,
    current: PathBuf,
}

/// See [`Place::stamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64, std::time::SystemTime);

impl Place {
    /// Fails if `path` cannot be written now.
    pub fn new(path: &Path) -> Result<Self> {
        check_writable(path)?;
        Ok(Self { path: path.into(), current: std::env::current_dir().unwrap_or_default() })
    }

    /// `FILE.extension`.
    pub fn with_extension(&self, extension: impl AsRef<OsStr>) -> Self {
        Self { path: self.path.with_added_extension(extension), ..self.clone() }
    }

    /// Its path from anywhere.
    pub fn absolute(&self) -> PathBuf {
        self.current.join(&self.path)
    }

    /// Tells the file that is there now from any that replaces it.
    pub fn stamp(&self) -> Option<Stamp> {
        let file = fs::metadata(self.absolute()).ok()?;
        Some(Stamp(file.ino(), file.modified().ok()?))
    }

    /// Like [`save`], for what cannot be had again. A folder that has gone is made anew. If that does not help, the
    /// dump goes to another disk, and the error says where.
    pub fn keep(&self, profile: &Profile, slide: u64) -> Result<()> {
        let [gmon, companion] = encode(profile, || profile.encode(), slide)?;
        let write = |path: &Path| {
            fs::create_dir_all(folder_of(path))?;
            replace_pair(path, &gmon, &companion)
        };
        let Err(cause) = write(&self.absolute()) else { return Ok(()) };
        let elsewhere = |parent: PathBuf| {
            let folder = tempfile::Builder::new().prefix("guprof-saved-").tempdir_in(parent).ok()?;
            let path = folder.path().join(self.path.file_name()?);
            write(&path).ok().map(|()| (folder.keep(), path).1)
        };
        let others = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into(), self.current.clone()];
        let path = self.path.display();
        match others.into_iter().chain(std::env::home_dir()).find_map(elsewhere) {
            Some(saved) => bail!("cannot write {path}: {cause:#}; saved {} in its place", saved.display()),
            None => bail!("cannot write {path}, nor anywhere else: {cause:#}"),
        }
    }
}

/// Fails if [`save`] could not write `path`, so that a caller can find out before a long run.
pub fn check_writable(path: &Path) -> Result<()> {
    check_replaceable(path).and_then(|()| staged(path, &[])).map(drop).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (choose another place with -o)", path.display())
}

fn replace_pair(path: &Path, gmon: &[u8], companion: &[u8]) -> Result<()> {
    check_replaceable(path)?;
    let (gmon, companion) = (staged(path, gmon)?, staged(path, companion)?);
    let folder = File::open(folder_of(path))?;
    // Keeps two savers from sharing the waiting name. Some network file systems have no locks.
    let _ = folder.lock();
    let waiting = waiting_path(path);
    companion.persist(&waiting)?;
    if let Err(error) = folder.sync_all().and_then(|()| Ok(gmon.persist(path)?)) {
        let _ = fs::remove_file(&waiting);
        return Err(error.into());
    }
    fs::rename(&waiting, companion_path(path))?;
    Ok(folder.sync_all()?)
}

fn check_replaceable(path: &Path) -> Result<()> {
    for target in [path, &companion_path(path)] {
        ensure!(fs::metadata(target).map_or(true, |old| old.is_file()), "{} is not a plain file", target.display());
    }
    Ok(())
}

/// Puts `bytes` on the disk in a temporary file beside `path`.
fn staged(path: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let usual = Permissions::from_mode(0o666);
    let file = tempfile::Builder::new().prefix(".guprof-").permissions(usual).tempfile_in(folder_of(path))?;
    file.as_file().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reads the companion of the file at `path`, whose contents are `gmon`. A damaged one is an error.
pub fn load_companion(path: &Path, gmon: &[u8]) -> Result<Companion> {
    let usual = read_companion(&companion_path(path), gmon);
    if !matches!(usual, Ok(Companion::Found(_)))
        && let found @ Ok(Companion::Found(_)) = read_companion(&waiting_path(path), gmon)
    {
        return found;
    }
    usual
}

fn read_companion(path: &Path, gmon: &[u8]) -> Result<Companion> {
    let read = || {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Companion::Missing),
            other => other?,
        };
        let limit = companion::MAX_FILE_BYTES as u64;
        ensure!(file.metadata()?.len() <= limit, "it is over the limit of 2 GiB, so guprof did not write it");
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes)?;
        companion::decode(&bytes, gmon)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}
