//! Finds the time that a Cortex-M would sleep in `wfe`, where QEMU goes straight on.
//!
//! A *lap* is what runs from one `wfe` to the next. One that repeats the last, with no exception and no `sev` in either,
//! would not have run on a board. The stream leaves it out, so its time is idle.

use crate::ring::Ring;
use crate::stream::{self, CLOCK, COST, CUT, MASK, RUN, SPACE, STACK};

/// From this version of the interface on, QEMU sleeps by itself.
pub const SLEEPS_IN_WFE: i32 = 6;

#[derive(Default)]
pub struct Doze {
    /// The words of the last lap, unless it had an event.
    lap: Vec<u64>,
    /// The instructions of all laps that were left out.
    pub instructions: u64,
}

impl Doze {
    /// Ends a lap, whose words the ring has held back if it was short. Returns whether it is left out.
    pub fn end_lap(&mut self, ring: &mut Ring, length: impl Fn(u32) -> u64) -> bool {
        let words = || ring.held().filter(|&word| stream::tag(word) != CLOCK);
        if self.lap.is_empty() || !words().eq(self.lap.iter().copied()) {
            let is_quiet = words().all(|word| matches!(stream::tag(word), RUN | STACK | SPACE | MASK | CUT | COST));
            self.lap = words().filter(|_| is_quiet).collect();
            return false;
        }
        let runs = self.lap.iter().filter(|&&word| stream::tag(word) == RUN);
        self.instructions += runs.map(|&word| length(stream::block(word))).sum::<u64>();
        ring.drop_held();
        true
    }
}
