//! Counts an x86 `rep` once for each repetition, by its count register.
//!
//! QEMU's own blocks will not do. It may run one for each repetition and one more, or one for 65,536 of them.

/// QEMU makes no more repetitions in one run of a block.
const MOST_IN_A_RUN: u64 = (1 << 16) + 1;

/// Before this version of the interface, it makes one.
const FIRST_TO_LOOP: i32 = 4;

/// An instruction that a CPU is repeating.
#[derive(Clone, Copy)]
pub struct Repeat {
    /// The block that has it alone.
    pub block: u32,
    /// The count register when it was last read, and how often QEMU has begun the instruction since.
    left: u32,
    pub runs: u64,
    /// QEMU is known to make one repetition in each.
    pub is_stepwise: bool,
    /// The block that led to it has counted the first repetition.
    counted: u64,
}

impl Repeat {
    pub fn new(block: u32, left: u32, version: i32) -> Self {
        Self { block, left, runs: 1, is_stepwise: version < FIRST_TO_LOOP, counted: 1 }
    }

    /// How many repetitions have been made and not counted.
    pub fn take(&mut self, left: u32) -> u64 {
        // A reset or a task gate may have changed the register.
        let made = u64::from(self.left.wrapping_sub(left)).min(self.runs * MOST_IN_A_RUN);
        self.is_stepwise = made <= self.runs;
        let uncounted = made.saturating_sub(self.counted);
        (self.left, self.runs, self.counted) = (left, 1, self.counted.saturating_sub(made));
        uncounted
    }
}
