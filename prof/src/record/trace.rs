//! The flight recorder: a ring of 16-byte events for each CPU.

use super::layout::{Byte, Long, Short};
use super::memory::Memory;
use super::tree::Tree;
use crate::control::TraceMode;
use crate::dump::{Event, EventKind, Frozen, TraceWindow};

const ENTRY_BYTES: u64 = size_of::<TraceEntry>() as u64;

/// The kind of entry that holds the high part of a charge too large for one.
const LARGE_CHARGE: u32 = 13;
const LARGE_SHIFT: u32 = 31;
/// The kind of entry that the entry hook writes. Its ticks include the hook's cost.
pub const TRACED_CALL: u32 = 14;
/// Likewise for the return hook.
pub const TRACED_RETURN: u32 = 15;

/// One event.
#[repr(C)]
pub struct TraceEntry {
    /// The clock.
    pub at: Long,
    /// The time since the event before.
    pub ticks: Short,
    /// A node's id, or a node's or thread's number times 16; plus the kind.
    pub what: Short,
}

/// The state of a ring. A hook writes at `address + (min(cursor, limit) & mask)`.
#[repr(C)]
pub struct Ring {
    /// Bytes written since the reset. The entry that it points to is scratch.
    pub cursor: Long,
    /// The cursor is clamped to this, so later events all go to one scratch entry.
    pub limit: Long,
    /// The ring's size less one.
    pub mask: Long,
    /// Where it lies.
    pub address: Long,
    /// How far the cursor may have run before the limit took hold.
    reached: Long,
    started_at: Long,
    /// Takes the events of a calibration.
    spare: TraceEntry,
    frozen: Short,
    thread: Short,
    is_on: Byte,
}

/// A CPU's ring, and its entries.
#[derive(Clone, Copy)]
pub struct Trace<'a> {
    pub(super) tree: Tree<'a>,
    pub(super) entries: Memory<'a>,
}

impl Ring {
    /// Whether events are traced.
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.is_on.peek() != 0
    }

    /// Makes the ring keep what it holds. Any CPU may do this, in any context.
    pub(super) fn freeze(&self, why: Frozen) {
        if self.is_on() && self.cursor.get() <= self.limit.get() && self.frozen.claim(why.code() as u32).is_ok() {
            let wraps = self.limit.get() == u64::MAX;
            self.limit.set(self.cursor.get().min(self.limit.get()));
            // The ring's own CPU may have overwritten more old events before it saw the limit.
            self.reached.set(if wraps { self.cursor.get() } else { 0 });
        }
    }

    /// What the hooks write during `work` is no part of the trace.
    #[inline(always)]
    pub(super) fn diverted<T>(&self, work: impl FnOnce() -> T) -> T {
        let (cursor, mask, address) = (self.cursor.get(), self.mask.get(), self.address.get());
        self.mask.set(0);
        self.address.set(core::ptr::from_ref(&self.spare).expose_provenance() as u64);
        let result = work();
        self.cursor.set(cursor);
        self.address.set(address);
        self.mask.set(mask);
        result
    }
}

impl<'a> Trace<'a> {
    #[inline(always)]
    fn ring(self) -> &'a Ring {
        &self.tree.0.block().ring
    }

    pub(super) fn clear(self, mode: Option<TraceMode>) {
        let (ring, bytes) = (self.ring(), self.entries.bytes() as u64);
        let stops = mode == Some(TraceMode::StopWhenFull);
        ring.is_on.set(mode.is_some().into());
        ring.cursor.set(0);
        ring.limit.set(if stops { bytes.saturating_sub(ENTRY_BYTES) } else { u64::MAX });
        ring.mask.set(bytes.saturating_sub(1));
        ring.address.set(self.entries.address());
        ring.reached.set(0);
        ring.frozen.set(0);
        ring.started_at.set(0);
    }

    fn entry(self, cursor: u64) -> Option<&'a TraceEntry> {
        self.entries.get((cursor & self.ring().mask.get()) as usize)
    }

    /// Adds an entry.
    pub fn write(self, at: u64, ticks: u32, what: u32) {
        let ring = self.ring();
        if let Some(entry) = self.entry(ring.cursor.add(ENTRY_BYTES).min(ring.limit.get())) {
            entry.at.set(at);
            entry.ticks.set(ticks);
            entry.what.set(what);
        }
    }

    #[inline(never)]
    pub(super) fn event(self, at: u64, kind: EventKind, ticks: i64) {
        let (code, operand) = kind.parts();
        match kind {
            EventKind::Start => {
                self.ring().thread.set(0);
                _ = self.ring().started_at.claim(at);
            }
            EventKind::SwitchIn(thread) => self.ring().thread.set(thread),
            _ => {}
        }
        let small = i32::try_from(ticks).unwrap_or_else(|_| {
            self.write(at, (ticks >> LARGE_SHIFT) as u32, operand << 4 | LARGE_CHARGE);
            ticks as i32 & i32::MAX
        });
        self.write(at, small as u32, operand << 4 | code as u32);
    }

    /// What the ring holds, oldest first.
    pub(super) fn read(self) -> (TraceWindow, impl Iterator<Item = Event> + 'a) {
        let ring = self.ring();
        let (written, end) = (ring.cursor.get() / ENTRY_BYTES, ring.cursor.get().min(ring.limit.get()) / ENTRY_BYTES);
        let kept = (self.entries.bytes() as u64 / ENTRY_BYTES).saturating_sub(1);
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

    fn decode(self, entry: &TraceEntry) -> Option<Event> {
        let (tree, code, operand, ticks) = (self.tree, entry.what.get() & 15, entry.what.get() >> 4, entry.ticks.get());
        let (id, less) = (operand << 4, |cost: u64| u64::from(ticks).wrapping_sub(cost) as i64);
        let (kind, spent) = match code {
            TRACED_CALL => {
                (EventKind::Call(tree.number_of(id)), less(tree.get(id).map_or(0, |node| tree.entry_cost(node))))
            }
            TRACED_RETURN => (EventKind::Return(tree.number_of(id)), less(tree.0.block().costs.ret())),
            LARGE_CHARGE => (EventKind::Charge(operand.checked_sub(1)), i64::from(ticks as i32) << LARGE_SHIFT),
            _ => (EventKind::from_parts(code.into(), operand)?, (ticks as i32).into()),
        };
        Some(Event { at: entry.at.get(), spent, kind })
    }
}
