//! The reports and exports. Each writer reads a [`View`] or a [`crate::model::Diff`], and nothing else.

pub mod annotated;
pub mod answers;
pub mod callgrind;
pub mod chrome;
pub mod coverage;
pub mod diff;
mod flame;
pub mod folded;
pub mod gnu;
pub mod html;
pub mod json;
mod labels;
pub mod latency;
pub mod markdown;
pub mod pprof;
pub mod replay;
mod run;
mod source_text;
mod stacks;
pub mod svg;
mod table;
pub mod text;
mod trace_json;
mod traced;
pub mod tree;
pub mod units;
pub mod warnings;

use crate::model::{RowId, View};
use std::cmp::Reverse;
use units::counted;

/// The order of a list of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    /// Self time
    #[default]
    #[value(name = "self")]
    Own,
    /// Time with callees
    #[value(alias = "total")]
    Inclusive,
    /// Number of calls
    #[value(alias = "count")]
    Calls,
    /// Self time for each call
    PerCall,
    /// Name
    Name,
    /// For latency: the shortest call
    Min,
    /// For latency: the median call
    Median,
    /// For latency: the 99th percentile
    P99,
    /// For latency, where it is the default: the longest call
    Max,
    /// For latency: the longest call by the clock
    Wall,
}

impl Sort {
    /// Whether only a trace's latencies have it.
    pub fn is_for_latency(self) -> bool {
        matches!(self, Self::Min | Self::Median | Self::P99 | Self::Max | Self::Wall)
    }
}

/// What a report lists, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most rows in a list.
    pub top: Option<usize>,
    /// Their order.
    pub sort: Sort,
    /// Functions that never ran are listed too.
    pub unused: bool,
    /// The longest line, in characters. Names are shortened to fit.
    pub width: Option<usize>,
    /// There is no explanatory text.
    pub brief: bool,
    /// Source positions are listed.
    pub lines: bool,
    /// Source files have their whole path.
    pub full_paths: bool,
    /// Each CPU has a report of its own.
    pub per_cpu: bool,
    /// Each thread has lines of its own.
    pub per_thread: bool,
    /// A traced call is measured by the clock, with interrupts and waits in it.
    pub wall: bool,
    /// If there are any, coverage is of the files whose paths hold one of these patterns.
    pub files: Vec<String>,
    /// It is not of those whose paths hold one of these.
    pub no_files: Vec<String>,
}

impl Options {
    /// Every row that a list would have if it were not cut short, in order.
    fn rows(&self, view: &View) -> Vec<RowId> {
        let (rows, costs) = (&view.model.rows, &view.costs);
        let mut listed = view.used();
        if self.unused {
            let mut is_listed = vec![false; rows.len()];
            listed.iter().for_each(|&row| is_listed[row] = true);
            listed.extend((0..rows.len()).filter(|&row| rows[row].is_code() && !is_listed[row]));
        }
        let per_call =
            |row: RowId| if costs[row].calls == 0 { 0.0 } else { costs[row].times().0 / costs[row].calls as f64 };
        match self.sort {
            Sort::Inclusive => listed.sort_by(|&a, &b| costs[b].times().1.total_cmp(&costs[a].times().1)),
            Sort::Calls => listed.sort_by_key(|&row| Reverse(costs[row].calls)),
            Sort::PerCall => listed.sort_by(|&a, &b| per_call(b).total_cmp(&per_call(a))),
            Sort::Name => listed.sort_by_key(|&row| &rows[row].name),
            _ => listed.sort_by(|&a, &b| costs[b].times().0.total_cmp(&costs[a].times().0)),
        }
        listed
    }

    /// The same for people: what is no work comes last, and only work counts for the order by time.
    fn work_first(&self, view: &View) -> Vec<RowId> {
        let (mut listed, costs) = (self.rows(view), &view.costs);
        match self.sort {
            Sort::Own => listed.sort_by(|&a, &b| costs[b].work().0.total_cmp(&costs[a].work().0)),
            Sort::Inclusive => listed.sort_by(|&a, &b| costs[b].work().1.total_cmp(&costs[a].work().1)),
            _ => {}
        }
        listed.sort_by_key(|&row| costs[row].is_aside());
        listed
    }

    /// The items that are shown, and those that `--top` leaves out.
    fn cut<'a, T>(&self, items: &'a [T]) -> (&'a [T], &'a [T]) {
        items.split_at(self.top.map_or(items.len(), |top| top.min(items.len())))
    }
}
