//! The trace's spans: times with interrupts off, waits for locks and for a CPU, and locks held.
//!
//! They need not nest with calls, so they get tracks of their own. They need not nest with each other either, as when
//! locks are taken hand over hand, so one owner may have several tracks.
//!
//! A span is as long as in the tables: the time that its CPU spent in the kernel's own code. The timeline of one CPU
//! among several also leaps at each switch, and lags the others' in between. So a span's end is not taken from there,
//! and a hold starts no earlier than the lock's last one ended.

use super::{Moment, NodeId, Role, Scope, Subject, ThreadId, TrackId};
use guprof::dump::{Span, SpanKind};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// The most tracks for one thread's spans, which keeps the work as small as the input.
const MAX_LANES: usize = 8;

/// The most threads whose holds of one lock are searched for the one that ends.
const MAX_HOLDERS: usize = 256;

/// Tells which `Begin` an `End` belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    InterruptsOff {
        cpu: u32,
    },
    Waiting(ThreadId, u64),
    /// A lock may be released by another thread than took it.
    Held(u64),
    Runnable(ThreadId),
}

/// A span that has begun: its track, its scope, and its CPU's own time then.
type Open = (TrackId, Scope, i64);

#[derive(Default)]
pub struct SpanLog {
    open: HashMap<Key, Vec<Open>>,
    closed: BTreeMap<TrackId, Vec<Scope>>,
    /// The latest moment on each CPU, and its own time then.
    latest: HashMap<u32, (Moment, i64)>,
    /// When each lock's latest hold ended.
    released: HashMap<u64, u64>,
    pub undrawn: u64,
}

impl SpanLog {
    /// `span` is `None` if the recorder's table had no room for it. Its node is in the tree of the CPU with index `tree`.
    pub fn begin(&mut self, span: Option<&Span>, tree: u32, thread: ThreadId, now: Moment) {
        let Some(span) = span else { return self.undrawn += 1 };
        if span.kind == SpanKind::LockHold {
            self.close(Key::Waiting(thread, span.lock), thread, now);
        }
        if let Some(key) = key(span, thread, now) {
            let owner = if span.kind == SpanKind::InterruptsOff {
                TrackId::InterruptsOff(now.cpu, 0)
            } else {
                TrackId::Spans(thread, 0)
            };
            let released = self.released.get(&span.lock).filter(|_| span.kind == SpanKind::LockHold);
            let start = Moment { time: now.time.max(released.copied().unwrap_or(0)), ..now };
            let own = self.latest.get(&now.cpu).map_or(0, |latest| latest.1);
            let node = span.node.map(|node| (tree, node));
            self.open.entry(key).or_default().push((owner, scope(span.kind, span.lock, node, start), own));
        }
    }

    pub fn end(&mut self, span: Option<&Span>, thread: ThreadId, now: Moment) {
        if let Some(key) = span.and_then(|span| key(span, thread, now)) {
            self.close(key, thread, now);
        }
    }

    /// A thread that is off the CPU may run again.
    pub fn wake(&mut self, thread: ThreadId, node: Option<NodeId>, now: Moment) {
        let first = || vec![(TrackId::Spans(thread, 0), scope(SpanKind::Runnable, 0, node, now), 0)];
        self.open.entry(Key::Runnable(thread)).or_insert_with(first);
    }

    /// A thread takes a CPU. Unless every CPU's events are there since it left one, it may have run meanwhile.
    pub fn resume(&mut self, thread: ThreadId, now: Moment, is_unbroken: bool) {
        if is_unbroken {
            self.close(Key::Runnable(thread), thread, now);
        }
        self.open.remove(&Key::Runnable(thread));
    }

    /// A CPU has `spent` ticks in the kernel's own code since its last event.
    pub fn advance(&mut self, now: Moment, spent: i64) {
        if !self.open.is_empty() {
            let latest = self.latest.entry(now.cpu).or_default();
            *latest = (now, latest.1 + spent);
        }
    }

    /// Cuts short the open spans that began on one CPU, or on any, at that CPU's latest event.
    pub fn cut(&mut self, cpu: Option<u32>) {
        self.open.retain(|_, open| {
            for span in open.extract_if(.., |(_, scope, _)| cpu.is_none_or(|cpu| cpu == scope.start.cpu)) {
                let latest = self.latest.get(&span.1.start.cpu).copied().unwrap_or((span.1.start, span.2));
                self.closed.entry(span.0).or_default().push(ended(span, latest, latest.0, false));
            }
            !open.is_empty()
        });
    }

    fn close(&mut self, key: Key, thread: ThreadId, now: Moment) {
        let Some(open) = self.open.get_mut(&key) else { return };
        let own = open.iter().rev().take(MAX_HOLDERS).position(|(owner, ..)| *owner == TrackId::Spans(thread, 0));
        let span = open.remove(open.len() - 1 - own.unwrap_or(0));
        if open.is_empty() {
            self.open.remove(&key);
        }
        let scope = ended(span, self.latest.get(&span.1.start.cpu).copied().unwrap_or((now, span.2)), now, true);
        if let Key::Held(lock) = key {
            self.released.insert(lock, scope.end.time);
        }
        self.closed.entry(span.0).or_default().push(scope);
    }

    /// The spans of each track, in order and nested.
    pub fn lay_out(&mut self) -> BTreeMap<TrackId, Vec<Scope>> {
        self.cut(None);
        let mut tracks: BTreeMap<TrackId, Vec<Scope>> = BTreeMap::new();
        for (owner, mut scopes) in std::mem::take(&mut self.closed) {
            scopes.sort_by_key(|scope| (scope.start.time, Reverse(scope.end.time), scope.start.clock));
            // For each lane, the end and the index of each span that is open in it.
            let mut lanes: [Vec<(u64, usize)>; MAX_LANES] = Default::default();
            for scope in scopes {
                let fitting = lanes.iter_mut().position(|ends| {
                    while ends.pop_if(|&mut (end, _)| end <= scope.start.time).is_some() {}
                    ends.last().is_none_or(|&(end, _)| scope.end.time <= end)
                });
                let Some(lane) = fitting else {
                    self.undrawn += 1;
                    continue;
                };
                let id = match owner {
                    TrackId::Spans(thread, _) => TrackId::Spans(thread, lane),
                    _ => TrackId::InterruptsOff(scope.start.cpu, lane),
                };
                let (track, open) = (tracks.entry(id).or_default(), &mut lanes[lane]);
                track.push(Scope { parent: open.last().map(|around| around.1), depth: open.len() as u32, ..scope });
                open.push((scope.end.time, track.len() - 1));
            }
        }
        tracks
    }
}

/// Other events tell of the other kinds.
fn key(span: &Span, thread: ThreadId, now: Moment) -> Option<Key> {
    match span.kind {
        SpanKind::InterruptsOff => Some(Key::InterruptsOff { cpu: now.cpu }),
        SpanKind::LockWait => Some(Key::Waiting(thread, span.lock)),
        SpanKind::LockHold => Some(Key::Held(span.lock)),
        SpanKind::OffCpu | SpanKind::Runnable | SpanKind::Halt => None,
    }
}

fn scope(kind: SpanKind, lock: u64, node: Option<NodeId>, start: Moment) -> Scope {
    Scope::new(Subject::Span(kind, lock), Role::Apart, node, start)
}

/// `latest` is the last event of the CPU on which it began, which need not be the one on which it ends.
fn ended((_, scope, began): Open, (latest, own): (Moment, i64), end: Moment, end_seen: bool) -> Scope {
    let inclusive = match scope.subject {
        Subject::Span(SpanKind::Runnable, _) => end.time.saturating_sub(scope.start.time) as i64,
        _ => (own - began + end.clock.saturating_sub(latest.clock) as i64).max(0),
    };
    Scope { end: Moment { time: scope.start.time + inclusive as u64, ..end }, end_seen, inclusive, ..scope }
}
