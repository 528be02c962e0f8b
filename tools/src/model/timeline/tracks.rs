//! Lays scopes out for drawing: a track for each thread, and one for each CPU's interrupts.
//!
//! A thread's track shows where an interrupt came, and the CPU's track shows what the handler did. A handler that
//! switches threads is there in several slices, one for each stretch on a CPU.

use super::{Role, Run, Scope, Subject, ThreadId, Timeline};
use std::collections::BTreeMap;
use std::fmt;

/// After a switch, only this many of a handler's frames are drawn again, so that slices stay as few as events.
const MAX_REOPENED: usize = 32;

/// Whose track it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrackId {
    /// A thread's.
    Thread(ThreadId),
    /// That of the interrupts on the CPU with this number.
    Interrupts(u32),
    /// One of those for a thread's locks and its waits for a CPU.
    Spans(ThreadId, usize),
    /// One of those for the times that a CPU had interrupts off.
    InterruptsOff(u32, usize),
}

impl fmt::Display for TrackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Thread(thread) => thread.fmt(f),
            Self::Interrupts(cpu) => write!(f, "CPU {cpu} interrupts"),
            Self::Spans(thread, _) => write!(f, "{thread} locks and waits"),
            Self::InterruptsOff(cpu, _) => write!(f, "CPU {cpu} interrupts off"),
        }
    }
}

/// Slices that nest properly.
#[derive(Debug)]
pub struct Track<'a> {
    /// Whose it is.
    pub id: TrackId,
    /// In order of their starts, each before those inside it.
    pub slices: Vec<Slice<'a>>,
    /// On a thread's own track, its stretches on a CPU.
    pub runs: &'a [Run],
}

/// A scope, or its part between two switches.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    /// What it is a part of.
    pub scope: &'a Scope,
    /// How many slices of its track are around it.
    pub depth: u32,
    /// Its start on the timeline.
    pub start: u64,
    /// Its end on the timeline.
    pub end: u64,
    /// An earlier slice of this scope, on this track or another, stands for the call.
    pub repeats: bool,
}

impl<'a> Slice<'a> {
    fn whole(scope: &'a Scope, depth: u32) -> Self {
        Self { scope, depth, start: scope.start.time, end: scope.end.time, repeats: false }
    }
}

/// For each CPU, the stretches in which it ran a handler. Each begins with the interrupt's own slice.
type Stretches<'a> = BTreeMap<u32, Vec<Vec<Slice<'a>>>>;

impl Timeline {
    /// The threads' tracks, then the CPUs'. None is empty.
    pub fn tracks(&self) -> Vec<Track<'_>> {
        let mut stretches = Stretches::new();
        let mut tracks = Vec::new();
        let spans = |first: TrackId, last: TrackId| {
            self.spans.range(first..=last).map(|(&id, scopes)| Track {
                id,
                slices: scopes.iter().map(|scope| Slice::whole(scope, scope.depth)).collect(),
                runs: &[],
            })
        };
        for thread in &self.threads {
            let mut slices = Vec::new();
            let mut rest = thread.scopes.as_slice();
            while let Some(scope) = rest.first() {
                slices.push(Slice::whole(scope, scope.depth));
                let inside =
                    rest[1..].iter().take_while(|inner| scope.role == Role::Interrupt && inner.depth > scope.depth);
                let (scopes, after) = rest.split_at(1 + inside.count());
                if scope.role == Role::Interrupt {
                    split_at_switches(scopes, &mut stretches);
                    let waits = scopes.iter().filter(|inner| inner.subject == Subject::OffCpu);
                    slices.extend(waits.map(|wait| Slice::whole(wait, scope.depth + 1)));
                }
                rest = after;
            }
            tracks.push(Track { id: TrackId::Thread(thread.id), slices, runs: &thread.runs });
            tracks.extend(spans(TrackId::Spans(thread.id, 0), TrackId::Spans(thread.id, usize::MAX)));
        }
        tracks.extend(stretches.into_iter().map(|(cpu, mut stretches)| {
            stretches.sort_by_key(|stretch| (stretch[0].start, stretch[0].end));
            Track { id: TrackId::Interrupts(cpu), slices: stretches.concat(), runs: &[] }
        }));
        tracks.extend(spans(TrackId::InterruptsOff(0, 0), TrackId::InterruptsOff(u32::MAX, usize::MAX)));
        tracks
    }
}

/// Adds an interrupt, which is the first of `scopes`, and all inside it to the CPUs on which it ran.
fn split_at_switches<'a>(scopes: &'a [Scope], stretches: &mut Stretches<'a>) {
    let mut cpu = scopes[0].start.cpu;
    let mut slices = vec![Slice { repeats: true, ..Slice::whole(&scopes[0], 0) }];
    let mut open = vec![0];
    for scope in &scopes[1..] {
        while open.pop_if(|&mut index| slices[index].scope.depth >= scope.depth).is_some() {}
        if scope.subject != Subject::OffCpu {
            slices.push(Slice::whole(scope, open.len() as u32));
            open.push(slices.len() - 1);
            continue;
        }
        let reopened = open.iter().take(MAX_REOPENED);
        let reopened: Vec<_> =
            reopened.map(|&index| Slice { start: scope.end.time, repeats: true, ..slices[index] }).collect();
        open.iter().for_each(|&index| slices[index].end = scope.start.time);
        open = (0..reopened.len()).collect();
        stretches.entry(cpu).or_default().push(std::mem::replace(&mut slices, reopened));
        cpu = scope.end.cpu;
    }
    stretches.entry(cpu).or_default().push(slices);
}
