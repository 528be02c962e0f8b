//! Where a file's debug information is: in itself, in a file that its link or its build id names, or in a PDB.

use super::dwarf::Dwarf;
use super::lines::Table;
use super::{Executable, Extent, Lines, Symbols, binary, pdb};
use anyhow::{Context, Result, anyhow, ensure};
use guprof::dump::BuildId;
use object::Object;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where a system keeps debug files, below its root.
const DEBUG_FOLDER: &str = "usr/lib/debug";

/// Where an executable's debug information is.
#[derive(Default)]
pub(super) enum Debug {
    /// In itself, if anywhere.
    #[default]
    Own,
    /// In this file, which has these bytes.
    File(PathBuf, Vec<u8>),
    Pdb(PathBuf),
}

impl Executable {
    /// The source positions of all its images, which may be none.
    pub fn lines(&self) -> Result<Lines> {
        self.images().map(Self::table).collect::<Result<_>>().map(Lines)
    }

    fn table(&self) -> Result<Option<Arc<dyn Table>>> {
        let read = || -> Result<Option<Arc<dyn Table>>> {
            let (path, bytes) = match &self.debug {
                Debug::File(path, bytes) => (path, bytes),
                _ => (&self.path, &self.image),
            };
            let Ok(binary) = binary::parse(bytes) else { return Ok(None) };
            if let (Debug::Pdb(path), Some(text)) = (&self.debug, self.text()) {
                return Ok(Some(Arc::new(pdb::Pdb::new(&binary, path, &text)?)));
            }
            let first = self.symbols.iter().find(|symbol| !symbol.is_data);
            Ok(if has_dwarf(bytes) { Some(Arc::new(Dwarf::new(&binary, path, first)?)) } else { None })
        };
        let table = self.table.get_or_init(|| read().map_err(|error| format!("{error:#}")));
        table.clone().map_err(|cause| anyhow!("cannot read the debug information of {}: {cause}", self.name))
    }

    /// Why a debug file that it names was of no use, to be said where one is needed.
    pub fn debug_file_fault(&self) -> String {
        self.debug_file_fault.as_ref().map_or(String::new(), |fault| format!(" ({fault})"))
    }

    /// Takes the symbols and the debug information of the first file that fits, unless it has its own.
    pub(super) fn seek_debug_file(&mut self, extent: Extent) {
        if has_dwarf(&self.image) && !self.is_stripped {
            return;
        }
        let (places, sum) = self.debug_places().unwrap_or_default();
        let own = self.path.canonicalize().ok();
        for place in places.iter().filter(|place| place.is_file() && place.canonicalize().ok() != own) {
            match self.take_debug_file(place, sum, extent) {
                Ok(()) => return self.debug_file_fault = None,
                Err(error) => self.debug_file_fault = Some(format!("{error:#}")),
            }
        }
    }

    /// The files that may hold its debug information, and the sum that its link gives for one.
    fn debug_places(&self) -> Option<(Vec<PathBuf>, Option<u32>)> {
        let (file, path) = (binary::parse(&self.image).ok()?.file, self.path.canonicalize().ok()?);
        let (folder, mut places) = (path.parent()?, Vec::new());
        if let Ok(Some(info)) = file.pdb_info() {
            let name = OsStr::from_bytes(info.path().rsplit(|byte| b"/\\".contains(byte)).next()?);
            // Cargo links in `deps`, and copies only the program from there.
            let beside = [folder.join(name), folder.join("deps").join(name), path.with_extension("pdb")];
            places.extend(beside.into_iter().chain([OsStr::from_bytes(info.path()).into()]));
        }
        // Any folder above it may be the root of the guest's files.
        let roots = || folder.ancestors();
        if let Some(id) = self.build_id().filter(|id| id.len() > 1).map(|id| BuildId::gnu(id).to_string()) {
            let name = format!(".build-id/{}/{}.debug", &id[..2], &id[2..]);
            places.extend(roots().map(|root| root.join(DEBUG_FOLDER).join(&name)));
        }
        let link = file.gnu_debuglink().ok().flatten();
        if let Some(name) = link.map(|link| OsStr::from_bytes(link.0)) {
            places.extend([self.path.with_file_name(name), folder.join(name), folder.join(".debug").join(name)]);
            places.extend(
                roots()
                    .filter_map(|root| Some(root.join(DEBUG_FOLDER).join(folder.strip_prefix(root).ok()?).join(name))),
            );
        }
        Some((places, link.map(|link| link.1)))
    }

    fn take_debug_file(&mut self, path: &Path, sum: Option<u32>, extent: Extent) -> Result<()> {
        if path.extension().is_some_and(|extension| extension == "pdb") {
            return self.take_pdb(path);
        }
        let other = Self::read(path, if self.build_id.is_some() { extent } else { Extent::Whole })?;
        let has_ids = self.build_id.is_some() && other.build_id.is_some();
        ensure!(
            has_ids || sum.is_none_or(|sum| sum == crc32fast::hash(&other.image)),
            "{} is the debug file of another build",
            other.name
        );
        self.take_symbols(other)
    }

    pub(super) fn take_pdb(&mut self, path: &Path) -> Result<()> {
        let functions = pdb::functions(&binary::parse(&self.image)?, path);
        self.symbols = Symbols::new(functions.with_context(|| format!("cannot use {}", path.display()))?);
        (self.is_stripped, self.debug) = (false, Debug::Pdb(path.into()));
        Ok(())
    }

    pub(super) fn take_symbols(&mut self, other: Self) -> Result<()> {
        if let (Some(ours), Some(theirs)) = (&self.build_id, &other.build_id) {
            let [ours, theirs] = [ours, theirs].map(|id| BuildId::gnu(id));
            ensure!(
                ours == theirs,
                "{} is build {ours}, but {} holds the symbols of build {theirs}; give the debug file of the same build",
                self.name,
                other.name
            );
        }
        if self.is_stripped || !other.is_stripped {
            (self.symbols, self.statics, self.is_stripped) = (other.symbols, other.statics, other.is_stripped);
            self.anchor = other.anchor.or(self.anchor);
        }
        if !other.image.is_empty() {
            (self.mappings, self.debug) = (other.mappings, Debug::File(other.path, other.image));
        }
        Ok(())
    }
}

fn has_dwarf(bytes: &[u8]) -> bool {
    binary::parse(bytes).is_ok_and(|binary| binary.file.section_by_name(".debug_line").is_some())
}
