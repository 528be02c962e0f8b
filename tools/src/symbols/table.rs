//! The code symbols in address order, so that any address finds its function.

use super::demangle::demangle_all;
use super::names::select;
use guprof::dump::Address;
use std::ops::Range;
use std::sync::Arc;

/// Code that lies this close after a function's stated end is the padding before the next one.
const PADDING: u64 = 64;

/// A symbol as a file lists it.
#[derive(Default)]
pub(super) struct Entry {
    pub name: String,
    pub address: u64,
    /// Zero if the file does not say.
    pub size: u64,
    /// Where its section ends.
    pub limit: u64,
    pub is_local: bool,
    /// Whether the file says that it is a function.
    pub is_function: bool,
    /// Whether the file says that it is a variable, though it lies among code.
    pub is_data: bool,
    pub file: Option<Arc<str>>,
}

impl Entry {
    pub fn function(name: String, code: Range<u64>) -> Self {
        let (address, limit) = (code.start, code.end);
        Self { name, address, size: limit.saturating_sub(address), limit, is_function: true, ..Self::default() }
    }
}

/// Whether an assembler for Arm or RISC-V left this symbol, to tell code from data or to hold a relocation.
pub(super) fn is_annotation(name: &[u8]) -> bool {
    matches!(name, [b'$', b'a' | b'd' | b't' | b'x'] | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..])
        || [&b"$xrv"[..], b".L"].iter().any(|prefix| name.starts_with(prefix))
}

/// What the bytes from one mapping symbol to the next are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mapping {
    Thumb,
    /// Any other instructions.
    Code,
    Data,
}

impl Mapping {
    pub fn of(name: &[u8]) -> Option<Self> {
        match name {
            _ if !is_annotation(name) => None,
            [b'$', b't', ..] => Some(Self::Thumb),
            [b'$', b'd', ..] => Some(Self::Data),
            [b'$', ..] => Some(Self::Code),
            _ => None,
        }
    }
}

/// What every kind of symbol file gives.
#[derive(Default)]
pub(super) struct Contents {
    pub entries: Vec<Entry>,
    pub statics: Vec<super::statics::Static>,
    pub mappings: Vec<(u64, Mapping)>,
    /// It has no symbols but those that it exports.
    pub is_stripped: bool,
    pub pointer_bytes: usize,
    pub is_djgpp: bool,
    pub is_windows: bool,
    pub anchor: Option<u64>,
    pub build_id: Option<Vec<u8>>,
}

/// Whether a symbol starts a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// It does.
    Function,
    /// It lies within the stated size of the function with this index.
    Label(usize),
    /// It is local and untyped, and follows the function with this index, whose size is not stated.
    /// Only a call to it shows that it is a function.
    Doubtful(usize),
}

/// The code at one address.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Its demangled name. It may hold any character: see [`super::printable`].
    pub name: String,
    /// Its name in the file.
    pub linkage_name: String,
    /// The other names of this address, as they are in the file.
    pub aliases: Vec<String>,
    /// Those names, demangled.
    other_names: Vec<String>,
    /// The source file that the symbol table files it under. Only a local symbol has one.
    pub file: Option<Arc<str>>,
    /// Its link-time address.
    pub address: u64,
    /// Its size as stated, or else the distance to the next symbol.
    pub size: u64,
    /// Where the next symbol, or code with no symbol, starts.
    pub reach: u64,
    /// Whether it is private to its object file.
    pub is_local: bool,
    /// Whether it is a variable that lies among code.
    pub is_data: bool,
    /// Whether it starts a function.
    pub kind: SymbolKind,
}

/// Symbols in address order, one for each address. It dereferences to a slice of them.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    symbols: Vec<Symbol>,
    /// The addresses again, packed so that a search stays in the cache.
    starts: Vec<u64>,
}

impl Symbols {
    pub(super) fn new(mut entries: Vec<Entry>) -> Self {
        // The best name for an address comes first: typed, then global, then with the fewest leading underscores.
        let rank = |entry: &Entry| {
            let underscores = entry.name.bytes().take_while(|&byte| byte == b'_').count();
            (entry.address, !entry.is_function, entry.size == 0, entry.is_local, underscores)
        };
        entries.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.name.cmp(&b.name)));
        entries.dedup_by(|a, b| a.address == b.address && a.name == b.name);

        let mut symbols: Vec<Symbol> = Vec::new();
        // The latest function: its index, and its end if that is stated.
        let mut owner: Option<(usize, Option<u64>)> = None;
        let mut section_end = 0;
        for names in entries.chunk_by(|a, b| a.address == b.address) {
            let entry = &names[0];
            let stated_end = (entry.size != 0).then(|| entry.address.saturating_add(entry.size));
            let mut end = stated_end;
            owner.take_if(|_| entry.address >= section_end);
            section_end = entry.limit;
            let kind = match owner {
                _ if entry.is_function || entry.size != 0 => SymbolKind::Function,
                Some((index, Some(owner_end))) if entry.address < owner_end => {
                    end = Some(owner_end);
                    SymbolKind::Label(index)
                }
                Some((index, None)) if entry.is_local => SymbolKind::Doubtful(index),
                _ => SymbolKind::Function,
            };
            if kind == SymbolKind::Function {
                owner = Some((symbols.len(), stated_end));
            }
            if let Some(previous) = symbols.last_mut() {
                previous.reach = previous.reach.min(entry.address);
            }
            let aliases = names[1..].iter().filter(|alias| alias.is_function == entry.is_function);
            symbols.push(Symbol {
                name: String::new(),
                other_names: Vec::new(),
                file: entry.file.clone(),
                linkage_name: entry.name.clone(),
                aliases: aliases.map(|alias| alias.name.clone()).collect(),
                address: entry.address,
                size: entry.size,
                reach: end.map_or(u64::MAX, |end| end.saturating_add(PADDING)).min(entry.limit).max(entry.address),
                is_local: entry.is_local,
                is_data: entry.is_data,
                kind,
            });
        }
        for symbol in symbols.iter_mut().filter(|symbol| symbol.size == 0) {
            symbol.size = symbol.reach - symbol.address;
        }
        let linkage_names = symbols.iter().flat_map(|symbol| [&symbol.linkage_name].into_iter().chain(&symbol.aliases));
        let mut names = demangle_all(linkage_names.map(String::as_str)).into_iter();
        for symbol in &mut symbols {
            symbol.name = names.next().unwrap_or_default();
            symbol.other_names = names.by_ref().take(symbol.aliases.len()).collect();
        }
        Self { starts: symbols.iter().map(|symbol| symbol.address).collect(), symbols }
    }

    pub(super) fn rename(&mut self, index: usize, name: String) {
        self.symbols[index].name = name;
    }

    /// Says that a doubtful symbol starts a function.
    pub(super) fn confirm(&mut self, index: usize) {
        self.symbols[index].kind = SymbolKind::Function;
    }

    /// Adds functions of one byte, each given by its address, name and file.
    pub fn append<'a>(&mut self, functions: impl Iterator<Item = (u64, String, Option<&'a str>)>) {
        let entry = |(address, name, file): (u64, _, Option<&str>)| Entry {
            is_local: true,
            file: file.map(Into::into),
            ..Entry::function(name, address..address + 1)
        };
        self.merge([Self::new(functions.map(entry).collect())]);
    }

    /// Gives it the addresses that it has as an image of a profile, or leaves it empty if those cannot be.
    pub(super) fn into_image(mut self, image: u32) -> Self {
        let fits = |it: &Symbol| Address::fits(it.address) && it.address >> 48 == it.reach >> 48;
        if !self.symbols.iter().all(fits) {
            return Self::default();
        }
        for (symbol, start) in self.symbols.iter_mut().zip(&mut self.starts) {
            let word = |offset| Address { image, offset }.word();
            (*start, symbol.address, symbol.reach) = (word(*start), word(*start), word(symbol.reach));
        }
        self
    }

    /// Adds tables whose addresses this one does not have.
    pub(super) fn merge(&mut self, tables: impl IntoIterator<Item = Self>) {
        // Each symbol goes with the address of the function that it names, since the indexes change.
        let mut all = Vec::new();
        for Self { symbols, starts } in [std::mem::take(self)].into_iter().chain(tables) {
            all.extend(symbols.into_iter().map(|symbol| match symbol.kind {
                SymbolKind::Label(owner) | SymbolKind::Doubtful(owner) => (starts[owner], symbol),
                SymbolKind::Function => (0, symbol),
            }));
        }
        all.sort_by_key(|(_, symbol)| symbol.address);
        self.starts = all.iter().map(|(_, symbol)| symbol.address).collect();
        for (index, (owner_address, mut symbol)) in all.into_iter().enumerate() {
            if let SymbolKind::Label(owner) | SymbolKind::Doubtful(owner) = &mut symbol.kind {
                *owner = self.first_after(owner_address) - 1;
            }
            symbol.reach = symbol.reach.min(self.starts.get(index + 1).copied().unwrap_or(u64::MAX));
            self.symbols.push(symbol);
        }
    }

    /// The index of the symbol, be it a function or a label, that covers a link-time address.
    pub fn index_at(&self, address: u64) -> Option<usize> {
        let index = self.first_after(address).checked_sub(1)?;
        (address < self.symbols[index].reach).then_some(index)
    }

    /// The index of the first symbol above an address, or the number of symbols.
    pub fn first_after(&self, address: u64) -> usize {
        self.starts.partition_point(|&start| start <= address)
    }

    /// The index of the function that contains a link-time address.
    pub fn function_index_at(&self, address: u64) -> Option<usize> {
        self.index_at(address).map(|index| match self.symbols[index].kind {
            SymbolKind::Label(function) => function,
            _ => index,
        })
    }

    /// The function that contains a link-time address.
    pub fn function_at(&self, address: u64) -> Option<&Symbol> {
        self.function_index_at(address).map(|index| &self.symbols[index])
    }

    /// Every symbol but the labels inside functions.
    pub fn functions(&self) -> impl Iterator<Item = &Symbol> + Clone {
        self.symbols.iter().filter(|symbol| !matches!(symbol.kind, SymbolKind::Label(_)))
    }

    /// The functions that [`select`] finds for this name, which may be the linker's.
    pub fn named(&self, name: &str) -> Vec<&Symbol> {
        select(self.functions(), |symbol| symbol.names().chain([&*symbol.linkage_name]), name)
    }
}

impl Symbol {
    /// Its name and its aliases, demangled.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.other_names).map(String::as_str)
    }
}

impl std::ops::Deref for Symbols {
    type Target = [Symbol];

    fn deref(&self) -> &[Symbol] {
        &self.symbols
    }
}
