//! A profile on disk: `gmon.out` in FreeBSD's layout, and beside it the companion that holds the whole dump.
//!
//! Two files cannot be renamed in one step. So the new companion first waits under a third name, the rename of
//! `gmon.out` is the one step that commits, and [`load_companion`] looks under both names. Wherever a save is cut
//! off, a whole pair is there: the old one or the new one.

use super::{companion, gmon};
use anyhow::{Context, Result, ensure};
use guprof::profile::Profile;
use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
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
    ensure!(dump.len() <= companion::MAX_DUMP_BYTES, "the dump is over the limit of 256 MiB; use a smaller trace ring");
    let profile = Profile::decode(dump)?;
    let gmon = gmon::encode(&profile, slide);
    replace_pair(path, &gmon, &companion::encode(&gmon, dump)).with_context(|| cannot_write(path))?;
    Ok(profile)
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
        ensure!(file.metadata()?.len() <= limit, "it is over the limit of 256 MiB, so kgmon did not write it");
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes)?;
        companion::decode(&bytes, gmon)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}
