//! Merges the trees of a dump's CPUs into one [`Tree`].

use super::resolve::Account;
use super::tree::TreeBuilder;
use super::view::Filter;
use super::{Model, RowId, RowKind, Tree, View};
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

/// Makes the view's tree, and notes how much of it is no work.
pub(super) fn merge(view: &mut View, filter: &Filter) -> Tree {
    let model = view.model;
    let mut merger = Merger { model, filter, tree: TreeBuilder::default(), idle: 0, serving: 0, before: 0 };
    for (recorded, part) in model.recorded_in(view.run, view.cpu) {
        // A node has no place at all if its thread is not wanted.
        let mut places: Vec<Option<Place>> = Vec::with_capacity(recorded.nodes.len());
        for (index, (node, &row)) in recorded.nodes.iter().zip(&part.nodes).enumerate() {
            let at_root = || filter.keeps_thread(node.thread()).then_some(Place::Above);
            let parent = node.parent.map_or_else(at_root, |parent| places[parent as usize]);
            places
                .push(parent.map(|parent| merger.add(node, row, parent, part.node_ticks[index], part.accounts[index])));
        }
        for ((lost, &row), &ticks) in recorded.unplaced.iter().zip(&part.unplaced).zip(&part.unplaced_ticks) {
            if !filter.excludes(row)
                && filter.may_be_root(row)
                && filter.keeps_thread(None)
                && !model.rows[row].is_profilers
            {
                let root = merger.tree.child(None, model.pathless);
                let index = merger.tree.child(Some(root), row);
                merger.tree.nodes[index].calls += lost.calls;
                merger.tree.charge(index, ticks, true);
            }
        }
    }
    (view.idle, view.serving, view.before_kernel) = (merger.idle, merger.serving, merger.before);
    merger.tree.finish()
}

struct Merger<'a> {
    model: &'a Model,
    filter: &'a Filter,
    tree: TreeBuilder,
    idle: i64,
    serving: i64,
    before: i64,
}

impl Merger<'_> {
    fn add(&mut self, node: &Node, row: RowId, parent: Place, ticks: i64, account: Account) -> Place {
        // The profiler's own functions are overhead, and what they call is not their caller's work.
        if self.model.rows[row].is_profilers {
            return match self.model.serving {
                root if self.filter.excludes(root) => Place::Excluded,
                root if self.filter.may_be_root(root) => Place::At(self.tree.child(None, root)),
                _ => Place::Above,
            };
        }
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
        self.tree.charge(home, ticks, account == Account::Work);
        match account {
            Account::Work => {}
            Account::Idle => self.idle += ticks,
            Account::Before => self.before += ticks,
            Account::Serving => self.serving += ticks,
        }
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
