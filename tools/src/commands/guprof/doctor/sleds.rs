//! The sleds that a kernel's tables list, and whether the code at each is what the profiler expects to patch.

use crate::sources::image::{GCC_TABLES, Image, XRAY_TABLE};
use anyhow::{Result, ensure};
use object::{Object, ObjectSection, ObjectSegment, SectionFlags};

/// An entry of LLVM's table: the sled's offset from the entry, the function's, the kind, a flag, the version.
const XRAY_ENTRY_BYTES: usize = 32;
const XRAY_KIND: usize = 16;
const JUMP_OVER_NOP: &[u8] = &[0xeb, 9];
const RETURN: &[u8] = &[0xc3];
const GCC_NOP: &[u8] = &[0x0f, 0x1f, 0x44, 0, 0];

pub struct Sled {
    pub address: u64,
    pub is_entry: bool,
    pub is_sound: bool,
}

pub fn list(image: &Image) -> Result<Vec<Sled>> {
    let elf = image.elf();
    let sled = |address, is_entry, expected: &[u8]| {
        let code = elf.segments().find_map(|segment| segment.data_range(address, expected.len() as u64).ok()?);
        Sled { address, is_entry, is_sound: code == Some(expected) }
    };
    let table = |name| -> Result<(u64, &[u8])> {
        let Some(section) = elf.section_by_name(name) else { return Ok((0, &[])) };
        let loaded = matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(object::elf::SHF_ALLOC) != 0);
        let data = section.data()?;
        ensure!(
            loaded && data.len() as u64 == section.size(),
            "the table {name} is not loaded with the kernel; in the linker script, put it beside the read-only data"
        );
        Ok((section.address(), data))
    };

    let mut sleds = Vec::new();
    let (start, entries) = table(XRAY_TABLE)?;
    for (index, entry) in entries.as_chunks::<XRAY_ENTRY_BYTES>().0.iter().enumerate() {
        let offset = u64::from_le_bytes(*entry.first_chunk().expect("an entry is longer"));
        let address = start.wrapping_add((index * XRAY_ENTRY_BYTES) as u64).wrapping_add(offset);
        match entry[XRAY_KIND] {
            kind @ (0 | 2) => sleds.push(sled(address, kind == 0, JUMP_OVER_NOP)),
            1 => sleds.push(sled(address, false, RETURN)),
            _ => {}
        }
    }
    for name in GCC_TABLES {
        let addresses = table(name)?.1.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        sleds.extend(addresses.map(|address| sled(address, name == GCC_TABLES[0], GCC_NOP)));
    }
    Ok(sleds)
}
