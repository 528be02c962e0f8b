//! Sends the page that a block lies in, by which the observer knows whose code it is.

use crate::ring::Ring;
use crate::stream::{Declaration, PAGE, PAGE_BYTES, PAGE_SLOTS, PAGE_WORDS, word};

/// A `PAGE` word, and the page.
type Record = [u64; 1 + PAGE_WORDS];

#[derive(Clone, Copy, Default)]
struct State {
    hash: u64,
    is_sent: bool,
}

/// Adds a word to a hash.
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// A copy of the latest page in each slot.
pub struct Pages {
    records: Vec<Record>,
    states: Vec<State>,
}

impl Pages {
    pub fn new() -> Self {
        Self { records: vec![[0; _]; PAGE_SLOTS], states: vec![State::default(); PAGE_SLOTS] }
    }

    /// Tells a block its place, and returns a hash of its page.
    ///
    /// # Safety
    /// `host` must be where QEMU keeps the block's first byte, or null if that is not in memory.
    pub unsafe fn place(&mut self, block: &mut Declaration, host: *const u8) -> u64 {
        let mut alone = [0; PAGE_WORDS];
        let address = if host.is_null() { block.pc as usize } else { host.addr() };
        let (slot, offset) = (address / PAGE_BYTES % PAGE_SLOTS, address % PAGE_BYTES);
        // SAFETY: QEMU maps the guest's memory in whole pages of the host's. A device may write meanwhile, and the
        // words are then as good as any. The block's own bytes are cut to the room that there is.
        let page: &[u64; PAGE_WORDS] = unsafe {
            if host.is_null() {
                let bytes = block.bytes.len().min(PAGE_BYTES - offset);
                alone.as_mut_ptr().cast::<u8>().add(offset).copy_from(block.bytes.as_ptr(), bytes);
                &alone
            } else {
                &*host.sub(offset).cast()
            }
        };
        let (record, state) = (&mut self.records[slot], &mut self.states[slot]);
        if record[1..] != *page {
            record[1..].copy_from_slice(page);
            *state = State { hash: record[1..].iter().copied().fold(0, mix), is_sent: false };
        }
        (block.slot, block.offset) = (slot as u16, offset as u16);
        state.hash
    }

    /// Has the observer's copy of a slot be ours.
    pub fn send(&mut self, slot: u16, ring: &mut Ring) {
        let (record, state) = (&mut self.records[usize::from(slot)], &mut self.states[usize::from(slot)]);
        if !std::mem::replace(&mut state.is_sent, true) {
            record[0] = word(PAGE, slot.into());
            ring.push_record(record);
        }
    }
}
