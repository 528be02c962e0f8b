//! Makes a profile: gives each CPU the part of the common tree that it used.

use super::Counter;
use super::cpu::{Cpu, Running};
use super::traps::UNKNOWN_CODE;
use super::tree::{NO_NODE, NodeId, TOP};
use crate::code::{BlockId, MAIN, OUTSIDE, is_foreign};
use crate::isa::Flow;
use guprof::dump::*;
use guprof::profile::{self, Profile, Trace};
use hashbrown::HashSet;
use std::collections::BTreeMap;

/// A tick is an instruction, and a nanosecond where none runs.
const TICKS_PER_SECOND: u64 = 1_000_000_000;
/// Code in no file at the kernel's own privilege is a doubt if it has over one part in this many of the work.
const MUCH: u64 = 20;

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

/// What all CPUs add up to.
struct Sums {
    /// The calls and the ticks of each node.
    nodes: Vec<(u64, i64)>,
    /// The runs of each block, its branches that the fast loop saw taken, and its ticks.
    blocks: Vec<[u64; 3]>,
}

impl Counter {
    /// What has been recorded. It lacks only what the observer cannot know, such as the builds.
    pub fn profile(&self) -> Profile {
        let is_untimed = !self.counts_instructions() && self.starts > 0;
        let has_run = |cpu: &&Cpu| cpu.record.totals.elapsed != 0 || is_untimed;
        let mut cpus: Vec<_> = self.cpus().filter(has_run).collect();
        cpus.sort_by_key(|cpu| cpu.number);
        let mut profile = Profile::default();
        let mut sums = Sums { nodes: vec![(0, 0); self.tree.len()], blocks: vec![[0; 3]; self.blocks.len()] };
        profile.cpus = cpus.iter().map(|cpu| self.export(cpu, &mut sums)).collect();
        let mut numbers = vec![None; self.blocks.len()];
        for runs in profile.cpus.iter_mut().flat_map(|cpu| &mut cpu.block_runs) {
            runs.block = *numbers[runs.block as usize].get_or_insert_with(|| {
                let block = &self.blocks[runs.block];
                let pc = self.blocks.library.word(block.shape.function, block.shape.pc);
                profile
                    .blocks
                    .push(profile::Block { pc, lengths: block.parts.iter().map(|part| part.length).collect() });
                profile.blocks.len() as u32 - 1
            });
        }
        let nodes = profile.cpus.iter().flat_map(|cpu| &cpu.nodes).flat_map(|node| [Some(node.pc), node.thread()]);
        let others = profile.cpus.iter().flat_map(|cpu| {
            let threads = cpu.threads.iter().map(|thread| thread.name);
            threads.chain(cpu.unplaced.iter().map(|it| it.function)).chain(cpu.masked.iter().map(|it| it.pc))
        });
        let timed = profile.cpus.iter().flat_map(|cpu| &cpu.latencies).map(|(latency, _)| latency.function);
        let keys: HashSet<_> =
            nodes.flatten().chain(others).chain(timed).filter(|&word| Address::of(word).is_none()).collect();
        self.labels.export(&self.blocks.library, &mut profile, |key| keys.contains(&key));
        profile.members = self.members(&sums.nodes).into_iter().filter(|member| keys.contains(&member.key)).collect();
        profile.branches = self.export_branches(&sums);
        profile.doubts = self.export_doubts(&sums).map(|doubt| (doubt, String::new())).collect();
        let open = if self.is_recording { self.wall() - self.clock.started_at } else { 0 };
        profile.run = Some(Run { wall: self.clock.recorded + open, resets: self.machine_resets });
        profile.images = self
            .blocks
            .library
            .images()
            .map(|_| profile::Image { build: BuildId::default(), path: Vec::new() })
            .collect();
        profile.devices = self.export_devices();
        profile.unit = if self.counts_instructions() { String::new() } else { self.unit.name().into() };
        let main = self.blocks.library.image(MAIN);
        profile.header = Header {
            text_start: main.histogram_range().start,
            text_end: main.histogram_range().end,
            source: if self.counts_instructions() { Source::Instructions } else { Source::Counter },
            ticks_per_second: TICKS_PER_SECOND,
            machine: Machine::Emulator,
            starts: self.starts,
            spans: true,
            threads: true,
            instruction_set: main.instruction_set,
            origin: Origin::Observer,
            ..Header::default()
        };
        profile
    }

    /// One CPU's profile, whose blocks still have the observer's numbers.
    fn export(&self, cpu: &Cpu, all: &mut Sums) -> profile::Cpu {
        let (record, library) = (&cpu.record, &self.blocks.library);
        let mut out = profile::Cpu { totals: Totals { cpu: cpu.number.into(), ..record.totals }, ..Default::default() };
        let mut sums = vec![(0, 0); self.tree.len()];
        record.rows.iter().for_each(|(&node, &sum)| sums[node as usize] = sum);
        // What is never written costs nothing.
        out.block_runs.reserve(self.spots.all.len());
        for (spot, [count, taken]) in self.spots.counts(cpu.number) {
            let (context, block) = (self.tree[spot.node].context, &mut all.blocks[spot.block() as usize]);
            sums[spot.node as usize].0 += if spot.is_entry() { count } else { 0 };
            let ticks = if self.counts_instructions() { count * u64::from(spot.instructions) } else { 0 };
            sums[context as usize].1 += ticks as i64;
            *block = [block[0] + count, block[1] + taken, block[2] + ticks];
            if spot.instructions > 0 && !is_foreign(self.blocks[spot.block()].shape.function) {
                out.block_runs.push(BlockRuns { node: Some(context), block: spot.block(), count });
            }
        }
        for (spot, offset, ticks) in record.costs.all() {
            let (context, block) = (self.context(spot), self.spots[spot].block());
            sums[context as usize].1 += ticks as i64;
            all.blocks[block as usize][2] += ticks;
            let shape = &self.blocks[block].shape;
            if !is_foreign(shape.function) {
                // QEMU may take an interrupt before it retries an instruction, and then hides the handler's first.
                let pc = library.word(shape.function, shape.pc.wrapping_add(offset.into()).min(shape.last));
                out.costs.push(Spent { node: Some(context), pc, ticks });
            }
        }
        all.nodes.iter_mut().zip(&sums).for_each(|(all, own)| *all = (all.0 + own.0, all.1 + own.1));
        for &name in record.thread_counts.keys().chain(record.deepest.keys()).collect::<std::collections::BTreeSet<_>>()
        {
            let (count, deepest) = (record.thread_counts.get(&name).copied().unwrap_or(0), record.deepest.get(&name));
            out.threads.push(Thread {
                name,
                count,
                stack_bytes: deepest.map_or(0, |it| it.bytes),
                deepest: deepest.map(|it| it.node),
            });
            out.interrupted
                .extend(deepest.iter().flat_map(|it| &it.interrupted).map(|&node| Interrupted { thread: name, node }));
        }
        // Events name spans by their place.
        out.spans = record.spans.iter().copied().filter(|span| span.count > 0 || record.ring.is_some()).collect();
        out.open_spans = record.open_spans.clone();
        out.masked = record
            .masked
            .1
            .iter()
            .map(|&(function, ticks)| Spent { node: None, pc: library.start(function), ticks })
            .collect();
        for (&(function, is_trap), kept) in &record.durations {
            let latency = Latency {
                function,
                is_trap,
                least: kept.least,
                most: kept.most,
                worst: Some(kept.worst.0),
                worst_at: kept.worst.1,
            };
            out.latencies
                .push((latency, kept.buckets.iter().map(|(&from, &count)| Durations { from, count }).collect()));
        }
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
            let pc = match node.kind {
                NodeKind::User | NodeKind::Firmware => 0,
                kind if kind.is_root() => self.tree.root_pc(id),
                _ => self.blocks.library.start(node.function),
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

    fn export_branches(&self, sums: &Sums) -> Vec<Branch> {
        let running = match self.cpu.running {
            Running::Spot(spot) if self.is_recording => Some(self.spots[spot].block()),
            _ => None,
        };
        let mut all = BTreeMap::<u64, [u64; 2]>::new();
        for (id, &[runs, taken, _]) in (0..).zip(&sums.blocks).filter(|(_, sums)| sums[0] > 0) {
            let shape = &self.blocks[id].shape;
            if matches!(shape.flow, Flow::Branch(_)) && !is_foreign(shape.function) {
                let [ended, seen_taken, seen_not_taken] = self.branches.get(&id).copied().unwrap_or_default();
                let sum = all.entry(self.blocks.library.word(shape.function, shape.last)).or_default();
                let fell_through = runs.saturating_sub(taken + ended + u64::from(running == Some(id)));
                *sum = [sum[0] + taken + seen_taken, sum[1] + fell_through + seen_not_taken];
            }
        }
        all.into_iter().map(|(pc, [taken, not_taken])| Branch { pc, taken, not_taken }).collect()
    }

    fn export_doubts(&self, sums: &Sums) -> impl Iterator<Item = Doubt> {
        let (mut of_blocks, mut unknown) = (BTreeMap::<_, Doubt>::new(), 0);
        for (id, &[_, _, ticks]) in (0 as BlockId..).zip(&sums.blocks).filter(|(_, sums)| sums[0] > 0) {
            let (block, library) = (&self.blocks[id], &self.blocks.library);
            let function = block.shape.function;
            unknown += if function == OUTSIDE { ticks } else { 0 };
            let kinds = [(block.is_guessed, DoubtKind::GuessedImage), (block.is_unlike, DoubtKind::OtherBuild)];
            for (_, kind) in kinds.into_iter().filter(|kind| kind.0) {
                let first = Doubt { kind, count: 0, bound: 0, place: library.word(function, block.shape.pc) };
                let doubt = of_blocks.entry((kind, library.image_of(function))).or_insert(first);
                (doubt.count, doubt.bound) = (doubt.count + 1, doubt.bound + ticks);
            }
        }
        let mut work = 0;
        for (id, &(_, ticks)) in (0..).zip(&sums.nodes) {
            let (kind, ticks) = (self.tree[id].kind, ticks.max(0) as u64);
            work += if matches!(kind, NodeKind::Idle | NodeKind::Before) { 0 } else { ticks };
            let is_unknown =
                matches!(kind, NodeKind::User | NodeKind::Firmware) && self.tree.root_pc(id) == UNKNOWN_CODE;
            unknown += if is_unknown { ticks } else { 0 };
        }
        let place = self.doubts.unknown_code.unwrap_or(0);
        let unknown =
            (unknown * MUCH > work).then_some(Doubt { kind: DoubtKind::UnknownCode, count: 1, bound: unknown, place });
        let lost = self.doubts.lost_paths().map(move |doubt| Doubt { bound: doubt.bound.min(work), ..doubt });
        lost.chain(of_blocks.into_values()).chain(unknown)
    }
}

/// Changes every mention of a node outside the tree.
fn change_links(cpu: &mut profile::Cpu, mut change: impl FnMut(Option<NodeId>) -> Option<NodeId>) {
    let spans = cpu.spans.iter_mut().chain(&mut cpu.open_spans).map(|span| &mut span.node);
    let runs = cpu.block_runs.iter_mut().map(|runs| &mut runs.node);
    let worst = cpu.latencies.iter_mut().map(|(latency, _)| &mut latency.worst);
    let deepest = cpu.threads.iter_mut().map(|thread| &mut thread.deepest);
    let costs = cpu.costs.iter_mut().map(|spent| &mut spent.node);
    deepest.chain(spans).chain(runs).chain(costs).chain(worst).for_each(|link| *link = change(*link));
    cpu.interrupted.retain_mut(|path| change(Some(path.node)).map(|node| path.node = node).is_some());
    for Event { kind, .. } in cpu.trace.iter_mut().flat_map(|trace| &mut trace.events) {
        *kind = with_node(*kind, &mut change);
    }
}
