//! Where the code that runs may differ from its file: relocations, sleds, and a kernel's own patching.

use super::binary::Binary;
use guprof::sleds::Table;
use guprof_qemu::observer::Code;
use object::read::elf::{ElfFile, FileHeader, Rel, Rela, SectionHeader};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{Architecture, Endianness, File, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags};
use object::{RelocationKind, RelocationTarget, elf, pe};
use std::ops::Range;

/// Linux's tables, as sections. A module always has the last.
const TABLES: [&str; 11] = [
    ".altinstructions",
    ".alternative",
    ".alt.smp.init",
    ".parainstructions",
    ".retpoline_sites",
    ".return_sites",
    ".smp_locks",
    ".static_call_sites",
    "__jump_table",
    "__patchable_function_entries",
    ".gnu.linkonce.this_module",
];

/// The symbols at the start of those that were linked into other sections.
const TABLE_STARTS: [&str; 7] = [
    "__alt_instructions",
    "__alt_start",
    "__pv_table_begin",
    "__smpalt_begin",
    "__start___jump_table",
    "__start_mcount_loc",
    "__start_static_call_sites",
];

pub(super) fn patches_itself(binary: &Binary) -> bool {
    binary.file.sections().any(|section| section.name().is_ok_and(|name| TABLES.contains(&name)))
        || binary.file.symbols().any(|symbol| symbol.name().is_ok_and(|name| TABLE_STARTS.contains(&name)))
}

/// The bytes of `code`, which is in order, that a loader or the recorder changes. They are in order and apart.
pub(super) fn relocated(binary: &Binary, code: &[Code]) -> Vec<Range<u64>> {
    let file = &binary.file;
    // Each by its address and its length.
    let mut places = match file {
        File::Elf32(file) => dynamic(file),
        File::Elf64(file) => dynamic(file),
        File::Pe32(file) => base_relocations(file),
        File::Pe64(file) => base_relocations(file),
        _ => Vec::new(),
    };
    for (section, address, _) in binary.code() {
        let base = if binary.is_module() { address } else { 0 };
        let changing =
            section.relocations().filter(|(_, relocation)| binary.is_module() || !is_settled(file, relocation));
        places.extend(changing.map(|(offset, relocation)| (base.wrapping_add(offset), width(file, &relocation))));
    }
    for table in Table::ALL {
        if let Some(section) = file.section_by_name(table.section()).filter(|_| !binary.is_module()) {
            let rows = table.rows(section.address(), section.data().unwrap_or_default());
            places.extend(rows.map(|row| (row.at, row.shape.bytes())));
        }
    }
    places.sort_unstable();
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (start, len) in places {
        let Some(code) = code[..code.partition_point(|code| code.address <= start)].last() else { continue };
        let end = start.saturating_add(len).min(code.address.saturating_add(code.bytes.len() as u64));
        match ranges.last_mut() {
            _ if end <= start => {}
            Some(last) if start < last.end => last.end = last.end.max(end),
            _ => ranges.push(start..end),
        }
    }
    ranges
}

/// Whether a relocation that the linker kept is a distance within the file, which stays as it is when all of that moves.
fn is_settled(file: &File, relocation: &Relocation) -> bool {
    let RelocationTarget::Symbol(index) = relocation.target() else { return false };
    // Linux links its variables for each CPU at zero, and they do not move with it.
    let moves = |section: object::Section| section.address() != 0;
    let section = || file.section_by_index(file.symbol_by_index(index).ok()?.section_index()?).ok();
    matches!(relocation.kind(), RelocationKind::Relative | RelocationKind::PltRelative) && section().is_some_and(moves)
}

/// How many bytes a static relocation changes.
fn width(file: &File, relocation: &Relocation) -> u64 {
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return 4 };
    let is_riscv = matches!(file.architecture(), Architecture::Riscv32 | Architecture::Riscv64);
    let is_x86 = matches!(file.architecture(), Architecture::I386 | Architecture::X86_64 | Architecture::X86_64_X32);
    match (r_type, u64::from(relocation.size()) / 8) {
        (0, _) => 0,
        (elf::R_RISCV_RELAX | elf::R_RISCV_ALIGN, _) if is_riscv => 0,
        (elf::R_RISCV_RVC_BRANCH | elf::R_RISCV_RVC_JUMP, _) if is_riscv => 2,
        (elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT, _) if is_riscv => 8,
        (_, bytes @ 1..) if is_x86 => bytes,
        (_, bytes) => bytes.max(4),
    }
}

/// The words that the tables which are loaded with an ELF file name.
fn dynamic<Header: FileHeader<Endian = Endianness>>(file: &ElfFile<Header>) -> Vec<(u64, u64)> {
    let (endian, data) = (file.endian(), file.data());
    let mut addresses: Vec<u64> = Vec::new();
    let is_loaded = |it: &&Header::SectionHeader| it.sh_flags(endian).into() & u64::from(elf::SHF_ALLOC) != 0;
    for section in file.elf_section_table().iter().filter(is_loaded) {
        if let Ok(Some((rows, _))) = section.rel(endian, data) {
            addresses.extend(rows.iter().filter(|row| row.r_type(endian) != 0).map(|row| row.r_offset(endian).into()));
        } else if let Ok(Some((rows, _))) = section.rela(endian, data) {
            let used = rows.iter().filter(|row| row.r_type(endian, false) != 0);
            addresses.extend(used.map(|row| row.r_offset(endian).into()));
        } else if let Ok(Some(rows)) = section.relr(endian, data) {
            addresses.extend(rows.map(Into::<u64>::into));
        }
    }
    addresses.into_iter().map(|address| (address, if file.is_64() { 8 } else { 4 })).collect()
}

fn base_relocations<Header: ImageNtHeaders>(file: &PeFile<Header>) -> Vec<(u64, u64)> {
    let blocks = file.data_directories().relocation_blocks(file.data(), &file.section_table()).ok().flatten();
    let Some(mut blocks) = blocks else { return Vec::new() };
    let rows = std::iter::from_fn(|| blocks.next().ok()?).flatten();
    let width = |kind| match kind {
        pe::IMAGE_REL_BASED_DIR64 | pe::IMAGE_REL_BASED_THUMB_MOV32 => 8,
        _ => 4,
    };
    rows.map(|row| (file.relative_address_base().wrapping_add(row.virtual_address.into()), width(row.typ))).collect()
}
