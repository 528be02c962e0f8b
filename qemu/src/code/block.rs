//! A run of instructions within one function.

use super::{BlockId, FunctionId};
use crate::isa::{Flow, Mask, Stack};

/// Where a run of instructions lies, and how it ends. Addresses are its file's; code in no file has them from the start
/// of its page.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub function: FunctionId,
    pub pc: u64,
    /// The address of the last instruction.
    pub last: u64,
    pub end: u64,
    pub flow: Flow,
    /// The CPU may pass over the last instruction, which would have freed so many bytes of the stack.
    pub skips: Option<u8>,
    pub last_may_fault: bool,
    /// It begins on another stack than the block before it ended on.
    pub has_crossed: bool,
    /// It stops before the end that it was translated with.
    pub is_cut: bool,
    pub privilege: u8,
    /// How many bytes a call pushes.
    pub link_bytes: u8,
}

/// What a block does to the stack pointer, up to the first instruction whose effect is not known.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Motion {
    /// What it adds in all.
    pub delta: i32,
    /// How far below where it ends the pointer gets on the way.
    pub dip: u32,
    /// The effect that tells least, if any is not known.
    pub then: Option<Stack>,
}

/// One instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub length: u8,
    pub stack: Stack,
    pub mask: Option<Mask>,
    pub halts: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub shape: Shape,
    pub parts: Box<[Part]>,
    /// Where the translation runs on into another function: that block, and the instructions that are left.
    pub rest: Option<(BlockId, u16)>,
    /// It ends in a call that only serves to jump, or to learn an address.
    pub hops: bool,
    /// Another image fits its page as well.
    pub is_guessed: bool,
    /// It is not what its file has there.
    pub is_unlike: bool,
}

impl Block {
    pub fn motion(&self) -> Motion {
        let (mut motion, mut lowest) = (Motion::default(), 0);
        for part in &self.parts {
            match (part.stack, motion.then) {
                (Stack::Moved(bytes), None) => {
                    motion.delta = motion.delta.saturating_add(bytes);
                    lowest = lowest.min(motion.delta);
                }
                (Stack::Kept | Stack::Moved(_), _) | (_, Some(Stack::Switched)) => {}
                (Stack::Restored, Some(_)) => {}
                (unknown, _) => motion.then = Some(unknown),
            }
        }
        Motion { dip: motion.delta.abs_diff(lowest), ..motion }
    }

    /// Its first instructions, of which the last may not have finished.
    pub fn shortened(&self, kept: usize) -> Self {
        let parts = &self.parts[..kept];
        let end = self.shape.pc.wrapping_add(parts.iter().map(|part| u64::from(part.length)).sum());
        let last = parts.last().map_or(end, |part| end.wrapping_sub(part.length.into()));
        // RISC-V's halt does not end a block, but cuts it short.
        let flow = if parts.last().is_some_and(|part| part.halts) { Flow::Halt } else { Flow::Next };
        let shape = Shape { last, end, flow, skips: None, last_may_fault: true, is_cut: true, ..self.shape };
        Self { shape, parts: parts.into(), rest: None, hops: false, ..*self }
    }
}
