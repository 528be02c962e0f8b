//! Names for the code that has no symbol, which the observer sees run like any other.

use super::binary::{self, Binary};
use super::table::Entry;
use super::{Executable, Symbols, instructions};
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use guprof::dump::InstructionSet;
use guprof_qemu::observer::LAZY_THUNK;
use iced_x86::{Decoder, Mnemonic, OpKind, Register};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use std::collections::BTreeMap;

impl Executable {
    /// Adds the entries of its procedure linkage tables and, if it is stripped, the functions that can be unwound.
    pub(super) fn name_the_unnamed(&mut self) {
        let Ok(binary) = binary::parse(&self.image) else { return };
        let mut entries = linkage_entries(&binary, &self.symbols);
        if self.is_stripped {
            entries.extend(unwound(&binary, self.file_name()));
        }
        entries.sort_by_key(|entry| entry.address);
        let mut end = 0;
        entries.retain(|entry| {
            let before = self.symbols.index_at(entry.address).map(|index| &self.symbols[index]);
            let is_new = entry.address >= end && before.is_none_or(|it| entry.address - it.address >= it.size);
            end = if is_new { entry.limit } else { end };
            is_new && entry.size > 0
        });
        self.symbols.merge([Symbols::new(entries)]);
    }

    /// Names the stretches between symbols in which these addresses lie, after their sections.
    pub(super) fn name_gaps(&mut self, addresses: &[u64]) {
        let (Ok(binary), symbols) = (binary::parse(&self.image), &self.symbols) else { return };
        let mut sections: Vec<_> = binary.code().filter(|code| code.0.size() > 0).collect();
        sections.sort_by_key(|code| code.1);
        let mut gaps = BTreeMap::new();
        for &address in addresses.iter().filter(|&&address| symbols.index_at(address).is_none()) {
            let Some((section, base, _)) = sections[..sections.partition_point(|code| code.1 <= address)].last() else {
                continue;
            };
            let (next, limit) = (symbols.first_after(address), base.saturating_add(section.size()));
            let start = symbols[..next].last().map_or(0, |before| before.reach).max(*base);
            let end = symbols.get(next).map_or(limit, |after| after.address.min(limit));
            if address < end {
                gaps.entry(start).or_insert_with(|| {
                    let offset = if start == *base { String::new() } else { format!("+{:#x}", start - base) };
                    Entry::function(format!("<{}{offset}>", section.name().unwrap_or_default()), start..end)
                });
            }
        }
        self.symbols.merge([Symbols::new(gaps.into_values().collect())]);
    }
}

/// Each PLT entry as `NAME@plt`.
fn linkage_entries(binary: &Binary, symbols: &Symbols) -> Vec<Entry> {
    let file = &binary.file;
    let is_table = |name: &str| matches!(name, ".plt" | ".plt.sec" | ".plt.got" | ".iplt");
    let tables: Vec<_> = binary.code().filter(|code| code.0.name().is_ok_and(is_table)).collect();
    if tables.is_empty() || binary.is_module() {
        return Vec::new();
    }
    // The function that a loader puts in each slot of the global offset table.
    let (imports, mut slots) = (file.dynamic_symbol_table(), BTreeMap::new());
    for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let name = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                imports.as_ref().and_then(|it| it.symbol_by_index(index).ok()?.name().ok())
            }
            _ => symbols.function_at(relocation.addend() as u64).map(|resolver| &*resolver.linkage_name),
        };
        slots.insert(slot, name.unwrap_or("<unnamed>"));
    }
    let got = file.section_by_name(".got.plt").or_else(|| file.section_by_name(".got")).map_or(0, |it| it.address());
    let mut entries = Vec::new();
    for (_, address, bytes) in tables {
        let mut starts = match instructions::set_of(binary) {
            Some(InstructionSet::X86_64) => x86_entries(64, address, bytes, got),
            Some(InstructionSet::I386) => x86_entries(32, address, bytes, got),
            Some(set) => fixed_entries(set, address, bytes),
            None => Vec::new(),
        };
        // A table starts with the code that asks the loader for an address.
        if starts.first().is_none_or(|first| first.0 != address) {
            starts.insert(0, (address, 0));
        }
        let ends = starts.iter().skip(1).map(|next| next.0).chain([address.saturating_add(bytes.len() as u64)]);
        for (&(start, slot), end) in starts.iter().zip(ends) {
            let name = slots.get(&slot).map_or(LAZY_THUNK.into(), |name| format!("{name}@plt"));
            entries.push(Entry::function(name, start..end));
        }
    }
    entries
}

/// The address and the slot of each entry. Position-independent i386 code finds its slot from `got`.
fn x86_entries(bits: u32, address: u64, bytes: &[u8], got: u64) -> Vec<(u64, u64)> {
    let jumps = Decoder::with_ip(bits, bytes, address, 0).into_iter();
    let jumps = jumps.filter(|it| it.mnemonic() == Mnemonic::Jmp && it.op0_kind() == OpKind::Memory);
    let slot = |jump: iced_x86::Instruction| match jump.memory_base() {
        Register::EBX => (got as u32).wrapping_add(jump.memory_displacement32()).into(),
        _ => jump.memory_displacement64(),
    };
    jumps.map(|jump| (jump.ip() & !7, slot(jump))).collect()
}

/// The same where an entry makes its slot's address in two or three instructions of four bytes.
fn fixed_entries(set: InstructionSet, address: u64, bytes: &[u8]) -> Vec<(u64, u64)> {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let entry = |(index, three): (usize, &[u32])| {
        let (pc, &[first, second, third]) = (address.wrapping_add(4 * index as u64), three) else { return None };
        let rotated = |word: u32| (word & 0xff).rotate_right(2 * (word >> 8 & 15));
        let slot = match set {
            // adrp x16; ldr x17
            InstructionSet::AArch64 if first & 0x9f00_001f == 0x9000_0010 => {
                let pages = ((first >> 5 << 2 | first >> 29 & 3) << 11) as i32 >> 11;
                (pc & !0xfff).wrapping_add_signed(i64::from(pages) << 12).wrapping_add((second >> 7 & 0x7ff8).into())
            }
            // add ip, pc; add ip, ip; ldr pc
            InstructionSet::Arm if first >> 12 == 0xe_28fc => [8, rotated(first), rotated(second), third & 0xfff]
                .into_iter()
                .fold(pc as u32, u32::wrapping_add)
                .into(),
            // auipc t3; ld t3
            InstructionSet::RiscV64 | InstructionSet::RiscV32 if first & 0xfff == 0xe17 => {
                pc.wrapping_add_signed(i64::from((first & !0xfff) as i32) + i64::from(second as i32 >> 20))
            }
            _ => return None,
        };
        Some((if index > 0 && words[index - 1] == BTI_C { pc.wrapping_sub(4) } else { pc }, slot))
    };
    words.windows(3).enumerate().filter_map(entry).collect()
}

/// The functions of the unwinder's table, each named after its file and its address.
fn unwound(binary: &Binary, file: &str) -> Vec<Entry> {
    let Some(section) = binary.file.section_by_name(".eh_frame").filter(|_| !binary.is_module()) else {
        return Vec::new();
    };
    let mut table = EhFrame::new(section.data().unwrap_or_default(), LittleEndian);
    table.set_address_size(if binary.file.is_64() { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut rows = table.entries(&bases);
    let function = |row: CieOrFde<_, _>| {
        let CieOrFde::Fde(row) = row else { return None };
        let row = row.parse(EhFrame::cie_from_offset).ok()?;
        let start = row.initial_address();
        Some(Entry::function(format!("{file}+{start:#x}"), start..start.checked_add(row.len())?))
    };
    std::iter::from_fn(|| rows.next().ok()?).filter_map(function).collect()
}
