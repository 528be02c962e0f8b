//! A file's bytes: unpacked, or without those that the observer has no use for.

use crate::files::MAX_FILE_BYTES;
use anyhow::{Context, Result, ensure};
use object::{File, Object, ObjectSection, ReadCache};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// How the names of the sections begin that only a debugger or an unwinder reads.
const DEBUG: [&str; 3] = [".debug_", ".BTF", ".orc_unwind"];

/// How much of a file is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// The debug information stays on the disk. It is nine tenths of Linux's file.
    Code,
}

/// Whether it is named as a module is that Linux's build has compressed.
pub(super) fn is_packed(path: &Path) -> bool {
    [".ko.xz", ".ko.zst", ".ko.gz"].iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()))
}

pub(super) fn bytes(path: &Path, extent: Extent) -> Result<Vec<u8>> {
    if is_packed(path) {
        let packed = crate::files::file(path)?;
        return unpack(path, &packed).with_context(|| format!("cannot unpack {}", path.display()));
    }
    let lean = (extent == Extent::Code).then(|| without_debug_sections(path)).flatten();
    lean.map_or_else(|| crate::files::file(path), Ok)
}

fn unpack(path: &Path, packed: &[u8]) -> Result<Vec<u8>> {
    let reader: Box<dyn Read> = match path.extension().and_then(|extension| extension.to_str()) {
        Some("xz") => Box::new(lzma_rust2::XzReader::new(packed, false)),
        Some("zst") => Box::new(ruzstd::decoding::StreamingDecoder::new(packed)?),
        _ => Box::new(flate2::read::GzDecoder::new(packed)),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of 4 GiB");
    Ok(bytes)
}

/// A file's bytes, with zeros for its debug sections. Pages that are never written take no memory.
fn without_debug_sections(path: &Path) -> Option<Vec<u8>> {
    let length = path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?.len();
    let file = std::fs::File::open(path).ok()?;
    let cache = ReadCache::new(&file);
    let parsed = File::parse(&cache).ok()?;
    let is_debug = |name: &str| DEBUG.iter().any(|start| name.trim_start_matches(".rela").starts_with(start));
    let debug = parsed.sections().filter(|section| section.name().is_ok_and(is_debug));
    let mut holes: Vec<(u64, u64)> = debug.filter_map(|section| section.file_range()).chain([(length, 0)]).collect();
    holes.sort_unstable();
    let (mut image, mut next) = (vec![0; length as usize], 0);
    for (start, size) in holes {
        file.read_exact_at(image.get_mut(next as usize..start as usize)?, next).ok()?;
        next = start.checked_add(size)?;
    }
    Some(image)
}
