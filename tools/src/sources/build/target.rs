//! A target's specification: whether it can be a kernel's, and its copy that accepts sleds.

use super::recipe;
use super::toolchain::Rustc;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

pub struct Target {
    pub name: String,
    specification: Value,
}

impl Target {
    /// `target` is a built-in target's name, or a JSON file.
    pub fn read(rustc: &Rustc, target: &OsStr) -> Result<Self> {
        let printed = rustc.ask(&recipe::PRINT_TARGET.iter().map(OsStr::new).chain([target]).collect::<Vec<_>>())?;
        Ok(Self {
            name: name(target),
            specification: serde_json::from_str(&printed).context("rustc printed no target")?,
        })
    }

    pub fn makes_x86_64_elf(&self) -> bool {
        // Older compilers have no `binary-format`.
        let is_like = |system| self.specification[format!("is-like-{system}")] == true;
        self.specification["arch"] == "x86_64"
            && self.specification["binary-format"].as_str().is_none_or(|format| format == "elf")
            && !["windows", "osx"].into_iter().any(is_like)
    }

    pub fn is_bare_metal(&self) -> bool {
        self.specification["os"].as_str().is_none_or(|system| system == "none")
    }

    /// Whether `name` is a built-in target that a kernel may have.
    pub fn is_bare_kernel(rustc: &Rustc, name: &str) -> bool {
        Self::read(rustc, name.as_ref()).is_ok_and(|target| target.makes_x86_64_elf() && target.is_bare_metal())
    }

    /// Writes the target under `folder` with sleds allowed, under its own name, and returns the file's path.
    pub fn write_with_sleds(&self, folder: &Path) -> Result<PathBuf> {
        let mut specification = self.specification.clone();
        recipe::allow_sleds(&mut specification);
        let text = format!("{specification:#}\n");
        // Named by its content, the file never changes under another rustc that is reading it.
        let folder = folder.join("targets").join(digest(&text));
        let file = folder.join(format!("{}.json", self.name));
        if !file.exists() {
            let write = || -> Result<_> {
                fs::create_dir_all(&folder)?;
                let draft = tempfile::NamedTempFile::new_in(&folder)?;
                fs::write(&draft, text)?;
                Ok(draft.persist(&file)?)
            };
            write().with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(file)
    }
}

/// The name by which cargo knows a target.
pub fn name(target: &OsStr) -> String {
    Path::new(target).file_name().unwrap_or(target).to_string_lossy().trim_end_matches(".json").into()
}

/// The names of the targets that the user gave for a kernel. Any that guprof cannot profile is refused.
pub fn names(rustc: &Rustc, targets: &[OsString]) -> Result<Vec<String>> {
    // A file may be relative to a folder that only cargo knows, and cargo reports one that is missing.
    for target in targets.iter().filter_map(|target| Target::read(rustc, target).ok()) {
        ensure!(
            target.makes_x86_64_elf(),
            "target {} does not make x86-64 ELF files, the only kind that takes sleds; try x86_64-unknown-none. \
             `guprof observe` profiles i386, AArch64, Arm and RISC-V kernels with no rebuild",
            target.name
        );
    }
    Ok(targets.iter().map(|target| name(target)).collect())
}

/// A short name for `content`.
pub fn digest(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
