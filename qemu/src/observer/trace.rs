//! The trace: each CPU's latest events, and the trigger that freezes them.

use super::Observer;
use super::tree::{NO_NODE, NodeId};
use guprof::control::TraceMode;
use guprof::dump::{Event, EventKind, Frozen, TraceWindow};
use std::collections::VecDeque;

/// How many events each CPU keeps.
const RING_EVENTS: usize = 1 << 19;

pub(super) struct Ring {
    pub(super) window: TraceWindow,
    pub(super) events: VecDeque<Event>,
    mode: TraceMode,
    /// The CPU's own time, up to which events have told whose it was.
    told: u64,
}

impl Ring {
    fn push(&mut self, mut event: Event, thread: u32) {
        if self.events.len() == RING_EVENTS && self.window.frozen == Frozen::No {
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

impl Observer {
    pub(super) fn is_tracing(&self) -> bool {
        self.is_recording && self.cpu.record.ring.is_some()
    }

    pub(super) fn start_trace(&mut self) {
        let Some(mode) = self.options.and_then(|options| options.trace) else { return };
        let frozen = self.cpus().filter_map(|cpu| cpu.record.ring.as_ref()).map(|ring| ring.window.frozen);
        let frozen = frozen.into_iter().find(|&why| why == Frozen::ByTrigger).unwrap_or(Frozen::No);
        let window = TraceWindow { started_at: self.clock.now, lost_before: 0, lost_after: 0, frozen, thread: 0 };
        let cpu = &mut self.cpu;
        let ring = cpu.record.ring.get_or_insert(Ring { window, events: VecDeque::new(), mode, told: 0 });
        ring.told = cpu.ran.wrapping_add(cpu.idled);
        self.trace(EventKind::Start);
    }

    /// Adds an event. The time since the last one goes with it if it can, and otherwise in a `Charge` before it.
    #[inline]
    pub(super) fn trace(&mut self, kind: EventKind) {
        if !self.is_tracing() {
            return;
        }
        let running = if self.cpu.is_halted { self.idle } else { self.cpu.exit.node };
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
            self.write_event(EventKind::Charge(Some(if self.cpu.is_halted { self.idle } else { self.cpu.exit.node })));
        }
    }

    fn write_event(&mut self, kind: EventKind) {
        self.settle();
        let cpu = &mut self.cpu;
        let (Some(ring), own) = (&mut cpu.record.ring, cpu.ran.wrapping_add(cpu.idled)) else { return };
        let spent = own.wrapping_sub(std::mem::replace(&mut ring.told, own)) as i64;
        if spent != 0 || !matches!(kind, EventKind::Charge(_)) {
            ring.push(Event { at: self.clock.now, spent, kind }, cpu.thread.number);
        }
    }

    /// Ends the innermost frame's call in the trace, and fires the trigger if that took too long.
    #[inline]
    pub(super) fn trace_end(&mut self, kind: fn(Option<u32>) -> EventKind) {
        let thread = &mut self.cpu.thread;
        let (latest, depth) = (thread.top().latest, thread.depth());
        let timed = thread.timed.take_if(|&mut (timed, _)| timed >= depth);
        if !self.is_tracing() || latest == NO_NODE {
            return;
        }
        // Jumps made before the trace began have left no mark on the frame.
        let running = self.cpu.exit.node;
        let running = if self.is_thunk(running) { self.tree[running].parent } else { running };
        if !self.is_thunk(latest) {
            let is_current =
                self.tree[latest].function == self.tree[running].function || self.tree[running].kind.is_root();
            self.trace(kind(Some(if is_current { latest } else { running })));
        }
        if let (Some((_, since)), Some((_, limit))) = (timed, self.trigger)
            && since >= self.clock.started_at
            && self.clock.now.saturating_sub(since) > limit
        {
            self.each_cpu(|observer| {
                observer.trace_charge();
                let rings = observer.cpu.record.ring.iter_mut().filter(|ring| ring.window.frozen == Frozen::No);
                rings.for_each(|ring| ring.window.frozen = Frozen::ByTrigger);
            });
        }
    }

    /// Notes when a call of the trigger's function began. Of recursive calls, the outermost is the longest.
    pub(super) fn time_call(&mut self, node: NodeId) {
        if self.is_tracing() && self.trigger.is_some_and(|(function, _)| function == self.tree[node].function) {
            let (thread, started_at) = (&mut self.cpu.thread, self.clock.started_at);
            let outer = thread.timed.filter(|&(depth, since)| depth <= thread.depth() && since >= started_at);
            thread.timed = outer.or(Some((thread.depth(), self.clock.now)));
        }
    }
}
