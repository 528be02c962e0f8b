//! The trace in the form that `web/page/data.js` describes.

use super::cover::{Cover, Owner, Owners};
use super::flame::Boxes;
use super::latency::{Bins, Latency, Worst};
use super::rows::Rows;
use super::scopes::Scopes;
use crate::model::timeline::{self, Scope, Slice, Subject, ThreadHistory, ThreadId, TrackId};
use crate::model::{RowId, ThreadName};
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

/// The calls of one row in one scope.
#[derive(Default)]
struct Calls<'a> {
    whole: Vec<u64>,
    cut: usize,
    /// The earliest of the slowest.
    worst: Option<(&'a ThreadHistory, &'a Scope)>,
}

impl Trace {
    pub fn new(traced: &Traced, scopes: &Scopes, rows: &mut Rows) -> Self {
        let timeline = &traced.timeline;
        let covers = || scopes.all.iter().map(|scope| Cover::new(timeline, &scope.selection));
        let calls: Vec<_> = covers().map(|cover| Calls::by_row(&cover)).collect();
        // The worst calls and those around them, by the identity of their scopes.
        let mut needed: HashSet<*const Scope> = HashSet::new();
        for (thread, worst) in calls.iter().flat_map(BTreeMap::values).filter_map(|calls| calls.worst) {
            let outwards = std::iter::successors(Some(worst), |scope| Some(&thread.scopes[scope.parent?]));
            outwards.take_while(|&scope| needed.insert(scope)).count();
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
        let finder = Owners::new(timeline);
        let of_track = |track: &timeline::Track| track.slices.iter().map(|slice| finder.of(track.id, slice)).collect();
        let owners: Vec<Vec<Owner>> = laid_out.iter().map(of_track).collect();
        let (mut numbers, mut places) = (HashMap::new(), HashMap::new());
        for (at, (laid_out, owners)) in laid_out.iter().zip(&owners).enumerate() {
            let mut track = Track::new(laid_out, traced);
            for (index, &Slice { scope, depth, start, end, repeats }) in laid_out.slices.iter().enumerate() {
                if !repeats && needed.contains(&from_ref(scope)) {
                    places.insert(from_ref(scope), (at, index));
                }
                let row = numbers.entry(scope.subject).or_insert_with(|| trace.number(scope.subject, traced, rows));
                track.boxes.push(*row, depth as usize, start, end - start);
                track.inclusive.push(scope.inclusive);
                track.flags.push(if scope.start_seen { 0 } else { NO_START } | if scope.end_seen { 0 } else { NO_END });
                track.cpu.extend(owners[index].cpu);
            }
            trace.tracks.push(track);
            trace.note_names(laid_out.id, traced);
        }

        for (cover, calls) in covers().zip(calls) {
            let boxes: Vec<_> = std::iter::zip(&laid_out, &owners)
                .map(|(track, owners)| {
                    ranges(track.slices.iter().zip(owners).map(|(it, &owner)| cover.keeps(owner, it)))
                })
                .collect();
            let is_whole = boxes.iter().zip(&owners).all(|(ranges, owners)| *ranges == [0, owners.len()]);
            let latency = calls.into_iter().filter_map(|(row, calls)| {
                let (track, index) = places[&from_ref(calls.worst?.1)];
                calls.latency(rows.number(traced.view.model, row), Worst::Drawn { track, index }, traced)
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

impl<'a> Calls<'a> {
    fn by_row(cover: &Cover<'a>) -> BTreeMap<RowId, Self> {
        let mut by_row: BTreeMap<RowId, Self> = BTreeMap::new();
        let rank = |scope: &Scope| (scope.inclusive, std::cmp::Reverse(scope.start.clock));
        for (thread, scope) in cover.calls() {
            let Subject::Row(row) = scope.subject else { continue };
            let calls = by_row.entry(row).or_default();
            if !scope.is_whole() {
                calls.cut += 1;
                continue;
            }
            calls.whole.push(scope.inclusive as u64);
            if calls.worst.is_none_or(|(_, worst)| rank(scope) > rank(worst)) {
                calls.worst = Some((thread, scope));
            }
        }
        by_row
    }

    fn latency(self, row: i64, worst: Worst, traced: &Traced) -> Option<Latency> {
        let Self { whole: mut sorted, cut, worst: Some((thread, slowest)) } = self else { return None };
        sorted.sort_unstable();
        let [min, median, p99, max] =
            [0, 50, 99, 100].map(|percent| (sorted.len() * percent).div_ceil(100).max(1) - 1).map(|rank| sorted[rank]);
        let cpu = if let ThreadId::Numbered(_) = thread.id {
            format!(" on CPU {}", slowest.start.cpu)
        } else {
            String::new()
        };
        let place = traced.track_name(TrackId::Thread(thread.id)) + &cpu;
        let bins = Bins::new(min, max, sorted.iter().map(|&ticks| (ticks, 1)));
        Some(Latency { row, count: sorted.len() as u64, cut, min, median, p99, max, bins, place, worst })
    }
}
