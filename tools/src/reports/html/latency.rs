//! The durations of a function's calls, in the form that `web/page/data.js` describes.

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
        let inner = (1..count).map(|bin| ((least * ratio.powf(bin as f64 / count as f64)) as u64).clamp(min, max));
        let mut from: Vec<_> = std::iter::once(min).chain(inner).collect();
        from.dedup();
        let mut calls = vec![0; from.len()];
        durations.for_each(|(ticks, count)| calls[from[1..].partition_point(|&edge| edge <= ticks)] += count);
        Self { from, calls }
    }
}
