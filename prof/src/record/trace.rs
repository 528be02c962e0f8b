//! The flight recorder: a ring of 16-byte events for each CPU.

use super::layout::{TRACED_CALL, TRACED_RETURN, TraceEntry};
use super::{Arena, Cpu, Recorder};
use crate::control::TraceMode;
use crate::dump::{Event, EventKind, Frozen, TraceWindow};

const ENTRY_BYTES: u64 = size_of::<TraceEntry>() as u64;

/// The kind of entry that holds the high part of a charge too large for one.
const LARGE_CHARGE: u32 = 13;
const LARGE_SHIFT: u32 = 31;

impl Arena<'_> {
    /// Makes every ring keep what it holds. Any CPU may do this, in any context.
    pub fn freeze(&self, why: Frozen) {
        for cpu in self.cpus().filter(|_| self.header.tracing.get() != 0) {
            let ring = &cpu.block.ring;
            if ring.cursor.get() <= ring.limit.get() && ring.frozen.claim(why.code() as u32).is_ok() {
                let wraps = ring.limit.get() == u64::MAX;
                ring.limit.set(ring.cursor.get().min(ring.limit.get()));
                // The ring's own CPU may have overwritten more old events before it saw the limit.
                ring.reached.set(if wraps { ring.cursor.get() } else { 0 });
            }
        }
    }
}

impl Recorder<'_> {
    #[inline]
    pub(super) fn trace(&self, kind: EventKind, ticks: i32) {
        let (code, operand) = kind.parts();
        self.cpu.write_entry(self.now, ticks as u32, operand << 4 | code as u32);
    }

    /// Traces an event of a record. The top root is never entered, so there it stands in for a path with no room.
    #[inline]
    pub(super) fn trace_node(&self, kind: fn(Option<u32>) -> EventKind, id: u32) {
        if self.cpu.is_tracing() {
            self.trace(kind(self.cpu.number_of(id).filter(|&number| number != 0)), 0);
        }
    }

    #[inline]
    pub(super) fn trace_charge(&self, id: u32, ticks: i64) {
        if !self.cpu.is_tracing() {
            return;
        }
        let charge = EventKind::Charge(self.cpu.number_of(id));
        let small = i32::try_from(ticks).unwrap_or_else(|_| {
            self.cpu.write_entry(self.now, (ticks >> LARGE_SHIFT) as u32, charge.parts().1 << 4 | LARGE_CHARGE);
            ticks as i32 & i32::MAX
        });
        self.trace(charge, small);
    }
}

impl Cpu<'_> {
    #[inline]
    pub(super) fn is_tracing(&self) -> bool {
        self.arena.header.tracing.get() != 0
    }

    pub(super) fn clear_ring(&self, mode: Option<TraceMode>) {
        let (ring, bytes) = (&self.block.ring, self.ring().bytes() as u64);
        let stops = mode == Some(TraceMode::StopWhenFull);
        ring.cursor.set(0);
        ring.limit.set(if stops { bytes.saturating_sub(ENTRY_BYTES) } else { u64::MAX });
        ring.mask.set(bytes.saturating_sub(1));
        ring.address.set(self.ring().address());
        ring.reached.set(0);
        ring.frozen.set(0);
        ring.started_at.set(0);
    }

    fn entry(&self, cursor: u64) -> Option<&TraceEntry> {
        self.ring().get((cursor & self.block.ring.mask.get()) as usize)
    }

    #[inline]
    pub(super) fn write_entry(&self, at: u64, ticks: u32, what: u32) {
        let ring = &self.block.ring;
        let at_cursor = || self.entry(ring.cursor.add(ENTRY_BYTES).min(ring.limit.get()));
        if let Some(entry) = self.is_tracing().then(at_cursor).flatten() {
            entry.at.set(at);
            entry.ticks.set(ticks);
            entry.what.set(what);
        }
    }

    /// What the ring holds, oldest first.
    pub(super) fn traced(&self) -> (TraceWindow, impl Iterator<Item = Event>) {
        let ring = &self.block.ring;
        let (written, end) = (ring.cursor.get() / ENTRY_BYTES, ring.cursor.get().min(ring.limit.get()) / ENTRY_BYTES);
        let kept = self.arena.header.ring_entries.get().saturating_sub(1);
        let start = end.max(ring.reached.get() / ENTRY_BYTES).saturating_sub(kept).min(end);
        let frozen = match Frozen::from_code(ring.frozen.get().into()) {
            Some(Frozen::No) if written > end => Frozen::Full,
            why => why.unwrap_or(Frozen::No),
        };
        let window = TraceWindow {
            started_at: ring.started_at.get(),
            lost_before: start,
            lost_after: written - end,
            frozen,
            // After a freeze, the thread that runs now says nothing about the events.
            thread: if written == end { ring.thread.get() } else { 0 },
        };
        let mut latest = 0;
        let events = (start..end).filter_map(move |index| {
            let event = self.decode(self.entry(index * ENTRY_BYTES)?)?;
            // An NMI's events may be written before those of the slow path that it broke into.
            latest = event.at.max(latest);
            Some(Event { at: latest, ..event })
        });
        (window, events)
    }

    fn decode(&self, entry: &TraceEntry) -> Option<Event> {
        let (code, operand, ticks) = (entry.what.get() & 15, entry.what.get() >> 4, entry.ticks.get());
        let (id, less) = (operand << 4, |cost: u64| u64::from(ticks).wrapping_sub(cost) as i64);
        let (kind, spent) = match code {
            TRACED_CALL => (EventKind::Call(self.number_of(id)), less(self.call_cost(id))),
            TRACED_RETURN => (EventKind::Return(self.number_of(id)), less(self.arena.header.return_cost.get())),
            LARGE_CHARGE => (EventKind::Charge(operand.checked_sub(1)), i64::from(ticks as i32) << LARGE_SHIFT),
            _ => (EventKind::from_parts(code.into(), operand)?, (ticks as i32).into()),
        };
        Some(Event { at: entry.at.get(), spent, kind })
    }
}
