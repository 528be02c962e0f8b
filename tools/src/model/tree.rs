//! The call tree that reports show: one node for each path of rows, whatever CPU, thread or call site it came by.

use super::{Aside, RowId};
use std::collections::HashMap;

/// One path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TreeNode {
    /// What runs at its end.
    pub row: RowId,
    /// The index of the node above it.
    pub parent: Option<usize>,
    /// The row of its root.
    pub root: RowId,
    /// Zero for a root.
    pub depth: usize,
    /// The index after its last descendant.
    pub end: usize,
    /// How often it was entered.
    pub calls: u64,
    /// Its self time.
    pub own: i64,
    /// Its self time and that of its descendants.
    pub inclusive: i64,
    /// The parts of those two that are no work.
    pub aside: Aside,
    /// It has calls whose time is on another node of the same row, because recursion is folded.
    pub is_recursive: bool,
    /// It was found running, so some of its time comes with no call.
    pub was_found: bool,
}

/// A forest in preorder, with the heaviest sibling first. It may be very deep: walk it with a loop.
///
/// Its self times add up to the view's elapsed time less the overhead.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// The descendants of node `i` are `i + 1..nodes[i].end`.
    pub nodes: Vec<TreeNode>,
}

impl Tree {
    /// The indices of a node's children, or of the roots.
    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        let (first, end) = parent.map_or((0, self.nodes.len()), |parent| (parent + 1, self.nodes[parent].end));
        let within = move |index: usize| (index < end).then_some(index);
        std::iter::successors(within(first), move |&index| within(self.nodes[index].end))
    }
}

/// Gathers paths, parents first.
#[derive(Default)]
pub(super) struct TreeBuilder {
    pub nodes: Vec<TreeNode>,
    index: HashMap<(Option<usize>, RowId), usize>,
}

impl TreeBuilder {
    /// The node for `row` below `parent`, which is made on first use.
    pub fn child(&mut self, parent: Option<usize>, row: RowId) -> usize {
        *self.index.entry((parent, row)).or_insert_with(|| {
            let root = parent.map_or(row, |parent| self.nodes[parent].root);
            self.nodes.push(TreeNode { row, parent, root, ..TreeNode::default() });
            self.nodes.len() - 1
        })
    }

    /// Adds to a node's self time.
    pub fn charge(&mut self, node: usize, ticks: i64, is_work: bool) {
        self.nodes[node].own += ticks;
        self.nodes[node].aside.own += if is_work { 0 } else { ticks };
    }

    /// Sums and orders the nodes, and drops the subtrees that have neither calls nor time.
    pub fn finish(self) -> Tree {
        let mut nodes = self.nodes;
        // The number of nodes that are kept in each subtree.
        let mut sizes = vec![0; nodes.len()];
        for index in (0..nodes.len()).rev() {
            nodes[index].inclusive += nodes[index].own;
            nodes[index].aside.inclusive += nodes[index].aside.own;
            let node = nodes[index];
            sizes[index] += usize::from(sizes[index] > 0 || node.calls > 0 || node.own != 0);
            if let Some(parent) = node.parent {
                nodes[parent].inclusive += node.inclusive;
                nodes[parent].aside.inclusive += node.aside.inclusive;
                sizes[parent] += sizes[index];
            }
        }
        let mut order: Vec<usize> = (0..nodes.len()).filter(|&index| sizes[index] > 0).collect();
        order.sort_unstable_by_key(|&index| (nodes[index].parent, -nodes[index].inclusive, nodes[index].row));

        // Families come in the order of their parents, so a parent has its place before its children need it.
        let mut places = vec![0; nodes.len()];
        let mut placed = vec![TreeNode::default(); order.len()];
        for family in order.chunk_by(|&a, &b| nodes[a].parent == nodes[b].parent) {
            let parent = nodes[family[0]].parent.map(|parent| places[parent]);
            let (mut next, depth) = parent.map_or((0, 0), |parent| (parent + 1, placed[parent].depth + 1));
            for &index in family {
                places[index] = next;
                placed[next] = TreeNode { parent, depth, end: next + sizes[index], ..nodes[index] };
                next += sizes[index];
            }
        }
        Tree { nodes: placed }
    }
}
