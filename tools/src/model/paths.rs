//! Merges the trees of a dump's CPUs into one [`Tree`].

use super::tree::TreeBuilder;
use super::view::Filter;
use super::{Model, RowId, RowKind, Tree};
use guprof::dump::{Node, NodeKind};

/// Where one of the dump's nodes went.
#[derive(Clone, Copy)]
enum Place {
    /// To this node of the merged tree.
    At(usize),
    /// Nowhere, but its children may be roots.
    Above,
    /// Nowhere, and nor do its children.
    Excluded,
}

pub(super) fn merge(model: &Model, cpu: Option<u32>, filter: &Filter) -> Tree {
    let mut merger = Merger { model, filter, tree: TreeBuilder::default() };
    for (recorded, part) in model.recorded(cpu) {
        let mut places = Vec::with_capacity(recorded.nodes.len());
        for (node, &row) in recorded.nodes.iter().zip(&part.nodes) {
            let parent = node.parent.map_or(Place::Above, |parent| places[parent as usize]);
            places.push(merger.add(node, row, parent));
        }
        for (lost, &row) in recorded.unplaced.iter().zip(&part.unplaced) {
            if !filter.excludes(row) && filter.may_be_root(row) {
                let root = merger.tree.child(None, model.pathless);
                let index = merger.tree.child(Some(root), row);
                merger.tree.nodes[index].calls += lost.calls;
                merger.tree.nodes[index].own += lost.ticks;
            }
        }
    }
    merger.tree.finish()
}

struct Merger<'a> {
    model: &'a Model,
    filter: &'a Filter,
    tree: TreeBuilder,
}

impl Merger<'_> {
    fn add(&mut self, node: &Node, row: RowId, parent: Place) -> Place {
        let mut parent = match parent {
            _ if self.filter.excludes(row) => return Place::Excluded,
            Place::Excluded => return Place::Excluded,
            Place::Above => None,
            Place::At(parent) => Some(parent),
        };
        let mut calls = node.calls;
        if parent.is_some_and(|parent| self.filter.cuts(self.model.function_of(self.tree.nodes[parent].row), row)) {
            (parent, calls) = (None, 0);
        }
        if parent.is_none() && !self.filter.may_be_root(row) {
            return Place::Above;
        }
        // Where functions are grouped, a mark has no row, and reaching it is no call.
        if node.kind == NodeKind::Mark && !matches!(self.model.rows[row].kind, RowKind::Mark(_)) {
            calls = 0;
        }
        let index = self.tree.child(parent, row);
        // Grouping makes calls within one row, which are folded like any other recursion.
        let same = parent.filter(|&parent| self.tree.nodes[parent].row == row);
        let entry = &mut self.tree.nodes[index];
        entry.calls += calls;
        entry.is_recursive |= same.is_some() || node.folded_into.is_some();

        let home = same.unwrap_or(index);
        self.tree.nodes[home].own += node.ticks;
        self.tree.nodes[home].was_found |= node.kind == NodeKind::Found;
        if node.kind.is_top() { Place::Above } else { Place::At(home) }
    }
}

impl Model {
    /// The function of a mark, or else the row itself.
    pub fn function_of(&self, row: RowId) -> RowId {
        match self.rows[row].kind {
            RowKind::Mark(function) => function,
            _ => row,
        }
    }
}
