//! Recursion in the call graph.

use super::selection::Filter;
use super::{Cycle, RowId, View};
use petgraph::graph::{DiGraph, NodeIndex};

/// Notes each row's recursive calls and cycle. Returns the graph's strongly connected components, callees first.
pub(super) fn find(view: &mut View, filter: &Filter) -> Vec<Vec<RowId>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(view.costs.len(), view.arcs.len());
    view.costs.iter().for_each(|_| _ = graph.add_node(()));
    for arc in view.arcs.iter().chain(view.mark_arcs.iter().filter(|_| !view.model.is_measured())) {
        match arc.caller {
            Some(caller) if caller == arc.callee => view.costs[caller].recursive_calls += arc.calls,
            // No cycle passes through a row that is left out.
            Some(_) if filter.excludes(arc.callee) => {}
            Some(caller) => _ = graph.add_edge(NodeIndex::new(caller), NodeIndex::new(arc.callee), ()),
            None => {}
        }
    }
    // Unlike Tarjan's in this crate, Kosaraju's algorithm does not recurse.
    let components = petgraph::algo::kosaraju_scc(&graph).into_iter();
    let components: Vec<Vec<RowId>> =
        components.map(|nodes| nodes.into_iter().map(NodeIndex::index).collect()).collect();

    for members in components.iter().filter(|members| members.len() > 1) {
        members.iter().for_each(|&row| view.costs[row].cycle = Some(view.cycles.len()));
        view.cycles.push(Cycle { members: members.clone(), ..Cycle::default() });
    }
    for arc in view.arcs.iter().filter(|arc| arc.caller != Some(arc.callee)) {
        if let Some(cycle) = view.costs[arc.callee].cycle {
            let is_inner = arc.caller.is_some_and(|caller| view.costs[caller].cycle == Some(cycle));
            let cycle = &mut view.cycles[cycle];
            *(if is_inner { &mut cycle.inner_calls } else { &mut cycle.calls }) += arc.calls;
        }
    }
    components
}

/// Numbers the cycles from the heaviest, and orders their members likewise.
pub(super) fn rank(view: &mut View) {
    for cycle in &mut view.cycles {
        cycle.members.sort_unstable_by_key(|&row| (-view.costs[row].inclusive, row));
    }
    view.cycles.sort_by_key(|cycle| (-cycle.inclusive, cycle.members[0]));
    for (index, cycle) in view.cycles.iter().enumerate() {
        cycle.members.iter().for_each(|&row| view.costs[row].cycle = Some(index));
    }
}
