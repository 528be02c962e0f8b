//! Where a report goes.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Runs `write` on a file or on standard output. A reader that stops early is no failure, and gives `None`.
pub(super) fn deliver<T>(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<Option<T>> {
    let result = match path.filter(|&path| path != "-") {
        None => buffered(io::stdout().lock(), write, "the report"),
        Some(path) => to_file(path, write),
    };
    let is_closed = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match result {
        Err(error) if is_closed(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// Fails if writing `output` would destroy one of `inputs` or its companion.
pub(super) fn check_apart<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let identity =
        |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let Some(target) = identity(output) else { return Ok(()) };
    for input in inputs.into_iter().flat_map(|input| [input.clone(), crate::files::store::companion_path(input)]) {
        ensure!(
            identity(&input) != Some(target),
            "-o would overwrite the input {}; give another name",
            input.display()
        );
    }
    Ok(())
}

/// An earlier file stays as it was until the new one is whole.
fn to_file<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let name = path.display().to_string();
    let failure = || format!("cannot write {name}");
    // A pipe, a device or a link must be written through, not replaced.
    if fs::symlink_metadata(path).is_ok_and(|old| !old.is_file()) {
        return buffered(File::create(path).with_context(failure)?, write, &name);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let staged =
        tempfile::Builder::new().prefix(".guprof-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    let staged = staged.map_err(|error| io::Error::from(error.kind())).with_context(failure)?;
    let value = buffered(staged.as_file(), write, &name)?;
    staged.persist(path).with_context(failure)?;
    Ok(value)
}

fn buffered<T>(out: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<T>, name: &str) -> Result<T> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let result = write(&mut out).and_then(|value| Ok(out.flush().map(|()| value)?));
    result.map_err(|error| if error.is::<io::Error>() { error.context(format!("cannot write {name}")) } else { error })
}
