//! A clock that no hook reads: the 8254, or the kernel's own counter. The gate still leaves the TSC's readings in the
//! ledger, so each event first puts this clock's in their place.

use super::layout::Long;
use super::ledger::Readings;

/// One CPU's state of it.
#[repr(C)]
pub struct SlowClock {
    /// The latest reading, widened to 64 bits.
    pub(super) now: Long,
    /// What the gate would have left in [`Readings::resumed`].
    resumed: Long,
}

impl SlowClock {
    /// Takes a reading, of which only the bits of `mask` count, and returns it widened.
    #[inline(always)]
    pub fn advance(&self, reading: u64, mask: u64) -> u64 {
        let now = self.now.peek().wrapping_add(reading.wrapping_sub(self.now.peek()) & mask);
        self.now.set(now);
        now
    }

    /// Makes the readings those of the last event's end.
    #[inline(always)]
    pub fn restore(&self, clock: &Readings) {
        clock.last.set(self.resumed.peek());
        clock.resumed.set(self.resumed.peek());
    }

    /// Ends an event at the latest reading.
    #[inline(always)]
    pub fn resume(&self, clock: &Readings) {
        self.resumed.set(self.now.peek().wrapping_add(clock.ahead.peek()));
    }
}
