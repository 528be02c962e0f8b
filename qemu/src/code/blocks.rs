//! The code that has run. QEMU's blocks are *translations* here, and a [`Block`] is the part of one that lies in one
//! function, kept once however often and wherever QEMU translates it.

use super::block::{Block, Part, Shape};
use super::library::{Library, MAIN, is_foreign};
use super::locate::{Locator, Origin, Sighting};
use super::{FunctionId, Image, isa_of};
use crate::isa::{Flow, Instruction, Stack};
use crate::stream::{self, Declaration, PAGE_BYTES, PAGE_SLOTS, PAGE_WORDS};
use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};
use std::hash::BuildHasher;

/// A block's place in [`Blocks`].
pub(crate) type BlockId = u32;
pub(crate) const NO_BLOCK: BlockId = BlockId::MAX;
/// The most distinct blocks that are kept. A boot of Linux has a twentieth of it.
pub(crate) const MAX_BLOCKS: usize = 1 << 21;
/// In place of a [`Summary::delta`]: the translation is in a file, or does more than run on.
pub(crate) const LOUD: i16 = i16::MIN;

/// What the fast loops need of a translation.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// Its first block, once it has been on a path.
    pub block: BlockId,
    pub instructions: u16,
    /// What it adds to the stack pointer.
    pub delta: i16,
}

const UNSEEN: Summary = Summary { block: NO_BLOCK, instructions: 0, delta: LOUD };

enum Translation {
    Undeclared,
    /// Its first block, and its bias.
    Filed(BlockId, u64),
    /// The same for each of the images that fit alike.
    Tied(Box<[(BlockId, u64)]>),
    /// It is kept only while it has a number, as a guest may make such code without end.
    Foreign(Box<Block>, u64),
}

/// A translation that is about to run.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub number: u32,
    pub shape: Shape,
    /// What is added to its addresses at run time.
    pub bias: u64,
    pub starts_function: bool,
    /// It is the entry point of an image other than the main file.
    pub starts_image: bool,
}

impl Target {
    pub fn is_foreign(&self) -> bool {
        is_foreign(self.shape.function)
    }

    pub fn run_time_pc(&self) -> u64 {
        self.shape.pc.wrapping_add(self.bias)
    }
}

pub(crate) struct Blocks {
    pub library: Library,
    locator: Locator,
    pub summaries: Vec<Summary>,
    translations: Vec<Translation>,
    all: Vec<Block>,
    index: HashTable<BlockId>,
    hasher: DefaultHashBuilder,
    shortened: HashMap<(BlockId, usize), BlockId>,
    /// What follows each call that has run.
    return_sites: HashSet<u64>,
    /// The image that ties go to, and the translations that have been given to it.
    preferred: (u16, Vec<u32>),
    /// Where the first CPU began.
    pub reset_pc: Option<u64>,
}

impl std::ops::Index<BlockId> for Blocks {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.all[id as usize]
    }
}

impl Blocks {
    pub fn new(main: Image) -> Self {
        let library = Library::new(main);
        Self {
            locator: Locator::new(library.image(MAIN)),
            library,
            summaries: Vec::new(),
            translations: Vec::new(),
            // Block 0 stands for no code.
            all: vec![Block::default()],
            index: HashTable::new(),
            hasher: Default::default(),
            shortened: HashMap::new(),
            return_sites: HashSet::new(),
            preferred: (MAIN, Vec::new()),
            reset_pc: None,
        }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn sighting(&self) -> Sighting {
        self.locator.sighting()
    }

    /// The kernel has begun at this privilege, or else the machine starts again.
    pub fn note_kernel(&mut self, privilege: Option<u8>) {
        match privilege {
            Some(privilege) => self.locator.note_kernel(privilege),
            None => self.locator.reset(),
        }
    }

    /// Takes the page that these words start with, and tells how many they were.
    pub fn keep_page(&mut self, words: &[u64]) -> Option<usize> {
        let slot = usize::try_from(stream::value(words[0])).ok().filter(|&slot| slot < PAGE_SLOTS)?;
        self.locator.keep_page(slot, words.get(1..=PAGE_WORDS)?);
        Some(1 + PAGE_WORDS)
    }

    /// Likewise for a declaration.
    pub fn declare(&mut self, words: &[u64]) -> Option<usize> {
        let (mut declaration, number) = (Declaration::default(), stream::block(words[0]) as usize);
        let used = declaration.read(words).filter(|_| number < stream::MAX_BLOCKS as usize)?;
        if number >= self.summaries.len() {
            self.summaries.resize(number + 1, UNSEEN);
            self.translations.resize_with(number + 1, || Translation::Undeclared);
        }
        let reset_pc = *self.reset_pc.get_or_insert(declaration.pc);
        let mut summary = Summary { instructions: declaration.lengths.len() as u16, ..UNSEEN };
        let (function, mut choices) = match self.locator.place(&mut self.library, &declaration) {
            Origin::Foreign(function) => (function, Vec::new()),
            Origin::Files(places) => {
                let cut = |&place| Some((self.cut_up(&declaration, place, places.len() > 1)?, place.1));
                (super::OUTSIDE, places.iter().filter_map(cut).collect())
            }
        };
        self.translations[number] = match choices.len() {
            0 => {
                let bias = declaration.pc - declaration.pc % PAGE_BYTES as u64;
                let (instructions, link_bytes) = self.decode(&declaration, MAIN, bias);
                let mut block = block_of(&instructions, function, declaration.context.privilege, link_bytes);
                block.hops = block.shape.flow == Flow::Call(Some(block.shape.end));
                let leaves = matches!(block.shape.flow, Flow::TrapReturn | Flow::Gate(_));
                if !leaves && declaration.pc != reset_pc && block.parts.iter().all(|part| !part.halts) {
                    summary.delta = block.motion().delta.try_into().unwrap_or(0);
                }
                Translation::Foreign(Box::new(block), bias)
            }
            1 => {
                let (block, bias) = choices.remove(0);
                // A reset may come after any block, so no edge leads to where it does.
                summary.block = if declaration.pc == reset_pc { NO_BLOCK } else { block };
                Translation::Filed(block, bias)
            }
            _ => Translation::Tied(choices.into()),
        };
        self.summaries[number] = summary;
        Some(used)
    }

    /// Each instruction at its address under a bias, and the bytes that a call pushes.
    fn decode(&self, declaration: &Declaration, image: u16, bias: u64) -> (Vec<(u64, u8, Instruction)>, u8) {
        let isa = isa_of(self.library.image(image).instruction_set);
        let mode = isa.narrow(declaration.context.mode);
        let placed = || declaration.instructions().map(|(pc, bytes)| (pc.wrapping_sub(bias), bytes));
        let decoded = placed().zip(isa.decode(placed(), mode));
        (decoded.map(|((pc, bytes), decoded)| (pc, bytes.len() as u8, decoded)).collect(), isa.link_bytes(mode))
    }

    /// Makes a block for each function that a translation runs through, and returns the first.
    fn cut_up(
        &mut self,
        declaration: &Declaration,
        place @ (file, bias): (u16, u64),
        is_guessed: bool,
    ) -> Option<BlockId> {
        let (image, privilege) = (self.library.run(file)?, declaration.context.privilege);
        let is_unlike = self.locator.compare(self.library.image(image), place, declaration);
        if image == MAIN {
            self.locator.note_kernel(privilege);
        }
        let (instructions, link_bytes) = self.decode(declaration, image, bias);
        let (mut instructions, mut rest) = (&instructions[..], None);
        while let Some(&(last, ..)) = instructions.last() {
            let function = self.library.function_at(image, last);
            let extent = self.library.extent(function);
            let earlier = instructions.iter().rposition(|&(pc, ..)| pc < extent.start || pc > last);
            let (earlier, own) = instructions.split_at(earlier.map_or(0, |index| index + 1));
            let block = block_of(own, function, privilege, link_bytes);
            let is_inside = |to| to != extent.start && self.library.function_at(image, to) == function;
            let hops = matches!(block.shape.flow, Flow::Call(Some(to)) if extent.is_named && is_inside(to));
            let id = self.intern(Block { rest, hops, is_guessed, is_unlike, ..block });
            (instructions, rest) = (earlier, Some((id, own.len() as u16 + rest.map_or(0, |(_, left)| left))));
        }
        rest.map(|(first, _)| first)
    }

    fn intern(&mut self, block: Block) -> BlockId {
        let (all, hash) = (&mut self.all, self.hasher.hash_one(&block));
        if let Some(&id) = self.index.find(hash, |&id| all[id as usize] == block) {
            return id;
        }
        if matches!(block.shape.flow, Flow::Call(_)) && !is_foreign(block.shape.function) {
            self.return_sites.insert(self.library.word(block.shape.function, block.shape.end));
        }
        all.push(block);
        let id = all.len() as BlockId - 1;
        self.index.insert_unique(hash, id, |&id| self.hasher.hash_one(&all[id as usize]));
        id
    }

    /// Has ties go to this image from now on.
    pub fn prefer(&mut self, image: u16) {
        if std::mem::replace(&mut self.preferred.0, image) != image {
            for number in self.preferred.1.drain(..) {
                self.summaries[number as usize].block = NO_BLOCK;
            }
        }
    }

    /// A translation's first block, unless it is in no file, and its bias.
    fn choice(&self, number: u32) -> Option<(Result<BlockId, &Block>, u64)> {
        let (block, bias) = match self.translations.get(number as usize)? {
            Translation::Undeclared => return None,
            Translation::Foreign(block, bias) => return Some((Err(block), *bias)),
            &Translation::Filed(block, bias) => (block, bias),
            Translation::Tied(choices) => {
                let is_preferred = |choice: &&(BlockId, u64)| {
                    self.library.image_of(self[choice.0].shape.function) == Some(self.preferred.0)
                };
                *choices.iter().find(is_preferred).unwrap_or(&choices[0])
            }
        };
        Some((Ok(block), bias))
    }

    /// A translation's first block, and its bias.
    pub fn first(&self, number: u32) -> Option<(&Block, u64)> {
        self.choice(number).map(|(block, bias)| (block.map_or_else(|foreign| foreign, |id| &self[id]), bias))
    }

    pub fn target(&self, number: u32) -> Option<Target> {
        self.first(number).map(|(block, bias)| self.target_of(number, &block.shape, bias))
    }

    pub fn target_of(&self, number: u32, &shape: &Shape, bias: u64) -> Target {
        let starts_function = !is_foreign(shape.function) && self.library.extent(shape.function).start == shape.pc;
        let is_entry = |image| {
            image != MAIN && !self.library.image(image).is_module && self.library.image(image).entry == shape.pc
        };
        Target {
            number,
            shape,
            bias,
            starts_function,
            starts_image: self.library.image_of(shape.function).is_some_and(is_entry),
        }
    }

    /// The first block of a translation that runs on a path.
    pub fn block_of(&mut self, target: &Target) -> BlockId {
        let number = target.number as usize;
        if self.summaries[number].block != NO_BLOCK {
            return self.summaries[number].block;
        }
        let first = self.choice(target.number).map_or(Ok(0), |(block, _)| block.map_err(Block::clone));
        let block = first.unwrap_or_else(|foreign| self.intern(foreign));
        if let Translation::Tied(_) = self.translations[number] {
            self.preferred.1.push(target.number);
        }
        if Some(target.run_time_pc()) != self.reset_pc {
            self.summaries[number].block = block;
        }
        block
    }

    /// The first instructions of a block.
    pub fn shorten(&mut self, id: BlockId, kept: usize) -> BlockId {
        self.shortened.get(&(id, kept)).copied().unwrap_or_else(|| {
            let short = self.intern(self[id].shortened(kept));
            self.shortened.insert((id, kept), short);
            short
        })
    }

    pub fn is_return_site(&self, target: &Target) -> bool {
        self.return_sites.contains(&self.word(target))
    }

    /// A profile's word for where a target begins.
    pub fn word(&self, target: &Target) -> u64 {
        self.library.word(target.shape.function, target.shape.pc)
    }

    /// Whether an offset in the image of a function is where a target begins, under whatever bias.
    pub fn is_at(&self, function: FunctionId, offset: u64, target: &Target) -> bool {
        match self.library.image_of(function) {
            None => target.is_foreign() && offset % PAGE_BYTES as u64 == target.shape.pc,
            image => offset == target.shape.pc && image == self.library.image_of(target.shape.function),
        }
    }
}

fn block_of(instructions: &[(u64, u8, Instruction)], function: FunctionId, privilege: u8, link_bytes: u8) -> Block {
    let (&[(pc, _, Instruction { has_crossed, .. }), ..], &[.., (last, length, ending)]) = (instructions, instructions)
    else {
        return Block::default();
    };
    let (end, flow, last_may_fault) = (last.wrapping_add(length.into()), ending.flow, ending.may_fault);
    let skips = ending.is_conditional.then_some(if let Stack::Moved(bytes) = ending.stack { bytes as u8 } else { 0 });
    let part = |&(_, length, it): &(u64, u8, Instruction)| Part {
        length,
        stack: it.stack,
        mask: it.mask,
        halts: it.flow == Flow::Halt,
    };
    Block {
        shape: Shape {
            function,
            pc,
            last,
            end,
            flow,
            skips,
            last_may_fault,
            has_crossed,
            is_cut: false,
            privilege,
            link_bytes,
        },
        parts: instructions.iter().map(part).collect(),
        ..Block::default()
    }
}
