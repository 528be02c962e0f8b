//! The handlers that a CPU is in, where an ordinary return may end one.

use crate::isa::Entry;

const WORD_BYTES: u64 = 4;

#[derive(Default)]
pub struct Handlers {
    /// Outermost first.
    pub causes: Vec<u16>,
    /// The stack pointer of the thread that they have interrupted, and how many bytes the CPU stored under it.
    frame: (u64, u64),
    /// A bit for each word under those that a handler has written.
    saved: u64,
}

impl Handlers {
    /// What runs next belongs to the handler for this cause, or to a thread for 0. If so one has ended, it returns how
    /// many bytes lie on that thread's stack for it.
    pub fn go_on_in(&mut self, cause: u16) -> Option<u64> {
        let (before, place) = (self.causes.len(), self.causes.iter().rposition(|&open| open == cause));
        match place {
            None if cause != 0 => self.causes.push(cause),
            _ => self.causes.truncate(place.map_or(0, |place| place + 1)),
        }
        let stored = if cause == 0 { self.frame.1 + WORD_BYTES * u64::from(self.saved.trailing_ones()) } else { 0 };
        (self.causes.len() < before).then_some(stored)
    }

    pub fn begin(&mut self, entry: &Entry) {
        if self.causes.is_empty() {
            (self.frame, self.saved) = ((entry.below.unwrap_or(0), entry.stacked.into()), 0);
        }
        self.causes.push(entry.cause);
    }

    pub fn note_store(&mut self, address: u64) {
        let word = self.frame.0.wrapping_sub(self.frame.1 + 1).wrapping_sub(address) / WORD_BYTES;
        self.saved |= if word < u64::BITS.into() { 1 << word } else { 0 };
    }
}
