//! Which calls and spans of a trace belong to a scope. One timeline serves every scope, so that all have one axis.

use crate::model::timeline::{Scope, Slice, Subject, Track, TrackId};
use crate::model::{Model, Selection, Sieve};
use guprof::dump::SpanKind;

/// The CPU of a slice. On a thread's own track it has none, as a call may move between CPUs.
pub fn cpu_of(track: TrackId, Slice { scope, .. }: &Slice) -> Option<u32> {
    match (track, scope.subject) {
        (TrackId::Thread(_), _) => None,
        (TrackId::Interrupts(cpu) | TrackId::InterruptsOff(cpu, _), _) => Some(cpu),
        // The wait for a CPU begins on the CPU that woke the thread, and belongs to the one that it got.
        (_, Subject::Span(SpanKind::Runnable, _)) => Some(scope.end.cpu),
        _ => Some(scope.start.cpu),
    }
}

/// What a selection keeps of a timeline.
pub struct Cover {
    sieve: Sieve,
    cpu: Option<u32>,
}

impl Cover {
    pub fn new(model: &Model, selection: &Selection) -> Self {
        Self { sieve: Sieve::new(model, selection), cpu: selection.cpu }
    }

    /// Whether a call is measured. It belongs to the CPU on which it began.
    pub fn counts(&self, call: &Scope) -> bool {
        self.sieve.keeps(call) && self.cpu.is_none_or(|cpu| cpu == call.start.cpu)
    }

    /// Whether a slice is drawn.
    pub fn draws(&self, track: &Track, slice: &Slice) -> bool {
        let ran_on = |wanted: u32| {
            let later = track.runs[track.runs.partition_point(|run| run.start <= slice.start)..].iter();
            slice.scope.start.cpu == wanted
                || later.take_while(|run| run.start < slice.end).any(|run| run.cpu == wanted)
        };
        let is_on = |wanted| cpu_of(track.id, slice).map_or_else(|| ran_on(wanted), |cpu| cpu == wanted);
        self.sieve.keeps(slice.scope) && self.cpu.is_none_or(is_on)
    }
}
