//! The trace in the form that `web/page/data.js` describes.

use super::data::{Boxes, Rows};
use crate::model::timeline::{Scope, Subject};
use crate::reports::traced::{Traced, place};
use serde::Serialize;
use std::collections::HashMap;

const NO_START: u8 = 1;
const NO_END: u8 = 2;
const REPEATS: u8 = 4;

#[derive(Serialize)]
pub struct Trace {
    coverage: Vec<String>,
    lost: u64,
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
    waits: Waits,
}

/// The stretches in which a thread was off the CPU.
#[derive(Default, Serialize)]
struct Waits {
    start: Vec<u64>,
    length: Vec<u64>,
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
    worst: Worst,
}

#[derive(Serialize)]
struct Worst {
    track: usize,
    #[serde(rename = "box")]
    index: usize,
    place: String,
    path: String,
}

impl Trace {
    pub fn new(traced: &Traced, rows: &mut Rows) -> Self {
        let (model, latencies) = (traced.view.model, traced.timeline.latencies());
        let measured = || latencies.iter().filter_map(|latency| Some((latency, latency.whole.as_ref()?)));
        // The track and box of each worst call, by the identity of its scope.
        let mut places: HashMap<*const Scope, (usize, usize)> =
            measured().map(|(_, whole)| (std::ptr::from_ref(whole.running.worst.scope), (0, 0))).collect();
        let unplaced = traced.name(Subject::Unplaced);
        let unplaced = rows.add(unplaced.into(), unplaced.into(), String::new(), "other");

        let mut tracks = Vec::new();
        for laid_out in traced.timeline.tracks() {
            let mut track = Track { name: laid_out.id.to_string(), ..Track::default() };
            for slice in laid_out.slices {
                let (scope, length) = (slice.scope, slice.end - slice.start);
                let row = match scope.subject {
                    Subject::Row(row) => rows.number(model, row),
                    Subject::Unplaced => unplaced,
                    Subject::OffCpu => {
                        track.waits.start.push(slice.start);
                        track.waits.length.push(length);
                        continue;
                    }
                };
                if let Some(place) = places.get_mut(&std::ptr::from_ref(scope)).filter(|_| !slice.repeats) {
                    *place = (tracks.len(), track.flags.len());
                }
                let flags = [(!scope.start_seen, NO_START), (!scope.end_seen, NO_END), (slice.repeats, REPEATS)];
                track.boxes.push(row, slice.depth as usize, slice.start, length);
                track.inclusive.push(scope.inclusive);
                track.flags.push(flags.iter().filter(|(holds, _)| *holds).map(|(_, bit)| bit).sum());
            }
            tracks.push(track);
        }

        let latency = measured().map(|(latency, whole)| {
            let crate::model::timeline::Percentiles { min, median, p99, max, worst } = whole.running;
            let (track, index) = places[&std::ptr::from_ref(worst.scope)];
            let worst = Worst { track, index, place: place(worst), path: traced.trail(worst).join(" › ") };
            let row = rows.number(model, latency.row);
            Latency { row, count: whole.count, cut: latency.cut, min, median, p99, max, worst }
        });
        Self { coverage: traced.coverage(), lost: traced.lost(), tracks, latency: latency.collect() }
    }
}
