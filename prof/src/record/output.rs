//! Writes the profiler's memory out as a dump. The memory may come from a core file, so no value in it is trusted.

use super::{Arena, Cpu};
use crate::dump::{self, BUCKET_BYTES, Encoder, Item, Losses, Machine, Node, NodeKind, Samples, Source, Totals};

impl Arena<'_> {
    /// Writes the dump. No CPU may be recording, and each must be settled.
    pub fn dump(&self, out: &mut dyn FnMut(&[u8])) {
        let (header, places, mut encoder) = (self.header, &self.places, Encoder::new(out));
        encoder.put(Item::Header(dump::Header {
            build: self.build(),
            anchor: header.anchor.get(),
            text_start: places.text().start,
            text_end: places.text().end,
            source: Source::from_code(header.source.get().into()).unwrap_or(Source::Tsc),
            ticks_per_second: header.ticks_per_second.get(),
            machine: Machine::from_code(header.machine.get().into()).unwrap_or(Machine::VariantTsc),
            call_cost: header.call_cost.get(),
            starts: header.starts.get(),
            rescued: header.rescued.get() != 0,
            intruded: header.intruded.get() != 0,
            unattached: self.cpus().any(|cpu| cpu.block.attached.get() == 0),
            ..dump::Header::default()
        }));
        places.skipped().for_each(|range| encoder.put(Item::Skipped { start: range.start, end: range.end }));
        for mark in places.marks.iter().filter(|mark| mark.ran.get() != 0) {
            encoder.put(Item::Mark { pc: places.address(mark.pc.get()), name: places.name(mark) });
        }
        self.cpus().filter(|cpu| cpu.block.attached.get() != 0).for_each(|cpu| cpu.dump(&mut encoder));
        encoder.put(Item::End);
    }
}

impl Cpu<'_> {
    fn dump(&self, encoder: &mut Encoder<'_>) {
        let places = &self.arena.places;
        encoder.put(Item::Cpu(self.totals()));
        self.records().for_each(|id| encoder.put(Item::Node(self.node(id))));
        for (unplaced, place) in self.unplaced().iter().zip(0..) {
            let (calls, ticks) = (unplaced.calls.get(), unplaced.ticks.get() as i64);
            if calls != 0 || ticks != 0 {
                encoder.put(Item::Unplaced(dump::Unplaced { function: places.start(place), calls, ticks }));
            }
        }
        for (bucket, index) in self.buckets().iter().zip(0..).filter(|(bucket, _)| bucket.get() != 0) {
            let pc = places.address(index * BUCKET_BYTES as u32);
            encoder.put(Item::Samples(Samples { pc, count: bucket.get().into() }));
        }
        if self.is_tracing() {
            let (window, events) = self.traced();
            encoder.put(Item::Trace(window));
            events.for_each(|event| encoder.put(Item::Event(event)));
        }
    }

    fn node(&self, id: u32) -> Node {
        let (record, kind, places) = (self.record(id), self.kind(id), &self.arena.places);
        let has_site = matches!(kind, NodeKind::Call | NodeKind::Arc);
        Node {
            kind,
            parent: self.number_of(record.parent.get()).filter(|_| !kind.is_root()),
            folded_into: self.number_of(record.folded_into.get()).filter(|_| !kind.is_root()),
            pc: if kind.is_root() { record.pc.get().into() } else { places.address(record.pc.get()) },
            site: record.site.get().checked_sub(1).filter(|_| has_site).map_or(0, |site| places.address(site)),
            calls: record.calls.get(),
            ticks: record.own.get().wrapping_sub(self.costs_in(id).1) as i64,
        }
    }

    fn totals(&self) -> Totals {
        let counters = &self.block.counters;
        let hooks = self.records().map(|id| self.costs_in(id)).map(|(entries, returns)| entries.wrapping_add(returns));
        let (mut elapsed, mut overhead) = (counters.elapsed.get(), 0);
        if !self.arena.is_sampling() {
            overhead = hooks.fold(counters.overhead.get(), u64::wrapping_add);
            if self.arena.header.rescued.get() != 0 {
                // A CPU that was cut off never read the clock at the end, so what it charged is all that is known.
                let nodes = self.records().map(|id| self.node(id).ticks as u64);
                let unplaced = self.unplaced().iter().map(|unplaced| unplaced.ticks.get());
                elapsed = nodes.chain(unplaced).fold(overhead, u64::wrapping_add);
            }
        }
        Totals {
            cpu: self.number as u32,
            elapsed,
            overhead: overhead as i64,
            interrupts: counters.interrupts.get(),
            switches: counters.switches.get(),
            losses: Losses {
                resyncs: counters.resyncs.get(),
                too_deep: counters.too_deep.get(),
                clock_steps: counters.clock_steps.get(),
                unwrapped_interrupts: counters.unwrapped_interrupts.get(),
                dropped_interrupts: counters.dropped_interrupts.get(),
                dropped_samples: counters.dropped_samples.get(),
                dropped_spans: 0,
            },
            call_cost: [0; 2],
        }
    }
}

/// Makes a dump from copies of a kernel's profiler memory and trace ring, as a core file holds them.
#[cfg(feature = "alloc")]
pub fn dump_image(memory: &[u8], ring: &[u8]) -> Result<alloc::vec::Vec<u8>, dump::DecodeError> {
    use alloc::vec::Vec;
    use dump::DecodeError::Malformed;
    if !memory.starts_with(&super::MAGIC) {
        return Err(Malformed("profiler memory that is not set up, or is of another release"));
    }
    let words = |bytes: &[u8]| {
        bytes.chunks(8).filter_map(<[u8]>::first_chunk).map(|word| u64::from_le_bytes(*word)).collect::<Vec<_>>()
    };
    let (mut memory, mut ring, mut bytes) = (words(memory), words(ring), Vec::new());
    let arena = Arena::open(&mut memory, &mut ring).ok_or(Malformed("profiler memory smaller than it claims"))?;
    for cpu in arena.cpus() {
        if cpu.is_recording() {
            cpu.cut_off();
        }
        cpu.settle();
    }
    arena.dump(&mut |part| bytes.extend_from_slice(part));
    Ok(bytes)
}
