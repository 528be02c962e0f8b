//! The trace: each CPU's latest events.

use super::Counter;
use super::tree::{NO_NODE, NodeId};
use guprof::control::TraceMode;
use guprof::dump::{Event, EventKind, Frozen, NodeKind, TraceWindow};
use std::collections::VecDeque;

/// How many events each CPU keeps, unless it is told otherwise.
pub(super) const RING_EVENTS: usize = 1 << 19;

pub(crate) struct Ring {
    pub window: TraceWindow,
    pub events: VecDeque<Event>,
    mode: TraceMode,
    room: usize,
    /// The CPU's own time, up to which events have told whose it was.
    told: u64,
}

impl Ring {
    fn push(&mut self, mut event: Event, thread: u32) {
        if self.events.len() == self.room && self.window.frozen == Frozen::No {
            match self.mode {
                TraceMode::StopWhenFull => self.window.frozen = Frozen::Full,
                _ => self.window.lost_before += u64::from(self.events.pop_front().is_some()),
            }
        }
        if self.window.frozen != Frozen::No {
            self.window.lost_after += 1;
            return;
        }
        event.at = event.at.max(self.events.back().map_or(0, |last| last.at));
        self.window.thread = if let EventKind::SwitchIn(next) = event.kind { next } else { thread };
        self.events.push_back(event);
    }
}

impl Counter {
    pub fn is_tracing(&self) -> bool {
        self.is_recording && self.cpu.record.ring.is_some()
    }

    pub(super) fn start_trace(&mut self) {
        let Some(mode) = self.options.and_then(|options| options.trace) else { return };
        let frozen = self.cpus().filter_map(|cpu| cpu.record.ring.as_ref()).map(|ring| ring.window.frozen);
        let frozen = frozen.into_iter().find(|&why| why == Frozen::ByTrigger).unwrap_or(Frozen::No);
        let window = TraceWindow { started_at: self.cpu.now, lost_before: 0, lost_after: 0, frozen, thread: 0 };
        let cpu = &mut self.cpu;
        let ring = cpu.record.ring.get_or_insert(Ring {
            window,
            events: VecDeque::new(),
            mode,
            room: self.trace_events,
            told: 0,
        });
        ring.told = cpu.ran.wrapping_add(cpu.idled);
        self.trace(EventKind::Start);
    }

    /// Adds an event. The time since the last one goes with it if it can, and otherwise in a `Charge` before it.
    #[inline]
    pub(super) fn trace(&mut self, kind: EventKind) {
        if !self.is_tracing() {
            return;
        }
        let running = if self.cpu.is_halted { self.idle } else { self.cpu.node() };
        let takes_time = match kind {
            EventKind::Call(Some(node)) => self.tree[node].parent == running,
            EventKind::Return(Some(node)) | EventKind::Abandon(Some(node)) => self.tree[node].context == running,
            _ => false,
        };
        if !takes_time {
            self.trace_charge();
        }
        self.write_event(kind);
    }

    /// Gives the time since the last event to what is running.
    #[inline]
    pub(super) fn trace_charge(&mut self) {
        if self.is_tracing() {
            self.write_event(EventKind::Charge(Some(if self.cpu.is_halted { self.idle } else { self.cpu.node() })));
        }
    }

    fn write_event(&mut self, kind: EventKind) {
        self.settle();
        let cpu = &mut self.cpu;
        let (Some(ring), own) = (&mut cpu.record.ring, cpu.ran.wrapping_add(cpu.idled)) else { return };
        let spent = own.wrapping_sub(std::mem::replace(&mut ring.told, own)) as i64;
        if spent != 0 || !matches!(kind, EventKind::Charge(_)) {
            ring.push(Event { at: cpu.now, spent, kind }, cpu.stack.note.thread.number);
        }
    }

    /// Ends a frame's call in the trace. `running` is the context in that frame.
    pub(super) fn trace_end(&mut self, kind: fn(Option<u32>) -> EventKind, latest: NodeId, running: NodeId) {
        if !self.is_tracing() || latest == NO_NODE || self.is_thunk(latest) {
            return;
        }
        // Jumps made before the trace began have left no mark on the frame.
        let running = if self.is_thunk(running) { self.tree[running].parent } else { running };
        let is_current = self.tree[latest].function == self.tree[running].function || self.tree[running].kind.is_root();
        self.trace(kind(Some(if is_current { latest } else { running })));
    }

    /// Has a node open in the trace, with the jumps that led to it in its frame.
    pub(super) fn trace_found(&mut self, node: NodeId) {
        if self.is_tracing() && node != NO_NODE {
            let jumps = self.tree.path(node).take_while(|&id| self.tree[id].kind == NodeKind::TailCall).count();
            let chain: Vec<_> = self.tree.path(node).take(jumps + 1).filter(|&id| !self.is_thunk(id)).collect();
            chain.into_iter().rev().for_each(|link| self.trace(EventKind::Found(Some(link))));
        }
    }

    /// Has every frame of the running stack open in the trace, or none.
    pub(super) fn trace_stack(&mut self, opens: bool) {
        if !self.is_tracing() {
            return;
        }
        let (stack, mut nodes) = (&self.cpu.stack, Vec::new());
        let mut traps = stack.traps.iter().peekable();
        for (depth, frame) in stack.frames.iter().enumerate() {
            nodes.extend(traps.next_if(|trap| trap.depth == depth).and_then(|trap| trap.note.node));
            nodes.extend(Some(frame.note.latest).filter(|&latest| latest != NO_NODE && !self.is_thunk(latest)));
        }
        match opens {
            true => nodes.into_iter().for_each(|node| self.trace_found(node)),
            false => nodes.into_iter().rev().for_each(|node| self.trace(EventKind::Abandon(Some(node)))),
        }
    }

    pub(super) fn freeze_trace(&mut self) {
        self.each_cpu(|counter| {
            counter.trace_charge();
            let rings = counter.cpu.record.ring.iter_mut().filter(|ring| ring.window.frozen == Frozen::No);
            rings.for_each(|ring| ring.window.frozen = Frozen::ByTrigger);
        });
    }
}
