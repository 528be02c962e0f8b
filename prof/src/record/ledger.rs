//! A CPU's account of its time: every tick between start and stop goes to one bucket or to the overhead.
//!
//! A hook moves `last` and a bucket by the same amount. Its own cost is constant, so it stays in the bucket until the
//! profile is settled. In the slow path, whatever `last` moves by and no bucket gets is overhead. That is known only
//! when the gate has read the clock on its way out, so each event books the one before it.

use super::layout::Long;
use crate::dump::Cause;

const CAUSES: usize = 8;
const _: () = assert!((Cause::Control as usize) < CAUSES);

/// Bits of `obstacles`. Above them are the ticks that NMIs took from an event that is not yet booked.
const UNUSUAL_MODE: u64 = 1;
const NESTED: u64 = 2;
const STOLEN_SHIFT: u32 = 2;

/// The clock's state, which an NMI in the slow path puts aside.
#[repr(C)]
pub struct Readings {
    /// The reading up to which time has been charged.
    pub last: Long,
    /// What the gate adds to its closing reading.
    pub ahead: Long,
    /// Where the overhead of the slow path's latest event ended, which is what the gate left in `last`.
    pub resumed: Long,
    /// Where it began.
    paused: Long,
    /// Its cause.
    cause: Long,
    /// All that was not the kernel's own time, but for that event and the tally.
    excluded: Long,
}

impl Readings {
    fn copy_from(&self, other: &Self) {
        self.last.set(other.last.get());
        self.ahead.set(other.ahead.get());
        self.resumed.set(other.resumed.get());
        self.paused.set(other.paused.get());
        self.cause.set(other.cause.get());
        self.excluded.set(other.excluded.get());
    }
}

/// See the module.
#[repr(C)]
pub struct Ledger {
    /// What the hooks and the gate work on.
    pub clock: Readings,
    /// Zero while a shortcut may be taken.
    obstacles: Long,
    /// The overhead and the number of events, by cause.
    ticks: [Long; CAUSES],
    counts: [Long; CAUSES],
    outer: Readings,
    /// When an NMI broke into the slow path, or zero.
    nested_at: Long,
    /// When the last one did.
    stolen_at: Long,
    started: Long,
    /// Up to the last stop. When sampling, the number of samples.
    pub(super) elapsed: Long,
    pub(super) clock_steps: Long,
}

impl Ledger {
    pub(super) fn start(&self, now: u64, has_shortcuts: bool) {
        self.nested_at.set(0);
        self.started.set(now);
        self.restart(now);
        self.obstacles.set(if has_shortcuts { 0 } else { UNUSUAL_MODE });
    }

    fn restart(&self, now: u64) {
        [&self.clock.last, &self.clock.resumed, &self.clock.paused].iter().for_each(|word| word.set(now));
        self.clock.ahead.set(0);
    }

    /// Another CPU may do this.
    pub(super) fn bar_shortcuts(&self) {
        self.obstacles.flag(UNUSUAL_MODE, true);
    }

    /// Ends a recording at `now`. Buckets have the time up to `charged`.
    pub(super) fn stop(&self, charged: u64, now: u64) {
        self.book(Cause::Control, now.wrapping_sub(charged) as i64);
        self.take_stolen(Cause::Control as usize);
        self.elapsed.add(now.wrapping_sub(self.started.get()));
    }

    #[inline(always)]
    pub(super) fn allows_shortcut(&self) -> bool {
        self.obstacles.peek() == 0
    }

    /// Books the event before this one.
    #[inline(always)]
    pub(super) fn book_last_event(&self) {
        let clock = &self.clock;
        let ticks = clock.resumed.peek().wrapping_sub(clock.paused.peek());
        self.ticks[clock.cause.peek() as usize % CAUSES].add(ticks);
        clock.excluded.add(ticks);
    }

    /// Takes the NMIs that broke into the event before this one out of its overhead, since they kept their own books.
    #[inline]
    pub(super) fn book_nmis(&self) {
        if self.obstacles.peek() > NESTED | UNUSUAL_MODE {
            self.book_stolen();
        }
    }

    #[cold]
    fn book_stolen(&self) {
        let ended = self.clock.resumed.get().wrapping_sub(self.clock.ahead.get());
        if !self.is_nested() && ended.wrapping_sub(self.stolen_at.get()) as i64 >= 0 {
            self.take_stolen(self.clock.cause.get() as usize);
        }
    }

    #[cold]
    fn take_stolen(&self, cause: usize) {
        let stolen = self.obstacles.get() as i64 >> STOLEN_SHIFT;
        self.ticks[cause % CAUSES].add(stolen.wrapping_neg() as u64);
        self.obstacles.add((stolen << STOLEN_SHIFT).wrapping_neg() as u64);
    }

    /// Ends an event. Buckets have the time up to `charged`, and the next interval starts `ahead` of the gate's reading.
    #[inline(always)]
    pub(super) fn end_event(&self, cause: Cause, charged: u64, ahead: i64) {
        self.clock.cause.set(cause as u64);
        self.clock.paused.set(charged);
        self.clock.ahead.set(ahead as u64);
    }

    #[inline(always)]
    pub(super) fn count(&self, cause: Cause) {
        self.counts[cause as usize % CAUSES].add(1);
    }

    /// Adds to a cause's overhead.
    #[inline(always)]
    pub(super) fn book(&self, cause: Cause, ticks: i64) {
        self.ticks[cause as usize % CAUSES].add(ticks as u64);
    }

    /// Leaves ticks out of the kernel's own time.
    #[inline(always)]
    pub(super) fn exclude(&self, ticks: u64) {
        self.clock.excluded.add(ticks);
    }

    /// The kernel's own time at a reading, but for the tally.
    #[inline(always)]
    pub(super) fn own_time(&self, reading: u64) -> u64 {
        reading.wrapping_sub(self.clock.excluded.peek())
    }

    /// The clock went back by so much, which must not shorten the recording.
    #[cold]
    pub(super) fn step_back(&self, interval: i64) {
        self.clock_steps.add(1);
        self.started.add(interval as u64);
        self.exclude(interval as u64);
    }

    /// Puts the interrupted slow path's readings aside for an NMI. False if one is there already.
    #[cold]
    pub(super) fn nest(&self, now: u64) -> bool {
        if self.nested_at.claim(now).is_err() {
            return false;
        }
        self.obstacles.flag(NESTED, true);
        self.outer.copy_from(&self.clock);
        self.restart(now);
        true
    }

    /// The reading up to which the latest event gave the time out.
    #[inline(always)]
    pub(super) fn charged(&self) -> u64 {
        self.clock.paused.get()
    }

    #[inline(always)]
    pub(super) fn is_nested(&self) -> bool {
        self.nested_at.get() != 0
    }

    /// Ends the NMI, whose time up to `charged` is accounted for.
    #[cold]
    pub(super) fn unnest(&self, charged: u64) {
        let began = self.nested_at.get();
        self.stolen_at.set(began);
        self.obstacles.add((charged.wrapping_sub(began) << STOLEN_SHIFT).wrapping_sub(NESTED));
        self.clock.copy_from(&self.outer);
        self.nested_at.set(0);
    }

    /// The number of events and their ticks. A CPU that was cut off has not booked its last event.
    pub(super) fn overhead(&self, cause: Cause, is_cut_off: bool) -> (u64, i64) {
        let (clock, index) = (&self.clock, cause as usize % CAUSES);
        let stolen = (self.obstacles.get() as i64 >> STOLEN_SHIFT) as u64;
        let unbooked = clock.resumed.get().wrapping_sub(clock.paused.get()).wrapping_sub(stolen);
        let is_due = is_cut_off && clock.cause.get() == index as u64;
        (self.counts[index].get(), self.ticks[index].get().wrapping_add(if is_due { unbooked } else { 0 }) as i64)
    }

    /// The elapsed time of a CPU that was cut off between two events, up to the first of them.
    pub(super) fn elapsed_until_last(&self) -> u64 {
        self.elapsed.get().wrapping_add(self.clock.last.get()).wrapping_sub(self.started.get())
    }
}
