//! Inclusive times and arcs, read off a measured call tree.

use super::{Arc, RowKind, Tree, View};

/// For each key, the outermost node on the current path of a preorder walk that has it.
pub(super) struct Outermost<'t> {
    tree: &'t Tree,
    nodes: Vec<Option<usize>>,
}

impl<'t> Outermost<'t> {
    pub fn new(tree: &'t Tree, keys: usize) -> Self {
        Self { tree, nodes: vec![None; keys] }
    }

    /// Notes that node `index` has this key, and returns the outermost node above or at it that does.
    pub fn visit(&mut self, key: usize, index: usize) -> usize {
        let open = self.nodes[key].filter(|&node| index < self.tree.nodes[node].end).unwrap_or(index);
        self.nodes[key] = Some(open);
        open
    }
}

pub(super) fn costs(view: &mut View, tree: &Tree) {
    let model = view.model;
    let mut outermost = Outermost::new(tree, model.rows.len());
    // For a row's outermost nodes, the self time of that row there and below.
    let mut owns = vec![None; tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate() {
        let first = outermost.visit(node.row, index);
        *owns[first].get_or_insert(0) += node.own;
        let cost = &mut view.costs[node.row];
        cost.calls += node.calls;
        cost.own += node.own;
        cost.aside.own += node.aside.own;
        cost.was_found |= node.was_found;
        if first == index {
            cost.inclusive += node.inclusive;
            cost.aside.inclusive += node.aside.inclusive;
        }
        // A mark's time is its function's too, even on a path that has lost the function.
        let function = model.function_of(node.row);
        if function != node.row && outermost.visit(function, index) == index {
            view.costs[function].inclusive += node.inclusive;
            view.costs[function].aside.inclusive += node.aside.inclusive;
        }
    }

    let mut links = Vec::new();
    for (node, own) in tree.nodes.iter().zip(owns) {
        let above = node.parent.map(|parent| tree.nodes[parent].row);
        if above == Some(model.pathless) {
            view.costs[node.row].unplaced_calls += node.calls;
            continue;
        }
        let (own, inclusive) = own.map_or((0, 0), |own| (own, node.inclusive));
        if node.row == model.pathless || (node.calls == 0 && inclusive == 0) {
            continue;
        }
        let arc = |caller| Arc { caller, callee: node.row, calls: node.calls, own, inclusive, ..Arc::default() };
        // A function that calls itself from a mark's region makes no cycle with the mark.
        links.push(arc(above.map(|row| if model.function_of(row) == node.row { node.row } else { row })));
        if let RowKind::Mark(function) = model.rows[node.row].kind {
            view.mark_arcs.push(arc(Some(function)));
        } else if model.rows[node.row].is_code() {
            let caller = above.map(|row| model.function_of(row)).filter(|&row| model.rows[row].is_code());
            view.arcs.push(arc(caller));
            if caller.is_some() && caller != above {
                view.mark_arcs.push(arc(above));
            }
        }
    }
    Arc::merge(&mut view.arcs);
    Arc::merge(&mut view.mark_arcs);
    Arc::merge(&mut links);
    view.links = Some(links);
}

pub(super) fn cycle_times(view: &mut View, tree: &Tree) {
    let mut outermost = Outermost::new(tree, view.cycles.len());
    for (index, node) in tree.nodes.iter().enumerate() {
        if let Some(cycle) = view.costs[view.model.function_of(node.row)].cycle {
            view.cycles[cycle].own += if view.costs[node.row].cycle.is_some() { node.own } else { 0 };
            if outermost.visit(cycle, index) == index {
                view.cycles[cycle].inclusive += node.inclusive;
                view.cycles[cycle].aside += node.aside.inclusive;
            }
        }
    }
}
