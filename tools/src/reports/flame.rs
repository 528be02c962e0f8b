//! Where the boxes of a flame graph lie.

use crate::model::answers::{Answers, RUNNABLE};
use crate::model::{Tree, View};
use std::cmp::Reverse;

/// The place of one node, in ticks from the left edge.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
}

/// For each node of a view's tree, its self time if that is work. An idle CPU would dwarf all else.
pub fn work<'a>(view: &'a View) -> impl Fn(usize) -> i64 + 'a {
    let tree = view.tree();
    move |index| tree.nodes[index].own - tree.nodes[index].aside.own
}

/// The time off the CPU by the path that blocked. A node's calls are the waits in it and below it.
pub fn waits(answers: &Answers) -> Tree {
    let mut tree = answers.off_cpu_tree().unwrap_or_default();
    for index in (0..tree.nodes.len()).rev() {
        let node = tree.nodes[index];
        // The wait for a CPU is a part of a wait, and no other.
        if let Some(parent) = node.parent.filter(|_| node.row != RUNNABLE) {
            tree.nodes[parent].calls += node.calls;
        }
    }
    tree
}

/// If a selection narrows a view, the view of the whole run. The overhead belongs to no path, so only that has it.
pub fn whole_run<'m>(view: &View<'m>) -> Option<View<'m>> {
    view.selection.narrows().then(|| view.model.view(view.cpu))
}

/// An extent for each node of a tree, and the width of them all. `own` gives the width of a node's own time.
pub fn lay_out(tree: &Tree, own: impl Fn(usize) -> i64) -> (Vec<Extent>, u64) {
    let mut extents = vec![Extent::default(); tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        extents[index].length += own(index) as u64;
        if let Some(parent) = node.parent {
            extents[parent].length += extents[index].length;
        }
    }
    // For each depth, where its next box starts.
    let mut next = vec![0];
    for (extent, node) in extents.iter_mut().zip(&tree.nodes) {
        next.truncate(node.depth + 1);
        extent.start = next[node.depth];
        next[node.depth] += extent.length;
        next.push(extent.start);
    }
    (extents, next[0])
}

/// Tells whether a box is among the `most` longest. Given in preorder, every box around such a box is too.
pub fn longest(lengths: impl Iterator<Item = u64>, most: usize) -> impl Fn(usize, u64) -> bool {
    let mut ranks: Vec<_> = lengths.enumerate().map(|(index, length)| (Reverse(length), index)).collect();
    let first_left_out = (ranks.len() > most).then(|| *ranks.select_nth_unstable(most).1);
    move |index, length| first_left_out.is_none_or(|rank| (Reverse(length), index) < rank)
}
