//! The clock that tells how long a CPU was halted: the guest's, or else the host's.

use crate::private::GuestClock;
use std::time::Instant;

pub enum Clock {
    Guest(GuestClock),
    Host(Instant),
}

impl Clock {
    pub fn find() -> Self {
        GuestClock::find().map_or_else(|| Self::Host(Instant::now()), Self::Guest)
    }

    pub fn is_the_guests(&self) -> bool {
        matches!(self, Self::Guest(_))
    }

    pub fn counts_instructions(&self) -> bool {
        matches!(self, Self::Guest(clock) if clock.counts_instructions())
    }

    /// Nanoseconds.
    pub fn now(&self) -> u64 {
        match self {
            Self::Host(start) => start.elapsed().as_nanos() as u64,
            Self::Guest(clock) => clock.now(),
        }
    }
}
