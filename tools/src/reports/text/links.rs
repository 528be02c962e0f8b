//! The callers and callees of each entry in the call graph.
//!
//! In a large graph nearly every look at a neighbour misses the cache. So what a line needs of a row lies in one
//! place, and an entry's neighbours are fetched in short loops, where the misses overlap.

use crate::model::{Arc, RowId, View};
use std::hint::black_box;

/// A line above or below an entry's own.
pub(super) struct Link<'a> {
    pub arc: Arc,
    /// The label of the row at the other end, if there is one.
    pub name: Option<&'a str>,
    /// It only leads back into what is already running.
    pub is_recursion: bool,
    /// The calls among which the callee's time is shared.
    pub all_calls: u64,
}

struct Neighbour {
    label: String,
    function: RowId,
    cycle: Option<usize>,
    all_calls: u64,
}

/// Arcs, with those of one row together.
struct ByRow<'a> {
    arcs: Vec<&'a Arc>,
    /// Where each row's begin, and where the last row's end.
    starts: Vec<usize>,
}

impl<'a> ByRow<'a> {
    fn new(view: &'a View, row_of: impl Fn(&Arc) -> Option<RowId>) -> Self {
        let keyed = || view.links().iter().filter_map(|arc| Some((row_of(arc)?, arc)));
        let mut starts = vec![0; view.costs.len() + 1];
        keyed().for_each(|(row, _)| starts[row] += 1);
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let mut arcs: Vec<_> = keyed().map(|(_, arc)| arc).collect();
        for (row, arc) in keyed().rev() {
            starts[row] -= 1;
            arcs[starts[row]] = arc;
        }
        Self { arcs, starts }
    }

    fn of(&self, row: RowId) -> Vec<Arc> {
        self.arcs[self.starts[row]..self.starts[row + 1]].iter().map(|&&arc| arc).collect()
    }
}

pub(super) struct Links<'a> {
    rows: Vec<Neighbour>,
    incoming: ByRow<'a>,
    outgoing: ByRow<'a>,
}

impl<'a> Links<'a> {
    /// `labels` has each row's name, cycle and index.
    pub fn new(view: &'a View, labels: Vec<String>) -> Self {
        let neighbour = |(row, label): (RowId, String)| {
            let (cost, function) = (&view.costs[row], view.model.function_of(row));
            // An estimate shares out a whole cycle's time, by the calls that enter the cycle.
            let shared = cost.cycle.filter(|_| !view.model.is_measured());
            let all_calls = shared.map_or(cost.calls - cost.recursive_calls, |cycle| view.cycles[cycle].calls);
            Neighbour { label, function, cycle: view.costs[function].cycle, all_calls }
        };
        let rows = labels.into_iter().enumerate().map(neighbour).collect();
        Self { rows, incoming: ByRow::new(view, |arc| Some(arc.callee)), outgoing: ByRow::new(view, |arc| arc.caller) }
    }

    pub fn label(&self, row: RowId) -> &str {
        &self.rows[row].label
    }

    pub fn callers(&self, row: RowId) -> Vec<Link<'_>> {
        self.sorted(self.incoming.of(row), |arc| arc.caller)
    }

    pub fn callees(&self, row: RowId) -> Vec<Link<'_>> {
        self.sorted(self.outgoing.of(row), |arc| Some(arc.callee))
    }

    /// The heaviest first, and those with no time of their own last.
    fn sorted(&self, arcs: Vec<Arc>, other_end: impl Fn(&Arc) -> Option<RowId>) -> Vec<Link<'_>> {
        let names: Vec<_> = arcs.iter().map(|arc| other_end(arc).map(|row| self.label(row))).collect();
        // Brings the names into the cache together, before the lines need them one by one.
        names.iter().flatten().for_each(|name| _ = black_box((name.bytes().next(), name.bytes().next_back())));
        let link = |(arc, name): (Arc, _)| {
            let callee = &self.rows[arc.callee];
            let stays = |caller: &Neighbour| {
                caller.function == arc.callee || caller.cycle.is_some() && caller.cycle == callee.cycle
            };
            let is_recursion = arc.flow() == 0 && arc.caller.is_some_and(|caller| stays(&self.rows[caller]));
            Link { arc, name, is_recursion, all_calls: callee.all_calls }
        };
        let mut links: Vec<_> = arcs.into_iter().zip(names).map(link).collect();
        let time = |link: &Link| link.arc.times().1;
        links.sort_by(|a, b| {
            a.is_recursion.cmp(&b.is_recursion).then(time(b).total_cmp(&time(a))).then(b.arc.calls.cmp(&a.arc.calls))
        });
        links
    }
}
