//! The durations of a function's calls, in the form that `web/page/data.js` describes.

use crate::model::RowId;
use crate::model::answers::{Answers, Moment, Timed};
use crate::symbols::printable;
use serde::Serialize;

const MAX_BINS: usize = 36;

#[derive(Serialize)]
pub struct Latency {
    pub row: i64,
    pub count: u64,
    pub cut: usize,
    pub min: u64,
    pub median: u64,
    pub p99: u64,
    pub max: u64,
    pub bins: Bins,
    pub place: String,
    pub worst: Worst,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Worst {
    Drawn {
        track: usize,
        #[serde(rename = "box")]
        index: usize,
    },
    Kept {
        at: u64,
        path: Vec<i64>,
    },
}

impl Latency {
    /// What the observer kept for the whole run. `number` gives the page's number for a row.
    pub fn of_run(timed: &Timed, answers: &Answers, mut number: impl FnMut(RowId) -> i64) -> Self {
        let &Timed { row, min, max, path, worst: Moment { at, cpu, ref thread }, .. } = timed;
        let thread = thread.as_ref().map_or(String::new(), |thread| format!("{thread} on "));
        Self {
            row: number(row),
            count: timed.calls(),
            cut: 0,
            min,
            median: timed.percentile(50),
            p99: timed.percentile(99),
            max,
            bins: Bins::new(min, max, timed.histogram()),
            place: format!("{}CPU {cpu}", printable(&thread)),
            worst: Worst::Kept { at, path: answers.paths.rows(path).into_iter().map(number).collect() },
        }
    }
}

#[derive(Serialize)]
pub struct Bins {
    from: Vec<u64>,
    calls: Vec<u64>,
}

impl Bins {
    /// Bins that widen geometrically from the shortest call to the longest. A few durations need only a few.
    pub fn new(min: u64, max: u64, durations: impl ExactSizeIterator<Item = (u64, u64)>) -> Self {
        let count = MAX_BINS.min(2 * durations.len());
        let (least, ratio) = (min.max(1) as f64, (max + 1) as f64 / min.max(1) as f64);
        let inner = (1..count).map(|bin| ((least * ratio.powf(bin as f64 / count as f64)) as u64).max(min).min(max));
        let mut from: Vec<_> = std::iter::once(min).chain(inner).collect();
        from.dedup();
        let mut calls = vec![0; from.len()];
        durations.for_each(|(ticks, count)| calls[from[1..].partition_point(|&edge| edge <= ticks)] += count);
        Self { from, calls }
    }
}
