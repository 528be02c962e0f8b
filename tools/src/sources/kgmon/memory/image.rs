//! A machine's physical memory and its CPUs' control registers, from the ELF file of QEMU's `dump-guest-memory`.

use super::paging::Space;
use anyhow::{Context, Result, ensure};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, elf};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A core with paging information has a segment for each run of mapped pages.
const MAX_SEGMENTS: usize = 1 << 20;
const MAX_NOTE_BYTES: u64 = 16 << 20;
/// Where QEMU's note for a CPU has CR0 to CR4: after its version and size, 18 registers and 10 segments.
const CONTROL_REGISTERS: usize = 8 + 18 * 8 + 10 * 24;

/// A range of addresses, and where its first byte is in some other space.
#[derive(Clone, Debug)]
pub(super) struct Mapping {
    pub from: Range<u64>,
    pub to: u64,
}

/// Mappings in order of address, none overlapping.
#[derive(Clone, Debug, Default)]
pub(super) struct Map(Vec<Mapping>);

impl Map {
    /// Takes each mapping as its first address, its length and where it leads.
    pub fn new(mappings: impl Iterator<Item = (u64, u64, u64)>) -> Self {
        let mut sorted: Vec<_> = mappings.collect();
        sorted.sort_unstable();
        let mut map = Vec::<Mapping>::new();
        for (start, len, to) in sorted {
            let from = map.last().map_or(start, |last| last.from.end.max(start))..start.saturating_add(len);
            if !from.is_empty() {
                map.push(Mapping { to: to.wrapping_add(from.start - start), from });
            }
        }
        Self(map)
    }

    /// Where `address` leads, and how many bytes follow it there.
    pub fn find(&self, address: u64) -> Option<(u64, u64)> {
        let mapping = self.0.get(self.0.partition_point(|mapping| mapping.from.end <= address))?;
        Some((mapping.to.wrapping_add(address.checked_sub(mapping.from.start)?), mapping.from.end - address))
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|mapping| mapping.from.clone())
    }
}

pub(super) struct Image {
    file: File,
    /// From physical addresses to offsets in the file.
    pub memory: Map,
    /// The address spaces that the file tells of.
    pub spaces: Vec<Space>,
    /// Whether the file is shorter than its headers say.
    pub is_cut_short: bool,
    /// Whether a segment has only its first part. With `-p`, QEMU cuts a mapping where it crosses a hole in the RAM.
    pub has_partial_segment: bool,
}

impl Image {
    pub fn open(file: File) -> Result<Self> {
        let cache = ReadCache::new(file.try_clone()?);
        match FileKind::parse(&cache) {
            Ok(FileKind::Elf64) => Self::parse::<elf::FileHeader64<Endianness>>(file, &cache),
            // QEMU writes this kind when the first CPU is not in long mode, as after a reset.
            Ok(FileKind::Elf32) => Self::parse::<elf::FileHeader32<Endianness>>(file, &cache),
            _ => anyhow::bail!("it is not an ELF core; use dump-guest-memory without -z, -l, -s or -w"),
        }
    }

    /// Takes a file that is a PC's RAM. Only the first 2 GiB are sure to lie below the hole for devices.
    pub fn of_ram(file: File) -> Result<Self> {
        let memory = Map::new([(0, file.metadata()?.len().min(2 << 30), 0)].into_iter());
        Ok(Self { file, memory, spaces: Vec::new(), is_cut_short: false, has_partial_segment: false })
    }

    fn parse<Elf: FileHeader<Endian = Endianness>>(file: File, cache: &ReadCache<File>) -> Result<Self> {
        const DAMAGED: &str = "its headers are damaged or cut short; dump the memory again";
        let header = Elf::parse(cache).context(DAMAGED)?;
        let endian = header.endian()?;
        ensure!(
            header.e_type(endian) == elf::ET_CORE,
            "it is a program, not a core or a log; the kernel's file goes with -N"
        );
        ensure!(header.phnum(endian, cache).context(DAMAGED)? <= MAX_SEGMENTS, "it has over {MAX_SEGMENTS} segments");
        let segments = header.program_headers(endian, cache).context(DAMAGED)?;

        let mut spaces = Vec::new();
        if let Some(segment) = segments.iter().find(|segment| segment.p_type(endian) == elf::PT_NOTE) {
            ensure!(segment.p_filesz(endian).into() <= MAX_NOTE_BYTES, DAMAGED);
            for note in segment.notes(endian, cache).context(DAMAGED)?.into_iter().flatten() {
                let note = note.context(DAMAGED)?;
                if let (b"QEMU", Some(registers)) = (note.name(), note.desc().get(CONTROL_REGISTERS..))
                    && let [cr0, _, _, cr3, cr4, ..] = *registers.as_chunks().0
                {
                    spaces.extend(Space::of_cpu([cr0, cr3, cr4].map(u64::from_le_bytes)));
                }
            }
        }

        let file_len = file.metadata()?.len();
        let loads = || segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        let stored = |segment: &Elf::ProgramHeader| {
            let (offset, len) = segment.file_range(endian);
            (segment.p_paddr(endian).into(), len.min(file_len.saturating_sub(offset)), offset)
        };
        let is_cut_short = loads().any(|segment| stored(segment).1 < segment.file_range(endian).1);
        let has_partial_segment =
            loads().any(|segment| (1..segment.p_memsz(endian).into()).contains(&stored(segment).1));
        spaces.push(Space::Mapped(virtual_map::<Elf>(segments, endian)));
        Ok(Self { memory: Map::new(loads().map(stored)), spaces, is_cut_short, has_partial_segment, file })
    }

    /// The bytes of memory that the file can hold.
    pub fn len(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// Fills `buffer` from a physical address, if the file has all of it.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        read_through(address, buffer, |at| self.memory.find(at), |at, part| self.file.read_exact_at(part, at).ok())
    }
}

/// From virtual to physical addresses, as a file's segments have them.
pub(super) fn virtual_map<Elf: FileHeader>(segments: &[Elf::ProgramHeader], endian: Elf::Endian) -> Map {
    let loads = segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
    Map::new(loads.map(|load| (load.p_vaddr(endian).into(), load.p_memsz(endian).into(), load.p_paddr(endian).into())))
}

/// Fills `buffer` from `address`, one contiguous part at a time.
pub(super) fn read_through(
    mut address: u64,
    mut buffer: &mut [u8],
    translate: impl Fn(u64) -> Option<(u64, u64)>,
    read: impl Fn(u64, &mut [u8]) -> Option<()>,
) -> Option<()> {
    while !buffer.is_empty() {
        let (target, contiguous) = translate(address)?;
        let part = buffer.split_off_mut(..contiguous.min(buffer.len() as u64) as usize)?;
        read(target, part)?;
        address = address.wrapping_add(part.len() as u64);
    }
    Some(())
}
