//! The call paths on which spans began, each kept once however many CPUs, threads and call sites it came by.

use crate::model::resolve::{Account, Part};
use crate::model::selection::{Fate, Filter};
use crate::model::tree::TreeBuilder;
use crate::model::{Model, RowId, Selection, Tree};
use guprof::profile::Cpu;
use std::collections::HashMap;

/// One of the [`Paths`].
pub type PathId = usize;

/// Call paths, with their common beginnings shared.
#[derive(Default)]
pub struct Paths {
    tree: TreeBuilder,
}

impl Paths {
    /// A longer path loses its outer calls, so that a report grows no faster than the profile.
    pub const MAX_ROWS: usize = 200;

    /// A path's rows, outermost first.
    pub fn rows(&self, path: PathId) -> Vec<RowId> {
        let nodes = &self.tree.nodes;
        let outwards = std::iter::successors(Some(path), |&path| nodes[path].parent);
        let mut rows: Vec<_> = outwards.take(Self::MAX_ROWS).map(|path| nodes[path].row).collect();
        rows.reverse();
        rows
    }

    /// How many calls a path has, those that [`Self::rows`] leaves out included.
    pub fn depth(&self, path: PathId) -> usize {
        self.tree.nodes[path].depth + 1
    }

    /// The tree in which each of these paths, or a further row below it, has these calls and this self time.
    pub(super) fn weighted(&self, weights: impl Iterator<Item = (PathId, Option<RowId>, u64, u64)>) -> Tree {
        let mut tree = TreeBuilder::default();
        self.tree.nodes.iter().for_each(|node| _ = tree.child(node.parent, node.row));
        for (path, below, calls, ticks) in weights {
            let index = below.map_or(path, |row| tree.child(Some(path), row));
            tree.nodes[index].calls += calls;
            tree.nodes[index].own += ticks as i64;
        }
        tree.finish()
    }

    /// The path of `inner`, when that interrupted `outer`.
    pub(super) fn joined(&mut self, outer: PathId, inner: PathId) -> PathId {
        let outwards = std::iter::successors(Some(inner), |&path| self.tree.nodes[path].parent);
        let rows: Vec<RowId> = outwards.map(|path| self.tree.nodes[path].row).collect();
        rows.into_iter().rev().fold(outer, |path, row| self.below(Some(path), row))
    }

    fn below(&mut self, parent: Option<PathId>, row: RowId) -> PathId {
        let path = self.tree.child(parent, row);
        self.tree.nodes[path].depth = parent.map_or(0, |parent| self.depth(parent));
        path
    }
}

/// What each node of one CPU's tree is part of. A node of `None` is a path that had no room.
pub(super) struct Places<'a> {
    pub cpu: &'a Cpu,
    pub part: &'a Part,
    filter: Filter,
    pathless: RowId,
    /// For each node, its thread's key. Idle time has none.
    threads: Vec<Option<u64>>,
    fates: Vec<Fate>,
    known: HashMap<u32, PathId>,
}

impl<'a> Places<'a> {
    pub fn new(model: &Model, cpu: &'a Cpu, part: &'a Part, selection: &Selection) -> Self {
        let mut threads = Vec::with_capacity(cpu.nodes.len());
        for node in &cpu.nodes {
            threads.push(node.parent.map_or_else(|| node.thread(), |parent| threads[parent as usize]));
        }
        let filter = Filter::new(selection);
        let fates = filter.fates(model, cpu, part);
        Self { cpu, part, filter, pathless: model.pathless, threads, fates, known: HashMap::new() }
    }

    /// Whether the selection keeps what happened on a node.
    pub fn counts(&self, node: Option<u32>) -> bool {
        node.map_or(self.filter.keeps_pathless(self.pathless), |node| self.fates[node as usize].counts())
    }

    /// Whether the selection keeps the threads with this key.
    pub fn keeps_thread(&self, key: u64) -> bool {
        self.filter.keeps_thread(Some(key))
    }

    /// The work in a node's self time.
    pub fn work(&self, node: u32) -> i64 {
        if self.part.accounts[node as usize] == Account::Work { self.part.node_ticks[node as usize] } else { 0 }
    }

    /// The key of the threads that ran a node, if any did.
    pub fn thread(&self, node: Option<u32>) -> Option<u64> {
        self.threads[node? as usize]
    }

    /// A node's path. A thread's root is on it only if nothing else is, and a deleted arc is its start.
    pub fn path(&mut self, node: Option<u32>, paths: &mut Paths) -> PathId {
        let Some(node) = node else { return paths.below(None, self.pathless) };
        let nodes = &self.cpu.nodes;
        let caller = |node: u32| {
            let is_linked =
                |&parent: &u32| !nodes[parent as usize].kind.is_top() && self.fates[node as usize] != Fate::Cut;
            nodes[node as usize].parent.filter(is_linked)
        };
        let outwards = std::iter::successors(Some(node), |&node| caller(node));
        let unknown: Vec<u32> = outwards.take_while(|node| !self.known.contains_key(node)).collect();
        for &node in unknown.iter().rev() {
            let parent = caller(node).map(|parent| self.known[&parent]);
            self.known.insert(node, paths.below(parent, self.part.nodes[node as usize]));
        }
        self.known[&node]
    }
}
