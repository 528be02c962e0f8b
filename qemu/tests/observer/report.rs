//! Reads a profile by names, having checked all that holds of any profile.

use guprof::dump::{Address, EventKind, Namesake, NodeKind, SpanKind};
use guprof::profile::{Cpu, Profile};
use guprof_qemu::observer::{Function, Image, OUTSIDE_PC};
use std::collections::BTreeMap;

/// Calls and instructions.
pub type Counts = BTreeMap<String, (u64, i64)>;

pub struct Report {
    pub profile: Profile,
    functions: Vec<Function>,
}

impl Report {
    #[track_caller]
    pub fn new(kernel: &Image, profile: Profile) -> Self {
        assert!(Profile::decode(&profile.encode()).expect("the profile reads back") == profile);
        for cpu in &profile.cpus {
            let ticks = cpu.nodes.iter().map(|node| node.ticks).chain(cpu.unplaced.iter().map(|it| it.ticks));
            assert_eq!(ticks.sum::<i64>(), cpu.totals.elapsed as i64, "the rows do not add up to the time");
            let mut by_blocks = vec![0; cpu.nodes.len()];
            for (runs, node) in cpu.block_runs.iter().filter_map(|runs| Some((runs, runs.node?))) {
                by_blocks[node as usize] +=
                    runs.count as i64 * profile.blocks[runs.block as usize].lengths.len() as i64;
            }
            for (node, by_blocks) in cpu.nodes.iter().zip(by_blocks) {
                assert!(
                    node.kind.is_root()
                        || Address::of(node.pc).is_none()
                        || node.pc == OUTSIDE_PC
                        || node.ticks == by_blocks,
                    "{node:x?}"
                );
            }
        }
        Self { profile, functions: kernel.functions.clone() }
    }

    pub fn name(&self, pc: u64) -> &str {
        let function = self.functions.iter().find(|function| (function.start..function.end).contains(&pc));
        function.map_or("?", |function| &function.name)
    }

    /// A node's path, with a thread's root left out, a tail call after `>` and a call that was not seen after `~`.
    pub fn path(&self, cpu: &Cpu, number: u32) -> String {
        let node = &cpu.nodes[number as usize];
        let own = match node.kind {
            NodeKind::Thread => return String::new(),
            kind if kind.is_root() => return format!("{kind:?}").to_lowercase(),
            NodeKind::TailCall => ">",
            NodeKind::Found => "~",
            _ => "",
        };
        format!("{} {own}{}", self.path(cpu, node.parent.unwrap()), self.name(node.pc)).trim_start().into()
    }

    /// By path, over all CPUs.
    pub fn paths(&self) -> Counts {
        let mut counts = Counts::new();
        for cpu in &self.profile.cpus {
            for (number, node) in (0..).zip(&cpu.nodes).filter(|(_, node)| (node.calls, node.ticks) != (0, 0)) {
                let sum = counts.entry(self.path(cpu, number)).or_default();
                *sum = (sum.0 + node.calls, sum.1 + node.ticks);
            }
        }
        counts
    }

    #[track_caller]
    pub fn assert_paths(&self, paths: &[(&str, u64, i64)]) {
        assert_eq!(self.paths(), paths.iter().map(|&(path, calls, ticks)| (path.into(), (calls, ticks))).collect());
    }

    /// The calls on each path that ends in a function.
    pub fn calls_of(&self, function: &str) -> Vec<(String, u64)> {
        let ends_in_it = |path: &String| path.rsplit([' ', '>', '~']).next() == Some(function);
        self.paths().into_iter().filter(|(path, _)| ends_in_it(path)).map(|(path, (calls, _))| (path, calls)).collect()
    }

    /// By function, for one CPU.
    pub fn functions(&self, cpu: &Cpu) -> Counts {
        let placed = cpu.nodes.iter().filter(|node| !node.kind.is_root()).map(|node| (node.pc, node.calls, node.ticks));
        let mut counts = Counts::new();
        for (pc, calls, ticks) in placed.chain(cpu.unplaced.iter().map(|it| (it.function, it.calls, it.ticks))) {
            let sum = counts.entry(self.name(pc).into()).or_default();
            *sum = (sum.0 + calls, sum.1 + ticks);
        }
        counts.retain(|_, sum| *sum != (0, 0));
        counts
    }

    pub fn lost_paths(&self) -> u64 {
        self.profile.cpus.iter().map(|cpu| cpu.totals.losses.resyncs).sum()
    }

    /// The count, total and longest of one kind of span, by path.
    pub fn spans(&self, kind: SpanKind) -> BTreeMap<String, (u64, u64, u64)> {
        let mut sums = BTreeMap::<_, (u64, u64, u64)>::new();
        for cpu in &self.profile.cpus {
            for span in cpu.spans.iter().filter(|span| span.kind == kind && span.count > 0) {
                let sum = sums.entry(self.path(cpu, span.node.unwrap())).or_default();
                *sum = (sum.0 + span.count, sum.1 + span.total, sum.2.max(span.max));
            }
        }
        sums
    }

    /// The number of threads of each name, and their deepest stack.
    pub fn threads(&self) -> BTreeMap<&str, (u64, u64)> {
        let mut sums = BTreeMap::<_, (u64, u64)>::new();
        for thread in self.profile.cpus.iter().flat_map(|cpu| &cpu.threads) {
            let member = self.profile.members.iter().find(|member| member.key == thread.name);
            let Some(Namesake::Function(pc)) = member.map(|member| member.namesake) else { continue };
            let sum = sums.entry(self.name(pc)).or_default();
            *sum = (sum.0 + thread.count, sum.1.max(thread.stack_bytes));
        }
        sums
    }

    /// Checks that a whole trace nests in every thread, and has each node's time.
    #[track_caller]
    pub fn assert_trace_is_whole(&self) {
        let traces = self.profile.cpus.iter().enumerate().map(|(index, cpu)| (index, cpu, cpu.trace.as_ref().unwrap()));
        let mut events: Vec<_> =
            traces.flat_map(|(index, cpu, trace)| trace.events.iter().map(move |it| (index, cpu, it))).collect();
        events.sort_by_key(|(.., event)| event.at);
        let (mut stacks, mut running, mut told) = (BTreeMap::<u32, Vec<_>>::new(), BTreeMap::new(), BTreeMap::new());
        for (index, cpu, event) in events {
            let first = || {
                let trace = cpu.trace.as_ref().unwrap();
                let out = |event: &guprof::dump::Event| {
                    if let EventKind::SwitchOut(it) = event.kind { Some(it) } else { None }
                };
                trace.events.iter().find_map(out).unwrap_or(trace.window.thread)
            };
            let stack = stacks.entry(*running.entry(index).or_insert_with(first)).or_default();
            let node = |number: Option<u32>| cpu.nodes[number.unwrap() as usize];
            let context = |number| node(number).folded_into.or(number);
            let owner = match event.kind {
                EventKind::Call(number) | EventKind::Found(number) => {
                    let parent = node(number).parent;
                    if parent.is_some() && !node(parent).kind.is_top() {
                        assert_eq!(stack.last().map(|&(_, pc)| pc), Some(node(parent).pc), "{event:?}");
                    }
                    stack.push((node(number).kind, node(number).pc));
                    parent
                }
                EventKind::Return(number) | EventKind::Abandon(number) => {
                    assert_eq!(stack.last(), Some(&(node(number).kind, node(number).pc)), "{event:?}");
                    while stack.pop().is_some_and(|(kind, _)| kind == NodeKind::TailCall) {}
                    context(number)
                }
                EventKind::Charge(number) => number,
                EventKind::SwitchIn(thread) => running.insert(index, thread).and(None),
                _ => None,
            };
            *told.entry((index, owner)).or_insert(0) += event.spent;
        }
        told.retain(|_, ticks| *ticks != 0);
        let nodes = self
            .profile
            .cpus
            .iter()
            .enumerate()
            .flat_map(|(index, cpu)| (0..).zip(&cpu.nodes).map(move |it| (index, it)));
        let timed = nodes
            .filter(|(_, (_, node))| node.ticks != 0)
            .map(|(index, (number, node))| ((index, Some(number)), node.ticks));
        assert_eq!(told, timed.collect());
    }
}
