//! Which calls and spans of a trace belong to a scope. One timeline serves every scope, so that all have one axis.

use crate::model::Selection;
use crate::model::timeline::{Role, Scope, Slice, Subject, ThreadHistory, Timeline, TrackId};
use guprof::dump::SpanKind;
use std::collections::{BTreeMap, HashSet};

/// Whose a slice is.
#[derive(Clone, Copy)]
pub struct Owner {
    /// The index of its thread, and there that of its call, or of the call in which a span began.
    thread: Option<usize>,
    call: Option<usize>,
    /// A thread's own track has none, as its calls may move between CPUs.
    pub cpu: Option<u32>,
}

/// Finds the owners of slices.
pub struct Owners<'a> {
    timeline: &'a Timeline,
    /// The index of each thread, by the address of its first scope, and by the CPU and start of each of its runs.
    by_address: BTreeMap<*const Scope, usize>,
    by_run: BTreeMap<(u32, u64), usize>,
}

impl<'a> Owners<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let threads = || timeline.threads.iter().zip(0..);
        let runs = threads().flat_map(|(thread, at)| thread.runs.iter().map(move |run| ((run.cpu, run.start), at)));
        let by_address = threads().map(|(thread, at)| (thread.scopes.as_ptr(), at)).collect();
        Self { timeline, by_address, by_run: runs.collect() }
    }

    pub fn of(&self, track: TrackId, Slice { scope, start, .. }: &Slice) -> Owner {
        let threads = &self.timeline.threads;
        let (thread, cpu) = match track {
            TrackId::Thread(_) | TrackId::Interrupts(_) => {
                let thread = self.by_address.range(..=std::ptr::from_ref(*scope)).next_back().map(|found| *found.1);
                let call = thread.and_then(|thread| threads[thread].scopes.element_offset(scope));
                return Owner {
                    thread,
                    call,
                    cpu: if let TrackId::Interrupts(cpu) = track { Some(cpu) } else { None },
                };
            }
            TrackId::InterruptsOff(cpu, _) => {
                (self.by_run.range((cpu, 0)..=(cpu, *start)).next_back().map(|found| *found.1), cpu)
            }
            TrackId::Spans(id, _) => {
                // The wait for a CPU begins on the CPU that woke the thread, and belongs to the one that it got.
                let is_runnable = matches!(scope.subject, Subject::Span(SpanKind::Runnable, _));
                let cpu = if is_runnable { scope.end.cpu } else { scope.start.cpu };
                (threads.binary_search_by_key(&id, |thread| thread.id).ok(), cpu)
            }
        };
        Owner { thread, call: thread.and_then(|thread| running(&threads[thread].scopes, *start)), cpu: Some(cpu) }
    }
}

/// The innermost call that was open at a time.
fn running(scopes: &[Scope], time: u64) -> Option<usize> {
    let latest = scopes.partition_point(|scope| scope.start.time <= time).checked_sub(1);
    std::iter::successors(latest, |&call| scopes[call].parent).find(|&call| scopes[call].end.time >= time)
}

/// What a selection keeps of a timeline.
pub struct Cover<'a> {
    timeline: &'a Timeline,
    selection: &'a Selection,
    /// For each thread that it keeps, whether it keeps each call.
    calls: Vec<Option<Vec<bool>>>,
}

impl<'a> Cover<'a> {
    pub fn new(timeline: &'a Timeline, selection: &'a Selection) -> Self {
        let [only, without] = [&selection.only, &selection.without]
            .map(|rows| rows.iter().map(|&row| Subject::Row(row)).collect::<HashSet<_>>());
        let keys: HashSet<u64> = selection.threads.iter().copied().collect();
        let calls = |thread: &ThreadHistory| {
            let names = if thread.names.is_empty() { &[0][..] } else { &thread.names };
            (keys.is_empty() || names.iter().any(|name| keys.contains(name))).then(|| {
                // For each call, whether it is in or below one of `only`, and the same for `without`.
                let mut within: Vec<(bool, bool)> = Vec::with_capacity(thread.scopes.len());
                for scope in &thread.scopes {
                    let caller =
                        scope.parent.filter(|_| matches!(scope.role, Role::Call | Role::TailCall | Role::Mark));
                    let (chosen, excluded) = caller.map_or((only.is_empty(), false), |caller| within[caller]);
                    within
                        .push((chosen || only.contains(&scope.subject), excluded || without.contains(&scope.subject)));
                }
                within.into_iter().map(|(chosen, excluded)| chosen && !excluded).collect()
            })
        };
        Self { timeline, selection, calls: timeline.threads.iter().map(calls).collect() }
    }

    /// The calls that it keeps, each with its thread. A call belongs to the CPU on which it began.
    pub fn calls(&self) -> impl Iterator<Item = (&'a ThreadHistory, &'a Scope)> {
        let threads = self.timeline.threads.iter().zip(&self.calls);
        let calls = threads.flat_map(|(thread, kept)| {
            thread.scopes.iter().zip(kept.iter().flatten()).filter(|call| *call.1).map(move |call| (thread, call.0))
        });
        calls.filter(|(_, scope)| self.selection.cpu.is_none_or(|cpu| cpu == scope.start.cpu))
    }

    /// Whether a slice is drawn.
    pub fn keeps(&self, Owner { thread, call, cpu }: Owner, slice: &Slice) -> bool {
        let is_kept = match (thread.map(|thread| &self.calls[thread]), call) {
            (Some(Some(kept)), Some(call)) => kept[call],
            (Some(kept), _) => kept.is_some() && self.selection.only.is_empty(),
            (None, _) => !self.selection.narrows(),
        };
        let ran_on = |wanted: u32| {
            let runs = thread.map_or(&[][..], |thread| &self.timeline.threads[thread].runs);
            let later = runs[runs.partition_point(|run| run.end < slice.start)..].iter();
            let is_between = |time: u64| slice.start < time && time < slice.end;
            let mut inside = later.take_while(|run| run.start < slice.end).filter(|run| is_between(run.start));
            slice.scope.start.cpu == wanted || inside.any(|run| run.cpu == wanted)
        };
        is_kept && self.selection.cpu.is_none_or(|wanted| cpu.map_or_else(|| ran_on(wanted), |cpu| cpu == wanted))
    }
}
