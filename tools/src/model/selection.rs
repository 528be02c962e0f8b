//! The part of a profile that counts. Every report asks this one rule, whether of a call tree or of a trace.

use super::resolve::Part;
use super::timeline::{Scope, Subject, Timeline};
use super::{Model, RowId, View};
use guprof::profile::Cpu;
use std::collections::HashSet;

/// The part of a profile that a view covers.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// One CPU, or all.
    pub cpu: Option<u32>,
    /// If there are any, only the threads with these keys count.
    pub threads: Vec<u64>,
    /// The number by which those were chosen, unless it was by their name.
    pub thread_id: Option<u32>,
    /// Arcs to delete: those from any of the first rows to any of the second.
    pub cut: Vec<(Vec<RowId>, Vec<RowId>)>,
    /// If there are any, only the time in and below these rows counts.
    pub only: Vec<RowId>,
    /// The time in and below these rows does not count.
    pub without: Vec<RowId>,
}

impl Selection {
    /// Whether any of a CPU's time is left out. The overhead belongs to no path, so it is then left out too.
    pub fn narrows(&self) -> bool {
        !self.only.is_empty() || !self.without.is_empty() || !self.threads.is_empty()
    }
}

/// What a selection makes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It counts, below its caller.
    Below,
    /// It counts, and nothing above it does.
    Root,
    /// Its arc is deleted: its time counts, as a root's, and the call itself does not.
    Cut,
    /// It does not count, but what it calls may.
    NotYet,
    /// Neither it nor what it calls counts.
    Excluded,
    /// The same, as its thread was not chosen.
    OtherThread,
}

impl Fate {
    pub fn counts(self) -> bool {
        matches!(self, Self::Below | Self::Root | Self::Cut)
    }
}

/// A [`Selection`] in a form that is quick to ask.
pub(super) struct Filter {
    cut: Vec<(HashSet<RowId>, HashSet<RowId>)>,
    threads: HashSet<u64>,
    only: HashSet<RowId>,
    without: HashSet<RowId>,
}

impl Filter {
    pub fn new(selection: &Selection) -> Self {
        let set = |rows: &Vec<RowId>| rows.iter().copied().collect();
        let cut = selection.cut.iter().map(|(from, to)| (set(from), set(to))).collect();
        let threads = selection.threads.iter().copied().collect();
        Self { cut, threads, only: set(&selection.only), without: set(&selection.without) }
    }

    /// The fate of a call of `row`, given its caller's function and fate.
    fn fate(&self, caller: Option<(RowId, Fate)>, row: RowId) -> Fate {
        match caller {
            Some((_, fate @ (Fate::Excluded | Fate::OtherThread))) => fate,
            _ if self.excludes(row) => Fate::Excluded,
            Some((function, _)) if self.cuts(function, row) && self.may_be_root(row) => Fate::Cut,
            Some((function, fate)) if fate.counts() && !self.cuts(function, row) => Fate::Below,
            _ if self.may_be_root(row) => Fate::Root,
            _ => Fate::NotYet,
        }
    }

    /// The fate of each node of a CPU's tree.
    pub fn fates(&self, model: &Model, cpu: &Cpu, part: &Part) -> Vec<Fate> {
        // The profiler's own functions are overhead, and what they call is not their caller's work.
        let shown = |row: RowId| if model.rows[row].is_profilers { model.serving } else { row };
        let mut fates: Vec<Fate> = Vec::with_capacity(cpu.nodes.len());
        for (node, &row) in cpu.nodes.iter().zip(&part.nodes) {
            let fate = match node.parent.map(|parent| (parent as usize, fates[parent as usize])) {
                None if !self.keeps_thread(node.thread()) => Fate::OtherThread,
                Some((_, Fate::OtherThread)) => Fate::OtherThread,
                Some((parent, above)) if !model.rows[row].is_profilers => {
                    // A thread's root stands for no caller.
                    let is_caller = !cpu.nodes[parent].kind.is_top() || above == Fate::Excluded;
                    self.fate(is_caller.then(|| (model.function_of(shown(part.nodes[parent])), above)), row)
                }
                _ => self.fate(None, shown(row)),
            };
            fates.push(fate);
        }
        fates
    }

    /// Whether what a row did on no known path counts.
    pub fn keeps_pathless(&self, row: RowId) -> bool {
        self.keeps_thread(None) && self.fate(None, row).counts()
    }

    /// Whether the time of the threads with this key counts, or that of no thread.
    pub fn keeps_thread(&self, key: Option<u64>) -> bool {
        self.threads.is_empty() || key.is_some_and(|key| self.threads.contains(&key))
    }

    pub fn cuts(&self, caller: RowId, callee: RowId) -> bool {
        self.cut.iter().any(|(from, to)| from.contains(&caller) && to.contains(&callee))
    }

    pub fn excludes(&self, row: RowId) -> bool {
        self.without.contains(&row)
    }

    pub fn is_chosen(&self, row: RowId) -> bool {
        self.only.contains(&row)
    }

    /// Whether this row counts when nothing above it does.
    pub fn may_be_root(&self, row: RowId) -> bool {
        self.only.is_empty() || self.is_chosen(row)
    }

    /// Whether any row's time is left out.
    pub fn narrows(&self) -> bool {
        !self.only.is_empty() || !self.without.is_empty()
    }
}

/// What a selection makes of a trace. Each call and span shares the fate of its node in the call tree.
pub struct Sieve {
    /// By CPU and node.
    fates: Vec<Vec<Fate>>,
    pathless: Fate,
}

impl Sieve {
    /// It takes no notice of the selection's CPU.
    pub fn new(model: &Model, selection: &Selection) -> Self {
        let filter = Filter::new(selection);
        Self {
            fates: model.recorded(None).map(|(cpu, part)| filter.fates(model, cpu, part)).collect(),
            pathless: if filter.keeps_pathless(model.pathless) { Fate::Below } else { Fate::Excluded },
        }
    }

    /// Whether a call or a span counts.
    pub fn keeps(&self, scope: &Scope) -> bool {
        self.fate(scope).counts()
    }

    fn fate(&self, scope: &Scope) -> Fate {
        let fate = scope.node.map_or(self.pathless, |(cpu, node)| self.fates[cpu as usize][node as usize]);
        // What is no call has borrowed its node, and is on no arc.
        if fate.counts() && !matches!(scope.subject, Subject::Row(_)) { Fate::Below } else { fate }
    }

    /// Keeps the calls of one thread that count. A caller's duration loses what does not count below it.
    fn prune(&self, scopes: &mut Vec<Scope>) {
        let mut lost = vec![0; scopes.len()];
        for (index, scope) in scopes.iter().enumerate().rev() {
            if let Some(parent) = scope.parent.filter(|_| !scope.role.is_root()) {
                lost[parent] += match self.fate(scope) {
                    Fate::Cut => scope.inclusive,
                    fate if fate.counts() => lost[index],
                    _ => scope.inclusive,
                };
            }
        }
        // For each scope, the place of the innermost that is kept at or around it.
        let mut places: Vec<Option<usize>> = Vec::with_capacity(scopes.len());
        for (scope, lost) in std::mem::take(scopes).into_iter().zip(lost) {
            let (fate, parent) = (self.fate(&scope), scope.parent.and_then(|parent| places[parent]));
            places.push(if fate.counts() { Some(scopes.len()) } else { parent });
            if fate.counts() {
                let depth = parent.map_or(0, |parent| scopes[parent].depth + 1);
                let (inclusive, start_seen) = ((scope.inclusive - lost).max(0), scope.start_seen && fate != Fate::Cut);
                scopes.push(Scope { parent, depth, inclusive, start_seen, ..scope });
            }
        }
    }
}

impl View<'_> {
    /// The part of the trace that counts, if there is a trace. A call on a deleted arc has no start.
    pub fn timeline(&self) -> Option<Timeline> {
        let model = self.model;
        let mut timeline = Timeline::decode(model.profile()?, self.cpu, Some(model.serving), |cpu, node| {
            let row = model.node_row(cpu, node as u32);
            if model.rows[row].is_profilers { model.serving } else { row }
        })?;
        if self.selection.narrows() || !self.selection.cut.is_empty() {
            let (filter, sieve) = (Filter::new(&self.selection), Sieve::new(model, &self.selection));
            timeline.threads.iter_mut().for_each(|thread| sieve.prune(&mut thread.scopes));
            timeline.threads.retain(|thread| !thread.scopes.is_empty());
            timeline.spans.values_mut().for_each(|spans| sieve.prune(spans));
            timeline.spans.retain(|_, spans| !spans.is_empty());
            timeline.loose.retain(|&subject, _| matches!(subject, Subject::Row(row) if filter.keeps_pathless(row)));
        }
        Some(timeline)
    }
}
