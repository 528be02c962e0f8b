//! Merges the trees of a dump's CPUs into one [`Tree`].

use super::resolve::Account;
use super::selection::{Fate, Filter};
use super::tree::TreeBuilder;
use super::{Model, RowId, RowKind, Tree, View};
use guprof::dump::NodeKind;

/// Makes the view's tree, and notes how much of it is no work.
pub(super) fn merge(view: &mut View, filter: &Filter) -> Tree {
    let (model, mut tree) = (view.model, TreeBuilder::default());
    for (cpu, part) in view.recorded() {
        // For each node that counts, where its time and its callees go.
        let mut homes: Vec<usize> = vec![0; cpu.nodes.len()];
        let fates = filter.fates(model, cpu, part).into_iter().enumerate();
        for (number, fate) in fates.filter(|(_, fate)| fate.counts()) {
            let (node, row, ticks) = (&cpu.nodes[number], part.nodes[number], part.node_ticks[number]);
            if model.rows[row].is_profilers {
                homes[number] = tree.child(None, model.serving);
                continue;
            }
            let parent = node.parent.filter(|_| fate == Fate::Below).map(|parent| homes[parent as usize]);
            let index = tree.child(parent, row);
            // Grouping makes calls within one row, which are folded like any other recursion.
            let same = parent.filter(|&parent| tree.nodes[parent].row == row);
            // Where functions are grouped, a mark has no row, and reaching it is no call.
            let is_call = node.kind != NodeKind::Mark || matches!(model.rows[row].kind, RowKind::Mark(_));
            tree.nodes[index].calls += if is_call && fate != Fate::Cut { node.calls } else { 0 };
            tree.nodes[index].is_recursive |= same.is_some() || node.folded_into.is_some();

            homes[number] = same.unwrap_or(index);
            tree.charge(homes[number], ticks, part.accounts[number] == Account::Work);
            tree.nodes[homes[number]].was_found |= node.kind == NodeKind::Found;
            match part.accounts[number] {
                Account::Work => {}
                Account::Idle => view.idle += ticks,
                Account::Before => view.before_kernel += ticks,
                Account::Serving => view.serving += ticks,
            }
        }
        for ((lost, &row), &ticks) in cpu.unplaced.iter().zip(&part.unplaced).zip(&part.unplaced_ticks) {
            if filter.keeps_pathless(row) && !model.rows[row].is_profilers {
                let root = tree.child(None, model.pathless);
                let index = tree.child(Some(root), row);
                tree.nodes[index].calls += lost.calls;
                tree.charge(index, ticks, true);
            }
        }
    }
    tree.finish()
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
