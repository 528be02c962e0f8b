//! A whole dump in memory, checked so that the host can index and add without care.

#![forbid(unsafe_code)]

use crate::dump::*;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// The most text that a profile may cover.
pub const MAX_TEXT_BYTES: u64 = 1 << 30;

/// The most that all the times in a profile may add up to, and likewise all its counts: 15 years at 2.4 GHz.
pub const MAX_TOTAL: u64 = 1 << 60;

/// Everything that a kernel recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// What was recorded, and how.
    pub header: Header,
    /// The filter left out the functions that start in these ranges.
    pub skipped: Vec<Range<u64>>,
    /// The names of marks, by [`Node::pc`].
    pub marks: BTreeMap<u64, String>,
    /// One for each CPU that ran.
    pub cpus: Vec<Cpu>,
    /// The names of threads and locks, by [`Thread::name`] and [`Span::lock`].
    pub names: BTreeMap<u64, String>,
    /// The code that the observer saw run.
    pub blocks: Vec<Block>,
    /// Other runs of the same work, which have none of their own.
    pub repeats: Vec<Profile>,
    /// How many items of a later release were passed over. They are written again with no fields.
    pub unknown_items: u64,
    /// The unit of a [`Source::Counter`], in the plural. Otherwise it is empty.
    pub unit: String,
    /// The files that its addresses lie in, the main one first. There may be none, and then there is only that one.
    pub images: Vec<Image>,
    /// How it was made.
    pub facts: BTreeMap<String, String>,
    /// What holds for the machine as a whole, if that is known.
    pub run: Option<Run>,
    /// What is not sure, each with its detail.
    pub doubts: Vec<(Doubt, String)>,
    /// What the keys in its tree stand for.
    pub labels: Vec<Label>,
    /// The threads that keys stand for.
    pub members: Vec<Member>,
    /// Which ways each conditional branch went.
    pub branches: Vec<Branch>,
    /// The accesses of each device, by its name.
    pub devices: BTreeMap<String, u64>,
}

/// A file with code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Its build.
    pub build: BuildId,
    /// Where it was when the profile was made.
    pub path: Vec<u8>,
}

/// Instructions that follow one another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    /// The address of the first.
    pub pc: u64,
    /// The length of each.
    pub lengths: Vec<u8>,
}

impl Block {
    /// The address of each instruction.
    pub fn addresses(&self) -> impl Iterator<Item = u64> + '_ {
        self.lengths.iter().scan(self.pc, |pc, &length| Some(core::mem::replace(pc, pc.wrapping_add(length.into()))))
    }
}

/// What one CPU recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cpu {
    /// Its totals and losses.
    pub totals: Totals,
    /// Its calling-context tree, parents first; or its arcs, when sampling. Two nodes may stand for one path.
    pub nodes: Vec<Node>,
    /// What lost its path.
    pub unplaced: Vec<Unplaced>,
    /// Its timer samples.
    pub samples: Vec<Samples>,
    /// Its trace, if one was asked for.
    pub trace: Option<Trace>,
    /// Its overhead by cause. Version 1 has none.
    pub overheads: Vec<Overhead>,
    /// The functions whose self time is in doubt.
    pub unsure: Vec<Unsure>,
    /// The threads that ran on it, by name.
    pub threads: Vec<Thread>,
    /// Its waits, locks and times with interrupts off, by path.
    pub spans: Vec<Span>,
    /// Which of [`Profile::blocks`] ran on each path.
    pub block_runs: Vec<BlockRuns>,
    /// The spans that had not ended.
    pub open_spans: Vec<Span>,
    /// What lay under the deepest path of each stack.
    pub interrupted: Vec<Interrupted>,
    /// The functions that ran in its longest time with interrupts off.
    pub masked: Vec<Spent>,
    /// What each instruction added to each path, where a tick is not an instruction.
    pub costs: Vec<Spent>,
    /// The durations of the calls that were asked about.
    pub latencies: Vec<(Latency, Vec<Durations>)>,
}

/// What one CPU's trace ring held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// The part of the run that it covers.
    pub window: TraceWindow,
    /// Oldest first.
    pub events: Vec<Event>,
}

impl Profile {
    /// Reads a dump of any released version.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::decode_run(bytes, true)
    }

    fn decode_run(bytes: &[u8], may_repeat: bool) -> Result<Self, DecodeError> {
        const MISPLACED: DecodeError = DecodeError::Malformed("an item out of place");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut decoder = Decoder::new(bytes)?;
        let Item::Header(header) = decoder.item()? else { return Err(MISPLACED) };
        let mut profile = Self { header, ..Self::default() };
        loop {
            match (decoder.item()?, profile.cpus.last_mut()) {
                (Item::End, _) if decoder.is_finished() => break,
                (Item::Skipped { start, end }, _) => profile.skipped.push(start..end),
                (Item::Mark { pc, name }, _) => _ = profile.marks.insert(pc, text(name)),
                (Item::Cpu(totals), _) => profile.cpus.push(Cpu { totals, ..Cpu::default() }),
                (Item::Node(node), Some(cpu)) => cpu.nodes.push(node),
                (Item::Unplaced(unplaced), Some(cpu)) => cpu.unplaced.push(unplaced),
                (Item::Samples(samples), Some(cpu)) => cpu.samples.push(samples),
                (Item::Trace(window), Some(Cpu { trace: trace @ None, .. })) => {
                    *trace = Some(Trace { window, events: Vec::new() });
                }
                (Item::Event(event), Some(Cpu { trace: Some(trace), .. })) => trace.events.push(event),
                (Item::Name { key, name }, _) => _ = profile.names.insert(key, text(name)),
                (Item::Block { pc, lengths }, _) => profile.blocks.push(Block { pc, lengths: lengths.into() }),
                (Item::Repeat(dump), _) if may_repeat => profile.repeats.push(Self::decode_run(dump, false)?),
                (Item::Unknown(_), _) => profile.unknown_items += 1,
                (Item::Overhead(overhead), Some(cpu)) => cpu.overheads.push(overhead),
                (Item::Unsure(unsure), Some(cpu)) => cpu.unsure.push(unsure),
                (Item::Thread(thread), Some(cpu)) => cpu.threads.push(thread),
                (Item::Span(span), Some(cpu)) => cpu.spans.push(span),
                (Item::BlockRuns(runs), Some(cpu)) => cpu.block_runs.push(runs),
                (Item::Unit(name), _) => profile.unit = text(name),
                (Item::Image { build, path }, _) => profile.images.push(Image { build, path: path.into() }),
                (Item::Fact { name, value }, _) => _ = profile.facts.insert(text(name), text(value)),
                (Item::Run(run), _) => profile.run = Some(run),
                (Item::Doubt(doubt, detail), _) => profile.doubts.push((doubt, text(detail))),
                (Item::Label(label), _) => profile.labels.push(label),
                (Item::Member(member), _) => profile.members.push(member),
                (Item::Branch(branch), _) => profile.branches.push(branch),
                (Item::Device { name, count }, _) => _ = profile.devices.insert(text(name), count),
                (Item::OpenSpan(span), Some(cpu)) => cpu.open_spans.push(span),
                (Item::Interrupted(path), Some(cpu)) => cpu.interrupted.push(path),
                (Item::Masked(spent), Some(cpu)) => cpu.masked.push(spent),
                (Item::Cost(spent), Some(cpu)) => cpu.costs.push(spent),
                (Item::Latency(latency), Some(cpu)) => cpu.latencies.push((latency, Vec::new())),
                (Item::Durations(bucket), Some(cpu)) => cpu.latencies.last_mut().ok_or(MISPLACED)?.1.push(bucket),
                _ => return Err(MISPLACED),
            }
        }
        profile.check().map_err(DecodeError::Malformed)?;
        Ok(profile)
    }

    /// Writes a dump of the current version.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut append = |part: &[u8]| bytes.extend_from_slice(part);
        let mut encoder = Encoder::new(&mut append);
        let mut put = |item: Item<'_>| encoder.put(item);
        put(Item::Header(self.header));
        if !self.unit.is_empty() {
            put(Item::Unit(self.unit.as_bytes()));
        }
        self.images.iter().for_each(|image| put(Item::Image { build: image.build, path: &image.path }));
        self.facts.iter().for_each(|(name, value)| put(Item::Fact { name: name.as_bytes(), value: value.as_bytes() }));
        self.run.into_iter().for_each(|run| put(Item::Run(run)));
        self.doubts.iter().for_each(|(doubt, detail)| put(Item::Doubt(*doubt, detail.as_bytes())));
        self.labels.iter().for_each(|&label| put(Item::Label(label)));
        self.members.iter().for_each(|&member| put(Item::Member(member)));
        self.branches.iter().for_each(|&branch| put(Item::Branch(branch)));
        self.devices.iter().for_each(|(name, &count)| put(Item::Device { name: name.as_bytes(), count }));
        self.skipped.iter().for_each(|range| put(Item::Skipped { start: range.start, end: range.end }));
        self.marks.iter().for_each(|(&pc, name)| put(Item::Mark { pc, name: name.as_bytes() }));
        self.names.iter().for_each(|(&key, name)| put(Item::Name { key, name: name.as_bytes() }));
        self.blocks.iter().for_each(|block| put(Item::Block { pc: block.pc, lengths: &block.lengths }));
        for cpu in &self.cpus {
            put(Item::Cpu(cpu.totals));
            cpu.nodes.iter().for_each(|&node| put(Item::Node(node)));
            cpu.unplaced.iter().for_each(|&unplaced| put(Item::Unplaced(unplaced)));
            cpu.samples.iter().for_each(|&samples| put(Item::Samples(samples)));
            cpu.overheads.iter().for_each(|&overhead| put(Item::Overhead(overhead)));
            cpu.unsure.iter().for_each(|&unsure| put(Item::Unsure(unsure)));
            cpu.threads.iter().for_each(|&thread| put(Item::Thread(thread)));
            cpu.spans.iter().for_each(|&span| put(Item::Span(span)));
            cpu.block_runs.iter().for_each(|&runs| put(Item::BlockRuns(runs)));
            cpu.open_spans.iter().for_each(|&span| put(Item::OpenSpan(span)));
            cpu.interrupted.iter().for_each(|&path| put(Item::Interrupted(path)));
            cpu.masked.iter().for_each(|&spent| put(Item::Masked(spent)));
            cpu.costs.iter().for_each(|&spent| put(Item::Cost(spent)));
            for (latency, buckets) in &cpu.latencies {
                put(Item::Latency(*latency));
                buckets.iter().for_each(|&bucket| put(Item::Durations(bucket)));
            }
            if let Some(trace) = &cpu.trace {
                put(Item::Trace(trace.window));
                trace.events.iter().for_each(|&event| put(Item::Event(event)));
            }
        }
        self.repeats.iter().for_each(|run| put(Item::Repeat(&run.encode())));
        (0..self.unknown_items).for_each(|_| put(Item::Unknown(0)));
        put(Item::End);
        bytes
    }

    /// The pc histogram over all CPUs: ticks by the first address of each bucket in the text that has any.
    pub fn histogram(&self) -> BTreeMap<u64, i64> {
        let text = self.header.text_start..self.header.text_end;
        let mut buckets = BTreeMap::new();
        for cpu in &self.cpus {
            let paths = cpu.nodes.iter().filter(|node| !node.kind.is_root()).map(|node| (node.pc, node.ticks));
            let unplaced = cpu.unplaced.iter().map(|unplaced| (unplaced.function, unplaced.ticks));
            let samples = cpu.samples.iter().map(|samples| (samples.pc, samples.count as i64));
            for (pc, ticks) in paths.chain(unplaced).chain(samples) {
                if ticks != 0 && text.contains(&pc) {
                    *buckets.entry(pc - pc % BUCKET_BYTES).or_default() += ticks;
                }
            }
        }
        buckets
    }

    fn check(&self) -> Result<(), &'static str> {
        let Header { text_start, text_end, .. } = self.header;
        let aligned = (text_start | text_end) % BUCKET_BYTES == 0;
        if !aligned || text_end.checked_sub(text_start).is_none_or(|size| size > MAX_TEXT_BYTES) {
            return Err("a text range that is misaligned or over 1 GiB");
        }
        let mut instructions = 0;
        for runs in self.cpus.iter().flat_map(|cpu| &cpu.block_runs) {
            let block = self.blocks.get(runs.block as usize).ok_or("a count for no block")?;
            instructions += u128::from(runs.count) * block.lengths.len().max(1) as u128;
        }
        let doubts = self.doubts.iter().flat_map(|(doubt, _)| [doubt.count, doubt.bound]);
        let branches = self.branches.iter().flat_map(|branch| [branch.taken, branch.not_taken]);
        let run = self.run.iter().flat_map(|run| [run.wall, run.resets]);
        let others: u128 =
            doubts.chain(branches).chain(run).chain(self.devices.values().copied()).map(u128::from).sum();
        if instructions + others + self.cpus.iter().map(Cpu::magnitude).sum::<u128>() > MAX_TOTAL.into() {
            return Err("times and counts that add up to over 2^60");
        }
        let is_unknown = |member: &Member| matches!(member.namesake, Namesake::Program(image) if image as usize >= self.images.len());
        if self.images.len() > MAX_IMAGES as usize || self.members.iter().any(is_unknown) {
            return Err("a thread named after no image, or too many images");
        }
        self.cpus.iter().try_for_each(Cpu::check)
    }
}

impl Cpu {
    /// The sum of every time and count, which bounds any sum that a report can take.
    fn magnitude(&self) -> u128 {
        let Totals { elapsed, overhead, interrupts, switches, losses: lost, .. } = self.totals;
        let totals = [elapsed, overhead.unsigned_abs(), interrupts, switches, lost.resyncs, lost.too_deep];
        let losses = [lost.clock_steps, lost.unwrapped_interrupts, lost.dropped_interrupts, lost.dropped_samples];
        let nodes = self.nodes.iter().flat_map(|node| [node.calls, node.ticks.unsigned_abs()]);
        let unplaced = self.unplaced.iter().flat_map(|unplaced| [unplaced.calls, unplaced.ticks.unsigned_abs()]);
        let samples = self.samples.iter().map(|samples| samples.count);
        let trace = self.trace.iter().flat_map(|trace| {
            let spent = trace.events.iter().map(|event| event.spent.unsigned_abs());
            spent.chain([trace.window.lost_before, trace.window.lost_after])
        });
        let overheads = self.overheads.iter().flat_map(|part| [part.count, part.ticks.unsigned_abs()]);
        let unsure = self.unsure.iter().map(|unsure| unsure.ticks);
        let threads = self.threads.iter().flat_map(|thread| [thread.count, thread.stack_bytes]);
        let spans = self.spans.iter().chain(&self.open_spans).flat_map(|span| [span.count, span.total, span.max]);
        let spent = self.masked.iter().chain(&self.costs).map(|spent| spent.ticks);
        let latencies = self.latencies.iter().flat_map(|(latency, buckets)| {
            buckets.iter().flat_map(|it| [it.from, it.count]).chain([latency.least, latency.most, latency.worst_at])
        });
        let spans = spans.chain([lost.dropped_spans]).chain(spent).chain(latencies);
        let calls = totals.into_iter().chain(losses).chain(nodes).chain(unplaced).chain(samples).chain(trace);
        calls.chain(overheads).chain(unsure).chain(threads).chain(spans).map(u128::from).sum()
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_folded = |number: u32| self.nodes[number as usize].folded_into.is_some();
        for node in &self.nodes {
            if node.parent.is_none() != (node.kind.is_root() || node.kind == NodeKind::Arc) {
                return Err("a root with a parent, or a call without one");
            }
            if node.parent.is_some_and(is_folded) || node.folded_into.is_some_and(is_folded) {
                return Err("a link to a folded node");
            }
        }
        use EventKind::*;
        let is_past = |number: Option<u32>, len: usize| number.is_some_and(|number| number as usize >= len);
        let links = (self.spans.iter().chain(&self.open_spans).map(|span| span.node))
            .chain(self.threads.iter().map(|thread| thread.deepest))
            .chain(self.interrupted.iter().map(|path| Some(path.node)))
            .chain(self.masked.iter().chain(&self.costs).map(|spent| spent.node))
            .chain(self.latencies.iter().map(|(latency, _)| latency.worst));
        if links.chain(self.block_runs.iter().map(|runs| runs.node)).any(|node| is_past(node, self.nodes.len())) {
            return Err("a total that names no node");
        }
        let unknown = |event: &Event| match event.kind {
            Call(node) | Return(node) | Charge(node) | Found(node) | Abandon(node) => is_past(node, self.nodes.len()),
            Begin(span) | End(span) => is_past(span, self.spans.len()),
            SwitchOut(_) | SwitchIn(_) | Start | Stop | Wake(_) => false,
        };
        if self.trace.iter().flat_map(|trace| &trace.events).any(unknown) {
            return Err("an event that names no node");
        }
        Ok(())
    }
}
