//! The durations of the calls that the observer was asked to keep for the whole run.

use super::paths::Places;
use super::{PathId, Paths};
use crate::model::{Model, RowId, ThreadName};
use std::collections::BTreeMap;

/// The calls of one row that began and ended while recording, timed by the machine's clock.
#[derive(Clone, Debug)]
pub struct Timed {
    /// A function, or a trap's root.
    pub row: RowId,
    /// The shortest.
    pub min: u64,
    /// The longest.
    pub max: u64,
    /// The path of the longest.
    pub path: PathId,
    /// When and where that ran.
    pub worst: Moment,
    /// The number of calls in each bucket, by its start.
    buckets: BTreeMap<u64, u64>,
}

/// When and where a call ran.
#[derive(Clone, Debug)]
pub struct Moment {
    /// When it began, from the start of recording.
    pub at: u64,
    /// The CPU on which it ended.
    pub cpu: u32,
    /// Its thread, if that has a name.
    pub thread: Option<ThreadName>,
}

impl Timed {
    /// How many there were.
    pub fn calls(&self) -> u64 {
        self.buckets.values().sum()
    }

    /// The middle of each bucket with its calls, the shortest first. No call is over 1% from its bucket's middle.
    pub fn histogram(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        self.buckets.iter().map(|(&from, &calls)| ((from + from / 128).max(self.min).min(self.max), calls))
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: u8) -> u64 {
        let rank = (u128::from(self.calls()) * u128::from(percent)).div_ceil(100) as u64;
        let mut seen = 0;
        let reaches = |&(_, calls): &(u64, u64)| {
            seen += calls;
            seen >= rank
        };
        self.histogram().find(reaches).filter(|_| rank < self.calls()).map_or(self.max, |(ticks, _)| ticks)
    }
}

/// Adds what one CPU kept.
pub(super) fn add_cpu(all: &mut Vec<Timed>, model: &Model, places: &mut Places, paths: &mut Paths) {
    for ((kept, buckets), &row) in places.cpu.latencies.iter().zip(&places.part.timed) {
        if buckets.iter().all(|bucket| bucket.count == 0) {
            continue;
        }
        let key = places.thread(kept.worst).filter(|&key| key != 0);
        let thread = key.map(|key| ThreadName { name: model.thread_name(key), id: model.thread_id(key) });
        let worst = Moment { at: kept.worst_at, cpu: places.cpu.totals.cpu, thread };
        let path = places.path(kept.worst, paths);
        let mut own = Timed { row, min: kept.least, max: kept.most, path, worst, buckets: BTreeMap::new() };
        if let Some(at) = all.iter().position(|other| other.row == row) {
            let other = all.remove(at);
            let (min, buckets) = (own.min.min(other.min), other.buckets.clone());
            own = Timed { min, buckets, ..if own.max > other.max { own } else { other } };
        }
        buckets.iter().for_each(|bucket| *own.buckets.entry(bucket.from).or_default() += bucket.count);
        all.insert(all.partition_point(|other| other.max >= own.max), own);
    }
}
