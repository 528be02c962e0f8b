//! Items to bytes: a version, then for each item a head, a length and its fields as LEB128 numbers.
//!
//! Addresses, node numbers and clock readings are stored as differences, which keeps a dump short.

use super::codes::*;
use super::*;

/// A fact's name waits with the numbers, so it is cut to this many bytes.
const MAX_FACT_NAME: usize = 64;

/// Writes a dump, item by item.
pub struct Encoder<'a> {
    out: &'a mut dyn FnMut(&[u8]),
    previous: Previous,
    /// The item's numbers wait here until their length is known. No item has more than 14, besides its tag and length.
    fields: [u8; 160],
    len: usize,
}

impl<'a> Encoder<'a> {
    /// Begins a dump.
    pub fn new(out: &'a mut dyn FnMut(&[u8])) -> Self {
        out(&[VERSION as u8]);
        Self { out, previous: Previous::default(), fields: [0; 160], len: 0 }
    }

    /// Appends an item. It is inlined, so that a kernel has the code of only those items that it writes.
    #[inline(always)]
    pub fn put(&mut self, item: Item<'_>) {
        match item {
            Item::End => self.item(END, &[], &[]),
            Item::Unknown(_) => self.item(UNKNOWN, &[], &[]),
            Item::Header(header) => self.header(&header),
            Item::Skipped { start, end } => {
                let from = step(&mut self.previous.pc, start);
                self.item(SKIPPED, &[from, end.wrapping_sub(start)], &[]);
            }
            Item::Mark { pc, name } => {
                let pc = step(&mut self.previous.pc, pc);
                self.item(MARK, &[pc, name.len() as u64], name);
            }
            Item::Cpu(totals) => self.totals(&totals),
            Item::Node(node) => self.node(&node),
            Item::Unplaced(Unplaced { function, calls, ticks }) => {
                let function = step(&mut self.previous.pc, function);
                self.item(UNPLACED, &[function, calls, zigzag(ticks)], &[]);
            }
            Item::Samples(Samples { pc, count }) => {
                let pc = step(&mut self.previous.pc, pc);
                self.item(SAMPLES, &[pc, count], &[]);
            }
            Item::Trace(TraceWindow { started_at, lost_before, lost_after, frozen, thread }) => {
                self.item(TRACE, &[started_at, lost_before, lost_after, frozen.code(), thread.into()], &[]);
            }
            Item::Event(Event { at, spent, kind }) => {
                let (code, operand) = kind.parts();
                let at = step(&mut self.previous.at, at);
                self.item(EVENT + code, &[operand.into(), at, zigzag(spent)], &[]);
            }
            Item::Name { key, name } => self.item(NAME, &[key, name.len() as u64], name),
            Item::Overhead(Overhead { cause, count, ticks }) => {
                self.item(OVERHEAD, &[cause.code(), count, zigzag(ticks)], &[]);
            }
            Item::Unsure(Unsure { function, ticks }) => self.item(UNSURE, &[function, ticks], &[]),
            Item::Thread(Thread { name, count, stack_bytes, deepest }) => {
                self.item(THREAD, &[name, count, stack_bytes, link(deepest).into()], &[]);
            }
            Item::Span(span) => self.span(SPAN, span),
            Item::OpenSpan(span) => self.span(OPEN_SPAN, span),
            Item::Block { pc, lengths } => {
                let pc = step(&mut self.previous.pc, pc);
                self.item(BLOCK, &[pc, lengths.len() as u64], lengths);
            }
            Item::BlockRuns(BlockRuns { node, block, count }) => {
                self.item(BLOCK_RUNS, &[link(node).into(), block.into(), count], &[]);
            }
            Item::Repeat(dump) => self.item(REPEAT, &[dump.len() as u64], dump),
            Item::Unit(name) => self.item(UNIT, &[name.len() as u64], name),
            Item::Image { build, path } => {
                self.build(&build);
                self.item(IMAGE, &[path.len() as u64], path);
            }
            Item::Fact { name, value } => {
                let name = &name[..name.len().min(MAX_FACT_NAME)];
                self.numbers(&[name.len() as u64]);
                self.bytes(name);
                self.item(FACT, &[value.len() as u64], value);
            }
            Item::Run(Run { wall, resets }) => self.item(RUN, &[wall, resets], &[]),
            Item::Doubt(Doubt { kind, count, bound, place }, detail) => {
                self.item(DOUBT, &[kind.code(), count, bound, place, detail.len() as u64], detail);
            }
            Item::Label(Label { key, kind, entry }) => self.item(LABEL, &[key, kind.code(), entry], &[]),
            Item::Member(Member { key, id, namesake }) => {
                let [kind, which] = match namesake {
                    Namesake::Function(address) => [0, address],
                    Namesake::Program(image) => [1, image.into()],
                };
                self.item(MEMBER, &[key, id.into(), kind, which], &[]);
            }
            Item::Interrupted(Interrupted { thread, node }) => self.item(INTERRUPTED, &[thread, node.into()], &[]),
            Item::Masked(Spent { node, pc, ticks }) => self.item(MASKED, &[link(node).into(), pc, ticks], &[]),
            Item::Cost(Spent { node, pc, ticks }) => self.item(COST, &[link(node).into(), pc, ticks], &[]),
            Item::Branch(Branch { pc, taken, not_taken }) => self.item(BRANCH, &[pc, taken, not_taken], &[]),
            Item::Device { name, count } => self.item(DEVICE, &[count, name.len() as u64], name),
            Item::Latency(Latency { function, is_trap, least, most, worst, worst_at }) => {
                self.item(LATENCY, &[function, is_trap.into(), least, most, link(worst).into(), worst_at], &[]);
            }
            Item::Durations(Durations { from, count }) => self.item(DURATIONS, &[from, count], &[]),
        }
    }

    #[inline(always)]
    fn span(&mut self, tag: u64, Span { kind, node, lock, count, total, max, ended_at }: Span) {
        self.item(tag, &[kind.code(), link(node).into(), lock, count, total, max, ended_at], &[]);
    }

    #[inline(always)]
    fn build(&mut self, build: &BuildId) {
        match build {
            BuildId::Gnu { bytes, len } => {
                let id = &bytes[..bytes.len().min((*len).into())];
                self.numbers(&[0, id.len() as u64]);
                self.bytes(id);
            }
            &BuildId::Text { start, len, crc } => self.numbers(&[1, start, len.into(), crc.into()]),
        }
    }

    #[inline(always)]
    pub(crate) fn header(&mut self, header: &Header) {
        self.build(&header.build);
        self.numbers(&[header.anchor, header.text_start, header.text_end, header.source.code()]);
        self.numbers(&[header.ticks_per_second, header.machine.code(), header.call_cost, header.starts]);
        let Header { rescued, intruded, unattached, precise, spans, threads, unrepeatable, .. } = *header;
        let flags = [rescued, intruded, unattached, precise, spans, threads, unrepeatable];
        let flags = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
        self.item(HEADER, &[flags, header.instruction_set.code(), header.origin.code()], &[]);
    }

    #[inline(always)]
    pub(crate) fn totals(&mut self, totals: &Totals) {
        let Totals { cpu, elapsed, overhead, interrupts, switches, losses: ref lost, ref call_cost } = *totals;
        self.previous.nodes = 0;
        self.numbers(&[cpu.into(), elapsed, zigzag(overhead), interrupts, switches]);
        self.numbers(&[lost.resyncs, lost.too_deep, lost.clock_steps, lost.unwrapped_interrupts]);
        self.numbers(&[lost.dropped_interrupts, lost.dropped_samples, lost.dropped_spans]);
        self.item(CPU, call_cost, &[]);
    }

    #[inline(always)]
    fn node(&mut self, node: &Node) {
        let number = self.previous.nodes;
        self.previous.nodes = number.wrapping_add(1);
        let back = |other: u32| u64::from(number.wrapping_sub(other));
        let tag = NODE + 2 * node.kind.code() + u64::from(node.folded_into.is_some());
        self.numbers(&[node.parent.map_or(0, back)]);
        if let Some(into) = node.folded_into {
            self.numbers(&[back(into)]);
        }
        if matches!(node.kind, NodeKind::Call | NodeKind::Arc) {
            // A new node is often the first callee of the node before it, or a sibling of that.
            let base = if node.parent == number.checked_sub(1) { self.previous.pc } else { self.previous.site };
            self.previous.site = node.site;
            self.numbers(&[zigzag(node.site.wrapping_sub(base) as i64)]);
        }
        let pc = step(&mut self.previous.pc, node.pc);
        self.item(tag, &[pc, node.calls, zigzag(node.ticks), node.site][..3 + usize::from(node.kind.is_root())], &[]);
    }

    /// Writes the numbers that wait, then `last`, then `bytes`, as one item.
    #[inline(never)]
    fn item(&mut self, tag: u64, last: &[u64], bytes: &[u8]) {
        self.numbers(last);
        // The head and the length go first, but are put together in the room behind the fields.
        let len = self.len;
        self.numbers(&[tag << 1 | u64::from(is_optional(tag)), (len + bytes.len()) as u64]);
        (self.out)(&self.fields[len..core::mem::take(&mut self.len)]);
        (self.out)(&self.fields[..len]);
        if !bytes.is_empty() {
            (self.out)(bytes);
        }
    }

    #[inline(never)]
    fn numbers(&mut self, numbers: &[u64]) {
        for &number in numbers {
            let room = self.fields[self.len..].first_chunk_mut().expect("no item has so many numbers");
            self.len += unsigned_varint::encode::u64(number, room).len();
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.fields[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn step(previous: &mut u64, value: u64) -> u64 {
    zigzag(value.wrapping_sub(core::mem::replace(previous, value)) as i64)
}
