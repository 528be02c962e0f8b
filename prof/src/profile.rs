//! A whole dump in memory, checked so that the host can index and add without care.

#![forbid(unsafe_code)]

use crate::dump::{
    BUCKET_BYTES, BlockRuns, DecodeError, Decoder, Encoder, Event, EventKind, Header, Item, Node, NodeKind, Overhead,
    Samples, Span, Thread, Totals, TraceWindow, Unplaced, Unsure,
};
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// The most text that a profile may cover.
pub const MAX_TEXT_BYTES: u64 = 1 << 30;

/// The most that all the times in a profile may add up to, and likewise all its counts: 15 years at 2.4 GHz.
pub const MAX_TOTAL: u64 = 1 << 60;

/// No release will give this tag a meaning.
const UNKNOWN_TAG: u64 = 127;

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
        let mut decoder = Decoder::new(bytes)?;
        let Item::Header(header) = decoder.item()? else { return Err(MISPLACED) };
        let mut profile = Self { header, ..Self::default() };
        loop {
            match (decoder.item()?, profile.cpus.last_mut()) {
                (Item::End, _) if decoder.is_finished() => break,
                (Item::Skipped { start, end }, _) => profile.skipped.push(start..end),
                (Item::Mark { pc, name }, _) => _ = profile.marks.insert(pc, String::from_utf8_lossy(name).into()),
                (Item::Cpu(totals), _) => profile.cpus.push(Cpu { totals, ..Cpu::default() }),
                (Item::Node(node), Some(cpu)) => cpu.nodes.push(node),
                (Item::Unplaced(unplaced), Some(cpu)) => cpu.unplaced.push(unplaced),
                (Item::Samples(samples), Some(cpu)) => cpu.samples.push(samples),
                (Item::Trace(window), Some(Cpu { trace: trace @ None, .. })) => {
                    *trace = Some(Trace { window, events: Vec::new() });
                }
                (Item::Event(event), Some(Cpu { trace: Some(trace), .. })) => trace.events.push(event),
                (Item::Name { key, name }, _) => _ = profile.names.insert(key, String::from_utf8_lossy(name).into()),
                (Item::Block { pc, lengths }, _) => profile.blocks.push(Block { pc, lengths: lengths.into() }),
                (Item::Repeat(dump), _) if may_repeat => profile.repeats.push(Self::decode_run(dump, false)?),
                (Item::Unknown(_), _) => profile.unknown_items += 1,
                (Item::Overhead(overhead), Some(cpu)) => cpu.overheads.push(overhead),
                (Item::Unsure(unsure), Some(cpu)) => cpu.unsure.push(unsure),
                (Item::Thread(thread), Some(cpu)) => cpu.threads.push(thread),
                (Item::Span(span), Some(cpu)) => cpu.spans.push(span),
                (Item::BlockRuns(runs), Some(cpu)) => cpu.block_runs.push(runs),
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
            if let Some(trace) = &cpu.trace {
                put(Item::Trace(trace.window));
                trace.events.iter().for_each(|&event| put(Item::Event(event)));
            }
        }
        self.repeats.iter().for_each(|run| put(Item::Repeat(&run.encode())));
        (0..self.unknown_items).for_each(|_| put(Item::Unknown(UNKNOWN_TAG)));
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
        if instructions + self.cpus.iter().map(Cpu::magnitude).sum::<u128>() > MAX_TOTAL.into() {
            return Err("times and counts that add up to over 2^60");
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
        let spans = self.spans.iter().flat_map(|span| [span.count, span.total, span.max]).chain([lost.dropped_spans]);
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
        let links = self.spans.iter().map(|span| span.node).chain(self.threads.iter().map(|thread| thread.deepest));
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
