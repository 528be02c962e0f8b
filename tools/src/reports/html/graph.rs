//! Time by function, by caller and by path, in the form that `web/page/data.js` describes.

use super::flame::{Costs, Flame};
use crate::model::{Arc, Cost, RowId, Tree, View};
use crate::reports::flame;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Graph {
    total: i64,
    functions: Functions,
    arcs: Arcs,
    stand_in_arcs: Arcs,
    flame: Flame,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Functions {
    row: Vec<i64>,
    #[serde(flatten)]
    costs: Costs,
    /// The parts of the two times that are no work.
    self_aside: Vec<i64>,
    inclusive_aside: Vec<i64>,
    rough: Vec<u8>,
    unsure: Vec<u8>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Arcs {
    caller: Vec<i64>,
    callee: Vec<i64>,
    calls: Vec<u64>,
    inclusive: Vec<i64>,
    rest_of_cycle: Vec<i64>,
}

/// Gives the page's number for a row.
type Number<'a> = &'a mut dyn FnMut(RowId) -> i64;

impl Graph {
    /// The time on the CPU. Its flame graph has at most `most` paths.
    pub fn of_work(view: &View, most: usize, number: Number) -> Self {
        let mut graph = Self { total: view.work(), ..Self::default() };
        let used = view.used();
        used.iter().for_each(|&row| graph.functions.push(number(row), &view.costs[row]));
        let listed: HashSet<RowId> = used.into_iter().collect();
        let is_listed = |arc: &&Arc| arc.caller.is_some_and(|caller| listed.contains(&caller));
        view.links().iter().filter(is_listed).for_each(|arc| graph.arcs.push(arc, number));
        // The tree has nodes that stand in for a cycle or for a lost path, and whatever is drawn has figures.
        let (costs, arcs) = sums(view.tree(), |row| !listed.contains(&row));
        costs.iter().for_each(|(&row, cost)| graph.functions.push(number(row), cost));
        arcs.iter().for_each(|arc| graph.stand_in_arcs.push(arc, number));
        Self { flame: Flame::new(view.tree(), flame::work(view), most, number), ..graph }
    }

    /// The time off the CPU, from the tree of [`flame::waits`].
    pub fn of_waits(tree: &Tree, most: usize, number: Number) -> Self {
        let mut graph = Self { total: tree.nodes.iter().map(|node| node.own).sum(), ..Self::default() };
        let (costs, arcs) = sums(tree, |_| true);
        costs.iter().for_each(|(&row, cost)| graph.functions.push(number(row), cost));
        arcs.iter().for_each(|arc| graph.arcs.push(arc, number));
        Self { flame: Flame::new(tree, |index| tree.nodes[index].own, most, number), ..graph }
    }
}

/// The costs of some rows in a tree, and the arcs to and from them. What is inside a node of its own row counts once.
fn sums(tree: &Tree, is_wanted: impl Fn(RowId) -> bool) -> (BTreeMap<RowId, Cost>, Vec<Arc>) {
    let (mut costs, mut arcs) = (BTreeMap::<_, Cost>::new(), BTreeMap::new());
    // For each row, the end of its latest outermost node.
    let mut ends = HashMap::new();
    for (index, node) in tree.nodes.iter().enumerate() {
        let (caller, callee) = (node.parent.map(|parent| tree.nodes[parent].row), node.row);
        if !is_wanted(callee) && !caller.is_some_and(&is_wanted) {
            continue;
        }
        let end = ends.entry(callee).or_insert(0);
        let once = i64::from(*end <= index);
        *end = node.end.max(*end);
        if is_wanted(callee) {
            let cost = costs.entry(callee).or_default();
            cost.calls += node.calls * once as u64;
            cost.own += node.own;
            cost.inclusive += node.inclusive * once;
            cost.aside.own += node.aside.own;
            cost.aside.inclusive += node.aside.inclusive * once;
        }
        if caller.is_some() {
            let arc = arcs.entry((caller, callee)).or_insert(Arc { caller, callee, ..Arc::default() });
            arc.calls += node.calls;
            arc.inclusive += node.inclusive * once;
        }
    }
    (costs, arcs.into_values().collect())
}

impl Functions {
    fn push(&mut self, row: i64, cost: &Cost) {
        self.row.push(row);
        self.costs.push(cost.calls, cost.own, cost.inclusive);
        self.self_aside.push(cost.aside.own);
        self.inclusive_aside.push(cost.aside.inclusive);
        self.unsure.push(cost.is_unsure.into());
        self.rough.push(cost.is_too_small.into());
    }
}

impl Arcs {
    fn push(&mut self, arc: &Arc, number: Number) {
        self.caller.extend(arc.caller.map(&mut *number));
        self.callee.push(number(arc.callee));
        self.calls.push(arc.calls);
        self.inclusive.push(arc.inclusive);
        self.rest_of_cycle.push(arc.rest_of_cycle);
    }
}
