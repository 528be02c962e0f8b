//! A kernel's code, as the observer needs it.

use super::{Executable, binary};
use anyhow::{Context, Result, bail, ensure};
use guprof::dump::{BuildId, InstructionSet};
use guprof_qemu::observer::{Code, Function, Image};
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Architecture, Endianness, File, Object, ObjectSection, ReadCache, SectionFlags};
use std::os::unix::fs::FileExt;
use std::path::Path;

impl Executable {
    /// Like [`Self::open`], but leaves the debug information on the disk. It is nine tenths of Linux's file.
    pub fn open_code(path: &Path) -> Result<Self> {
        let lean = without_debug_sections(path).and_then(|image| Self::parse(&path.display().to_string(), image).ok());
        match lean.filter(|executable| !executable.symbols.is_empty()) {
            Some(mut executable) => {
                executable.name_async_bodies();
                Ok(executable)
            }
            None => Self::open(path),
        }
    }

    /// What the observer is to look for, and the id by which [`Self::place`] will know this build again.
    pub fn observed(&self) -> Result<(Image, BuildId)> {
        let name = &self.name;
        let (mut code, file) = match binary::parse(&self.image) {
            Ok(File::Elf32(file)) => (code_of(&file), File::Elf32(file)),
            Ok(File::Elf64(file)) => (code_of(&file), File::Elf64(file)),
            _ => bail!("{name} is not an ELF file; give the ELF file that the kernel was linked as"),
        };
        let instruction_set = match file.architecture() {
            Architecture::X86_64 | Architecture::X86_64_X32 => InstructionSet::X86_64,
            Architecture::I386 => InstructionSet::I386,
            Architecture::Aarch64 => InstructionSet::AArch64,
            Architecture::Riscv64 => InstructionSet::RiscV64,
            Architecture::Riscv32 => InstructionSet::RiscV32,
            other => bail!(
                "{name} is code for {other:?}; the observer follows x86-64, i386, AArch64 and RISC-V, so build for one \
                 of those"
            ),
        };
        ensure!(
            file.kind() != object::ObjectKind::Relocatable,
            "{name} is an object file that has not been linked; give the linked kernel"
        );
        code.retain(|code| !code.bytes.is_empty());
        let largest = code.iter().max_by_key(|code| code.bytes.len()).with_context(|| {
            format!("{name} holds symbols and no code, as a debug file does; give the kernel that it belongs to")
        })?;
        let (start, len) = (largest.address, largest.bytes.len() as u32);
        let summed = || BuildId::Text { start, len, crc: crc32fast::hash(&largest.bytes) };
        let build = self.build_id().map_or_else(summed, BuildId::gnu);

        let starts: Vec<_> = self.symbols.functions().collect();
        let function = |(index, symbol): (usize, &&super::Symbol)| {
            // The labels within a function lie between it and the next.
            let next = starts.get(index + 1).map_or(u64::MAX, |next| next.address);
            let last = &self.symbols[self.symbols.first_after(next - 1) - 1];
            Function { start: symbol.address, end: last.reach, name: symbol.linkage_name.clone() }
        };
        let functions = starts.iter().enumerate().map(function).collect();
        Ok((Image { instruction_set, entry: file.entry(), code, functions, ..Image::default() }, build))
    }
}

fn code_of<Header: FileHeader<Endian = Endianness>>(file: &ElfFile<Header>) -> Vec<Code> {
    let endian = file.endian();
    let loaded_at = |address: u64| {
        let loads = file.elf_program_headers().iter().filter(|it| it.p_type(endian) == object::elf::PT_LOAD);
        let mut offsets = loads.map(|it| (it, address.wrapping_sub(it.p_vaddr(endian).into())));
        let found = offsets.find(|(it, offset)| *offset < it.p_memsz(endian).into());
        found.map_or(address, |(it, offset)| offset.wrapping_add(it.p_paddr(endian).into()))
    };
    let is_code =
        |flags| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags as u32 & object::elf::SHF_EXECINSTR != 0);
    let sections = file.sections().filter(|section| is_code(section.flags()));
    let code = sections.map(|it| (it.address(), it.data().unwrap_or_default().to_vec()));
    code.map(|(address, bytes)| Code { address, load_address: loaded_at(address), bytes }).collect()
}

/// A file's bytes, with zeros for its debug sections. Pages that are never written take no memory.
fn without_debug_sections(path: &Path) -> Option<Vec<u8>> {
    let length = path.metadata().ok().filter(|it| it.is_file() && it.len() <= crate::files::MAX_FILE_BYTES)?.len();
    let file = std::fs::File::open(path).ok()?;
    let cache = ReadCache::new(&file);
    let parsed = File::parse(&cache).ok()?;
    let is_debug = |name: &str| name.starts_with(".debug_") || name.starts_with(".rela.debug_");
    let debug = parsed.sections().filter(|section| section.name().is_ok_and(is_debug));
    let mut holes: Vec<(u64, u64)> = debug.filter_map(|section| section.file_range()).chain([(length, 0)]).collect();
    holes.sort_unstable();
    let (mut image, mut next) = (vec![0; length as usize], 0);
    for (start, size) in holes {
        file.read_exact_at(image.get_mut(next as usize..start as usize)?, next).ok()?;
        next = start.checked_add(size)?;
    }
    Some(image)
}
