//! Merges the CPUs' events by the clock, follows threads from CPU to CPU, and lays out the timeline.
//!
//! On one CPU the timeline is the sum of the ticks that the kernel's own code ran. Several CPUs pay different amounts
//! for their hooks, and would drift apart. So each is put back to the clock whenever a thread takes it: durations on
//! the CPU stay exact, and the cost taken out shows as time off the CPU.

use super::refunds::net_out;
use super::spans::SpanLog;
use super::walk::{CpuNodes, Tally, Walk};
use super::{Moment, Run, ThreadHistory, ThreadId, Timeline, Window};
use guprof::dump::{Event, EventKind, Frozen};
use guprof::profile::{Profile, Trace};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::RangeInclusive;

/// Later readings of the clock are damage. The bound keeps every sum in 63 bits.
const MAX_CLOCK: u64 = 1 << 61;

impl Timeline {
    /// Decodes the traces of a profile that passed [`Profile::decode`]'s checks. `row_of` gives the row for a CPU's
    /// index and one of its nodes' numbers. Given `only` one CPU, a call is cut short when its thread moves to
    /// another. The self time of the row `serving` is overhead. Returns `None` if no such CPU has a trace.
    pub fn decode(
        profile: &Profile,
        only: Option<u32>,
        serving: Option<usize>,
        mut row_of: impl FnMut(usize, usize) -> usize,
    ) -> Option<Self> {
        let traced: Vec<_> = (profile.cpus.iter().enumerate())
            .filter_map(|(index, cpu)| {
                let trace = cpu.trace.as_ref()?;
                let rows = (0..cpu.nodes.len()).map(|node| row_of(index, node)).collect();
                Some((cpu.totals.cpu, trace, CpuNodes::new(index as u32, cpu, rows)))
            })
            .collect();
        let origin = traced.iter().map(|(_, trace, _)| trace.window.started_at).min()?;
        let events: Vec<_> = traced.iter().map(|(_, trace, tree)| net_out(&trace.events, tree, serving)).collect();
        let rings: Vec<_> = (traced.iter().zip(&events))
            .map(|((cpu, trace, tree), events)| Ring::new(*cpu, trace, events, tree, origin))
            .collect();
        let mut windows: Vec<_> = rings.iter().map(Ring::window).collect();
        let covered = covered_by_all(&windows);
        windows.retain(|window| only.is_none_or(|cpu| cpu == window.cpu));
        windows.first()?;
        let inferences_left = rings.iter().map(|ring| ring.events.len() + ring.tree.nodes.len()).sum();
        let mut merge = Merge {
            covered,
            only,
            rings,
            threads: BTreeMap::new(),
            tally: Tally { inferences_left, ..Tally::default() },
            spans: SpanLog::default(),
            stops: 0,
            stopped_at: None,
            paused: 0,
        };
        merge.run();
        let Merge { threads, mut tally, spans: mut log, .. } = merge;
        let threads = (threads.into_iter())
            .map(|(id, Followed { walk, names, runs, .. })| ThreadHistory {
                id,
                scopes: walk.into_scopes(&mut tally),
                names,
                runs,
            })
            .filter(|thread| !thread.scopes.is_empty())
            .collect();
        let (spans, Tally { loose, contradictions, .. }) = (log.lay_out(), tally);
        Some(Self { threads, windows, loose, contradictions, spans, undrawn_spans: log.undrawn })
    }
}

/// The part of the run in which no CPU lost an event. Outside it, a thread that seems to wait may be running.
fn covered_by_all(windows: &[Window]) -> RangeInclusive<u64> {
    let wrapped = windows.iter().filter(|window| window.lost_before > 0).map(|window| window.from);
    let frozen = windows.iter().filter(|window| window.lost_after > 0 || window.frozen != Frozen::No);
    wrapped.max().unwrap_or(0)..=frozen.map(|window| window.to).min().unwrap_or(u64::MAX)
}

/// One CPU's events, as far as they have been read.
struct Ring<'a> {
    trace: &'a Trace,
    tree: &'a CpuNodes<'a>,
    origin: u64,
    /// Those still to read.
    events: &'a [Event],
    running: Option<ThreadId>,
    /// The exact position on the timeline. It may step back a little where `now` cannot.
    position: i64,
    now: Moment,
}

impl<'a> Ring<'a> {
    fn new(cpu: u32, trace: &'a Trace, events: &'a [Event], tree: &'a CpuNodes<'a>, origin: u64) -> Self {
        let now = Moment { cpu, ..Moment::default() };
        Self { trace, tree, origin, events, running: None, position: 0, now }
    }

    fn clock(&self, event: &Event) -> u64 {
        event.at.saturating_sub(self.origin).min(MAX_CLOCK)
    }

    fn window(&self) -> Window {
        let guprof::dump::TraceWindow { lost_before, lost_after, frozen, .. } = self.trace.window;
        let [from, to] = [self.events.first(), self.events.last()].map(|end| end.map_or(0, |event| self.clock(event)));
        Window { cpu: self.now.cpu, from, to: to.max(from), events: self.events.len(), lost_before, lost_after, frozen }
    }

    fn name(&self, number: u32) -> ThreadId {
        if number == 0 { ThreadId::OnCpu(self.now.cpu) } else { ThreadId::Numbered(number) }
    }

    /// The thread that the next event belongs to. Without a switch before, only the one after can tell.
    fn next_thread(&self) -> ThreadId {
        if let EventKind::SwitchIn(number) = self.events[0].kind {
            return self.name(number);
        }
        let told = || {
            self.events.iter().enumerate().find_map(|(distance, event)| match event.kind {
                EventKind::SwitchOut(number) => Some(number),
                EventKind::SwitchIn(_) => Some(0),
                EventKind::Start if distance > 0 => Some(0),
                EventKind::Stop if distance + 1 < self.events.len() => Some(0),
                _ => None,
            })
        };
        self.running.unwrap_or_else(|| self.name(told().unwrap_or(self.trace.window.thread)))
    }

    fn move_to(&mut self, position: i64) {
        self.position = position;
        self.now.time = self.now.time.max(position.max(0) as u64);
    }
}

#[derive(Default)]
struct Followed<'a> {
    walk: Walk<'a>,
    /// The ring that it is running in.
    ring: Option<usize>,
    /// If it left a CPU with its stack open, the number of stops until then.
    left_at_stop: Option<u64>,
    names: Vec<u64>,
    runs: Vec<Run>,
}

struct Merge<'a> {
    rings: Vec<Ring<'a>>,
    threads: BTreeMap<ThreadId, Followed<'a>>,
    tally: Tally,
    spans: SpanLog,
    covered: RangeInclusive<u64>,
    /// The other CPUs' rings are read only to see where threads go.
    only: Option<u32>,
    stops: u64,
    stopped_at: Option<u64>,
    /// Ticks between a stop and the next start, which the timeline leaves out.
    paused: u64,
}

impl Merge<'_> {
    fn run(&mut self) {
        let due = |ring: &Ring, index: usize| ring.events.first().map(|event| Reverse((ring.clock(event), index)));
        let mut ready: BinaryHeap<_> =
            self.rings.iter().zip(0..).filter_map(|(ring, index)| due(ring, index)).collect();
        // CPUs' clocks may differ a little, so a ring waits for a thread that another has yet to give up.
        let mut waiting = BTreeSet::new();
        loop {
            let (index, may_wait) = match ready.pop() {
                Some(Reverse((_, index))) => (index, true),
                None => match waiting.pop_first() {
                    Some((_, index)) => (index, false),
                    None => return,
                },
            };
            let (before, id) = (self.rings[index].running, self.rings[index].next_thread());
            if before != Some(id) {
                let held = self.threads.get(&id).is_some_and(|thread| thread.ring.is_some());
                if held && may_wait {
                    waiting.insert((id, index));
                    continue;
                }
                self.take(index, id);
            }
            self.step(index, id);
            let given_up = [before, Some(id)].into_iter().flatten().filter(|&id| self.rings[index].running != Some(id));
            let woken = given_up.filter_map(|id| waiting.extract_if((id, 0)..=(id, usize::MAX), |_| true).next());
            for next in woken.map(|(_, index)| index).chain([index]) {
                ready.extend(due(&self.rings[next], next));
            }
        }
    }

    /// Makes `id` the running thread of a ring, just before that ring's next event.
    fn take(&mut self, index: usize, id: ThreadId) {
        let holder = self.threads.entry(id).or_default().ring;
        for unannounced in holder.into_iter().chain([index]) {
            self.tally.contradictions += u64::from(self.release(unannounced));
        }
        let several = self.rings.len() > 1;
        let ring = &mut self.rings[index];
        let thread = self.threads.entry(id).or_default();
        let event = ring.events[0];
        ring.now.clock = ring.now.clock.max(ring.clock(&event));
        if let Some(stopped_at) = self.stopped_at.take_if(|_| event.kind == EventKind::Start) {
            self.paused = self.paused.saturating_add(ring.now.clock.saturating_sub(stopped_at));
        }
        if several || ring.events.len() == ring.trace.events.len() {
            let by_clock = ring.now.clock.saturating_sub(self.paused) as i64 - event.spent;
            ring.move_to(ring.position.max(by_clock).max(thread.walk.now.time as i64));
        }
        let unbroken =
            !several || self.covered.contains(&thread.walk.now.clock) && self.covered.contains(&ring.now.clock);
        let is_shown = self.only.is_none_or(|cpu| cpu == ring.now.cpu);
        let goes_on = thread.left_at_stop.take() == Some(self.stops) && unbroken && is_shown;
        self.spans.resume(id, ring.now, goes_on);
        if is_shown {
            thread.runs.push(Run { cpu: ring.now.cpu, start: ring.now.time, end: ring.now.time });
        }
        if goes_on {
            thread.walk.resume(ring.now);
        } else {
            thread.walk.cut(&mut self.tally);
            thread.walk.begin(ring.now);
        }
        (ring.running, thread.ring) = (Some(id), Some(index));
    }

    /// Cuts a ring's running thread short, and tells whether there was one.
    fn release(&mut self, index: usize) -> bool {
        let thread = self.rings[index].running.take().and_then(|id| self.threads.get_mut(&id));
        thread.is_some_and(|thread| {
            thread.ring = None;
            thread.walk.cut(&mut self.tally);
            true
        })
    }

    /// Reads a ring's next event, which belongs to its running thread `id`.
    fn step(&mut self, index: usize, id: ThreadId) {
        let ring = &mut self.rings[index];
        let thread = self.threads.entry(id).or_default();
        let event = ring.events[0];
        ring.events = &ring.events[1..];
        ring.now.clock = ring.now.clock.max(ring.clock(&event));
        ring.move_to(ring.position + event.spent);
        let is_shown = self.only.is_none_or(|cpu| cpu == ring.now.cpu);
        if is_shown {
            thread.walk.apply(ring.tree, event.kind, event.spent, ring.now, &mut self.tally);
            thread.runs.last_mut().into_iter().for_each(|run| run.end = ring.now.time);
        }
        thread.names.extend(ring.tree.name_in(event.kind).filter(|name| thread.names.last() != Some(name)));
        let span = |number: Option<u32>| ring.tree.spans.get(number? as usize);
        self.spans.advance(ring.now, event.spent);
        match event.kind {
            EventKind::Begin(number) if is_shown => self.spans.begin(span(number), ring.tree.index, id, ring.now),
            EventKind::End(number) => self.spans.end(span(number), id, ring.now),
            EventKind::Wake(number) => {
                let (woken, now) = (ThreadId::Numbered(number), ring.now);
                let waiting = self.threads.get(&woken).filter(|thread| thread.left_at_stop.is_some());
                if let Some(Followed { walk, .. }) = waiting {
                    self.spans.wake(woken, walk.node(), Moment { time: now.time.max(walk.now.time), ..now });
                }
            }
            EventKind::SwitchOut(number) if ring.name(number) == id => {
                (ring.running, thread.ring, thread.left_at_stop) = (None, None, is_shown.then_some(self.stops));
            }
            EventKind::SwitchOut(_) => self.tally.contradictions += u64::from(self.release(index)),
            EventKind::Start => thread.walk.cut(&mut self.tally),
            EventKind::Stop => {
                self.stops += 1;
                self.spans.cut(Some(ring.now.cpu));
                self.stopped_at = Some(ring.now.clock);
                self.release(index);
            }
            _ => {}
        }
        if self.rings[index].events.is_empty() {
            self.release(index);
        }
    }
}
