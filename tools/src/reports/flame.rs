//! Where the boxes of a flame graph lie.

use crate::model::Tree;

/// The place of one node, in ticks from the left edge.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
}

/// An extent for each node of a tree, and the width of them all. `own` gives the width of a node's own time.
///
/// On a real clock a self time can be a little less than zero. It is drawn as zero, so that every box fits its parent.
pub fn lay_out(tree: &Tree, own: impl Fn(usize) -> i64) -> (Vec<Extent>, u64) {
    let mut extents = vec![Extent::default(); tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        extents[index].length += own(index).max(0) as u64;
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
