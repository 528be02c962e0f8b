//! The code that has run. QEMU's blocks are *translations* here, and a [`Block`] is the part of one that lies in one
//! function, kept once however often QEMU translates it.

use super::Error;
use super::kernel::{FunctionId, OUTSIDE, Text};
use super::locate::{Approach, Locator};
use crate::stream::isa::{Flow, Instruction, Mask};
use crate::stream::{self, Declaration};
use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};
use std::hash::BuildHasher;
use std::ops::Range;

/// A block's place in [`Blocks`].
pub(super) type BlockId = u32;
pub(super) const NO_BLOCK: BlockId = BlockId::MAX;

/// The most distinct blocks of kernel code. A boot of Linux has a twentieth of it.
pub const MAX_KERNEL_BLOCKS: usize = 1 << 21;
const MAX_ENTRIES: usize = 1 << 16;

/// Where a run of instructions lies, and how it ends. Addresses are those at run time.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub(super) pc: u64,
    /// The address of the last instruction, or an earlier one where that is not known.
    pub(super) last: u64,
    pub(super) end: u64,
    pub(super) bias: u64,
    pub(super) flow: Flow,
    pub(super) last_may_fault: bool,
    /// How many instructions follow its first halt. RISC-V's does not end a block, but cuts it short.
    pub(super) after_halt: Option<u16>,
    pub(super) changes_stack: bool,
    pub(super) forges_return: bool,
    pub(super) suggests_handler: bool,
}

impl Shape {
    fn new(instructions: &[(u64, u8, Instruction)], bias: u64) -> Self {
        let (&[(pc, ..), ..], &[.., (last, length, ending)]) = (instructions, instructions) else {
            return Self::default();
        };
        let halt = instructions.iter().position(|(.., instruction)| instruction.flow == Flow::Halt);
        Self {
            pc,
            last,
            end: last.wrapping_add(length.into()),
            bias,
            flow: ending.flow,
            last_may_fault: ending.may_fault,
            after_halt: halt.map(|index| (instructions.len() - index - 1) as u16),
            changes_stack: instructions.iter().any(|(.., instruction)| instruction.changes_stack),
            forges_return: instructions.iter().any(|(.., instruction)| instruction.forges_return),
            suggests_handler: instructions.iter().any(|(.., instruction)| instruction.suggests_handler),
        }
    }

    /// The shape of all but so many instructions, of which the last lies in this range and may not have finished.
    pub(super) fn cut(&self, unbegun: usize, last: Range<u64>) -> Self {
        let flow = if self.after_halt.map(usize::from) == Some(unbegun) { Flow::Halt } else { Flow::Next };
        Self { last: last.start, end: last.end, flow, last_may_fault: true, after_halt: None, ..*self }
    }

    /// The file's address for one of this code's.
    pub(super) fn in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    /// Whether an address that this code holds is that of `target`, or of the same code under another bias.
    pub(super) fn means(&self, address: u64, target: &Self) -> bool {
        // In a 32-bit mode, addresses wrap.
        address as u32 == target.pc as u32 || self.in_file(address) == target.in_file(target.pc)
    }

    /// Whether `target` tries again an instruction that did not finish.
    pub(super) fn is_retried_by(&self, target: &Self) -> bool {
        self.last_may_fault && (self.last..self.end).contains(&target.pc)
    }

    /// Whether `target` can come next with no trap. `None` if that depends on a register.
    pub(super) fn leads_to(&self, target: &Self) -> Option<bool> {
        Some(match self.flow {
            _ if self.is_retried_by(target) => true,
            Flow::Next | Flow::Halt | Flow::Breakpoint => self.means(self.end, target),
            Flow::Branch(taken) => self.means(taken, target) || self.means(self.end, target),
            Flow::Jump(address) | Flow::Call(address) => self.means(address?, target),
            Flow::Return | Flow::TrapReturn => return None,
        })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Block {
    pub(super) shape: Shape,
    pub(super) function: FunctionId,
    /// Each instruction's length; zeros for code outside the kernel.
    pub(super) lengths: Box<[u8]>,
    /// The instructions that turn interrupts on or off, by their place.
    pub(super) masks: Box<[(u16, Mask)]>,
    /// Where the translation runs on into another function: that block, and the instructions that are left.
    pub(super) rest: Option<(BlockId, u16)>,
    /// It ends in a call that only serves to jump, or to learn an address.
    pub(super) hops: bool,
}

/// What the fast loops need of a translation.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// Its first block, once it has run as the kernel or been called by it.
    pub(super) block: BlockId,
    pub(super) instructions: u16,
    /// It is not the kernel's, and running it in user mode or firmware changes nothing but the count.
    pub(super) is_quiet: bool,
}

enum Translation {
    Undeclared,
    /// It is judged when it first runs, as the way in counts.
    Declared(Box<Declaration>),
    Kernel,
    Foreign(Box<Shape>),
}

/// A translation that is about to run.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) number: u32,
    pub(super) shape: Shape,
    pub(super) function: FunctionId,
    pub(super) starts_function: bool,
}

impl Target {
    pub(super) fn is_kernel(&self) -> bool {
        self.function != OUTSIDE
    }

    pub(super) fn address(&self) -> u64 {
        if self.is_kernel() { self.shape.in_file(self.shape.pc) } else { self.shape.pc }
    }
}

pub(super) struct Blocks {
    pub(super) text: Text,
    pub(super) locator: Locator,
    pub(super) summaries: Vec<Summary>,
    translations: Vec<Translation>,
    all: Vec<Block>,
    index: HashTable<BlockId>,
    hasher: DefaultHashBuilder,
    shortened: HashMap<(BlockId, usize), BlockId>,
    /// Where traps are known to enter, and the functions that hold those addresses.
    entries: HashSet<u64>,
    handlers: HashSet<FunctionId>,
    /// The file's addresses that follow a call which has run.
    return_sites: HashSet<u64>,
}

impl std::ops::Index<BlockId> for Blocks {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.all[id as usize]
    }
}

const UNSEEN: Summary = Summary { block: NO_BLOCK, instructions: 0, is_quiet: false };

impl Blocks {
    pub(super) fn new(text: Text) -> Self {
        // Block 0 stands for no code.
        let (lengths, masks) = Default::default();
        let nothing = Block { shape: Shape::default(), function: OUTSIDE, lengths, masks, rest: None, hops: false };
        Self {
            locator: Locator::new(&text),
            text,
            summaries: Vec::new(),
            translations: Vec::new(),
            all: vec![nothing],
            index: HashTable::new(),
            hasher: Default::default(),
            shortened: HashMap::new(),
            entries: HashSet::new(),
            handlers: HashSet::new(),
            return_sites: HashSet::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// Takes the declaration that these words start with, and tells how many they were.
    pub(super) fn declare(&mut self, words: &[u64]) -> Result<usize, Error> {
        let (mut declaration, number) = (Box::<Declaration>::default(), stream::block(words[0]));
        let used = declaration.read(words).filter(|_| number < stream::MAX_BLOCKS).ok_or(Error::Damaged)?;
        let number = number as usize;
        if number >= self.summaries.len() {
            self.summaries.resize(number + 1, UNSEEN);
            self.translations.resize_with(number + 1, || Translation::Undeclared);
        }
        self.summaries[number] = Summary { instructions: declaration.lengths.len() as u16, ..UNSEEN };
        self.translations[number] = Translation::Declared(declaration);
        Ok(used)
    }

    /// The address of a translation that has yet to be judged.
    pub(super) fn unjudged(&self, number: u32) -> Option<u64> {
        match self.translations.get(number as usize)? {
            Translation::Declared(declaration) => Some(declaration.pc),
            _ => None,
        }
    }

    /// Decides whether a translation is the kernel's, before it first runs.
    pub(super) fn judge(&mut self, number: u32, approach: Approach) {
        let number = number as usize;
        let taken = std::mem::replace(&mut self.translations[number], Translation::Kernel);
        let Translation::Declared(declaration) = taken else { unreachable!("only an unjudged one is judged") };
        let decoded = declaration.instructions().zip(self.text.isa().decode(&declaration));
        let instructions: Vec<_> = decoded.map(|((pc, bytes), decoded)| (pc, bytes.len() as u8, decoded)).collect();
        let Some(bias) = self.locator.place(&self.text, &declaration, approach) else {
            let shape = Shape::new(&instructions, 0);
            self.summaries[number].is_quiet =
                shape.after_halt.is_none() && shape.flow != Flow::TrapReturn && !self.entries.contains(&shape.pc);
            self.translations[number] = Translation::Foreign(Box::new(shape));
            return;
        };
        let (mut instructions, mut rest) = (&instructions[..], None);
        while let Some(&(last, ..)) = instructions.last() {
            let function = self.text.function_at(last.wrapping_sub(bias));
            let extent = self.text.extent(function);
            let earlier = instructions.iter().rposition(|&(pc, ..)| pc.wrapping_sub(bias) < extent.start);
            let (earlier, own) = instructions.split_at(earlier.map_or(0, |index| index + 1));
            let shape = Shape::new(own, bias);
            let is_inside = |address| address != extent.start && self.text.function_at(address) == function;
            let hops = matches!(shape.flow, Flow::Call(Some(to)) if extent.is_named && is_inside(shape.in_file(to)));
            let masks = (0..).zip(own).filter_map(|(index, (.., instruction))| Some((index, instruction.mask?)));
            let lengths = own.iter().map(|&(_, length, _)| length).collect();
            let id = self.intern(Block { shape, function, lengths, masks: masks.collect(), rest, hops });
            (instructions, rest) = (earlier, Some((id, own.len() as u16 + rest.map_or(0, |(_, left)| left))));
            self.summaries[number].block = id;
        }
    }

    fn intern(&mut self, block: Block) -> BlockId {
        let (all, hash) = (&mut self.all, self.hasher.hash_one(&block));
        if let Some(&id) = self.index.find(hash, |&id| all[id as usize] == block) {
            return id;
        }
        if let Flow::Call(_) = block.shape.flow {
            self.return_sites.insert(block.shape.in_file(block.shape.end));
        }
        all.push(block);
        let id = all.len() as BlockId - 1;
        self.index.insert_unique(hash, id, |&id| self.hasher.hash_one(&all[id as usize]));
        id
    }

    /// Describes a translation that has been judged.
    pub(super) fn target(&self, number: u32) -> Option<Target> {
        match self.translations.get(number as usize)? {
            Translation::Undeclared | Translation::Declared(_) => None,
            Translation::Foreign(shape) => {
                Some(Target { number, shape: **shape, function: OUTSIDE, starts_function: false })
            }
            Translation::Kernel => Some(self.target_of(number, self.summaries[number as usize].block)),
        }
    }

    pub(super) fn target_of(&self, number: u32, block: BlockId) -> Target {
        let Block { shape, function, .. } = self[block];
        Target { number, shape, function, starts_function: self.text.extent(function).start == shape.in_file(shape.pc) }
    }

    /// The block for a target that runs on a kernel's stack, even if it is not the kernel's.
    pub(super) fn block_of(&mut self, target: &Target) -> BlockId {
        let Summary { block, instructions, .. } = self.summaries[target.number as usize];
        if block != NO_BLOCK {
            return block;
        }
        let (shape, lengths) = (target.shape, vec![0; instructions.into()].into());
        let hops = shape.flow == Flow::Call(Some(shape.end));
        let block = self.intern(Block { shape, function: OUTSIDE, lengths, masks: [].into(), rest: None, hops });
        self.summaries[target.number as usize].block = block;
        block
    }

    /// The first instructions of a block, of which the last may not have finished.
    pub(super) fn shorten(&mut self, id: BlockId, kept: usize) -> BlockId {
        if let Some(&short) = self.shortened.get(&(id, kept)) {
            return short;
        }
        let Block { shape, function, ref lengths, ref masks, .. } = self[id];
        let after =
            |count: usize| shape.pc.wrapping_add(lengths[..count].iter().map(|&length| u64::from(length)).sum());
        let end = if function == OUTSIDE { shape.end } else { after(kept) };
        let shape = shape.cut(lengths.len() - kept, after(kept.saturating_sub(1))..end);
        let masks = masks.iter().copied().filter(|&(index, _)| usize::from(index) < kept).collect();
        let short =
            self.intern(Block { shape, function, lengths: lengths[..kept].into(), masks, rest: None, hops: false });
        self.shortened.insert((id, kept), short);
        short
    }

    pub(super) fn is_entry(&self, target: &Target) -> bool {
        self.entries.contains(&target.shape.pc)
    }

    /// Whether a trap is known to enter somewhere in the target's function.
    pub(super) fn is_in_handler(&self, target: &Target) -> bool {
        target.is_kernel() && self.handlers.contains(&target.function)
    }

    pub(super) fn is_return_site(&self, target: &Target) -> bool {
        self.return_sites.contains(&target.address())
    }

    pub(super) fn note_entry(&mut self, target: &Target) {
        self.note_entry_at(target.shape.pc);
        self.handlers.insert(target.function);
        self.summaries[target.number as usize].is_quiet = false;
    }

    pub(super) fn note_entry_at(&mut self, pc: u64) {
        if self.entries.len() < MAX_ENTRIES {
            self.entries.insert(pc);
        }
    }
}
