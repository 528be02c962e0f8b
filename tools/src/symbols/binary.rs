//! Sections and symbols from ELF, PE and DJGPP's COFF.

use super::statics::Static;
use super::table::{Contents, Entry, Mapping, is_annotation};
use anyhow::Result;
use object::{Architecture, BinaryFormat, File, Object, ObjectKind, ObjectSection, ObjectSymbol, Section};
use object::{SectionFlags, SectionKind, Symbol, SymbolFlags, SymbolKind, elf};

/// Where the first section of an object that has not been linked is taken to be, and how far apart its sections are.
const FIRST_SECTION: u64 = 0x1_0000;
const SECTION_GAP: u64 = 0x100;

/// A parsed file. The sections of an object that has not been linked, such as a module, get made-up addresses.
pub(super) struct Binary<'a> {
    pub file: File<'a>,
    /// Those addresses, by section index. It is empty for a linked file.
    layout: Vec<u64>,
}

/// Parses a file, or the COFF image that DJGPP puts behind a DOS program.
pub(super) fn parse(bytes: &[u8]) -> object::Result<Binary<'_>> {
    let djgpp = |error| behind_dos_stub(bytes).and_then(|coff| File::parse(coff).ok()).ok_or(error);
    let file = File::parse(bytes).or_else(djgpp)?;
    let mut layout = Vec::new();
    if file.format() == BinaryFormat::Elf && file.kind() == ObjectKind::Relocatable {
        layout = vec![0; file.sections().count() + 1];
        // Code comes first, so that it lies alike in a stripped file and in its debug file.
        let mut loaded: Vec<_> = file.sections().filter(|section| has_flag(section, elf::SHF_ALLOC)).collect();
        loaded.sort_by_key(|section| !is_code(section));
        loaded.iter().fold(FIRST_SECTION, |next, section| {
            let address = next.next_multiple_of(section.align().clamp(SECTION_GAP, FIRST_SECTION));
            layout[section.index().0] = address;
            address + section.size().min(crate::files::MAX_FILE_BYTES) + SECTION_GAP
        });
    }
    Ok(Binary { file, layout })
}

impl<'a> Binary<'a> {
    /// Whether it has not been linked.
    pub fn is_module(&self) -> bool {
        !self.layout.is_empty()
    }

    pub fn section_address(&self, section: &Section) -> u64 {
        self.layout.get(section.index().0).copied().unwrap_or_else(|| section.address())
    }

    pub fn symbol_address(&self, symbol: &Symbol) -> u64 {
        let section = symbol.section_index().and_then(|index| self.layout.get(index.0));
        symbol.address().wrapping_add(section.copied().unwrap_or(0))
    }

    /// The executable sections, each with its address and its bytes, of which a debug file has none.
    pub fn code(&self) -> impl Iterator<Item = (Section<'a, '_>, u64, &'a [u8])> {
        self.file.sections().filter(is_code).map(|section| {
            let (address, bytes) = (self.section_address(&section), section.data().unwrap_or_default());
            (section, address, bytes)
        })
    }
}

fn has_flag(section: &Section, flag: u32) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0)
}

/// A debug file's text has no contents, so only its flags tell that it is code.
fn is_code(section: &Section) -> bool {
    match section.flags() {
        SectionFlags::Elf { .. } => has_flag(section, elf::SHF_EXECINSTR),
        _ => section.kind() == SectionKind::Text,
    }
}

fn behind_dos_stub(bytes: &[u8]) -> Option<&[u8]> {
    let &[b'M', b'Z', a, b, c, d, ..] = bytes else { return None };
    let [last_page_bytes, pages] = [[a, b], [c, d]].map(|field| usize::from(u16::from_le_bytes(field)));
    bytes.get((pages * 512).checked_sub((512 - last_page_bytes % 512) % 512)?..)
}

pub(super) fn read(bytes: &[u8]) -> Result<Contents> {
    let binary = parse(bytes)?;
    let file = &binary.file;
    let mut contents = Contents {
        pointer_bytes: if file.is_64() { 8 } else { 4 },
        is_djgpp: file.format() == BinaryFormat::Coff,
        is_windows: file.format() == BinaryFormat::Pe,
        build_id: file.build_id()?.map(<[u8]>::to_vec),
        is_stripped: file.symbols().next().is_none(),
        ..Contents::default()
    };
    let is_elf = file.format() == BinaryFormat::Elf;
    // An odd address says that the function is in Thumb code.
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let (mut source, mut entered_as) = (None, Vec::new());
    for symbol in if contents.is_stripped { file.dynamic_symbols() } else { file.symbols() } {
        let mut name = symbol.name_bytes()?;
        if symbol.kind() == SymbolKind::File {
            source = Some(String::from_utf8_lossy(name).into()).filter(|_| !name.is_empty());
        }
        if !is_elf && !file.is_64() {
            name = name.strip_prefix(b"_").unwrap_or(name);
        }
        if name == guprof::dump::ANCHOR_SYMBOL.as_bytes() {
            contents.anchor = Some(symbol.address());
        }
        let Some(section) = symbol.section_index().and_then(|index| file.section_by_index(index).ok()) else {
            continue;
        };
        // DJGPP's symbols hold addresses, where other COFF files hold offsets into the section.
        let value = binary.symbol_address(&symbol).wrapping_sub(if contents.is_djgpp { section.address() } else { 0 });
        if !is_code(&section) {
            let variable =
                || Static { name: String::from_utf8_lossy(name).into(), address: value, size: symbol.size() };
            contents.statics.extend((symbol.kind() == SymbolKind::Data).then(variable));
            continue;
        }
        contents.mappings.extend(Mapping::of(name).map(|mapping| (value, mapping)));
        let is_place = matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File);
        if is_place || name.is_empty() || is_annotation(name) || (!is_elf && name.starts_with(b".")) {
            continue;
        }
        let address = value & !thumb_bit;
        let is_untyped = matches!(symbol.flags(), SymbolFlags::Elf { .. }) && symbol.kind() != SymbolKind::Text;
        if thumb_bit != 0 && !is_untyped {
            entered_as.push((address, if address == value { Mapping::Code } else { Mapping::Thumb }));
        }
        let limit = binary.section_address(&section).saturating_add(section.size());
        if address < limit {
            contents.entries.push(Entry {
                name: String::from_utf8_lossy(name).into(),
                address,
                size: symbol.size(),
                limit,
                is_local: symbol.is_local(),
                is_function: !is_untyped && symbol.kind() != SymbolKind::Label,
                is_data: is_elf && symbol.kind() == SymbolKind::Data,
                file: source.clone().filter(|_| symbol.is_local()),
            });
        }
    }
    if contents.mappings.is_empty() {
        contents.mappings = entered_as;
    }
    contents.mappings.sort_unstable();
    contents.mappings.dedup_by_key(|mapping| mapping.0);
    Ok(contents)
}
