//! A file's code, as the observer needs it.

use super::binary::{self, Binary};
use super::table::Mapping;
use super::{Executable, Extent, SymbolKind, instructions, patches};
use anyhow::{Context, Result, bail, ensure};
use guprof::dump::{BuildId, InstructionSet};
use guprof_qemu::observer::{Code, Function, Image};
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, File, Object};
use std::path::Path;

impl Executable {
    /// Reads any image for [`Self::observed`], be it stripped or not linked; see [`Self::check_main`].
    ///
    /// It leaves the debug information on the disk, so the result has no lines.
    pub fn open_code(path: &Path) -> Result<Self> {
        let mut executable = Self::load(path, None, Extent::Code)?;
        executable.name_the_unnamed();
        Ok(executable)
    }

    /// Refuses what can be an image, but not a profile's main file.
    pub fn check_main(&self) -> Result<()> {
        let (name, is_module) = (&self.name, binary::parse(&self.image).is_ok_and(|binary| binary.is_module()));
        ensure!(!is_module, "{name} is an object file that has not been linked; give the linked kernel");
        self.check_symbols(name)
    }

    /// What the observer is to look for, and the id by which [`Self::place`] will know this build again.
    pub fn observed(&self) -> Result<(Image, BuildId)> {
        let name = &self.name;
        let Some(binary) = binary::parse(&self.image).ok().filter(|_| !self.is_djgpp) else {
            bail!("{name} is not an ELF or PE file; give the file that the kernel was linked as");
        };
        let instruction_set = instructions::set_of(&binary).with_context(|| {
            let other = binary.file.architecture();
            let order = if binary.file.is_little_endian() { "" } else { "big-endian " };
            format!(
                "{name} is code for {order}{other:?}; the observer follows x86-64, i386, AArch64, Arm and RISC-V, so \
                 build for one of those"
            )
        })?;
        let sections = binary.code().filter(|(.., bytes)| !bytes.is_empty());
        let mut code: Vec<_> = sections
            .map(|(_, address, bytes)| Code { address, load_address: loaded_at(&binary, address), bytes: bytes.into() })
            .collect();
        code.sort_by_key(|code| code.address);
        let build = self.own_build().filter(|_| !code.is_empty());
        let build = build.with_context(|| {
            format!("{name} holds symbols and no code, as a debug file does; give the file that it belongs to")
        })?;

        let mut functions: Vec<Function> = Vec::new();
        for symbol in self.symbols.iter() {
            match functions.last_mut().filter(|_| symbol.kind != SymbolKind::Function) {
                Some(function) => function.end = symbol.reach,
                None => functions.push(Function {
                    start: symbol.address,
                    end: symbol.reach,
                    name: symbol.linkage_name.clone(),
                }),
            }
        }
        let is_arm = instruction_set == InstructionSet::Arm;
        let states = self.mappings.iter().filter(|&&(_, mapping)| is_arm && mapping != Mapping::Data);
        let mut thumb: Vec<_> = states.map(|&(address, mapping)| (address, mapping == Mapping::Thumb)).collect();
        thumb.dedup_by_key(|state| state.1);
        let image = Image {
            instruction_set,
            entry: binary.file.entry() & !u64::from(is_arm),
            relocated: patches::relocated(&binary, &code),
            patches_itself: patches::patches_itself(&binary),
            is_module: binary.is_module(),
            code,
            functions,
            thumb,
        };
        Ok((image, build))
    }
}

/// Where a loader puts what is linked at an address.
fn loaded_at(binary: &Binary, address: u64) -> u64 {
    fn physical<Header: FileHeader<Endian = Endianness>>(file: &ElfFile<Header>, address: u64) -> Option<u64> {
        let endian = file.endian();
        let loads = file.elf_program_headers().iter().filter(|it| it.p_type(endian) == object::elf::PT_LOAD);
        let mut offsets = loads.map(|it| (it, address.wrapping_sub(it.p_vaddr(endian).into())));
        let (segment, offset) = offsets.find(|(it, offset)| *offset < it.p_memsz(endian).into())?;
        Some(offset.wrapping_add(segment.p_paddr(endian).into()))
    }
    match &binary.file {
        File::Elf32(file) => physical(file, address),
        File::Elf64(file) => physical(file, address),
        _ => None,
    }
    .unwrap_or(address)
}
