//! The files that `--with` names.

use super::Executable;
use anyhow::{Context, Result, ensure};
use object::{Architecture, BinaryFormat, File, Object, ObjectKind, ObjectSection, ReadCache, SectionKind};
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The executables among these files and below these folders, each once, by absolute paths and in a stable order.
///
/// A file that is named must be one. In a folder anything else is passed over, and so are a compiler's `.o` files,
/// whose code is also in the programs that they were linked into.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let name = path.display();
        let metadata = fs::metadata(path).with_context(|| format!("cannot read {name}, which --with names"))?;
        let path = std::path::absolute(path)?;
        let mut files = vec![(false, path.clone())];
        if metadata.is_dir() {
            files = files_below(&path).with_context(|| format!("cannot read the folder {name}"))?;
            let is_object = |path: &Path| path.extension().is_some_and(|it| it == "o" || it == "obj");
            files.retain(|(_, path)| !is_object(path) && holds_code(path));
            ensure!(
                !files.is_empty(),
                "there is no program, library or module in {name}; build them, or give --with another folder"
            );
            // A file goes by its own name rather than by that of a link to it.
            files.sort();
        } else {
            ensure!(
                holds_code(&path),
                "{name} is no ELF or PE file with code that the observer follows; give --with a program, a library, a \
                 module or a folder of them"
            );
        }
        let is_new = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| seen.insert((it.dev(), it.ino())));
        found.extend(files.into_iter().map(|(_, path)| path).filter(is_new));
    }
    Ok(found)
}

/// Each file, with whether it is a link. Links to folders are not followed, nor folders that cannot be read.
fn files_below(top: &Path) -> std::io::Result<Vec<(bool, PathBuf)>> {
    fs::read_dir(top)?;
    let (mut files, mut folders) = (Vec::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                kind => files.push((kind.is_ok_and(|kind| kind.is_symlink()), entry.path())),
            }
        }
    }
    Ok(files)
}

/// It reads only the file's tables.
fn holds_code(path: &Path) -> bool {
    // To open a pipe is to wait for its writer.
    let Some(file) = path.is_file().then(|| fs::File::open(path).ok()).flatten() else { return false };
    let cache = ReadCache::new(file);
    File::parse(&cache).is_ok_and(|file| {
        use Architecture::*;
        let is_pe = file.format() == BinaryFormat::Pe;
        let is_followed = matches!(file.architecture(), X86_64 | X86_64_X32 | I386 | Aarch64 | Arm | Riscv32 | Riscv64)
            || is_pe && file.architecture() == Unknown;
        (is_pe || file.format() == BinaryFormat::Elf && file.kind() != ObjectKind::Core)
            && is_followed
            && file.is_little_endian()
            && file
                .sections()
                .any(|it| it.kind() == SectionKind::Text && it.file_range().is_some_and(|range| range.1 > 0))
    })
}

impl Executable {
    /// Its name without its folder.
    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}
