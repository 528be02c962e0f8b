//! What a kernel's file says about its code: names, addresses, source lines, and which build it is.

mod binary;
mod code;
mod debug;
mod demangle;
mod dwarf;
mod futures;
mod identity;
pub mod images;
mod instructions;
mod labels;
mod lines;
mod listing;
mod names;
mod patches;
mod pdb;
mod reading;
mod sleds;
mod statics;
mod table;
mod unnamed;

pub use demangle::{demangle, demangle_all};
pub use identity::Placement;
pub use instructions::{Flow, Instruction, Texts};
pub use lines::{Frame, Lines, Position};
pub use names::{is_called, module_path, plain_path, printable, select, shorten, source_name};
pub use sleds::Sleds;
pub use statics::Statics;
pub use table::{Symbol, SymbolKind, Symbols};

use crate::files::Hints;
use anyhow::{Context, Result, bail, ensure};
use reading::Extent;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A kernel or program, from an ELF or PE/COFF file, a separate debug file or an `nm` listing.
///
/// Once it is [joined](Self::join) to a profile's other images, its symbols and lines are theirs too.
pub struct Executable {
    /// What messages call it: its path as given.
    pub name: String,
    /// Its code symbols, at link-time addresses.
    pub symbols: Symbols,
    /// Its data symbols.
    pub statics: Statics,
    /// The size of a pointer: 4 or 8.
    pub pointer_bytes: usize,
    /// Whether it is a DJGPP program, whose profiles do not state their rate.
    pub is_djgpp: bool,
    /// Whether it is a Windows program, whose profiles have litter in their padding.
    is_windows: bool,
    /// The link-time address of [`guprof::dump::ANCHOR_SYMBOL`].
    anchor: Option<u64>,
    build_id: Option<Vec<u8>>,
    /// It has no symbols but those that it exports.
    is_stripped: bool,
    mappings: Vec<(u64, table::Mapping)>,
    /// The whole file; empty for a listing.
    image: Vec<u8>,
    path: PathBuf,
    debug: debug::Debug,
    debug_file_fault: Option<String>,
    /// Its debug information, which is read when first needed.
    table: OnceLock<Result<Option<Arc<dyn lines::Table>>, String>>,
    /// The other images of its profile, from number 1 on.
    others: Vec<Self>,
    label_folders: usize,
}

/// The language in which a kernel would use guprof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Through the crate.
    Rust,
    /// Through the C library, as C++ and assembly do too.
    C,
}

impl Executable {
    /// Reads a file. A stripped one takes its symbols and lines from the debug file that it names.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, None)
    }

    /// Like [`Self::open`], with the symbols of a debug file or listing in place of the file's own.
    pub fn open_with(path: &Path, symbols: Option<&Path>) -> Result<Self> {
        let executable = Self::load(path, symbols, Extent::Whole)?;
        executable.check_symbols(&symbols.unwrap_or(path).display().to_string())?;
        Ok(executable)
    }

    fn load(path: &Path, symbols: Option<&Path>, extent: Extent) -> Result<Self> {
        let mut executable = Self::read(path, extent)?;
        match symbols {
            Some(file) if file.extension().is_some_and(|extension| extension == "pdb") => executable.take_pdb(file)?,
            Some(file) => executable.take_symbols(Self::read(file, extent)?)?,
            None => executable.seek_debug_file(extent),
        }
        if extent == Extent::Code {
            executable.table = Ok(None).into();
        }
        executable.name_async_bodies();
        executable.settle_labels();
        Ok(executable)
    }

    fn check_symbols(&self, name: &str) -> Result<()> {
        ensure!(
            !self.is_stripped && !self.symbols.is_empty(),
            "{name} has no function symbols, so it was stripped; give the unstripped file or its debug file{}",
            self.debug_file_fault()
        );
        Ok(())
    }

    /// Reads the bytes of a file that messages call `name`. The result may have no symbols.
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let (contents, image) = if crate::files::is_executable(&bytes) {
            (binary::read(&bytes).with_context(|| format!("{name} is a damaged or truncated executable"))?, bytes)
        } else if let Some(contents) = listing::read(&bytes) {
            (contents, Vec::new())
        } else if crate::files::is_profile(&bytes) {
            bail!("{name} is a profile, not a kernel; the kernel comes first, then the profile");
        } else {
            bail!("{name} is not an ELF or PE/COFF file, nor a listing from nm; give the kernel that was profiled");
        };
        Ok(Self {
            name: name.into(),
            symbols: Symbols::new(contents.entries),
            statics: Statics::new(contents.statics),
            pointer_bytes: contents.pointer_bytes,
            is_djgpp: contents.is_djgpp,
            is_windows: contents.is_windows,
            anchor: contents.anchor,
            build_id: contents.build_id,
            is_stripped: contents.is_stripped,
            mappings: contents.mappings,
            image,
            path: name.into(),
            debug: debug::Debug::Own,
            debug_file_fault: None,
            table: OnceLock::new(),
            others: Vec::new(),
            label_folders: 0,
        })
    }

    /// The linker's build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    /// What it tells about the layout of its gmon.out.
    pub fn hints(&self) -> Hints {
        Hints { is_windows: self.is_windows, ..Hints::new(self.pointer_bytes) }
    }

    /// The language that advice to this kernel should be in.
    pub fn language(&self) -> Language {
        let has = |is_sought: fn(&str) -> bool| self.symbols.iter().any(|symbol| is_sought(&symbol.linkage_name));
        let is_rust = |name: &str| name.starts_with("_R") || (name.starts_with("_ZN") && name.contains("17h"));
        // The C library is written in Rust.
        if has(is_rust) && !has(|name| name == "guprof_init") { Language::Rust } else { Language::C }
    }

    /// For each symbol, the C or assembly file that was compiled to make it. Without DWARF, only local symbols have one.
    pub fn source_files(&self) -> Vec<Option<String>> {
        let lines = self.lines().ok();
        let file = |symbol: &Symbol| {
            let stated = lines.as_ref().and_then(|lines| lines.unit_name(symbol.address));
            // rustc names its units after crates and hashes.
            let is_file = |name: &String| !name.contains("/@/") && !name.contains("-cgu.");
            stated.or_else(|| symbol.file.as_deref().map(Into::into)).filter(is_file)
        };
        self.symbols.iter().map(file).collect()
    }

    fn read(path: &Path, extent: Extent) -> Result<Self> {
        Ok(Self { path: path.into(), ..Self::parse(&path.display().to_string(), reading::bytes(path, extent)?)? })
    }
}
