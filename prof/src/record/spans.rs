//! Spans: stretches of time that are no call. A wait off the CPU, interrupts off, and a lock's wait and hold are all
//! one thing here, a beginning and an end that add to a total.
//!
//! A span is timed by the own time of the CPU on which it began, which is the clock less that CPU's overhead. So the
//! profiler's cost is not in it, and a span that is still open at the halt can be closed with no word from its thread.

use super::layout::{Long, Short};
use super::totals::{Total, Totals, spread, store_name};
use super::{Cpu, Moment, Part};
use crate::dump::{EventKind, SpanKind};

const LOCK_BITS: u32 = 6;
/// How many slots from its own a lock's span may lie.
const PROBES: usize = 16;

/// A span that has begun.
#[repr(C)]
pub struct OpenSpan {
    /// Zero if none has.
    total: Short,
    cpu: Short,
    since: Long,
}

impl OpenSpan {
    pub(super) const fn new() -> Self {
        Self { total: Short::zero(), cpu: Short::zero(), since: Long::zero() }
    }

    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.total.get() != 0
    }

    #[inline(always)]
    pub(super) fn forget(&self) {
        self.total.set(0);
    }
}

/// The wait for a lock, or its hold.
#[repr(C)]
struct LockSpan {
    /// The lock's address, to which a wait adds its thread; zero if this slot is free.
    key: Long,
    span: OpenSpan,
}

/// The spans that began on one CPU, but for those that a thread carries.
#[repr(C)]
pub struct OpenSpans {
    /// The clock less the own time, as of the latest span event. Other CPUs tell this one's time by it.
    overhead: Long,
    /// The own time at which recording stopped.
    stopped_at: Long,
    interrupts_off: OpenSpan,
    locks: [LockSpan; (1 << LOCK_BITS) + PROBES],
}

/// A lock, as an event names it.
pub struct Lock<Name> {
    /// Tells it from every other lock.
    pub address: u64,
    /// Tells its totals from others': its address, or that of its name.
    pub key: u64,
    /// The bytes of that name. They are read only for a new total.
    pub name: Name,
}

/// One CPU's spans, at one moment.
#[derive(Clone, Copy)]
pub struct Spans<'a> {
    cpu: Cpu<'a>,
    now: Moment,
    /// The address of the event, or zero.
    pc: u64,
}

impl<'a> Spans<'a> {
    /// For an event at `pc`, whose time has been charged.
    #[inline(always)]
    pub fn at(cpu: Cpu<'a>, now: Moment, pc: u64) -> Self {
        cpu.block.spans.overhead.set(now.reading.wrapping_sub(now.time));
        Self { cpu, now, pc }
    }

    /// Interrupts have gone off, unless they were already.
    #[inline(always)]
    pub fn interrupts_off(self) {
        let span = &self.cpu.block.spans.interrupts_off;
        if !span.is_open() {
            self.begin_traced(span, self.total(SpanKind::InterruptsOff, 0, []));
        }
    }

    /// Interrupts are about to come on.
    #[inline(always)]
    pub fn interrupts_on(self) {
        self.end_traced(&self.cpu.block.spans.interrupts_off);
    }

    /// A handler was entered. `were_on` and `are_on` say whether the code that it interrupted took interrupts, and
    /// whether it does.
    pub fn interrupt(self, were_on: bool, are_on: bool) {
        let (block, span) = (self.cpu.block, &self.cpu.block.spans.interrupts_off);
        if were_on && span.is_open() {
            // They came on unannounced, at a time that nobody knows.
            self.discard(span);
            block.losses.dropped_spans.add(1);
        }
        let handlers = &block.running.masked_handlers;
        handlers.set(handlers.get() << 1 | u32::from(span.is_open()));
        if !are_on {
            self.interrupts_off();
        }
    }

    /// It returns, which ends the span unless that was the interrupted code's.
    pub fn interrupt_return(self) {
        let handlers = &self.cpu.block.running.masked_handlers;
        if handlers.get() & 1 == 0 {
            self.interrupts_on();
        }
        handlers.set(handlers.get() >> 1);
    }

    /// The lock was found taken. Saying so again does nothing.
    #[inline(always)]
    pub fn lock_wait(self, lock: Lock<impl IntoIterator<Item = u8>>) {
        let (key, waits) = (self.wait_key(lock.address), &self.cpu.block.running.lock_waits);
        if waits.get() == 0 || self.find_lock(key).is_none() {
            waits.set(
                waits.get() + u32::from(self.begin_lock(key, self.total(SpanKind::LockWait, lock.key, lock.name))),
            );
        }
    }

    /// The lock was acquired, after a wait or not.
    #[inline(always)]
    pub fn lock_acquired(self, lock: Lock<impl IntoIterator<Item = u8>>) {
        let waits = &self.cpu.block.running.lock_waits;
        if waits.get() != 0 {
            waits.set(waits.get() - u32::from(self.end_lock(self.wait_key(lock.address))));
        }
        self.begin_lock(lock.address, self.total(SpanKind::LockHold, lock.key, lock.name));
    }

    /// The lock is about to be released, by any thread. If it was acquired before the start, nothing is counted.
    #[inline(always)]
    pub fn lock_released(self, address: u64) {
        self.end_lock(address);
    }

    /// An address has no use for its high bits.
    #[inline(always)]
    fn wait_key(self, address: u64) -> u64 {
        address ^ u64::from(self.cpu.block.running.waiter.get()) << 40 ^ 1 << 62
    }

    #[inline(always)]
    fn begin_lock(self, key: u64, total: u32) -> bool {
        let Some(free) = self.cpu.block.spans.find(key, 0).filter(|_| total != 0) else {
            self.cpu.block.losses.dropped_spans.add((total != 0).into());
            return false;
        };
        self.begin_traced(&free.span, total);
        free.key.set(key);
        true
    }

    #[inline(always)]
    fn end_lock(self, key: u64) -> bool {
        let Some(open) = self.find_lock(key) else { return false };
        self.end_traced(&open.span);
        open.key.set(0);
        true
    }

    #[inline(always)]
    fn find_lock(self, key: u64) -> Option<&'a LockSpan> {
        self.cpu.block.spans.find(key, key).or_else(|| find_elsewhere(self.cpu.arena, key))
    }

    /// The total for spans that begin here, or zero if there is no room.
    #[inline(always)]
    fn total(self, kind: SpanKind, key: u64, name: impl IntoIterator<Item = u8>) -> u32 {
        let totals = Totals(self.cpu.part);
        match totals.find(kind as u8, self.now.node, key) {
            0 => {
                let id = totals.make(kind as u8, self.now.node, key);
                totals.get(id).inspect(|total| store_name(&total.name, name));
                id
            }
            id => id,
        }
    }

    /// Begins a span that adds to one of this CPU's totals.
    #[inline(always)]
    fn begin(self, span: &OpenSpan, id: u32) {
        span.cpu.set(self.cpu.block.number.get());
        open(span, Totals(self.cpu.part), id, self.now.time);
    }

    /// Begins a thread's time off the CPU, and perhaps its wait for one.
    #[inline(always)]
    pub(super) fn leave_cpu(self, off_cpu: &OpenSpan, runnable: Option<&OpenSpan>) {
        let mut id = Totals(self.cpu.part).find(SpanKind::OffCpu as u8, self.now.node, 0);
        if id == 0 {
            // Another CPU may wake the thread, and cannot make a total here.
            id = [SpanKind::Runnable, SpanKind::OffCpu]
                .iter()
                .fold(0, |_, &kind| Totals(self.cpu.part).make(kind as u8, self.now.node, 0));
        }
        self.begin(off_cpu, id);
        if let Some(runnable) = runnable.filter(|_| id != 0) {
            // The two totals were made one after the other.
            self.begin(runnable, id + size_of::<Total>() as u32);
        }
    }

    /// Begins the wait for a CPU, on the CPU and the path where the thread left.
    #[inline(always)]
    pub(super) fn begin_runnable(self, span: &OpenSpan, off_cpu: &OpenSpan) {
        let ((totals, time), id) = (self.home(off_cpu), off_cpu.total.get());
        span.cpu.set(off_cpu.cpu.get());
        open(span, totals, if id == 0 { 0 } else { id + size_of::<Total>() as u32 }, time);
    }

    /// The totals of the CPU on which a span began, and its own time now.
    #[inline(always)]
    fn home(self, span: &OpenSpan) -> (Totals<'a>, u64) {
        if span.cpu.get() == self.cpu.block.number.get() {
            return (Totals(self.cpu.part), self.now.time);
        }
        other_home(self.cpu.arena, self.cpu.part, span, self.now.reading)
    }

    /// Ends a span, if it is open, and returns its total.
    #[inline(always)]
    pub(super) fn end(self, span: &OpenSpan) -> Option<&'a Total> {
        let id = Some(span.total.swap(0)).filter(|&id| id != 0)?;
        let ((totals, time), since) = (self.home(span), span.since.get());
        let total = totals.get(id)?;
        // On a real CPU the overhead is an estimate, which can exceed a short span.
        let ticks = (time.wrapping_sub(since) as i64).max(0) as u64;
        total.ended.add(1);
        total.opened.add(since.wrapping_neg());
        total.ticks.add(ticks);
        if ticks > total.max.get() {
            total.max.raise(ticks);
            total.max_at.set(self.cpu.arena.places.site(self.pc));
        }
        Some(total)
    }

    /// Takes a span back, as if it had never begun.
    #[inline(never)]
    pub(super) fn discard(self, span: &OpenSpan) {
        if let Some(total) = self.home(span).0.get(span.total.get()) {
            total.count.add(u64::MAX);
            total.opened.add(span.since.get().wrapping_neg());
        }
        span.forget();
    }

    #[inline(always)]
    fn begin_traced(self, span: &OpenSpan, id: u32) {
        self.begin(span, id);
        if let Some(total) = Totals(self.cpu.part).get(id).filter(|_| self.cpu.block.ring.is_on()) {
            trace(self.cpu, self.now.reading, EventKind::Begin, total);
        }
    }

    #[inline(always)]
    fn end_traced(self, span: &OpenSpan) {
        if let Some(total) = self.end(span).filter(|_| self.cpu.block.ring.is_on()) {
            trace(self.cpu, self.now.reading, EventKind::End, total);
        }
    }

    /// A thread that is off the CPU, or about to leave it, may run again.
    pub fn wake(self, thread: &super::Thread) {
        thread.wake(&self.cpu, self);
        if self.cpu.block.ring.is_on() {
            self.cpu.trace().event(self.now.reading, EventKind::Wake(thread.number(self.cpu.arena)), 0);
        }
    }
}

#[inline(always)]
fn open(span: &OpenSpan, totals: Totals, id: u32, time: u64) {
    if let Some(total) = totals.get(id) {
        total.count.add(1);
        total.opened.add(time);
    }
    span.since.set(time);
    span.total.set(id);
}

/// [`Spans::home`], for a span that began on another CPU. Each CPU has a counter of its own.
#[inline(never)]
fn other_home<'a>(arena: &'a super::Arena<'a>, here: Part<'a>, span: &OpenSpan, reading: u64) -> (Totals<'a>, u64) {
    let home = arena.cpu(span.cpu.get() as usize).map_or(here, |cpu| cpu.part);
    let reading = if arena.is_on_counter() { home.block().slow_clock.now.get() } else { reading };
    (Totals(home), reading.wrapping_sub(home.block().spans.overhead.get()))
}

/// A thread that sleeps with a lock may wake on another CPU.
#[cold]
fn find_elsewhere<'a>(arena: &'a super::Arena<'a>, key: u64) -> Option<&'a LockSpan> {
    arena.cpus().find_map(|cpu| cpu.block.spans.find(key, key))
}

/// An event names a total of its own CPU, so one of another is given a twin that stays empty.
#[cold]
fn trace(cpu: Cpu, reading: u64, event: fn(Option<u32>) -> EventKind, total: &Total) {
    let (totals, Some(kind)) = (Totals(cpu.part), total.kind()) else { return };
    let is_own = |own: &&Total| core::ptr::eq(*own, total);
    let own = totals.get(totals.find(kind as u8, total.node(), total.key.get())).filter(is_own);
    let twin = own.or_else(|| totals.get(totals.make(kind as u8, 0, total.key.get())));
    cpu.trace().event(reading, event(twin.map(|twin| twin.number.get().into())), 0);
}

impl OpenSpans {
    /// The first of a key's slots that holds `sought`.
    #[inline(always)]
    fn find(&self, key: u64, sought: u64) -> Option<&LockSpan> {
        let first = (spread(key.wrapping_add(key >> 40)) >> (32 - LOCK_BITS)) as usize;
        self.locks[first..first + PROBES].iter().find(|slot| slot.key.get() == sought)
    }

    /// Notes the end of a recording. A CPU that was cut off knows only the clock at its last event.
    pub(super) fn stop(&self, reading: u64, time: Option<u64>) {
        self.stopped_at.set(time.unwrap_or(reading.wrapping_sub(self.overhead.get())));
    }

    /// Ends the open spans at the stop. No CPU may be recording.
    pub(super) fn settle(&self, totals: Totals) {
        self.interrupts_off.forget();
        self.locks.iter().for_each(|slot| slot.key.set(0));
        for total in totals.all().filter(|total| total.kind().is_some()) {
            // A thread that has not come back may have ended, so its wait is none.
            if matches!(total.kind(), Some(SpanKind::OffCpu | SpanKind::Runnable)) {
                total.count.set(total.ended.get());
                total.opened.set(0);
            }
            let open = (total.count.get().wrapping_sub(total.ended.get()) as i64).max(0) as u64;
            let ticks =
                (open.wrapping_mul(self.stopped_at.get()).wrapping_sub(total.opened.get()) as i64).max(0) as u64;
            // Of several, the longest is at least their mean.
            let Some(mean) = ticks.checked_div(open) else { continue };
            if mean > total.max.get() {
                total.max.set(mean);
                total.max_at.set(0);
            }
            total.ticks.add(ticks);
            total.ended.add(open);
            total.opened.set(0);
        }
    }
}
