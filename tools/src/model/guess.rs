//! A call tree for a profile that has none. Each function's estimated time is split among the paths that lead to it.
//!
//! A function's nodes add up to its row, to the tick. Call counts say nothing of who called whom in a cycle, so its
//! members stand side by side under one node.

use super::settle::apportion;
use super::tree::TreeBuilder;
use super::{Arc, Cost, RowId, RowKind, Tree, View};

/// A graph has too many paths to list, so a node with less than this part of all time branches only where it must.
const LEAST_SHARE: f64 = 1e-4;

/// Past this many nodes, such small paths are gathered under one root.
const MOST_NODES: usize = 500_000;

/// Time and calls that belong at, or below, one node.
#[derive(Clone, Copy)]
struct Flow {
    node: Option<usize>,
    ticks: i64,
    calls: u64,
}

struct Guesser<'a> {
    view: &'a View<'a>,
    tree: TreeBuilder,
    least: i64,
    component_of: Vec<usize>,
    /// For each component, what its callers have passed down so far.
    inflows: Vec<Vec<Flow>>,
}

pub(super) fn tree(view: &View) -> Tree {
    let mut component_of = vec![0; view.costs.len()];
    for (index, rows) in view.components.iter().enumerate() {
        rows.iter().for_each(|&row| component_of[row] = index);
    }
    let (least, inflows) = ((view.elapsed as f64 * LEAST_SHARE) as i64, vec![Vec::new(); view.components.len()]);
    let mut guesser = Guesser { view, tree: TreeBuilder::default(), least, component_of, inflows };
    for arc in View::arcs_from(view.links(), None) {
        guesser.inflows[guesser.component_of[arc.callee]].push(Flow {
            node: None,
            ticks: arc.flow(),
            calls: arc.calls,
        });
    }
    (0..view.components.len()).rev().for_each(|component| guesser.add_component(component));
    guesser.tree.finish()
}

impl Guesser<'_> {
    fn add_component(&mut self, component: usize) {
        let view = self.view;
        let ran =
            |&row: &RowId| view.costs[row] != Cost::default() || !View::arcs_from(view.links(), Some(row)).is_empty();
        let members: Vec<RowId> = view.components[component].iter().copied().filter(ran).collect();
        let times: Vec<i64> = members.iter().map(|&row| view.costs[row].inclusive).collect();
        let mut flows = std::mem::take(&mut self.inflows[component]);
        let rest = times.iter().sum::<i64>() - flows.iter().map(|flow| flow.ticks).sum::<i64>();
        if rest > 0 || (flows.is_empty() && !members.is_empty()) {
            let calls = |&row: &RowId| view.costs[row].calls - view.costs[row].recursive_calls;
            let cycle = view.costs[members[0]].cycle.map(|cycle| view.cycles[cycle].inner_calls);
            let was_called = members.iter().map(calls).sum::<u64>() > cycle.unwrap_or(0);
            // Idle time, user mode and interrupts are entered from no path, so they have lost none.
            let has_callers = view.model.rows[members[0]].is_code_or_mark();
            flows.push(Flow {
                node: (was_called && has_callers).then(|| self.tree.child(None, view.model.pathless)),
                ticks: rest,
                calls: 0,
            });
        }
        flows.sort_by_key(|flow| -flow.ticks);
        match members[..] {
            [] => {}
            [row] => self.add_row(row, flows),
            _ => {
                flows.iter_mut().for_each(|flow| flow.node = Some(self.tree.child(flow.node, view.model.cycle)));
                for (row, flows) in members.into_iter().zip(split(&flows, times, self.least)) {
                    self.add_row(row, flows);
                }
            }
        }
    }

    /// Gives a row a node below each of these flows, and passes its callees' time on.
    fn add_row(&mut self, row: RowId, mut flows: Vec<Flow>) {
        let (view, cost) = (self.view, &self.view.costs[row]);
        share_calls(cost.calls.saturating_sub(flows.iter().map(|flow| flow.calls).sum()), &mut flows);
        for flow in &mut flows {
            let node = self.tree.child(flow.node, row);
            self.tree.nodes[node].calls += flow.calls;
            flow.node = Some(node);
        }
        let leaves = |arc: &&Arc| self.component_of[arc.callee] != self.component_of[row];
        let arcs: Vec<&Arc> = View::arcs_from(view.links(), Some(row)).iter().filter(leaves).collect();
        let uses = [cost.own].into_iter().chain(arcs.iter().map(|arc| arc.flow())).collect();
        let mut parts = split(&flows, uses, self.least).into_iter();
        for (node, ticks) in parts.next().into_iter().flatten().filter_map(|flow| Some((flow.node?, flow.ticks))) {
            let root = self.tree.nodes[node].root;
            self.tree.charge(node, ticks, root != view.model.serving && view.model.rows[root].kind != RowKind::Idle);
        }
        for (arc, mut flows) in arcs.into_iter().zip(parts) {
            share_calls(arc.calls, &mut flows);
            flows.retain(|flow| flow.ticks > self.least || self.tree.nodes.len() < MOST_NODES);
            self.inflows[self.component_of[arc.callee]].extend(flows);
        }
    }
}

fn share_calls(calls: u64, flows: &mut [Flow]) {
    let times: Vec<i64> = flows.iter().map(|flow| flow.ticks).collect();
    flows.iter_mut().zip(apportion(calls as i64, &times)).for_each(|(flow, calls)| flow.calls += calls as u64);
}

/// Divides flows among uses that add up to the same. Every use gets at least one part, if only an empty one.
fn split(flows: &[Flow], mut uses: Vec<i64>, least: i64) -> Vec<Vec<Flow>> {
    let mut parts = vec![Vec::new(); uses.len()];
    let mut next = 0;
    for &Flow { node, mut ticks, .. } in flows {
        if ticks > least {
            for (index, ticks) in apportion(ticks, &uses).into_iter().enumerate().filter(|part| part.1 > 0) {
                parts[index].push(Flow { node, ticks, calls: 0 });
                uses[index] -= ticks;
            }
            continue;
        }
        while ticks > 0 && next < uses.len() {
            let part = ticks.min(uses[next]);
            parts[next].extend((part > 0).then_some(Flow { node, ticks: part, calls: 0 }));
            (ticks, uses[next]) = (ticks - part, uses[next] - part);
            next += usize::from(uses[next] == 0);
        }
    }
    let empty = Flow { node: flows[0].node, ticks: 0, calls: 0 };
    parts.iter_mut().filter(|part| part.is_empty()).for_each(|part| part.push(empty));
    parts
}
