//! Tells whose code a block is by the bytes of its page, and never by the way that led there.
//!
//! A *bias* is how far from its file's addresses some code runs. A file may run under several at once.

use super::Image;
use super::index::Candidate;
use super::library::{FIRMWARE, FunctionId, Library, MAIN, OUTSIDE, USER_CODE};
use crate::isa::USER;
use crate::stream::{Declaration, PAGE_BYTES, PAGE_SLOTS};
use hashbrown::{HashMap, HashSet};

const PAGE: u64 = PAGE_BYTES as u64;
/// Bytes are compared in chunks of this many.
const CHUNK: usize = 4;
/// So many equal chunks are no accident.
const TELLING: u32 = 8;
/// How many of the index's candidates are compared, and how many places are remembered.
const COMPARED: usize = 24;
const REMEMBERED: usize = 32;
/// Firmware is known again by the region of this size in which it ran before the kernel.
const REGION: u64 = 1 << 20;
/// Patches can replace the whole of a shorter block.
const JUDGED_INSTRUCTIONS: usize = 4;
/// The main file is of another build if more than one judged block in this many is quite unlike it.
const TOLERATED: u64 = 50;

/// Whether the main file is what ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// None of its code ran, and nothing ran at its addresses.
    NeverRan,
    /// None of its code ran, and other code ran at its addresses.
    Replaced,
    /// More of the code differs from the file than patches explain, as that of another build would.
    Differs {
        /// The blocks that were unlike the file.
        blocks: u64,
        /// The blocks that were long enough to judge.
        of: u64,
    },
    /// It ran.
    Ran,
}

/// Where a block is from.
pub(super) enum Origin {
    /// No file, but code of this kind.
    Foreign(FunctionId),
    /// One of these files, which fit alike.
    Files(Vec<Candidate>),
}

/// How many chunks of a page equal a file's, and how many differ.
#[derive(Clone, Copy, Default)]
struct Fit {
    same: u32,
    different: u32,
    /// The page holds all of the section.
    is_whole: bool,
}

/// A page, and what has been worked out for it at one address.
#[derive(Default)]
struct Slot {
    bytes: Vec<u8>,
    address: u64,
    candidates: Option<Vec<Candidate>>,
    /// By the place and, for a module, the section.
    fits: HashMap<(Candidate, u64), Fit>,
}

pub(super) struct Locator {
    slots: Vec<Slot>,
    /// The places that the main file names, and those where some page was found, the latest last.
    given: Vec<Candidate>,
    found: Vec<Candidate>,
    /// That of the main file's latest block that was not in user mode, since the last reset.
    kernel_privilege: Option<u8>,
    firmware: HashSet<u64>,
    /// The bytes that were not the file's when each page was first seen, by its file and its address there.
    first_seen: HashMap<(u16, u64), Vec<u16>>,
    has_run: bool,
    was_replaced: bool,
    judged: u64,
    unlike: u64,
}

/// Calls `each` with the file's address, the place in the page, and both sides' bytes of each chunk that they share.
fn chunks(
    image: &Image,
    section: Option<u64>,
    page: &[u8],
    start: u64,
    mut each: impl FnMut(u64, usize, &[u8], &[u8]),
) {
    for code in image.code.iter().filter(|code| section.is_none_or(|section| section == code.address)) {
        let (in_page, in_file) = match code.address.wrapping_sub(start) {
            ahead @ 0..PAGE => (ahead as usize, 0),
            behind => (0, behind.wrapping_neg() as usize),
        };
        let file = code.bytes.get(in_file..).unwrap_or_default();
        for (at, (seen, filed)) in (0..).step_by(CHUNK).zip(page[in_page..].chunks(CHUNK).zip(file.chunks(CHUNK))) {
            let bytes = seen.len().min(filed.len());
            each(code.address.wrapping_add((in_file + at) as u64), in_page + at, &seen[..bytes], &filed[..bytes]);
        }
    }
}

impl Fit {
    fn of(image: &Image, section: Option<u64>, page: &[u8], start: u64) -> Self {
        let (mut fit, mut before) = (Self::default(), [0; CHUNK]);
        chunks(image, section, page, start, |address, _, seen, filed| {
            // Filling says nothing.
            if filed != before && filed.iter().any(|&byte| byte != filed[0]) {
                fit.same += u32::from(seen == filed);
                fit.different +=
                    u32::from(seen != filed && !image.is_relocated(address..address.saturating_add(CHUNK as u64)));
            }
            before = filed.try_into().unwrap_or_default();
        });
        let is_within = |address: u64| address.wrapping_sub(start) <= PAGE;
        fit.is_whole = image.code.iter().any(|code| is_within(code.range().start) && is_within(code.range().end));
        fit
    }

    fn score(self) -> i64 {
        i64::from(self.same) - i64::from(self.different)
    }
}

/// The instructions of a block that are not the file's, each as its address there and its length.
fn differences<'a>(image: &'a Image, block: &'a Declaration, bias: u64) -> impl Iterator<Item = (u64, usize)> + 'a {
    let differs = |&(address, bytes): &(u64, &[u8])| {
        let file = image.bytes_at(address).unwrap_or_default();
        let is_changed = |(at, byte): (u64, &u8)| {
            file.get(at as usize) != Some(byte)
                && !image.is_relocated(address.wrapping_add(at)..address.wrapping_add(at + 1))
        };
        (0..).zip(bytes).any(is_changed)
    };
    let instructions = block.instructions().map(move |(pc, bytes)| (pc.wrapping_sub(bias), bytes));
    instructions.filter(differs).map(|(address, bytes)| (address, bytes.len()))
}

/// Whether the bytes around a block are a copy of so much of a file that it is no accident.
fn is_copy(image: &Image, block: &Declaration, page: &[u8], bias: u64) -> bool {
    let address = block.pc.wrapping_sub(bias);
    let Some(code) = image.section_at(address) else { return false };
    let (file, page) = (code.bytes.split_at((address - code.address) as usize), page.split_at(block.offset.into()));
    let behind = file.0.iter().rev().zip(page.0.iter().rev()).take_while(|(filed, seen)| filed == seen).count();
    let ahead = file.1.iter().zip(page.1).take_while(|(filed, seen)| filed == seen).count();
    // A section's last page may have only a few of its bytes.
    let is_all = (behind, ahead) == (page.0.len(), file.1.len());
    ahead >= block.bytes.len().min(page.1.len()) && (is_all || behind + ahead >= TELLING as usize * CHUNK)
}

impl Locator {
    pub fn new(main: &Image) -> Self {
        let mut given: Vec<_> =
            main.code.iter().map(|code| (MAIN, code.load_address.wrapping_sub(code.address))).collect();
        given.push((MAIN, 0));
        given.sort_unstable();
        given.dedup();
        given.truncate(REMEMBERED);
        Self {
            slots: (0..PAGE_SLOTS).map(|_| Slot::default()).collect(),
            given,
            found: Vec::new(),
            kernel_privilege: None,
            firmware: HashSet::new(),
            first_seen: HashMap::new(),
            has_run: false,
            was_replaced: false,
            judged: 0,
            unlike: 0,
        }
    }

    pub fn keep_page(&mut self, slot: usize, words: &[u64]) {
        self.slots[slot] = Slot { bytes: bytemuck::cast_slice(words).into(), ..Slot::default() };
    }

    /// The machine starts again, so what runs next is not the kernel for lying where it lay.
    pub fn reset(&mut self) {
        self.kernel_privilege = None;
    }

    /// The main file runs at this privilege.
    pub fn note_kernel(&mut self, privilege: u8) {
        self.kernel_privilege = Some(privilege).filter(|&privilege| privilege != USER).or(self.kernel_privilege);
    }

    pub fn sighting(&self) -> Sighting {
        match self.has_run {
            false if self.was_replaced => Sighting::Replaced,
            false => Sighting::NeverRan,
            true if self.unlike * TOLERATED > self.judged => Sighting::Differs { blocks: self.unlike, of: self.judged },
            true => Sighting::Ran,
        }
    }

    pub fn place(&mut self, library: &mut Library, block: &Declaration) -> Origin {
        let (slot, address) = (&mut self.slots[usize::from(block.slot)], block.pc.wrapping_sub(block.offset.into()));
        slot.bytes.resize(PAGE_BYTES, 0);
        // A guest that has gone astray may run through the same blank page at very many addresses.
        if let moved @ 1.. = address.wrapping_sub(std::mem::replace(&mut slot.address, address)) {
            slot.candidates.iter_mut().flatten().for_each(|(_, bias)| *bias = bias.wrapping_add(moved));
            slot.fits.clear();
        }
        let privilege = block.context.privilege;
        let is_kernels = self.kernel_privilege == Some(privilege);
        let known: Vec<_> = self.found.iter().rev().chain(&self.given).copied().collect();
        let (mut best, fit) = self.best(library, block, &known);
        let is_plain = fit.same >= 4 * TELLING + 3 * fit.different && best.iter().all(|&(file, _)| file == MAIN);
        if !is_plain || !is_kernels {
            let slot = &mut self.slots[usize::from(block.slot)];
            let all = slot.candidates.get_or_insert_with(|| library.index.candidates(address, &slot.bytes));
            let likely: Vec<_> =
                all.iter().copied().filter(|&it| section(library, it, block.pc).is_some()).take(COMPARED).collect();
            best = self.best(library, block, &[&known[..], &likely].concat()).0;
            if best.is_empty() && is_kernels {
                best.extend(self.by_the_block_alone(library, block, &likely));
            } else if let Some(&first) = best.first() {
                self.found.retain(|&place| place != first);
                self.found.push(first);
                if self.found.len() > REMEMBERED {
                    self.found.remove(self.found.iter().position(|&(file, _)| file != MAIN).unwrap_or(0));
                }
            }
        }
        if !best.is_empty() {
            return Origin::Files(best);
        }
        self.was_replaced |= self.given.iter().any(|&place| section(library, place, block.pc).is_some());
        Origin::Foreign(match self.kernel_privilege {
            _ if privilege == USER => USER_CODE,
            None => {
                self.firmware.insert(block.pc / REGION);
                FIRMWARE
            }
            Some(kernel) if privilege < kernel => USER_CODE,
            Some(kernel) if privilege > kernel || self.firmware.contains(&(block.pc / REGION)) => FIRMWARE,
            Some(_) => OUTSIDE,
        })
    }

    /// Those of these places that the block's page fits well enough, and best.
    fn best(&mut self, library: &mut Library, block: &Declaration, places: &[Candidate]) -> (Vec<Candidate>, Fit) {
        let (slot, mut best, mut top) = (&mut self.slots[usize::from(block.slot)], Vec::new(), None);
        for &place @ (file, bias) in places {
            let Some(section) = section(library, place, block.pc) else { continue };
            let is_module = library.files[usize::from(file)].is_module;
            let is_known = self.given.contains(&place) || self.found.contains(&place);
            let may_lie_anywhere = is_module || file == MAIN && block.context.privilege != USER;
            let Some(image) = (may_lie_anywhere || is_known || bias % PAGE == 0).then(|| library.load(file)).flatten()
            else {
                continue;
            };
            let section = is_module.then_some(section);
            let fit = *slot
                .fits
                .entry((place, section.unwrap_or(0)))
                .or_insert_with(|| Fit::of(image, section, &slot.bytes, slot.address.wrapping_sub(bias)));
            let is_patched = may_lie_anywhere || image.patches_itself;
            let is_near = fit.same >= TELLING && fit.same >= fit.different * if is_patched { 1 } else { 16 };
            let is_exact = || fit.different == 0 && differences(image, block, bias).next().is_none();
            if is_near || (is_known || fit.is_whole && fit.same >= TELLING / 2) && is_exact() {
                // An object file is as like the program that it went into, and a given place is no guess.
                let rank = (fit.score(), !is_module, self.given.contains(&place));
                if top.is_none_or(|(top, _)| rank > top) {
                    (best, top) = (vec![place], Some((rank, fit)));
                } else if top.is_some_and(|(top, _)| rank == top) && best.iter().all(|&(other, _)| other != file) {
                    best.push(place);
                }
            }
        }
        (best, top.map_or_else(Fit::default, |(_, fit)| fit))
    }

    /// For privileged code whose page is like no file's: what lies where the kernel was found, a part of the kernel
    /// that was copied, or a small section of a module that runs.
    fn by_the_block_alone(&self, library: &Library, block: &Declaration, likely: &[Candidate]) -> Option<Candidate> {
        let Slot { bytes: page, address, .. } = &self.slots[usize::from(block.slot)];
        let is_firmware = self.firmware.contains(&(block.pc / REGION));
        let is_main = |place: &&Candidate| place.0 == MAIN;
        let in_place =
            self.found.iter().rev().filter(is_main).find(|&&place| section(library, place, block.pc).is_some());
        let copied = || {
            // The index may have no sample of a section's last page.
            let main = library.image(MAIN);
            let last_pages =
                main.code.iter().map(|code| (MAIN, address.wrapping_sub((code.range().end - 1) / PAGE * PAGE)));
            let mut places = likely.iter().filter(is_main).copied().chain(last_pages);
            places.find(|place| !is_firmware && is_copy(main, block, page, place.1))
        };
        in_place.copied().or_else(copied).or_else(|| {
            let modules = (0..).zip(library.images()).filter(|&(image, _)| library.image(image).is_module);
            let places =
                modules.flat_map(|(image, file)| library.extents(image).map(move |extent| (image, file, extent)));
            let fits = places.filter_map(|(number, file, extent)| {
                let (image, bias) = (library.image(number), block.pc.wrapping_sub(extent.start));
                let code =
                    image.section_at(extent.start).filter(|code| extent.is_named && code.bytes.len() < PAGE_BYTES)?;
                let fit = Fit::of(image, Some(code.address), page, address.wrapping_sub(bias));
                (fit.same >= 2 && fit.same > fit.different).then_some((fit.score(), (file, bias)))
            });
            fits.max().map(|(_, place)| place)
        })
    }

    /// Compares a block with the file that it was given to. Returns whether that may be of another build.
    pub fn compare(&mut self, image: &Image, (file, bias): Candidate, block: &Declaration) -> bool {
        let slot = &self.slots[usize::from(block.slot)];
        let changed: usize = differences(image, block, bias).map(|(_, bytes)| bytes).sum();
        if file == MAIN {
            self.has_run = true;
            self.judged += u64::from(block.lengths.len() >= JUDGED_INSTRUCTIONS);
            self.unlike += u64::from(block.lengths.len() >= JUDGED_INSTRUCTIONS && changed * 4 > block.bytes.len() * 3);
        }
        if image.patches_itself || image.is_module {
            return false;
        }
        // What changes later is the guest's own doing.
        let start = slot.address.wrapping_sub(bias);
        let at_first = self.first_seen.entry((file, start)).or_insert_with(|| {
            let mut changed = Vec::new();
            chunks(image, None, &slot.bytes, start, |_, at, seen, filed| {
                changed.extend((at as u16..).zip(seen.iter().zip(filed)).filter(|(_, (a, b))| a != b).map(|it| it.0));
            });
            changed
        });
        let was_so = |(address, bytes): (u64, usize)| {
            at_first.iter().any(|&at| u64::from(at).wrapping_sub(address.wrapping_sub(start)) < bytes as u64)
        };
        changed > 0 && differences(image, block, bias).any(was_so)
    }
}

/// The start of the section that would hold this address.
fn section(library: &Library, (file, bias): Candidate, pc: u64) -> Option<u64> {
    let ranges = &library.files[usize::from(file)].ranges;
    let before = &ranges[..ranges.partition_point(|range| range.start <= pc.wrapping_sub(bias))];
    before.last().filter(|range| range.contains(&pc.wrapping_sub(bias))).map(|range| range.start)
}
