//! Has several CPUs take short turns on QEMU's one thread, where each would otherwise run for 100 ms.
//!
//! A CPU that spins gives way at once. It spins if it comes round a loop with every register as it was. All is decided
//! by counts of instructions, so runs repeat.

use crate::private::Cpus;

/// In instructions.
const TURN: u64 = 5000;
/// A spin's round has no more instructions than this.
const LONGEST_ROUND: u64 = 256;
/// A loop is looked at so many times running, and then ever less often.
const EAGER_LOOKS: u8 = 4;
const RAREST_LOOKS: u8 = 13;

/// What is known of a block that leads back and stores nothing.
#[derive(Clone, Copy, Default)]
struct Loop {
    /// When it last ran, and a hash of the registers then if they were read.
    at: u64,
    registers: Option<u64>,
    /// How many looks running have found no spin, and how many rounds pass before the next.
    misses: u8,
    unwatched: u16,
    has_spun: bool,
}

pub struct Turns {
    pub cpus: Cpus,
    count: usize,
    /// The instructions of all CPUs: now, when this turn began, and when a CPU last gave way to wait.
    ran: u64,
    began: u64,
    waited: u64,
    /// How many turns running have done nothing but spin.
    futile: usize,
    /// By the block's number.
    loops: Vec<Loop>,
}

impl Turns {
    pub fn new(cpus: Cpus, count: usize) -> Self {
        Self { cpus, count, ran: 0, began: 0, waited: u64::MAX, futile: 0, loops: Vec::new() }
    }

    /// Another CPU runs, or is about to. Returns whether the last one gave way to wait.
    pub fn begin(&mut self) -> bool {
        let has_waited = self.waited == self.ran;
        (self.began, self.futile) = (self.ran, if has_waited { self.futile } else { 0 });
        has_waited
    }

    /// A block is about to run. If the turn is over, QEMU ends it after that block.
    #[inline(always)]
    pub fn count(&mut self, instructions: u64) {
        self.ran += instructions;
        if self.ran - self.began >= TURN {
            self.end();
        }
    }

    #[cold]
    fn end(&mut self) {
        self.cpus.give_way();
        self.begin();
    }

    /// The CPU says that it waits for another.
    pub fn pause(&mut self) {
        (self.waited, self.futile) = (self.ran, 0);
        self.end();
    }

    pub fn note_loop(&mut self, block: u32) {
        self.loops.resize(self.loops.len().max(block as usize + 1), Loop::default());
    }

    /// The block that was just counted may close a spin. `registers` makes their hash.
    #[inline(always)]
    pub fn come_round(&mut self, block: u32, registers: impl FnOnce() -> u64) {
        let Some(state) = self.loops.get_mut(block as usize) else { return };
        let before = std::mem::replace(&mut state.at, self.ran);
        let (is_first, round) = (before <= self.began, self.ran - before);
        let is_round = !is_first && round <= LONGEST_ROUND;
        if state.unwatched > 0 {
            state.unwatched -= 1;
        } else if is_round || is_first && state.has_spun {
            self.look(block as usize, is_round.then_some(round), registers());
        } else {
            state.registers = None;
        }
    }

    /// Both looks are in one turn, so a block that follows two alike fails as they did, and takes no lock with it.
    #[cold]
    fn look(&mut self, block: usize, round: Option<u64>, registers: u64) {
        let state = &mut self.loops[block];
        let Some((earlier, round)) = state.registers.replace(registers).zip(round) else { return };
        if earlier != registers {
            state.misses = RAREST_LOOKS.min(state.misses + 1);
            if state.misses >= EAGER_LOOKS {
                (state.unwatched, state.registers, state.has_spun) = (1 << state.misses, None, false);
            }
            return;
        }
        (state.misses, state.has_spun) = (0, true);
        self.futile = if self.ran - self.began <= 2 * round { self.futile + 1 } else { 0 };
        if self.futile > self.count {
            // All wait for a timer or a device, and short turns would only make that slow.
            (state.unwatched, state.registers) = ((TURN / round) as u16, None);
        } else {
            self.waited = self.ran;
            self.end();
        }
    }
}
