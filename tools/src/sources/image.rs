//! What a kernel's ELF file says about whether it can be booted and profiled.

use anyhow::{Result, anyhow, bail, ensure};
use guprof::dump::ANCHOR_SYMBOL;
use guprof::sleds::{Row, Table};
use object::elf::{PT_LOAD, SHF_ALLOC};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol};
use std::path::{Path, PathBuf};

/// Follows the name of a kernel that QEMU cannot load.
pub const NO_WAY_TO_BOOT: &str = "has neither a PVH note nor a Multiboot header with load addresses, so QEMU cannot \
    load it itself; put it on an ISO or disk with its boot loader, and add --image FILE";

pub struct Image {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Image {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = (path.display(), crate::files::file(path)?);
        let remedy = "give the kernel that `cargo guprof build` printed";
        ensure!(bytes.starts_with(b"\x7fELF"), "{name} is not an ELF file; {remedy}, and a boot image with --image");
        let elf =
            object::File::parse(&*bytes).map_err(|error| anyhow!("{name} is damaged ({error}); build it again"))?;
        let other = match elf.architecture() {
            Architecture::X86_64 => None,
            Architecture::I386 => Some("a 32-bit kernel"),
            Architecture::Aarch64 => Some("a kernel for AArch64"),
            Architecture::Riscv32 | Architecture::Riscv64 => Some("a kernel for RISC-V"),
            _ => bail!("{name} is not a 64-bit ELF file for x86-64; {remedy}"),
        };
        if let Some(other) = other {
            bail!(
                "{name} is {other}, and the profiler that is built into a kernel is for x86-64 alone; profile it as \
                 it is, with `guprof observe {name} -- COMMAND`, where COMMAND starts QEMU"
            );
        }
        ensure!(matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic), "{name} is not linked; {remedy}");
        ensure!(ElfFile64::<LittleEndian>::parse(&*bytes).is_ok(), "{name} is not little-endian; {remedy}");
        Ok(Self { path: path.into(), bytes })
    }

    pub fn elf(&self) -> ElfFile64<'_, LittleEndian> {
        ElfFile64::parse(&*self.bytes).expect("it was parsed when it was read")
    }

    /// Whether `qemu -kernel` takes this file.
    pub fn qemu_can_load(&self) -> bool {
        self.has_pvh_note() || flat_multiboot_header(&self.bytes).is_some()
    }

    /// Fails if a Multiboot header's end address leaves part of the kernel unloaded, as it does where a linker script
    /// does not know of a section.
    pub fn require_whole_load(&self) -> Result<()> {
        const LOAD_END: usize = 5;
        let end = flat_multiboot_header(&self.bytes).and_then(|header| header.get(LOAD_END));
        let Some(end) = end.map(|&word| u64::from(u32::from_le_bytes(word))).filter(|&end| end != 0) else {
            return Ok(());
        };
        let elf = self.elf();
        let loads = elf.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == PT_LOAD);
        let stored = loads.map(|load| (load.p_paddr(LittleEndian), load.p_filesz(LittleEndian)));
        let last = stored.filter(|&(_, bytes)| bytes > 0).map(|(start, bytes)| start.saturating_add(bytes)).max();
        // A kernel with no load addresses of its own cannot be compared.
        match last.filter(|&last| last > end && last >> 32 == 0) {
            Some(last) => bail!(
                "its Multiboot header loads it up to {end:#x}, but it has data up to {last:#x}; in the linker script, \
                 put the sled tables and `*(.data .data.*)` before that end"
            ),
            None => Ok(()),
        }
    }

    fn has_pvh_note(&self) -> bool {
        const PHYS32_ENTRY: u32 = 18;
        let elf = self.elf();
        let segments = elf.elf_program_headers().iter();
        let mut notes = segments.filter_map(|segment| segment.notes(LittleEndian, &*self.bytes).ok()?).flatten();
        notes.any(|note| note.is_ok_and(|note| note.name() == b"Xen" && note.n_type(LittleEndian) == PHYS32_ENTRY))
    }

    /// The rows of all the sled tables.
    pub fn sleds(&self) -> Result<Vec<Row>> {
        let (elf, mut rows) = (self.elf(), Vec::new());
        for table in Table::ALL {
            let Some(section) = elf.section_by_name(table.section()) else { continue };
            let (data, flags) = (section.data()?, section.elf_section_header().sh_flags.get(LittleEndian));
            ensure!(
                flags & u64::from(SHF_ALLOC) != 0 && data.len() as u64 == section.size(),
                "the table {} is not loaded with the kernel; in the linker script, put it beside the read-only data",
                table.section()
            );
            rows.extend(table.rows(section.address(), data));
        }
        Ok(rows)
    }

    pub fn require_sleds(&self) -> Result<()> {
        ensure!(
            self.sleds()?.iter().any(|row| row.compiled),
            "{} has no sleds; build it with `cargo guprof build`, or in C with GUPROF_CFLAGS (under -flto, on the \
             link too), and if you did, make its linker script keep their tables, each as a section of that very name: \
             `xray_instr_map : {{ *(xray_instr_map) }}`, and likewise guprof_sleds, and for gcc __mcount_loc and \
             __return_loc",
            self.path.display()
        );
        Ok(())
    }

    /// A stripped file passes, since nothing can be told from it.
    pub fn require_profiler(&self) -> Result<()> {
        let elf = self.elf();
        ensure!(
            elf.symbols().next().is_none() || elf.symbols().any(|symbol| symbol.name() == Ok(ANCHOR_SYMBOL)),
            "{} has no profiler; add guprof-x86 without its feature `off`, and call its `init`",
            self.path.display()
        );
        Ok(())
    }
}

/// QEMU reads a 64-bit Multiboot kernel only as a flat file, by the addresses in its header.
fn flat_multiboot_header(file: &[u8]) -> Option<&[[u8; 4]]> {
    const MAGIC: u32 = 0x1bad_b002;
    const HAS_ADDRESSES: u32 = 1 << 16;
    const SEARCHED_WORDS: usize = 8192 / 4;
    let words = file.as_chunks().0;
    let start = words[..words.len().min(SEARCHED_WORDS)].array_windows().position(|header| {
        let [magic, flags, sum] = header.map(u32::from_le_bytes);
        magic == MAGIC && flags & HAS_ADDRESSES != 0 && magic.wrapping_add(flags).wrapping_add(sum) == 0
    })?;
    Some(&words[start..])
}

#[cfg(test)]
mod tests {
    use super::flat_multiboot_header;

    fn file(offset: usize, flags: u32, error: u32) -> Vec<u8> {
        let sum = 0x1bad_b002_u32.wrapping_add(flags).wrapping_neg() ^ error;
        [vec![0; offset], [0x1bad_b002, flags, sum].map(u32::to_le_bytes).concat()].concat()
    }

    #[test]
    fn a_multiboot_header_counts_if_early_aligned_sound_and_with_addresses() {
        assert!(flat_multiboot_header(&file(4096, 0x1_0003, 0)).is_some());
        for wrong in [file(4096, 3, 0), file(4096, 0x1_0003, 1), file(4098, 0x1_0003, 0), file(8192, 0x1_0003, 0)] {
            assert!(flat_multiboot_header(&wrong).is_none());
        }
    }
}
