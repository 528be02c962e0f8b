//! How far runs of the same work differ.

use super::{RowId, View};

/// The differences between a profile's runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread {
    /// How many runs there were: at least two.
    pub runs: usize,
    /// The least and the most work of a run.
    pub work: (i64, i64),
    /// The mean work of a run.
    pub mean_work: f64,
    /// The rows that differ.
    pub rows: Vec<RowSpread>,
}

/// One row over all runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowSpread {
    /// Which.
    pub row: RowId,
    /// The least and the most work in its self time.
    pub own: (i64, i64),
    /// Its fewest and its most calls.
    pub calls: (u64, u64),
}

impl Spread {
    /// The spread of the part of a profile that a view covers, if it has several runs.
    pub(super) fn of(first: &View) -> Option<Self> {
        let runs = Some(first.model.runs.len()).filter(|&runs| runs > 1)?;
        let single = |(row, cost): (RowId, &super::Cost)| {
            let own = cost.own - cost.aside.own;
            // An idle CPU makes as many calls as it has time for.
            let calls = if cost.is_aside() { 0 } else { cost.calls };
            RowSpread { row, own: (own, own), calls: (calls, calls) }
        };
        let mut rows: Vec<RowSpread> = first.costs.iter().enumerate().map(single).collect();
        let (mut work, mut sum) = ((first.work(), first.work()), first.work() as f64);
        for view in (1..runs).map(|run| View::of_run(first.model, run, &first.selection)) {
            for (all, one) in rows.iter_mut().zip(view.costs.iter().enumerate().map(single)) {
                (all.own, all.calls) = (widened(all.own, one.own.0), widened(all.calls, one.calls.0));
            }
            work = widened(work, view.work());
            sum += view.work() as f64;
        }
        rows.retain(|row| row.own.0 != row.own.1 || row.calls.0 != row.calls.1);
        Some(Self { runs, work, mean_work: sum / runs as f64, rows })
    }

    /// The most work less the least.
    pub fn width(&self) -> i64 {
        self.work.1 - self.work.0
    }
}

fn widened<T: Ord + Copy>((least, most): (T, T), value: T) -> (T, T) {
    (least.min(value), most.max(value))
}
