//! Whether a file that QEMU boots holds a kernel's build, another build of it, or neither.
//!
//! The file may be an ELF file, a flat binary or a raw disk, so it is searched and not parsed.

use memchr::memmem;
use object::{Architecture, File, Object, ObjectKind, ObjectSection, ReadCache, SectionFlags, elf};
use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A larger file is not searched. The observer still compares the code that runs.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// So many equal bytes are no accident, and a change elsewhere in the code leaves most such runs alone.
const PROBE_BYTES: usize = 16;
const PROBES: usize = 32;
/// A file system cuts a file into pieces only at multiples of this.
const SECTOR_BYTES: usize = 512;
/// Each piece costs a search, so a file in more is not judged.
const MAX_PIECES: usize = 64;
const ELF: &[u8] = b"\x7fELF";
/// How the streams of gzip, xz, zstd, lz4, lzma, bzip2 and lzo begin.
const PACKED: [&[u8]; 8] = [
    b"\x1f\x8b\x08",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"\x02\x21\x4c\x18",
    b"\x04\x22\x4d\x18",
    b"\x5d\0\0\x80\0",
    b"1AY&SY",
    b"\x89LZO",
];

/// What a file holds of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Holds {
    /// This very build.
    Same,
    /// Another build, as the text tells.
    OtherBuild(String),
    /// It is a program, and the kernel is not in it.
    OtherProgram,
    /// The kernel may be in it in a form that cannot be read.
    Unknown,
}

/// What a loader takes from a kernel's ELF file.
pub(super) struct Contents {
    pub architecture: Architecture,
    entry: u64,
    id: Option<Vec<u8>>,
    /// The largest section of code comes first.
    sections: Vec<Section>,
}

struct Section {
    name: String,
    address: u64,
    /// In the ELF file.
    offset: u64,
    is_code: bool,
    bytes: Vec<u8>,
}

impl Contents {
    /// Leaves the debug information on the disk.
    pub fn read(path: &Path) -> Option<Self> {
        let opened = std::fs::File::open(path).ok()?;
        let (cache, length) = (ReadCache::new(&opened), opened.metadata().ok()?.len());
        let file = File::parse(&cache).ok()?;
        let mut sections = Vec::new();
        for section in file.sections() {
            let SectionFlags::Elf { sh_flags } = section.flags() else { continue };
            let has = |flag| sh_flags as u32 & flag != 0;
            // A build may apply the relocations of a movable kernel's data when it makes the image.
            let is_fixed = has(elf::SHF_EXECINSTR) || file.kind() != ObjectKind::Dynamic;
            if let Some((offset, size @ 1..)) = section.file_range().filter(|_| has(elf::SHF_ALLOC) && is_fixed) {
                let (name, mut bytes) = (section.name().ok()?.into(), vec![0; size.min(length) as usize]);
                opened.read_exact_at(&mut bytes, offset).ok()?;
                sections.push(Section {
                    name,
                    address: section.address(),
                    offset,
                    is_code: has(elf::SHF_EXECINSTR),
                    bytes,
                });
            }
        }
        sections.sort_by_key(|section| std::cmp::Reverse((section.is_code, section.bytes.len())));
        let id = file.build_id().ok().flatten().filter(|id| id.len() >= 8).map(Into::into);
        Some(Self { architecture: file.architecture(), entry: file.entry(), id, sections })
    }

    pub fn held_by(&self, path: &Path) -> Holds {
        let is_moderate = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
        let Some(bytes) = is_moderate.then(|| std::fs::read(path).ok()).flatten() else { return Holds::Unknown };
        let has = |part: &[u8]| memmem::find(&bytes, part).is_some();
        if self.id.as_deref().is_some_and(has) {
            return Holds::Same;
        }
        let program = File::parse(&*bytes).ok().filter(|_| bytes.starts_with(ELF));
        let starts = self.likely_starts(&bytes);
        if starts.is_empty() {
            let is_plain = program.is_some() && !self.sections.is_empty() && !PACKED.into_iter().any(has);
            return if is_plain { Holds::OtherProgram } else { Holds::Unknown };
        }
        let theirs = program.filter(|program| program.entry() == self.entry).and_then(|it| it.build_id().ok()?);
        if let Some((ours, theirs)) = self.id.as_deref().zip(theirs) {
            let [ours, theirs] = [ours, theirs].map(guprof::dump::BuildId::gnu);
            return Holds::OtherBuild(format!("its build id is {theirs}, and not {ours}"));
        }
        // A disk may also have an old copy, in blocks that are free.
        let mut verdicts: Vec<_> = starts.into_iter().map(|start| self.compare(&bytes, start)).collect();
        if verdicts.contains(&Holds::Same) { Holds::Same } else { verdicts.swap_remove(0) }
    }

    /// Where the main section may start in a file that has most of its code, the likeliest place first.
    fn likely_starts(&self, file: &[u8]) -> Vec<isize> {
        let Some(code) = self.sections.first().filter(|section| section.is_code) else { return Vec::new() };
        let is_telling =
            |probe: &[u8]| probe.iter().collect::<std::collections::BTreeSet<_>>().len() >= PROBE_BYTES / 2;
        let spaced = code.bytes.windows(PROBE_BYTES).enumerate().step_by((code.bytes.len() / PROBES).max(4));
        let probes: Vec<_> = spaced.filter(|(_, probe)| is_telling(probe)).collect();
        let (mut votes, mut missing) = (BTreeMap::<isize, usize>::new(), 0);
        for &(offset, probe) in &probes {
            let places: Vec<_> = memmem::find_iter(file, probe).take(4).collect();
            places.iter().for_each(|&at| *votes.entry(at as isize - offset as isize).or_default() += 1);
            missing += usize::from(places.is_empty());
            if missing * 2 > probes.len() {
                return Vec::new();
            }
        }
        let mut starts: Vec<_> = votes.keys().copied().collect();
        starts.sort_by_key(|start| std::cmp::Reverse(votes[start]));
        starts.truncate(4);
        starts
    }

    /// Compares each section with a file that has the main one at `start`.
    fn compare(&self, file: &[u8], start: isize) -> Holds {
        let (main, mut pieces) = (&self.sections[0], 0);
        let is_elf = from(file, start - main.offset as isize).starts_with(ELF);
        for section in &self.sections {
            let distance = if is_elf {
                section.offset.wrapping_sub(main.offset)
            } else {
                section.address.wrapping_sub(main.address)
            };
            let at = start.wrapping_add(distance as isize);
            let is_there = std::ptr::eq(section, main) || resembles(&section.bytes, from(file, at));
            let difference = is_there.then(|| first_difference(&section.bytes, file, at, &mut pieces)).flatten();
            match difference.map(|offset| section.address.wrapping_add(offset as u64)) {
                Some(_) if pieces > MAX_PIECES => return Holds::Unknown,
                Some(address) => return Holds::OtherBuild(format!("its {} differs at {address:#x}", section.name)),
                None => {}
            }
        }
        Holds::Same
    }
}

fn from(file: &[u8], at: isize) -> &[u8] {
    file.get(at as usize..).unwrap_or_default()
}

/// Whether a section is there at all, for an image may leave one out or load it elsewhere. Padding does not count.
fn resembles(section: &[u8], found: &[u8]) -> bool {
    let Some(found) = found.get(..section.len()) else { return false };
    let equal = section.iter().zip(found).filter(|(ours, theirs)| ours == theirs);
    let telling = |byte: &u8| !matches!(byte, 0 | 0xff);
    let (all, alike) =
        (section.iter().filter(|byte| telling(byte)).count(), equal.clone().filter(|it| telling(it.0)).count());
    let is_tiny = section.len() <= PROBE_BYTES && equal.count() * 2 >= section.len();
    found.iter().any(telling) && (is_tiny || alike * 5 >= all.max(1))
}

/// Where a section first differs from a file that has it from `at` on, perhaps in several pieces.
fn first_difference(section: &[u8], file: &[u8], mut at: isize, pieces: &mut usize) -> Option<usize> {
    let mut done = 0;
    loop {
        let equal = section[done..].iter().zip(from(file, at)).take_while(|(ours, theirs)| ours == theirs).count();
        let difference = done + equal;
        if difference == section.len() {
            return None;
        }
        // If a piece ended here, its last sector goes on elsewhere.
        done = difference - (at.wrapping_add_unsigned(equal) as usize % SECTOR_BYTES).min(equal);
        let sought = &section[done..section.len().min(difference + 2 * PROBE_BYTES)];
        *pieces += 1;
        match memmem::find(file, sought).filter(|_| *pieces <= MAX_PIECES && section.len() > PROBE_BYTES) {
            Some(found) => at = found as isize,
            None => return Some(difference),
        }
    }
}
