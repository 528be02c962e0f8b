//! The trace in the form that `web/page/data.js` describes.

use super::data::{Boxes, Rows};
use crate::model::timeline::{self, Percentiles, Scope, Slice, Subject};
use crate::reports::flame::longest;
use crate::reports::traced::Traced;
use crate::reports::units::counted;
use serde::Serialize;
use std::collections::{BTreeSet, HashMap, HashSet};

const NO_START: u8 = 1;
const NO_END: u8 = 2;

/// A page holds the longest slices, and besides them each function's slowest call.
const MAX_SLICES: usize = 200_000;

const MAX_BINS: usize = 36;

#[derive(Serialize)]
pub struct Trace {
    coverage: Vec<String>,
    lost: u64,
    damaged: u64,
    tracks: Vec<Track>,
    latency: Vec<Latency>,
}

#[derive(Default, Serialize)]
struct Track {
    name: String,
    #[serde(flatten)]
    boxes: Boxes,
    inclusive: Vec<i64>,
    flags: Vec<u8>,
    cpus: BTreeSet<u32>,
    runs: Option<Runs>,
}

#[derive(Serialize)]
struct Runs {
    start: Vec<u64>,
    length: Vec<u64>,
    cpu: Vec<u32>,
}

#[derive(Serialize)]
struct Latency {
    row: i64,
    count: usize,
    cut: usize,
    min: u64,
    median: u64,
    p99: u64,
    max: u64,
    bins: Bins,
    worst: Worst,
}

#[derive(Serialize)]
struct Bins {
    from: Vec<u64>,
    calls: Vec<usize>,
}

#[derive(Serialize)]
struct Worst {
    track: usize,
    #[serde(rename = "box")]
    index: usize,
    cpu: u32,
    place: String,
    path: Vec<i64>,
    omitted: usize,
}

impl Trace {
    pub fn new(traced: &Traced, rows: &mut Rows) -> Self {
        let latencies = traced.timeline.latencies();
        let measured = || latencies.iter().filter_map(|latency| Some((latency, latency.whole.as_ref()?)));
        // The worst calls and those around them, by the identity of their scopes.
        let mut needed: HashSet<*const Scope> = HashSet::new();
        for (_, whole) in measured() {
            whole.running.worst.outwards().take_while(|&scope| needed.insert(scope)).count();
        }
        let mut laid_out = traced.timeline.tracks();
        // A thread's runs show where it was off the CPU.
        laid_out.iter_mut().for_each(|track| track.slices.retain(|slice| slice.scope.subject != Subject::OffCpu));
        let folded = fold(&mut laid_out, &needed, traced);

        let mut others = HashMap::new();
        let mut number = |subject: Subject| match subject {
            Subject::Row(row) => rows.number(traced.view.model, row),
            Subject::Span(..) => {
                *others.entry(subject).or_insert_with(|| rows.add_named(&traced.name(subject), "span"))
            }
            _ => *others.entry(subject).or_insert_with(|| rows.add_named(&traced.name(subject), "other")),
        };
        let (mut tracks, mut places) = (Vec::new(), HashMap::new());
        for laid_out in laid_out.iter().filter(|track| !track.slices.is_empty()) {
            let mut track = Track::new(laid_out, traced);
            for &Slice { scope, depth, start, end, repeats } in &laid_out.slices {
                if !repeats && needed.contains(&std::ptr::from_ref(scope)) {
                    places.insert(std::ptr::from_ref(scope), (tracks.len(), track.flags.len()));
                }
                track.boxes.push(number(scope.subject), depth as usize, start, end - start);
                track.inclusive.push(scope.inclusive);
                track.flags.push(if scope.start_seen { 0 } else { NO_START } | if scope.end_seen { 0 } else { NO_END });
            }
            tracks.push(track);
        }

        let latency = measured().map(|(latency, whole)| {
            let Percentiles { min, median, p99, max, worst, ref sorted } = whole.running;
            let (track, index) = places[&std::ptr::from_ref(worst.scope)];
            let path: Vec<_> = traced.path(worst).into_iter().map(&mut number).collect();
            let (cpu, omitted) = (worst.scope.start.cpu, worst.scope.depth as usize + 1 - path.len());
            let worst = Worst { track, index, cpu, place: traced.place(worst), path, omitted };
            let (row, bins) = (number(Subject::Row(latency.row)), Bins::new(sorted));
            Latency { row, count: whole.count, cut: latency.cut, min, median, p99, max, bins, worst }
        });
        let (coverage, latency) = (folded.into_iter().chain(traced.coverage()).collect(), latency.collect());
        Self { coverage, lost: traced.lost(), damaged: traced.damaged(), tracks, latency }
    }
}

/// Drops the shortest slices if there are too many, and then says so.
fn fold(tracks: &mut [timeline::Track], needed: &HashSet<*const Scope>, traced: &Traced) -> Option<String> {
    let lengths = tracks.iter().flat_map(|track| &track.slices).map(|slice| slice.end - slice.start);
    let is_long = longest(lengths.collect::<Vec<_>>().into_iter(), MAX_SLICES);
    let (mut indices, mut dropped, mut longest_dropped) = (0.., 0, 0);
    for track in tracks {
        track.slices.retain(|slice| {
            let length = slice.end - slice.start;
            let is_kept =
                is_long(indices.next().unwrap_or(0), length) || needed.contains(&std::ptr::from_ref(slice.scope));
            if !is_kept {
                (dropped, longest_dropped) = (dropped + 1, length.max(longest_dropped));
            }
            is_kept
        });
    }
    (dropped > 0).then(|| {
        format!(
            "{} of {} or less each are not drawn; the latencies count them, and gprof4 --format chrome has them all.",
            counted(dropped, "call"),
            traced.show(longest_dropped)
        )
    })
}

impl Track {
    fn new(track: &timeline::Track, traced: &Traced) -> Self {
        let starts = track.slices.iter().map(|slice| slice.scope.start.cpu);
        let cpus = match track.id {
            timeline::TrackId::Interrupts(cpu) | timeline::TrackId::InterruptsOff(cpu, _) => [cpu].into(),
            timeline::TrackId::Spans(..) => starts.collect(),
            timeline::TrackId::Thread(_) => track.runs.iter().map(|run| run.cpu).collect(),
        };
        let runs = (!track.runs.is_empty()).then(|| Runs {
            start: track.runs.iter().map(|run| run.start).collect(),
            length: track.runs.iter().map(|run| run.end - run.start).collect(),
            cpu: track.runs.iter().map(|run| run.cpu).collect(),
        });
        Self { name: traced.track_name(track.id), cpus, runs, ..Self::default() }
    }
}

impl Bins {
    /// Bins that widen geometrically from the shortest call to the longest. A few calls need only a few.
    fn new(sorted: &[u64]) -> Self {
        let (min, max, count) = (sorted[0], sorted[sorted.len() - 1], MAX_BINS.min(3 * sorted.len()));
        let (least, ratio) = (min.max(1) as f64, (max + 1) as f64 / min.max(1) as f64);
        let inner = (1..count).map(|bin| ((least * ratio.powf(bin as f64 / count as f64)) as u64).clamp(min, max));
        let mut from: Vec<_> = std::iter::once(min).chain(inner).collect();
        from.dedup();
        let below: Vec<_> =
            from.iter().chain([&u64::MAX]).map(|edge| sorted.partition_point(|ticks| ticks < edge)).collect();
        Self { from, calls: below.windows(2).map(|pair| pair[1] - pair[0]).collect() }
    }
}
