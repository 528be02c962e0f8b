//! Estimates how many paths found no room, so that a full pool can say what would have been enough.
//!
//! A frame with no node still has a hash of its path. Each such hash picks a register, which keeps the greatest that it
//! has seen. The more distinct hashes there were, the nearer the registers are to their limit, with an error of 6%.

use super::layout::{FRAME_BYTES, Frame, Half, Short};
use super::node::LOST;
use super::{Cpu, Part};

const REGISTERS: u64 = 256;
const PLACE_SLOTS: usize = 512;

/// See the module.
#[repr(C)]
pub struct Overflow {
    registers: [Short; REGISTERS as usize],
    /// By place, the frame below the one with no node in which it was last entered first.
    /// That tells a recursion, as the tree would.
    opened_at: [Half; PLACE_SLOTS],
}

/// Counts the path of the frame above the offset `top`, for `place` called from `site`. Its caller's path has `seed`.
#[inline(always)]
pub(super) fn note_call(part: Part, top: usize, place: u32, seed: u64, site: u64) {
    let (overflow, word) = (&part.block().overflow, u64::from(place) << 32 | u64::from(LOST));
    let (hash, opened_at) = (overflow.note(seed ^ site ^ word), &overflow.opened_at[place as usize % PLACE_SLOTS]);
    let above = |offset| part.at::<Frame>(offset + FRAME_BYTES as usize);
    let (outer, frame) = (usize::from(opened_at.peek()), above(top));
    if outer < top && above(outer).node.peek() == word {
        frame.jumper.set(seed);
    } else {
        frame.jumper.set(hash);
        opened_at.set(top as u16);
    }
}

impl Overflow {
    /// Counts the path that `key` stands for, and returns its hash.
    #[inline(always)]
    pub(super) fn note(&self, key: u64) -> u64 {
        // The high bits of a product are the good ones. They are the value, and the lowest of them pick the register.
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
        let register = &self.registers[(hash % REGISTERS) as usize];
        if hash as u32 > register.peek() {
            register.set(hash as u32);
        }
        hash
    }
}

impl Cpu<'_> {
    /// How many more nodes would have been enough, or zero if every path had room.
    pub(super) fn nodes_lacking(&self) -> u64 {
        let gaps: u64 = self.block.overflow.registers.iter().map(|register| u64::from(!register.get()) + 1).sum();
        let paths = if gaps == REGISTERS << 32 { 0 } else { ((REGISTERS * REGISTERS) << 32) / gaps };
        // Half as many again allows for the error, and for the nodes of recursions. Totals take room as paths do.
        (paths + paths / 2).wrapping_mul(self.tree().room().into()) / (u64::from(self.tree().used()) + 1)
    }
}
