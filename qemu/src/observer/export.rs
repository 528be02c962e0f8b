//! Makes a profile: gives each CPU the part of the common tree that it used.

use super::Observer;
use super::cpu::Cpu;
use super::kernel::OUTSIDE;
use super::tree::{NO_NODE, NodeId, TOP};
use guprof::dump::{BlockRuns, Event, EventKind, Header, Machine, Node, Origin, Source, SpanKind, Totals, Unplaced};
use guprof::profile::{self, Profile, Trace};
use std::collections::BTreeMap;

/// A tick is an instruction, and a nanosecond where none runs.
const TICKS_PER_SECOND: u64 = 1_000_000_000;

/// Stands for a node or a block that a profile has no number for.
const UNUSED: u32 = u32::MAX;

/// Changes the node that an event names.
fn with_node(kind: EventKind, change: impl FnOnce(Option<NodeId>) -> Option<NodeId>) -> EventKind {
    match kind {
        EventKind::Call(node) => EventKind::Call(change(node)),
        EventKind::Return(node) => EventKind::Return(change(node)),
        EventKind::Charge(node) => EventKind::Charge(change(node)),
        EventKind::Found(node) => EventKind::Found(change(node)),
        EventKind::Abandon(node) => EventKind::Abandon(change(node)),
        other => other,
    }
}

impl Observer {
    /// What has been recorded. The header lacks only what the observer cannot know, such as the build.
    pub fn profile(&self) -> Profile {
        let mut cpus: Vec<_> = self.cpus().filter(|cpu| cpu.record.totals.elapsed != 0).collect();
        cpus.sort_by_key(|cpu| cpu.number);
        let mut profile = Profile::default();
        let mut block_numbers = vec![UNUSED; self.blocks.len()];
        profile.cpus = cpus.iter().map(|cpu| self.export(cpu)).collect();
        for runs in profile.cpus.iter_mut().flat_map(|cpu| &mut cpu.block_runs) {
            let (number, block) = (&mut block_numbers[runs.block as usize], &self.blocks[runs.block]);
            if *number == UNUSED {
                *number = profile.blocks.len() as u32;
                profile
                    .blocks
                    .push(profile::Block { pc: block.shape.in_file(block.shape.pc), lengths: block.lengths.to_vec() });
            }
            runs.block = *number;
        }
        let unread: u64 = profile.cpus.iter().map(|cpu| cpu.totals.losses.dropped_spans).sum();
        let spans = profile.cpus.iter().flat_map(|cpu| &cpu.spans).filter(|span| span.kind == SpanKind::InterruptsOff);
        let text = self.blocks.text.histogram_range();
        profile.header = Header {
            text_start: text.start,
            text_end: text.end,
            source: Source::Instructions,
            ticks_per_second: TICKS_PER_SECOND,
            machine: Machine::Emulator,
            starts: self.starts,
            spans: unread <= spans.map(|span| span.count).sum(),
            threads: true,
            instruction_set: self.blocks.text.instruction_set,
            origin: Origin::Observer,
            ..Header::default()
        };
        profile
    }

    /// One CPU's profile, whose blocks still have the observer's numbers.
    fn export(&self, cpu: &Cpu) -> profile::Cpu {
        let record = &cpu.record;
        let mut out = profile::Cpu { totals: Totals { cpu: cpu.number.into(), ..record.totals }, ..Default::default() };
        // The calls and ticks of every node.
        let mut sums = vec![(0, 0); self.tree.len()];
        record.roots.iter().for_each(|(&root, &sum)| sums[root as usize] = sum);
        for (spot, count) in self.spots.counts(cpu.number) {
            let context = self.tree[spot.node].context;
            sums[spot.node as usize].0 += if spot.is_entry() { count } else { 0 };
            sums[context as usize].1 += (count * u64::from(spot.instructions)) as i64;
            if spot.instructions > 0 && self.blocks[spot.block()].function != OUTSIDE {
                out.block_runs.push(BlockRuns { node: Some(context), block: spot.block(), count });
            }
        }
        out.threads = record.threads.values().copied().collect();
        // Events name spans by their place.
        out.spans = record.spans.iter().copied().filter(|span| span.count > 0 || record.ring.is_some()).collect();
        out.trace = record
            .ring
            .as_ref()
            .map(|ring| Trace { window: ring.window, events: ring.events.iter().copied().collect() });

        let mut is_used: Vec<_> = sums.iter().map(|&sum| sum != (0, 0)).collect();
        is_used[TOP as usize] = true;
        change_links(&mut out, |node| node.inspect(|&node| is_used[node as usize] = true));
        let numbers = self.export_nodes(&mut out, &sums, is_used);
        change_links(&mut out, |node| node.map(|node| numbers[node as usize]).filter(|&number| number != UNUSED));
        out
    }

    /// Adds the nodes that are used and those that they need, and returns every node's number.
    fn export_nodes(&self, out: &mut profile::Cpu, sums: &[(u64, i64)], mut is_used: Vec<bool>) -> Vec<u32> {
        for id in (0..self.tree.len()).rev() {
            let node = &self.tree[id as NodeId];
            if is_used[id] && node.parent != NO_NODE {
                (is_used[node.parent as usize], is_used[node.context as usize]) = (true, true);
            }
        }
        let (mut numbers, mut unplaced) = (vec![UNUSED; self.tree.len()], BTreeMap::new());
        out.nodes.reserve_exact(is_used.iter().filter(|&&is_used| is_used).count());
        for id in (0..self.tree.len() as NodeId).filter(|&id| is_used[id as usize]) {
            let (node, (calls, ticks)) = (&self.tree[id], sums[id as usize]);
            let pc = match node.kind.is_root() {
                true => self.tree.root_pc(id),
                false => self.blocks.text.extent(node.function).start,
            };
            if node.is_unplaced() {
                unplaced.insert(pc, Unplaced { function: pc, calls, ticks });
                continue;
            }
            let number = |link: NodeId| (link != NO_NODE && link != id).then(|| numbers[link as usize]);
            let (parent, folded_into) = (number(node.parent), number(node.context));
            numbers[id as usize] = out.nodes.len() as u32;
            out.nodes.push(Node { kind: node.kind, parent, folded_into, pc, site: node.site, calls, ticks });
        }
        out.unplaced = unplaced.into_values().collect();
        numbers
    }
}

/// Changes every mention of a node outside the tree.
fn change_links(cpu: &mut profile::Cpu, mut change: impl FnMut(Option<NodeId>) -> Option<NodeId>) {
    let (spans, runs) =
        (cpu.spans.iter_mut().map(|span| &mut span.node), cpu.block_runs.iter_mut().map(|runs| &mut runs.node));
    cpu.threads
        .iter_mut()
        .map(|thread| &mut thread.deepest)
        .chain(spans)
        .chain(runs)
        .for_each(|link| *link = change(*link));
    for Event { kind, .. } in cpu.trace.iter_mut().flat_map(|trace| &mut trace.events) {
        *kind = with_node(*kind, &mut change);
    }
}
