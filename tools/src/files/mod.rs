//! Each layout of a saved profile, read and written: gmon.out, and the companion file beside it.

pub mod companion;
pub mod facts;
pub mod gmon;
pub mod store;

pub use gmon::{Call, Counter, Gmon, Hints, Histogram, Layout, is_profile};

use anyhow::{Context, Result, ensure};
use object::FileKind;
use std::io::Read;
use std::path::Path;

/// The largest kernel or profile that is read.
pub const MAX_FILE_BYTES: u64 = 4 << 30;

/// What one run, or the sum of several, recorded.
#[expect(clippy::large_enum_variant, reason = "there is one for each file")]
pub enum Data {
    /// Everything that a guprof kernel recorded, from the companion file.
    Dump(guprof::profile::Profile),
    /// A histogram and arcs alone.
    Gmon(Gmon),
}

/// Reads a whole file, which may be a pipe.
pub fn file(path: &Path) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        let file = std::fs::File::open(path)?;
        let metadata = file.metadata()?;
        let is_device = std::os::unix::fs::FileTypeExt::is_char_device(&metadata.file_type());
        ensure!(!is_device, "it is a device, not a file");
        let mut bytes = Vec::new();
        if metadata.len() <= MAX_FILE_BYTES {
            bytes.try_reserve_exact(metadata.len() as usize)?;
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        }
        ensure!(metadata.len().max(bytes.len() as u64) <= MAX_FILE_BYTES, "it is over the limit of 4 GiB");
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Sorts items by a key, and adds each to the first that has its key.
pub(crate) fn merge_by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K, add: impl Fn(&mut T, &mut T)) {
    items.sort_unstable_by_key(&key);
    items.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            add(kept, next);
        }
        is_same
    });
}

/// Whether these bytes start as an ELF or PE/COFF file does.
pub fn is_executable(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"MZ") || FileKind::parse(bytes) == Ok(FileKind::Coff)
}
