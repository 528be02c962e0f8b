//! Symbols from ELF, PE and DJGPP's COFF.

use super::statics::Static;
use super::table::{Contents, Entry, is_annotation};
use anyhow::Result;
use object::{Architecture, BinaryFormat, File, Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind};
use object::{SymbolFlags, SymbolKind};

/// Parses a file, or the COFF image that DJGPP puts behind a DOS program.
pub(super) fn parse(bytes: &[u8]) -> object::Result<File<'_>> {
    File::parse(bytes).or_else(|error| behind_dos_stub(bytes).and_then(|coff| File::parse(coff).ok()).ok_or(error))
}

fn behind_dos_stub(bytes: &[u8]) -> Option<&[u8]> {
    let &[b'M', b'Z', a, b, c, d, ..] = bytes else { return None };
    let [last_page_bytes, pages] = [[a, b], [c, d]].map(|field| usize::from(u16::from_le_bytes(field)));
    bytes.get((pages * 512).checked_sub((512 - last_page_bytes % 512) % 512)?..)
}

/// The name of the debug file that a stripped ELF file refers to.
pub(super) fn debug_link(bytes: &[u8]) -> Option<String> {
    let (name, _) = parse(bytes).ok()?.gnu_debuglink().ok()??;
    Some(String::from_utf8_lossy(name).into())
}

pub(super) fn read(bytes: &[u8]) -> Result<Contents> {
    let file = parse(bytes)?;
    let mut contents = Contents {
        pointer_bytes: if file.is_64() { 8 } else { 4 },
        is_djgpp: file.format() == BinaryFormat::Coff,
        is_windows: file.format() == BinaryFormat::Pe,
        build_id: file.build_id()?.map(<[u8]>::to_vec),
        ..Contents::default()
    };
    let is_elf = file.format() == BinaryFormat::Elf;
    // An odd address says that the function is in Thumb code.
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let mut source = None;
    for symbol in file.symbols() {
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
        // A debug file's text has no contents, so only its flags tell that it is code.
        let is_code = match section.flags() {
            SectionFlags::Elf { sh_flags } => sh_flags & u64::from(object::elf::SHF_EXECINSTR) != 0,
            _ => section.kind() == SectionKind::Text,
        };
        if !is_code && symbol.kind() == SymbolKind::Data {
            let name = String::from_utf8_lossy(name).into();
            contents.statics.push(Static { name, address: symbol.address(), size: symbol.size() });
        }
        let is_place = matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File);
        if !is_code || is_place || name.is_empty() || is_annotation(name) || (!is_elf && name.starts_with(b".")) {
            continue;
        }
        // DJGPP's symbols hold addresses, where other COFF files hold offsets into the section.
        let address = symbol.address().wrapping_sub(if contents.is_djgpp { section.address() } else { 0 }) & !thumb_bit;
        let is_untyped = matches!(symbol.flags(), SymbolFlags::Elf { .. }) && symbol.kind() != SymbolKind::Text;
        let limit = section.address().saturating_add(section.size());
        if address < limit {
            contents.entries.push(Entry {
                name: String::from_utf8_lossy(name).into(),
                address,
                size: symbol.size(),
                limit,
                is_local: symbol.is_local(),
                is_function: !is_untyped && symbol.kind() != SymbolKind::Label,
                file: source.clone().filter(|_| symbol.is_local()),
            });
        }
    }
    Ok(contents)
}
