//! The numbers of a report.

use super::resolve::Part;
use super::selection::{Filter, Selection};
use super::{Doubt, Model, RowId, Spread, Tree, cycles, doubts, guess, measured, paths, propagate};
use std::cell::OnceCell;

/// What rounding to whole ticks took from two estimated times. It matters where a tick is as long as a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rest {
    /// From the self time.
    pub own: f32,
    /// From the inclusive time.
    pub inclusive: f32,
}

/// The parts of two times that are no work: the CPU was idle, had yet to start the kernel, or ran it for the profiler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aside {
    /// Of the self time.
    pub own: i64,
    /// Of the inclusive time.
    pub inclusive: i64,
}

/// How far the removal of the hooks' cost may have left the times from the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uncertainty {
    /// The ticks that were moved so that no time is below zero.
    pub moved: i64,
    /// By how much the overhead would differ at the hooks' cost as it was measured again at the halt.
    pub drift: i64,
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
    /// The parts of those two that are no work.
    pub aside: Aside,
    /// It was found running, so some of its time comes with no call.
    pub was_found: bool,
    /// Its calls are so short, on a real clock, that its self time cannot be trusted.
    pub is_too_small: bool,
    /// A doubt names it, and bounds its error.
    pub is_unsure: bool,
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
    /// In an estimate, the time of the other members of the callee's cycle in these calls. `own` has their self time.
    pub rest_of_cycle: i64,
    /// The fractions of [`Self::times`].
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
    /// The part of that which is no work.
    pub aside: i64,
    /// The fractions of those two.
    pub rest: Rest,
}

/// The numbers for all CPUs or for one.
pub struct View<'m> {
    /// The rows, the clock and the kernel.
    pub model: &'m Model,
    /// The CPU, if just one is covered.
    pub cpu: Option<u32>,
    /// The part of the profile that it covers.
    pub selection: Selection,
    /// Ticks while recording, summed over CPUs. It is the self times plus the overhead, or else a doubt says so.
    pub elapsed: i64,
    /// Ticks spent in the profiler: in its hooks and its own functions.
    pub overhead: i64,
    /// Ticks in the kernel's functions while the profiler's had called them, as `serve` calls a console.
    pub serving: i64,
    /// Ticks before the kernel's first instruction, in code of no image.
    pub before_kernel: i64,
    /// That of the whole run on these CPUs, however far the view is narrowed.
    pub uncertainty: Uncertainty,
    /// How far the runs differed, if there were several. All other numbers are the first run's.
    pub spread: Option<Spread>,
    /// One for each of the model's rows.
    pub costs: Vec<Cost>,
    /// The calls between functions, in order of caller and callee. One made in a mark's region is its function's.
    pub arcs: Vec<Arc>,
    /// The links from functions to their marks and from marks to what they call, in the same order.
    pub mark_arcs: Vec<Arc>,
    /// Heaviest first.
    pub cycles: Vec<Cycle>,
    /// Whatever makes numbers doubtful. Every report must show it.
    pub doubts: Vec<Doubt>,
    pub(super) run: usize,
    pub(super) idle: i64,
    /// In an estimate, the graph's strongly connected components, callees first.
    pub(super) components: Vec<Vec<RowId>>,
    pub(super) tree: OnceCell<Tree>,
    pub(super) links: Option<Vec<Arc>>,
}

impl<'m> View<'m> {
    pub(super) fn new(model: &'m Model, selection: &Selection) -> Self {
        let mut view = Self::of_run(model, 0, selection);
        view.spread = Spread::of(&view);
        doubts::gather(&mut view);
        view
    }

    /// The numbers of one run, with no doubts.
    pub(super) fn of_run(model: &'m Model, run: usize, selection: &Selection) -> Self {
        let sum = |of: fn(&Part) -> i64| model.parts(run, selection.cpu).map(|(_, part)| of(part)).sum();
        let mut view = Self {
            model,
            cpu: selection.cpu,
            selection: selection.clone(),
            elapsed: sum(|part| part.elapsed),
            overhead: sum(|part| part.overhead),
            serving: 0,
            before_kernel: 0,
            uncertainty: Uncertainty { moved: sum(|part| part.moved), drift: sum(|part| part.drift) },
            spread: None,
            costs: vec![Cost::default(); model.rows.len()],
            arcs: Vec::new(),
            mark_arcs: Vec::new(),
            cycles: Vec::new(),
            doubts: Vec::new(),
            run,
            idle: 0,
            components: Vec::new(),
            tree: OnceCell::new(),
            links: None,
        };
        let filter = Filter::new(selection);
        if model.is_measured() {
            let tree = paths::merge(&mut view, &filter);
            measured::costs(&mut view, &tree);
            cycles::find(&mut view, &filter);
            measured::cycle_times(&mut view, &tree);
            view.tree = tree.into();
        } else {
            propagate::gather(&mut view, &filter);
            let components = cycles::find(&mut view, &filter);
            propagate::estimate(&mut view, &components, &filter);
            view.components = components;
        }
        cycles::rank(&mut view);
        if selection.narrows() {
            (view.elapsed, view.overhead) = (view.costs.iter().map(|cost| cost.own).sum(), 0);
        }
        if !model.is_measured() {
            propagate::set_aside(&mut view);
        }
        view
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &'m Part> + use<'m> {
        self.model.parts(self.run, self.cpu).map(|(_, part)| part)
    }

    pub(super) fn recorded(&self) -> impl Iterator<Item = (&'m guprof::profile::Cpu, &'m Part)> + use<'m> {
        self.model.recorded_in(self.run, self.cpu)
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
        let callers = self.arcs.iter().chain(self.links.iter().flatten()).filter_map(|arc| arc.caller);
        callers.for_each(|caller| is_used[caller] = true);
        is_used[self.model.pathless] = false;
        let mut rows: Vec<RowId> = (0..is_used.len()).filter(|&row| is_used[row]).collect();
        rows.sort_by_key(|&row| std::cmp::Reverse((self.costs[row].own, self.costs[row].calls)));
        rows
    }

    /// Some work as a percentage of all of it, or zero if there was none.
    pub fn percent(&self, ticks: i64) -> f64 {
        self.share(ticks as f64)
    }

    /// Like [`Self::percent`], for a time with a fraction. The work has none, so an estimate may be just over it.
    pub fn share(&self, ticks: f64) -> f64 {
        let work = self.work() as f64;
        if work == 0.0 { 0.0 } else { 100.0 * if self.model.is_measured() { ticks } else { ticks.min(work) } / work }
    }

    /// The time of the idle row, with what the wait called, such as an `hlt` that was not inlined.
    pub fn idle(&self) -> i64 {
        self.idle
    }

    /// The time that was not idle, before the kernel, or spent in or for the profiler.
    pub fn work(&self) -> i64 {
        self.elapsed - self.overhead - self.serving - self.idle - self.before_kernel
    }

    /// The run's length by the clock on which its CPUs run side by side, if the profile tells.
    pub fn wall(&self) -> Option<u64> {
        Some(self.model.profile()?.run?.wall)
    }

    /// The threads that it is narrowed to: "thread worker", or "worker, thread 3".
    pub fn chosen_threads(&self) -> Option<String> {
        let name = self.model.thread_name(*self.selection.threads.last()?);
        Some(match self.selection.thread_id {
            None => format!("thread {name}"),
            id => super::ThreadName { name, id }.to_string(),
        })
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

    /// The work in those two times.
    pub fn work(&self) -> (f64, f64) {
        let (own, inclusive) = self.times();
        let less = |ticks: f64, whole: i64, aside: i64| {
            if aside > 0 && aside == whole { 0.0 } else { (ticks - aside as f64).max(0.0) }
        };
        (less(own, self.own, self.aside.own), less(inclusive, self.inclusive, self.aside.inclusive))
    }

    /// Whether it has time, and none of that is work.
    pub fn is_aside(&self) -> bool {
        self.inclusive > 0 && self.aside.inclusive == self.inclusive
    }

    pub(super) fn is_used(&self) -> bool {
        self.calls > 0 || self.times() != (0.0, 0.0)
    }
}

impl Cycle {
    /// The work in its inclusive time.
    pub fn work(&self) -> f64 {
        (self.rest.restore(0, self.inclusive).1 - self.aside as f64).max(0.0)
    }
}

impl Arc {
    /// The self and inclusive time that these calls add to the caller's, with their fractions.
    pub fn times(&self) -> (f64, f64) {
        self.rest.restore(self.own, self.flow())
    }

    /// The whole ticks that these calls add to the caller's inclusive time.
    pub fn flow(&self) -> i64 {
        self.inclusive + self.rest_of_cycle
    }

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
