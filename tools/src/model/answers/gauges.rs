//! What a gate can go by besides the work.

use super::Answers;
use crate::model::{Diff, Growth, View};

/// A figure of a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gauge {
    /// The elapsed time, in which a kernel that sleeps when it could work shows.
    Elapsed,
    /// The longest time with interrupts off.
    InterruptsOff,
}

impl Gauge {
    /// Its ticks in each of a profile's runs, if the profile can tell.
    pub fn readings(self, first: &View) -> Option<Vec<f64>> {
        let read = |view: &View| match self {
            Self::Elapsed => Some(view.elapsed as f64),
            Self::InterruptsOff => Some(Answers::new(view).interrupts_off?.first()?.tally.max as f64),
        };
        let repeats = (1..first.model.runs.len()).map(|run| read(&View::of_run(first.model, run, &first.selection)));
        std::iter::once(read(first)).chain(repeats).collect()
    }
}

impl Diff<'_> {
    /// Like [`Self::growth`], for a gauge. It is `None` if either profile cannot tell, or the old one read zero.
    pub fn growth_of(&self, gauge: Gauge) -> Option<Growth> {
        let old: Vec<_> =
            gauge.readings(self.old)?.into_iter().map(|ticks| self.rescale(ticks as i64) as f64).collect();
        let runs = [old, gauge.readings(self.new)?];
        let [old, new] = runs.each_ref().map(|ticks| ticks.iter().sum::<f64>() / ticks.len() as f64);
        let width = |ticks: &Vec<f64>| {
            let (least, most) =
                ticks.iter().fold((f64::MAX, 0.0), |(least, most), &one| (one.min(least), one.max(most)));
            (ticks.len() > 1).then_some(most - least)
        };
        let spread = runs.iter().filter_map(width).reduce(f64::max).map(|width| 100.0 * width / old);
        (old > 0.0).then(|| Growth { percent: 100.0 * (new - old) / old, spread })
    }
}
