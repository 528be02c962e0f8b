//! The tree as whole stacks, for the formats that spell out every frame of each.

use crate::model::{RowId, Tree, TreeNode};

/// Spelling out a deep chain takes the square of its length, so stacks are shortened past this many frames in all.
const MOST_FRAMES: usize = 8_000_000;

/// No stack is shortened to fewer frames than this.
const LEAST_DEPTH: usize = 64;

/// What stands for the frames that were taken out of a stack.
pub(super) const GAP: &str = "<frames left out>";

pub(super) struct Stacks<'a> {
    nodes: &'a [TreeNode],
    is_wanted: fn(&TreeNode) -> bool,
    depth: usize,
}

impl<'a> Stacks<'a> {
    pub fn new(tree: &'a Tree, is_wanted: fn(&TreeNode) -> bool) -> Self {
        let nodes = &tree.nodes[..];
        let depths: Vec<usize> = nodes.iter().filter(|node| is_wanted(node)).map(|node| node.depth + 1).collect();
        let mut depth = depths.iter().copied().max().unwrap_or(0);
        while depth > LEAST_DEPTH && depths.iter().map(|&own| own.min(depth)).sum::<usize>() > MOST_FRAMES {
            depth = (depth / 2).max(LEAST_DEPTH);
        }
        Self { nodes, is_wanted, depth }
    }

    /// The warning that stacks are shortened, if they are.
    pub fn warning(&self) -> Option<String> {
        self.nodes.iter().any(|node| (self.is_wanted)(node) && node.depth >= self.depth).then(|| {
            format!("Stacks of over {} frames lost their middle, so inclusive times there are too low.", self.depth)
        })
    }

    /// Visits each wanted node with its frames, the root first. `None` is the [`GAP`].
    pub fn each<E>(&self, mut visit: impl FnMut(&TreeNode, &[Option<RowId>]) -> Result<(), E>) -> Result<(), E> {
        let mut path = Vec::new();
        for node in self.nodes {
            path.truncate(node.depth);
            path.push(Some(node.row));
            if !(self.is_wanted)(node) {
                continue;
            }
            if path.len() <= self.depth {
                visit(node, &path)?;
            } else {
                let half = self.depth / 2;
                visit(node, &[&path[..half], &[None], &path[path.len() - half..]].concat())?;
            }
        }
        Ok(())
    }
}
