//! The trace in the form that `web/page/data.js` describes.

use super::cover::{Cover, cpu_of};
use super::flame::Boxes;
use super::latency::{Bins, Latency, Worst};
use super::rows::Rows;
use super::scopes::Scopes;
use crate::model::ThreadName;
use crate::model::timeline::{self, Percentiles, Scope, Slice, Subject, ThreadId, TrackId};
use crate::reports::flame::longest;
use crate::reports::traced::Traced;
use crate::reports::units::{counted, readable};
use guprof::dump::SpanKind;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr::from_ref;

const NO_START: u8 = 1;
const NO_END: u8 = 2;

/// A page holds the longest slices, and besides them each function's slowest call in each scope.
const MAX_SLICES: usize = 200_000;

#[derive(Serialize)]
pub struct Trace {
    coverage: Vec<String>,
    lost: u64,
    damaged: u64,
    tracks: Vec<Track>,
    /// What each of the report's scopes has of it.
    #[serde(skip)]
    pub shares: Vec<Share>,
    /// The first track of each thread, and of each name.
    #[serde(skip)]
    pub threads: HashMap<ThreadName, usize>,
    /// The page's rows for spans, by their kind and their lock's name.
    #[serde(skip)]
    pub spans: BTreeMap<(SpanKind, String), i64>,
}

#[derive(Default)]
pub struct Share {
    /// For each track, the starts and ends of the ranges of boxes that the scope has, unless it has them all.
    pub boxes: Option<Vec<Vec<usize>>>,
    pub latency: Vec<Latency>,
}

#[derive(Default, Serialize)]
struct Track {
    name: String,
    section: &'static str,
    #[serde(flatten)]
    boxes: Boxes,
    inclusive: Vec<i64>,
    flags: Vec<u8>,
    cpu: Vec<u32>,
    runs: Option<Runs>,
}

#[derive(Serialize)]
struct Runs {
    start: Vec<u64>,
    length: Vec<u64>,
    cpu: Vec<u32>,
}

impl Trace {
    pub fn new(traced: &Traced, scopes: &Scopes, rows: &mut Rows) -> Self {
        let timeline = &traced.timeline;
        let covers = || scopes.all.iter().map(|scope| Cover::new(traced.view.model, &scope.selection));
        let calls: Vec<_> = covers().map(|cover| timeline.latencies_of(|call| cover.counts(call))).collect();
        // The worst calls and those around them, by the identity of their scopes.
        let mut needed: HashSet<*const Scope> = HashSet::new();
        for whole in calls.iter().flatten().filter_map(|calls| calls.whole.as_ref()) {
            whole.running.worst.outwards().take_while(|&scope| needed.insert(scope)).count();
        }
        let mut laid_out = timeline.tracks();
        // A thread's runs show where it was off the CPU.
        laid_out.iter_mut().for_each(|track| track.slices.retain(|slice| slice.scope.subject != Subject::OffCpu));
        let coverage = fold(&mut laid_out, &needed, traced).into_iter().chain(traced.coverage());
        laid_out.retain(|track| !track.slices.is_empty());
        laid_out.sort_by_key(|track| section(track.id).0);

        let mut trace = Self {
            coverage: coverage.map(|sentence| readable(&sentence)).collect(),
            lost: traced.lost(),
            damaged: traced.damaged(),
            tracks: Vec::new(),
            shares: Vec::new(),
            threads: HashMap::new(),
            spans: BTreeMap::new(),
        };
        let (mut numbers, mut places) = (HashMap::new(), HashMap::new());
        for (at, laid_out) in laid_out.iter().enumerate() {
            let mut track = Track::new(laid_out, traced);
            for (index, slice @ &Slice { scope, depth, start, end, repeats }) in laid_out.slices.iter().enumerate() {
                if !repeats && needed.contains(&from_ref(scope)) {
                    places.insert(from_ref(scope), (at, index));
                }
                let row = numbers.entry(scope.subject).or_insert_with(|| trace.number(scope.subject, traced, rows));
                track.boxes.push(*row, depth as usize, start, end - start);
                track.inclusive.push(scope.inclusive);
                track.flags.push(if scope.start_seen { 0 } else { NO_START } | if scope.end_seen { 0 } else { NO_END });
                track.cpu.extend(cpu_of(laid_out.id, slice));
            }
            trace.tracks.push(track);
            trace.note_names(laid_out.id, traced);
        }

        for (cover, calls) in covers().zip(calls) {
            let drawn = |track: &timeline::Track| ranges(track.slices.iter().map(|slice| cover.draws(track, slice)));
            let boxes: Vec<_> = laid_out.iter().map(drawn).collect();
            let is_whole = boxes.iter().zip(&laid_out).all(|(ranges, track)| *ranges == [0, track.slices.len()]);
            let latency = calls.into_iter().filter_map(|timeline::Latency { row, cut, whole, .. }| {
                let Percentiles { min, median, p99, max, worst, sorted } = whole?.running;
                let (row, count) = (rows.number(traced.view.model, row), sorted.len() as u64);
                let (track, index) = places[&from_ref(worst.scope)];
                let (place, worst) = (traced.place(worst), Worst::Drawn { track, index });
                let bins = Bins::new(min, max, sorted.iter().map(|&ticks| (ticks, 1)));
                Some(Latency { row, count, cut, min, median, p99, max, bins, place, worst })
            });
            trace.shares.push(Share { latency: latency.collect(), boxes: (!is_whole).then_some(boxes) });
        }
        trace
    }

    /// Has the names of a thread lead to the latest track, if that is the first to have them.
    fn note_names(&mut self, track: TrackId, traced: &Traced) {
        let (TrackId::Thread(id), threads) = (track, &traced.timeline.threads) else { return };
        let keys = threads.binary_search_by_key(&id, |thread| thread.id).map_or(&[][..], |at| &threads[at].names);
        let number = if let ThreadId::Numbered(number) = id { Some(number) } else { None };
        for &key in if keys.is_empty() { &[0] } else { keys } {
            for id in [None, number] {
                let name = ThreadName { name: traced.view.model.thread_name(key), id };
                self.threads.entry(name).or_insert(self.tracks.len() - 1);
            }
        }
    }

    fn number(&mut self, subject: Subject, traced: &Traced, rows: &mut Rows) -> i64 {
        let (model, name) = (traced.view.model, traced.name(subject));
        match subject {
            Subject::Row(row) => rows.number(model, row),
            Subject::Span(kind, lock) => {
                let is_lock = matches!(kind, SpanKind::LockWait | SpanKind::LockHold);
                let lock = if is_lock { model.lock_name(lock) } else { String::new() };
                // A box cuts a path from its front, which would leave a wait and a hold with one label.
                let label = name.replace(&lock, lock.rsplit("::").next().unwrap_or_default());
                let look = if matches!(kind, SpanKind::LockWait | SpanKind::Runnable) { "wait" } else { "span" };
                *self.spans.entry((kind, lock)).or_insert_with(|| rows.add_named(&name, &label, look))
            }
            _ => rows.add_named(&name, &name, "other"),
        }
    }
}

/// The place and the title of a track's group.
fn section(track: TrackId) -> (u8, &'static str) {
    match track {
        TrackId::Thread(_) => (0, ""),
        TrackId::Spans(..) => (1, "Locks and waits"),
        TrackId::Interrupts(_) | TrackId::InterruptsOff(..) => (2, "Interrupts"),
    }
}

/// The starts and ends of the stretches that are true.
fn ranges(kept: impl Iterator<Item = bool>) -> Vec<usize> {
    let mut before = false;
    let changes = kept.chain([false]).enumerate().filter(|&(_, now)| std::mem::replace(&mut before, now) != now);
    changes.map(|(index, _)| index).collect()
}

/// Drops the shortest slices if there are too many, and then says so.
fn fold(tracks: &mut [timeline::Track], needed: &HashSet<*const Scope>, traced: &Traced) -> Option<String> {
    let lengths = tracks.iter().flat_map(|track| &track.slices).map(|slice| slice.end - slice.start);
    let is_long = longest(lengths.collect::<Vec<_>>().into_iter(), MAX_SLICES);
    let (mut indices, mut dropped, mut longest_dropped) = (0.., 0, 0);
    for track in tracks {
        track.slices.retain(|slice| {
            let length = slice.end - slice.start;
            let is_kept = is_long(indices.next().unwrap_or(0), length) || needed.contains(&from_ref(slice.scope));
            if !is_kept {
                (dropped, longest_dropped) = (dropped + 1, length.max(longest_dropped));
            }
            is_kept
        });
    }
    (dropped > 0).then(|| {
        let length = if longest_dropped == 0 {
            "no length".into()
        } else {
            format!("{} or less each", traced.show(longest_dropped))
        };
        format!(
            "{} of {length} are not drawn; the latencies count them, and gprof4 --format chrome has them all.",
            counted(dropped, "call")
        )
    })
}

impl Track {
    fn new(track: &timeline::Track, traced: &Traced) -> Self {
        let runs = (!track.runs.is_empty()).then(|| Runs {
            start: track.runs.iter().map(|run| run.start).collect(),
            length: track.runs.iter().map(|run| run.end - run.start).collect(),
            cpu: track.runs.iter().map(|run| run.cpu).collect(),
        });
        // The title of its group says the rest.
        let named = if let TrackId::Spans(thread, _) = track.id { TrackId::Thread(thread) } else { track.id };
        Self { name: traced.track_name(named), section: section(track.id).1, runs, ..Self::default() }
    }
}
