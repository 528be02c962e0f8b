//! A made-up machine with a kernel in it, and its core as QEMU would write it. The core fuzzer starts from it too.

use guprof_tools::sources::kgmon::Regions;
use std::fs;
use std::path::Path;
use std::process::Command;

pub const MAGIC: [u8; 8] = *b"profiler";
pub const PAGE: u64 = 4096;
pub const HIGH: u64 = 0xffff_ffff_8000_0000;
/// Where the descriptor is linked, above `HIGH`, and where a plain loader puts it.
pub const DESCRIPTOR: u64 = 0x1_0fe0;
/// Where the profiler's memory and the ring are, likewise.
const REGIONS: [(u64, u64); 2] = [(0x2_0800, 3 * PAGE), (0x3_0000, 2 * PAGE)];

/// Makes `kernel`, a higher-half ELF file whose `symbol` is at `DESCRIPTOR`.
pub fn link(folder: &Path, symbol: &str) {
    let source = format!(".text\n.globl _start\n_start: hlt\n.skip 0xfdf\n{symbol}: .skip 32\n.bss\n.skip 0x30000\n");
    let script =
        format!("SECTIONS {{ . = {HIGH:#x} + 0x10000; .text : AT(0x10000) {{ *(.text) }} .bss : {{ *(.bss) }} }}");
    fs::write(folder.join("kernel.s"), source).unwrap();
    fs::write(folder.join("kernel.ld"), script).unwrap();
    let flags = "-nostdlib -static -no-pie -Wl,--build-id=none -T kernel.ld kernel.s -o kernel";
    assert!(Command::new("cc").current_dir(folder).args(flags.split(' ')).status().unwrap().success());
}

/// A machine with 1 MiB of memory.
pub struct Machine {
    pub memory: Vec<u8>,
    levels: u32,
    next_table: u64,
    /// The virtual and physical address of each page that was mapped.
    pages: Vec<(u64, u64)>,
}

impl Machine {
    pub const ROOT: u64 = 0xf_0000;

    /// Runs the kernel `slide` above its link address, with each page at the physical address that `place` gives.
    pub fn new(levels: u32, slide: u64, place: fn(u64) -> u64) -> Self {
        let mut machine = Self { memory: vec![0; 1 << 20], levels, next_table: Self::ROOT + PAGE, pages: Vec::new() };
        let base = HIGH.wrapping_add(slide);
        (0..0x40).for_each(|page| machine.map(base + page * PAGE, place(page * PAGE), 0));
        let descriptor = REGIONS.iter().flat_map(|&(at, len)| [base + at, len]).flat_map(u64::to_le_bytes).collect();
        let Regions { memory, ring } = expected();
        for (start, bytes) in [(DESCRIPTOR, descriptor), (REGIONS[0].0, memory), (REGIONS[1].0, ring)] {
            (start..)
                .zip(bytes)
                .for_each(|(at, byte)| machine.memory[(place(at - at % PAGE) + at % PAGE) as usize] = byte);
        }
        machine
    }

    /// Maps a page whose entry is `last` levels above the lowest.
    pub fn map(&mut self, address: u64, physical: u64, last: u32) {
        self.pages.push((address, physical));
        let mut table = Self::ROOT;
        for level in (last..self.levels).rev() {
            let entry = &mut self.memory.as_chunks_mut().0[(table / 8 + (address >> (12 + 9 * level)) % 512) as usize];
            if level == last {
                let huge_and_cache_bit = if last > 0 { 0x1080 } else { 0 };
                *entry = (physical | 1 << 63 | huge_and_cache_bit | 3).to_le_bytes();
            } else if *entry == [0; 8] {
                *entry = (self.next_table | 3).to_le_bytes();
                self.next_table += PAGE;
            }
            table = u64::from_le_bytes(*entry) & 0xf_f000;
        }
    }

    /// An ELF core with one CPU for each CR3, and with a segment for each page if `paging`.
    pub fn core(&self, roots: &[u64], paging: bool) -> Vec<u8> {
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let note = |&root: &u64| {
            let registers = words(&[1 << 31, 0, 0, root, u64::from(self.levels - 4) << 12, 0]);
            [&[5, 440, 0].map(u32::to_le_bytes).concat()[..], b"QEMU\0\0\0\0", &[0; 392], &registers].concat()
        };
        let notes: Vec<u8> = roots.iter().flat_map(note).collect();
        let loads = match paging {
            true => self.pages.iter().map(|&(address, physical)| (address, physical, PAGE)).collect(),
            false => vec![(0, 0, 0xa_0000), (0xc_0000, 0xc_0000, 0x4_0000)],
        };
        let (count, notes_len) = (loads.len() as u64 + 1, notes.len() as u64);
        let start = 64 + 56 * count;
        let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        file.extend(words(&[4 | 62 << 16 | 1 << 32, 0, 64, 0, 64 << 32 | 56 << 48, count]));
        file.extend(words(&[4, start, 0, 0, notes_len, notes_len, 0]));
        for (address, physical, len) in loads {
            file.extend(words(&[1, start + notes_len + physical, address, physical, len, len, 0]));
        }
        [file, notes, self.memory.clone()].concat()
    }
}

pub fn expected() -> Regions {
    let mut random = fastrand::Rng::with_seed(1);
    let [mut memory, ring] = REGIONS.map(|(_, len)| (0..len).map(|_| random.u8(..)).collect::<Vec<_>>());
    memory[..8].copy_from_slice(&MAGIC);
    Regions { memory, ring }
}

pub fn scattered(offset: u64) -> u64 {
    0x4_0000 + offset * 37 % 0x4_0000
}
