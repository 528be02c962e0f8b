//! Takes the profile out of a dead or hung kernel's memory image.

mod image;
mod paging;
mod shortcut;

pub(crate) use shortcut::Shortcut;

use anyhow::{Context, Result, bail, ensure};
use guprof::profile::Profile;
use guprof::record::{MAGIC, dump_image};
use guprof::wire::Failure;
use image::{Image, Map, virtual_map};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};
use paging::Space;
use std::cell::Cell;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// Four words in the kernel: the address and length of the profiler's memory, then those of the trace ring.
const DESCRIPTOR_SYMBOL: &str = "guprof_memory";
/// A [`Failure`]: why `init` or `start` last failed, in a kernel that may have ignored that.
const FAILURE_SYMBOL: &str = "guprof_last_failure";
/// The most that the profiler's memory and the ring may hold together.
const MAX_REGION_BYTES: u64 = 2 << 30;
/// How many CPUs' page tables are tried.
const MAX_SPACES: usize = 64;
/// How many likely descriptors are followed. Each may cost a pass over the file.
const MAX_TRIES: u32 = 16;
const PAGE: u64 = 4096;

/// What a kernel gave its profiler.
#[derive(Debug, PartialEq, Eq)]
pub struct Regions {
    /// The profiler's memory.
    pub memory: Vec<u8>,
    /// The trace ring, which may be empty.
    pub ring: Vec<u8>,
}

impl Regions {
    fn dump(&self) -> Result<Vec<u8>> {
        let [.., ours] = MAGIC;
        if let Some(theirs) = self.memory.get(MAGIC.len() - 1).filter(|&&theirs| theirs != ours) {
            bail!(
                "the kernel's profiler has memory layout {theirs}, and these tools read layout {ours}; rebuild the \
                 kernel with the library of guprof {}, or use the tools of its own release",
                env!("CARGO_PKG_VERSION")
            );
        }
        Ok(dump_image(&self.memory, &self.ring)?)
    }

    /// The dump, unless the profiler has recorded nothing.
    pub(crate) fn started_dump(&self) -> Result<Vec<u8>> {
        let dump = self.dump()?;
        ensure!(Profile::decode(&dump)?.header.starts > 0, "profiling had not started");
        Ok(dump)
    }
}

/// Whether the file begins as a memory image does. Anything else, and so any pipe, is taken for a log.
pub(crate) fn is_core(path: &Path) -> Result<bool> {
    let read = || {
        let mut start = Vec::new();
        if fs::metadata(path)?.is_file() {
            File::open(path)?.take(16).read_to_end(&mut start)?;
        }
        anyhow::Ok(
            [&b"\x7fELF"[..], b"KDUMP   ", b"makedumpfile", b"PAGEDU"].iter().any(|magic| start.starts_with(magic)),
        )
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The dump of the profiler in the memory image `core`, which ran the ELF file `kernel`.
pub fn from_core(core: &Path, kernel: &Path) -> Result<Vec<u8>> {
    let read = || read_regions(core, kernel, MAGIC)?.dump();
    read().with_context(|| format!("cannot take a profile from {}", core.display()))
}

/// Finds the profiler's memory, which starts with `magic` but for its last byte, the version, and the trace ring.
pub fn read_regions(core: &Path, kernel: &Path, magic: [u8; 8]) -> Result<Regions> {
    find_regions(Image::open(File::open(core)?)?, kernel, magic)
}

/// Like [`read_regions`], in a file that is a machine's RAM and no more. `page_table` is a value that CR3 once had.
pub(crate) fn read_ram(ram: &Path, page_table: Option<u64>, kernel: &Path) -> Result<Regions> {
    let (mut image, linked) = (Image::of_ram(File::open(ram)?)?, read_kernel(kernel)?.descriptor);
    // The registers are gone, but few pages pass for a table that maps the kernel.
    let pages = image.memory.ranges().flat_map(|range| range.step_by(PAGE as usize));
    let guesses = pages.map(Space::four_levels).filter(|space| space.read(&image, linked, &mut [0; 32]).is_some());
    let spaces = page_table.map(Space::four_levels).into_iter().chain(guesses).take(MAX_SPACES);
    image.spaces = spaces.chain([Space::Mapped(Map::default())]).collect();
    find_regions(image, kernel, MAGIC)
}

fn find_regions(mut image: Image, kernel: &Path, magic: [u8; 8]) -> Result<Regions> {
    let Linked { descriptor: linked, failure: linked_failure, as_loaded } = read_kernel(kernel)?;
    // The CPUs' page tables are the truth. The files' segments serve where those are gone, as after a reset.
    let mut spaces = std::mem::take(&mut image.spaces);
    spaces.dedup_by(|a, b| matches!((a, b), (Space::Paged { root: a, .. }, Space::Paged { root: b, .. }) if a == b));
    spaces.drain(MAX_SPACES.min(spaces.len() - 1)..spaces.len() - 1);
    spaces.push(Space::Mapped(as_loaded));
    let search = Search { image: &image, magic, tries: Cell::new(0) };

    let in_place = spaces.iter().find_map(|space| {
        let mut descriptor = [0; 32];
        space.read(&image, linked, &mut descriptor)?;
        search.follow(space, descriptor)
    });
    // A kernel is moved by whole pages, so its descriptor, which lies in one page, keeps its place in some page.
    let moved = || {
        let pages = image.memory.ranges().flat_map(|range| range.start / PAGE..range.end.div_ceil(PAGE));
        pages.take(2 * (image.len() / PAGE + 1) as usize).find_map(|page| {
            let mut descriptor = [0; 32];
            image.read(page * PAGE + linked % PAGE, &mut descriptor)?;
            spaces.iter().find_map(|space| search.follow(space, descriptor))
        })
    };
    let regions = in_place.or_else(moved);
    let failure = spaces.iter().find_map(|space| {
        let mut words = [0; 16];
        space.read(&image, linked_failure?, &mut words)?;
        let [code, number] = std::array::from_fn(|n| u64::from_le_bytes(words.as_chunks().0[n]));
        Some(Failure { code, number })
    });
    // Where a kernel was moved, anything may be at that address.
    if let Some(failure) = failure.filter(|failure| (1..512).contains(&failure.code)) {
        let has_data = regions.as_ref().is_some_and(|regions| regions.started_dump().is_ok());
        ensure!(has_data, "the kernel's profiler did not start: {failure}");
    }
    match regions {
        Some(regions) => Ok(regions),
        None if image.is_cut_short => bail!("it is cut short; dump the memory again, and check for a full disk"),
        None if image.has_partial_segment => bail!("it lacks some of the memory; use dump-guest-memory without -p"),
        None => bail!(
            "it holds no profiler of {}; give the very file that was booted, and check that its `init` ran and succeeded",
            kernel.display()
        ),
    }
}

/// Link-time addresses.
struct Linked {
    descriptor: u64,
    failure: Option<u64>,
    /// Where a plain boot loader puts the kernel.
    as_loaded: Map,
}

fn read_kernel(path: &Path) -> Result<Linked> {
    let name = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let elf = ElfFile64::<Endianness>::parse(&*bytes).with_context(|| format!("{name} is not a 64-bit ELF file"))?;
    ensure!(elf.symbols().next().is_some(), "{name} is stripped; give the unstripped file");
    let descriptor = elf.symbol_by_name(DESCRIPTOR_SYMBOL).ok_or(guprof::Error::NotConfigured)?;
    Ok(Linked {
        descriptor: descriptor.address(),
        failure: elf.symbol_by_name(FAILURE_SYMBOL).map(|symbol| symbol.address()),
        as_loaded: virtual_map::<object::elf::FileHeader64<_>>(elf.elf_program_headers(), elf.endian()),
    })
}

struct Search<'a> {
    image: &'a Image,
    magic: [u8; 8],
    tries: Cell<u32>,
}

impl Search<'_> {
    /// The regions, if these bytes are the descriptor and this is the kernel's space.
    fn follow(&self, space: &Space, descriptor: [u8; 32]) -> Option<Regions> {
        let [memory, len, ring, ring_len] = std::array::from_fn(|n| u64::from_le_bytes(descriptor.as_chunks().0[n]));
        let fits = len.saturating_add(ring_len) <= MAX_REGION_BYTES.min(self.image.len());
        let read = |address, len| {
            let mut bytes = vec![0; len as usize];
            space.read(self.image, address, &mut bytes).map(|()| bytes)
        };
        if len < 8 || !fits || self.tries.get() == MAX_TRIES || read(memory, 7)? != self.magic[..7] {
            return None;
        }
        self.tries.update(|tries| tries + 1);
        Some(Regions { ring: read(ring, ring_len)?, memory: read(memory, len)? })
    }
}
