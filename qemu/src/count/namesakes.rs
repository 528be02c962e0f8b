//! Names threads that start in one function after the different ones that they go on to.

use super::Counter;
use super::threads::member_key;
use super::tree::{NO_NODE, NodeId};
use crate::code::FunctionId;
use guprof::dump::{Member, Namesake, NodeKind};
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeMap;

/// How far under its first function a thread's name is looked for.
const DEEPEST: usize = 6;

/// The calls and the inclusive ticks of each node, and its children.
struct Weights {
    calls: Vec<u64>,
    totals: Vec<i64>,
    children: HashMap<NodeId, Vec<NodeId>>,
}

impl Counter {
    /// Every named thread. `sums` has the calls and the own ticks of each node.
    pub(super) fn members(&self, sums: &[(u64, i64)]) -> Vec<Member> {
        let (calls, mut totals): (Vec<_>, Vec<_>) = sums.iter().copied().unzip();
        let mut depths = vec![usize::MAX; sums.len()];
        self.threads
            .members
            .iter()
            .filter(|it| it.id != 0 && it.first != NO_NODE)
            .for_each(|it| depths[it.first as usize] = 0);
        let mut children = HashMap::<_, Vec<_>>::new();
        for (id, parent) in (0..sums.len()).map(|id| (id, self.tree[id as NodeId].parent)).filter(|it| it.1 != NO_NODE)
        {
            if depths[parent as usize] < DEEPEST && self.tree[id as NodeId].kind != NodeKind::Repeat {
                depths[id] = depths[parent as usize] + 1;
                children.entry(parent).or_default().push(id as NodeId);
            }
        }
        for id in (0..sums.len()).rev().filter(|&id| self.tree[id as NodeId].parent != NO_NODE) {
            totals[self.tree[id as NodeId].parent as usize] += totals[id];
        }

        let all = self.threads.members.iter().enumerate().skip(1);
        let mut members: Vec<_> = all
            .clone()
            .map(|(number, it)| Member { key: member_key(number as u32), id: it.id, namesake: it.namesake })
            .collect();
        let is_by_function = |it: &super::threads::Member| {
            it.id != 0 && it.first != NO_NODE && matches!(it.namesake, Namesake::Function(_))
        };
        let threads = all.filter(|(_, it)| is_by_function(it)).map(|(number, it)| (number - 1, it.first)).collect();
        let weights = Weights { calls, totals, children };
        self.by_function(threads).into_values().for_each(|group| self.tell_apart(group, &weights, &mut members));
        members
    }

    fn by_function(&self, threads: Vec<(usize, NodeId)>) -> BTreeMap<FunctionId, Vec<(usize, NodeId)>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        threads.into_iter().for_each(|thread| groups.entry(self.tree[thread.1].function).or_default().push(thread));
        groups
    }

    /// `group` has threads that have come to one function, each with its node there.
    fn tell_apart(&self, group: Vec<(usize, NodeId)>, weights: &Weights, members: &mut [Member]) {
        let children = |node: NodeId| weights.children.get(&node).into_iter().flatten().copied();
        let mut callers = HashMap::<FunctionId, usize>::new();
        for &(_, node) in &group {
            let functions: HashSet<_> = children(node).map(|child| self.tree[child].function).collect();
            functions.into_iter().for_each(|function| *callers.entry(function).or_default() += 1);
        }
        // A thread goes on to a function if it calls that once, and spends most of the rest of its time there.
        let onward = |is_common: bool| {
            let is_kind = |&child: &NodeId| (callers[&self.tree[child].function] == group.len()) == is_common;
            let next = |&(thread, node): &(usize, NodeId)| {
                let total = |node: NodeId| weights.totals[node as usize];
                let elsewhere: i64 = children(node)
                    .filter(|child| !is_kind(child) && weights.calls[*child as usize] <= 1)
                    .map(total)
                    .sum();
                let is_code = |&child: &NodeId| self.blocks.library.image_of(self.tree[child].function).is_some();
                let once =
                    children(node).filter(is_kind).filter(is_code).filter(|&child| weights.calls[child as usize] <= 1);
                let child = once.max_by_key(|&child| (total(child), child))?;
                (2 * total(child) >= total(node) - elsewhere).then_some((thread, child))
            };
            self.by_function(group.iter().filter_map(next).collect())
        };
        let apart = onward(false);
        let are_told_apart = apart.len() > 1;
        for (function, group) in if are_told_apart { apart } else { onward(true) } {
            if are_told_apart {
                let namesake = Namesake::Function(self.blocks.library.start(function));
                group.iter().for_each(|&(thread, _)| members[thread].namesake = namesake);
            }
            if group.len() > 1 {
                self.tell_apart(group, weights, members);
            }
        }
    }
}
