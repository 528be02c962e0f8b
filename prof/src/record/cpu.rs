//! One CPU's part of the memory: its life from reset to halt, and the way to each of its parts.

use super::interval::Interval;
use super::layout::{BUSY, Block, FRAME_BYTES, Frame, JUMPED, Long, Node, Short};
use super::node::{NONE, NOWHERE, Path, SCRATCH};
use super::stack::{NESTED_FRAMES, OpenCall, Role, Stack, THREAD_FRAMES};
use super::totals::{THREADS, Totals};
use super::trace::Trace;
use super::tree::call_hash;
use super::{Arena, Moment, Part, Recorder, Tree};
use crate::control::TraceMode;
use crate::dump::{BUCKET_BYTES, EventKind, NodeKind, SpanKind};
use core::mem::offset_of;
use core::ops::Range;

/// The values of `Block::is_cut_off`.
pub(super) const BETWEEN_EVENTS: u8 = 1;
const IN_AN_EVENT: u8 = 2;

/// One CPU's part of the memory.
#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    /// The whole.
    pub arena: &'a Arena<'a>,
    /// Its own part.
    pub part: Part<'a>,
    /// What the hooks work on.
    pub block: &'a Block,
}

impl<'a> Cpu<'a> {
    /// What the hooks must find in the CPU's word. Its low half is never zero.
    pub fn address(&self) -> u64 {
        self.part.address()
    }

    /// Its call paths.
    #[inline(always)]
    pub fn tree(&self) -> Tree<'a> {
        Tree(self.part)
    }

    /// Its flight recorder.
    #[inline(never)]
    pub fn trace(&self) -> Trace<'a> {
        Trace { tree: self.tree(), entries: self.arena.ring_of(self.block.number.get() as usize) }
    }

    /// For each function, the ticks that may be another's, up to `u32::MAX`, which stands for any more.
    pub(super) fn doubts(&self) -> &'a [Short] {
        self.part.slice(self.arena.shape.doubts_at, self.arena.places.functions.len())
    }

    pub(super) fn buckets(&self) -> &'a [Short] {
        self.part.slice(self.arena.shape.buckets_at, self.arena.shape.buckets)
    }

    pub(super) fn doubt(&self, function: u32, ticks: i64) {
        if let Some(doubt) = self.doubts().get(function as usize) {
            doubt.set((i64::from(doubt.get()).saturating_add(ticks.max(0))).min(u32::MAX.into()) as u32);
        }
    }

    pub(super) fn count_unplaced(&self, place: u32) {
        if let Some(unplaced) = self.tree().unplaced(place) {
            unplaced.calls.add(1);
        }
    }

    #[inline(never)]
    pub(super) fn clear(&self, number: usize, trace: Option<TraceMode>) {
        let (block, shape) = (self.block, &self.arena.shape);
        // Of the pool, only what was used needs clearing.
        let used = shape.pool_at + size_of_val(self.tree().nodes());
        let totals = shape.unplaced_at - Totals(self.part).count() * size_of::<Node>();
        // The index of totals, and all after it in the block, lies right before the table.
        self.zero(offset_of!(Block, totals)..used);
        self.zero(totals..shape.cpu_bytes);
        self.zero(offset_of!(Block, ledger)..offset_of!(Block, pool));
        self.zero(offset_of!(Block, losses)..offset_of!(Block, thread_root));
        block.has_spans.set(self.arena.header.spans.get());
        block.number.set(number as u32);
        block.is_cut_off.set(0);
        block.final_top.set(0);
        block.top.set(BUSY);
        block.ledger.bar_shortcuts();
        block.pool.functions.set(self.arena.places.functions().end);
        self.tree().plant();
        self.trace().clear(trace);
    }

    #[inline(never)]
    fn zero(&self, offsets: Range<usize>) {
        self.part.slice::<Long>(offsets.start, offsets.len() / 8).iter().for_each(|word| word.set(0));
    }

    /// Lets `work` run the hooks while this CPU does not record, and keeps the profile as it is.
    ///
    /// Its calls all go to the node that it is given, once it has stored their `site * SITE_FACTOR + callee` as the key.
    #[inline(always)]
    pub fn rehearse<T>(&self, now: u64, work: impl FnOnce(&Node) -> T) -> T {
        let (block, tree) = (self.block, self.tree());
        let (node, slot) = (tree.node(SCRATCH), tree.slot(0));
        let (base, first) = (&block.frames[NESTED_FRAMES.start], slot.get());
        node.seed.set(1);
        node.step.set(FRAME_BYTES);
        base.write(OpenCall::hidden(SCRATCH, NOWHERE, 0));
        base.slots.set(1);
        block.frames[NESTED_FRAMES.start + 1].slots.set(0);
        // A frame that sends calls to the slow path yields a key of zero.
        node.key.set(1);
        slot.set(SCRATCH);
        block.ledger.clock.last.set(now);
        block.top.set((core::ptr::from_ref(base).addr() as u64).wrapping_sub(self.address()));
        let result = block.ring.diverted(|| work(node));
        block.top.set(BUSY);
        slot.set(first);
        result
    }

    /// An event of such a rehearsal that comes through the gate. The node gets the time since the last.
    pub fn probe(&self, now: u64) {
        let (clock, costs) = (&self.block.ledger.clock, &self.block.costs);
        self.tree().node(SCRATCH).own.add(now.wrapping_sub(clock.last.get()).wrapping_sub(costs.gate_in(0) as u64));
        clock.ahead.set(0);
    }

    /// Begins to record, with no call known to be open.
    pub fn start(self, now: u64) -> Recorder<'a> {
        let block = self.block;
        Stack::open_frames(block);
        block.thread_root.set(self.tree().top_root());
        block.running.reset(self.arena);
        if !self.arena.is_sampling() {
            Totals(self.part).make(THREADS, NONE, 0);
        }
        let is_timed_by_hooks = !self.arena.is_sampling() && !self.arena.has_slow_clock();
        block.ledger.start(now, is_timed_by_hooks && !block.ring.is_on());
        let interval = Interval::new(self, now, now, 0);
        interval.trace(EventKind::Start);
        block.recording.set(1);
        Recorder::new(Stack::empty(self.tree(), THREAD_FRAMES), interval)
    }

    /// Takes over from the hooks, which left `top`. Of the ticks since the last reading, `gate_in` were the profiler's.
    #[inline(always)]
    pub fn pause(self, top: u64, now: u64, gate_in: i64) -> Recorder<'a> {
        let ledger = &self.block.ledger;
        ledger.book_last_event();
        ledger.book_nmis();
        ledger.exclude(self.block.costs.tallied(top));
        let mut before = ledger.clock.last.peek();
        let interval = now.wrapping_sub(before) as i64;
        let mut pending = interval.wrapping_sub(gate_in);
        // `last` may lead the clock by `ahead`, which is an estimate on a real CPU.
        if interval < 0 && interval < -(ledger.clock.ahead.peek() as i64) && !self.arena.is_sampling() {
            ledger.step_back(interval);
            (before, pending) = (now, 0);
        }
        Recorder::new(Stack::at(self.tree(), top), Interval::new(self, before, now, pending))
    }

    /// The moment of the event that has just ended, and left `top`. `None` in an NMI that broke into the slow path.
    #[inline(always)]
    pub fn moment_after(&self, top: u64) -> Option<Moment> {
        let (ledger, frame) = (&self.block.ledger, self.part.at::<Frame>((top as u16).into()));
        let time = ledger.own_time(ledger.charged()).wrapping_sub(self.block.costs.tallied(top));
        let node = frame.node.get() as u32 & !JUMPED;
        (top != BUSY && !ledger.is_nested()).then_some(Moment { node, time, reading: ledger.charged() })
    }

    /// Makes room for an NMI that came while the slow path ran. `None`, and a counted loss, if one is there already.
    pub fn nest(self, now: u64) -> Option<Recorder<'a>> {
        if !self.block.ledger.nest(now) {
            self.drop_interrupt();
            return None;
        }
        Some(Recorder::new(Stack::empty(self.tree(), NESTED_FRAMES), Interval::new(self, now, now, 0)))
    }

    /// Counts an interrupt that cannot be recorded.
    pub fn drop_interrupt(&self) {
        self.block.losses.dropped_interrupts.add(1);
    }

    /// The counts that grow when an event does not fit the ones before: nodes, and resyncs.
    #[inline(always)]
    pub fn surprises(&self) -> (u32, u64) {
        (self.tree().used(), self.block.losses.resyncs.get())
    }

    /// Whether this CPU is between a start and a stop.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.block.recording.get() != 0
    }

    /// Stops a CPU that cannot stop itself. The time since its last event is lost.
    #[inline(never)]
    pub fn cut_off(&self) {
        let block = self.block;
        let is_busy = block.top.get() == BUSY || block.ledger.is_nested();
        if self.arena.has_slow_clock() {
            block.slow_clock.restore(&block.ledger.clock);
        }
        block.is_cut_off.set(if is_busy { IN_AN_EVENT } else { BETWEEN_EVENTS });
        block.final_top.set(if is_busy { 0 } else { block.top.get() as u16 });
        block.spans.stop(block.ledger.clock.last.get(), None);
        block.ledger.bar_shortcuts();
        block.recording.set(0);
        Stack::close_frames(block);
        self.arena.header.rescued.set(1);
    }

    /// Readies the profile for the dump. Recording can go on afterwards.
    #[inline(never)]
    pub fn settle(&self) {
        self.tree().settle(self.arena);
        self.block.spans.settle(Totals(self.part));
    }

    /// When sampling, counts a call that the hook did not find.
    pub(super) fn count_arc(&self, pc: u64, site: u64) {
        let (tree, places) = (self.tree(), &self.arena.places);
        let place = places.function_at(pc).unwrap_or(NOWHERE);
        let start = places.offset(places.start(place)).unwrap_or(0);
        let path = Path { kind: NodeKind::Arc, parent: NONE, pc: start, site: places.site(site), place };
        let hash = call_hash(self.block.pool.arc_seed.get(), site, pc);
        match tree.child(hash, path) {
            Some(id) => _ = tree.node(id).calls.add(1),
            None => {
                self.block.overflow.note(hash);
                self.count_unplaced(place);
            }
        }
    }

    /// Notes that the `ticks` which a node was just given may have been spent halted, before `pc`.
    #[inline(never)]
    pub(super) fn note_halt(&self, node: u32, pc: u64, ticks: u64, now: u64) {
        let totals = Totals(self.part);
        let Some(total) = totals.get(totals.make(SpanKind::Halt as u8, node, pc)) else {
            // The ticks are not lost: they stay the function's, and the report doubts them.
            self.block.losses.dropped_spans.add(u64::MAX);
            return;
        };
        total.count.add(1);
        total.ended.add(1);
        total.ticks.add(ticks);
        if self.block.ring.is_on() {
            self.trace().event(now, EventKind::End(Some(total.number.get().into())), 0);
        }
    }

    /// Takes a sample of the kernel at `pc`, or of user mode. The timer's handler calls this, with interrupts off.
    pub fn sample(&self, pc: Option<u64>, may_be_halted: bool) {
        if !self.is_recording() || !self.arena.is_sampling() {
            return;
        }
        self.block.ledger.elapsed.add(1);
        // Only roots have frames in this mode, and the timer's own is on top if its stub announced it.
        let (tree, stack) = (self.tree(), Stack::at(self.tree(), self.block.top.get()));
        let idle = [stack.top_role(), stack.role_below()].contains(&Role::Root(NodeKind::Idle));
        let Some(pc) = pc.filter(|_| !idle) else {
            let row = if pc.is_none() { NodeKind::User } else { NodeKind::Idle };
            tree.node(tree.root(row, 0)).own.add(1);
            return;
        };
        let index = self.arena.places.offset(pc).map(|offset| offset as usize / BUCKET_BYTES as usize);
        match index.and_then(|index| self.buckets().get(index)).filter(|bucket| bucket.get() < u32::MAX) {
            Some(bucket) => {
                bucket.add(1);
                if may_be_halted {
                    self.note_halt(NONE, pc, 1, 0);
                }
            }
            None => _ = self.block.losses.dropped_samples.add(1),
        }
    }
}
