//! The numbers of a report.

use super::{Model, RowId, Tree, cycles, doubts, guess, measured, paths, propagate};
use std::cell::OnceCell;
use std::collections::HashSet;

/// The part of a profile that a view covers.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// One CPU, or all.
    pub cpu: Option<u32>,
    /// Arcs to delete: those from any of the first rows to any of the second.
    pub cut: Vec<(Vec<RowId>, Vec<RowId>)>,
    /// If there are any, only the time in and below these rows counts.
    pub only: Vec<RowId>,
    /// The time in and below these rows does not count.
    pub without: Vec<RowId>,
}

/// What rounding to whole ticks took from two estimated times. It matters where a tick is as long as a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rest {
    /// From the self time.
    pub own: f32,
    /// From the inclusive time.
    pub inclusive: f32,
}

/// The numbers of one row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// All calls, recursive ones too.
    pub calls: u64,
    /// The calls that came straight from itself.
    pub recursive_calls: u64,
    /// The calls that are on no arc, because the pool was full.
    pub unplaced_calls: u64,
    /// Its self time. A function's leaves its marks out.
    pub own: i64,
    /// The time while it was on the stack, counted once however often it was.
    pub inclusive: i64,
    /// The fractions of those two.
    pub rest: Rest,
    /// It was found running, so some of its time comes with no call.
    pub was_found: bool,
    /// Its calls are so short, on a real clock, that its self time cannot be trusted.
    pub is_too_small: bool,
    /// The index of its cycle.
    pub cycle: Option<usize>,
}

/// The calls from one row to another. A call made while the callee is already on the stack adds no time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arc {
    /// `None` for a root.
    pub caller: Option<RowId>,
    /// What was called.
    pub callee: RowId,
    /// How often.
    pub calls: u64,
    /// The callee's self time in these calls.
    pub own: i64,
    /// The callee's inclusive time in these calls.
    pub inclusive: i64,
    /// The fractions of those two.
    pub rest: Rest,
}

/// Functions that call each other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cycle {
    /// At least two.
    pub members: Vec<RowId>,
    /// Calls from outside it.
    pub calls: u64,
    /// Calls from one member to another.
    pub inner_calls: u64,
    /// The self time of its members.
    pub own: i64,
    /// The time while any member was on the stack.
    pub inclusive: i64,
    /// The fractions of those two.
    pub rest: Rest,
}

/// The numbers for all CPUs or for one.
pub struct View<'m> {
    /// The rows, the clock and the kernel.
    pub model: &'m Model,
    /// The CPU, if just one is covered.
    pub cpu: Option<u32>,
    /// Ticks while recording, summed over CPUs. It is the self times plus the overhead, or else a warning says so.
    pub elapsed: i64,
    /// Ticks spent in the profiler.
    pub overhead: i64,
    /// One for each of the model's rows.
    pub costs: Vec<Cost>,
    /// The calls between functions, in order of caller and callee. One made in a mark's region is its function's.
    pub arcs: Vec<Arc>,
    /// The links from functions to their marks and from marks to what they call, in the same order.
    pub mark_arcs: Vec<Arc>,
    /// Heaviest first.
    pub cycles: Vec<Cycle>,
    /// Whatever makes numbers doubtful, as sentences. Every report must show them.
    pub warnings: Vec<String>,
    /// Facts that help to read the numbers, as sentences.
    pub notes: Vec<String>,
    pub(super) tree: OnceCell<Tree>,
    pub(super) links: Option<Vec<Arc>>,
}

/// A [`Selection`] in a form that is quick to ask.
pub(super) struct Filter {
    cut: Vec<(HashSet<RowId>, HashSet<RowId>)>,
    only: HashSet<RowId>,
    without: HashSet<RowId>,
}

impl<'m> View<'m> {
    pub(super) fn new(model: &'m Model, selection: &Selection) -> Self {
        let cpu = selection.cpu;
        let mut view = Self {
            model,
            cpu,
            elapsed: model.parts(cpu).map(|(_, part)| part.elapsed).sum(),
            overhead: model.parts(cpu).map(|(_, part)| part.overhead).sum(),
            costs: vec![Cost::default(); model.rows.len()],
            arcs: Vec::new(),
            mark_arcs: Vec::new(),
            cycles: Vec::new(),
            warnings: model.recording.warnings.clone(),
            notes: Vec::new(),
            tree: OnceCell::new(),
            links: None,
        };
        let filter = Filter::new(selection);
        if model.is_measured() {
            let tree = paths::merge(model, cpu, &filter);
            measured::costs(&mut view, &tree);
            cycles::find(&mut view);
            measured::cycle_times(&mut view, &tree);
            view.tree = tree.into();
        } else {
            propagate::gather(&mut view, &filter);
            let components = cycles::find(&mut view);
            propagate::estimate(&mut view, &components, &filter);
        }
        cycles::rank(&mut view);
        if filter.narrows() {
            (view.elapsed, view.overhead) = (view.costs.iter().map(|cost| cost.own).sum(), 0);
        }
        doubts::gather(&mut view, selection);
        view
    }

    /// The call tree. Unless [`Model::is_measured`], it is an estimate that shares time out by call counts.
    pub fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| guess::tree(self))
    }

    /// Like [`Self::arcs`], but with marks and interrupt vectors as callers and callees in their own right.
    pub fn links(&self) -> &[Arc] {
        self.links.as_ref().unwrap_or(&self.arcs)
    }

    /// The rows that have calls or time, the greatest self time first.
    pub fn used(&self) -> Vec<RowId> {
        let mut is_used: Vec<bool> = self.costs.iter().map(Cost::is_used).collect();
        self.arcs.iter().filter_map(|arc| arc.caller).for_each(|caller| is_used[caller] = true);
        is_used[self.model.pathless] = false;
        let mut rows: Vec<RowId> = (0..is_used.len()).filter(|&row| is_used[row]).collect();
        rows.sort_by_key(|&row| std::cmp::Reverse((self.costs[row].own, self.costs[row].calls)));
        rows
    }

    /// A time as a percentage of the elapsed time, or zero if none elapsed.
    pub fn percent(&self, ticks: i64) -> f64 {
        self.share(ticks as f64)
    }

    /// Like [`Self::percent`], for a time with a fraction.
    pub fn share(&self, ticks: f64) -> f64 {
        if self.elapsed == 0 { 0.0 } else { 100.0 * ticks / self.elapsed as f64 }
    }

    /// The time of the idle row, with what the wait called, such as an `hlt` that was not inlined.
    pub fn idle(&self) -> i64 {
        let rows = self.model.rows.iter().zip(&self.costs);
        rows.filter(|(row, _)| row.kind == super::RowKind::Idle).map(|(_, cost)| cost.inclusive).sum()
    }

    /// The time that was neither idle nor the profiler's.
    pub fn work(&self) -> i64 {
        self.elapsed - self.overhead - self.idle()
    }

    /// The arcs from one caller, out of [`Self::arcs`] or [`Self::mark_arcs`].
    pub fn arcs_from(arcs: &[Arc], caller: Option<RowId>) -> &[Arc] {
        let rest = &arcs[arcs.partition_point(|arc| arc.caller < caller)..];
        &rest[..rest.partition_point(|arc| arc.caller == caller)]
    }
}

impl Rest {
    /// A self time and an inclusive time with these fractions put back.
    pub fn restore(self, own: i64, inclusive: i64) -> (f64, f64) {
        (own as f64 + f64::from(self.own), inclusive as f64 + f64::from(self.inclusive))
    }

    /// What is left of two times beyond their whole ticks.
    pub(super) fn of(precise: (f64, f64), own: i64, inclusive: i64) -> Self {
        Self { own: (precise.0 - own as f64) as f32, inclusive: (precise.1 - inclusive as f64) as f32 }
    }
}

impl Cost {
    /// Its self time and its inclusive time, with their fractions.
    pub fn times(&self) -> (f64, f64) {
        self.rest.restore(self.own, self.inclusive)
    }

    fn is_used(&self) -> bool {
        self.calls > 0 || self.times() != (0.0, 0.0)
    }
}

impl Arc {
    /// Sorts arcs, and sums those with the same two ends.
    pub(super) fn merge(arcs: &mut Vec<Arc>) {
        crate::files::merge_by_key(
            arcs,
            |arc| (arc.caller, arc.callee),
            |kept, next| {
                kept.calls += next.calls;
                kept.own += next.own;
                kept.inclusive += next.inclusive;
                kept.rest =
                    Rest { own: kept.rest.own + next.rest.own, inclusive: kept.rest.inclusive + next.rest.inclusive };
            },
        );
    }
}

impl Filter {
    fn new(selection: &Selection) -> Self {
        let set = |rows: &Vec<RowId>| rows.iter().copied().collect();
        let cut = selection.cut.iter().map(|(from, to)| (set(from), set(to))).collect();
        Self { cut, only: set(&selection.only), without: set(&selection.without) }
    }

    pub fn cuts(&self, caller: RowId, callee: RowId) -> bool {
        self.cut.iter().any(|(from, to)| from.contains(&caller) && to.contains(&callee))
    }

    pub fn excludes(&self, row: RowId) -> bool {
        self.without.contains(&row)
    }

    pub fn is_chosen(&self, row: RowId) -> bool {
        self.only.contains(&row)
    }

    /// Whether this row counts when nothing above it does.
    pub fn may_be_root(&self, row: RowId) -> bool {
        self.only.is_empty() || self.is_chosen(row)
    }

    /// Whether any time is left out.
    pub fn narrows(&self) -> bool {
        !self.only.is_empty() || !self.without.is_empty()
    }
}
