//! The entries of the call graph: their order, and which of them are printed.

use super::Listing;
use crate::model::{RowId, View};
use crate::reports::Options;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entry {
    /// The cycle with this index, as a whole.
    Cycle(usize),
    Row(RowId),
}

/// Every entry, the most work first, with whether it is printed.
pub(super) fn ordered(view: &View, listing: &Listing, options: &Options) -> Vec<(Entry, bool)> {
    let is_printed = printed_rows(view, listing);
    let rows = options.rows(view).into_iter().map(|row| (Entry::Row(row), is_printed[row]));
    let cycles = view.cycles.iter().enumerate();
    let cycles = cycles.map(|(index, cycle)| (Entry::Cycle(index), cycle.members.iter().any(|&row| is_printed[row])));
    let mut entries: Vec<_> = cycles.chain(rows).collect();
    // Where a caller has no time of its own, it still comes before its callee.
    let key = |entry: Entry| match entry {
        Entry::Cycle(index) => (view.cycles[index].work(), i64::MIN, 0),
        Entry::Row(row) => (view.costs[row].work().1, view.costs[row].own, view.costs[row].calls),
    };
    entries.sort_by(|a, b| {
        let (ours, theirs) = (key(a.0), key(b.0));
        theirs.0.total_cmp(&ours.0).then((ours.1, theirs.2, a.0).cmp(&(theirs.1, ours.2, b.0)))
    });
    entries
}

fn printed_rows(view: &View, listing: &Listing) -> Vec<bool> {
    let none = vec![false; view.costs.len()];
    let mut is_barred = none.clone();
    listing.without.iter().for_each(|&row| is_barred[row] = true);
    if !listing.only.is_empty() {
        return reached(view, listing.only.clone(), &is_barred);
    }
    // What lies below a barred row stays if there is another way to it.
    let is_below = reached(view, listing.without.clone(), &none);
    let roots = View::arcs_from(view.links(), None).iter().map(|arc| arc.callee);
    let starts = (0..none.len()).filter(|&row| !is_below[row]).chain(roots).filter(|&row| !is_barred[row]);
    reached(view, starts.collect(), &is_barred)
}

/// The rows that calls lead to from `pending`, those included, without passing through a barred row.
fn reached(view: &View, mut pending: Vec<RowId>, is_barred: &[bool]) -> Vec<bool> {
    let mut is_reached = vec![false; is_barred.len()];
    pending.iter().for_each(|&row| is_reached[row] = true);
    while let Some(row) = pending.pop() {
        for arc in View::arcs_from(view.links(), Some(row)) {
            if !is_barred[arc.callee] && !std::mem::replace(&mut is_reached[arc.callee], true) {
                pending.push(arc.callee);
            }
        }
    }
    is_reached
}
