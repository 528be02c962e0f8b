//! Writes the profiler's memory out as a dump. The memory may come from a core file, so no value in it is trusted.

use super::cpu::BETWEEN_EVENTS;
use super::layout::{Long, Node};
use super::totals::spell;
use super::{Arena, Cpu, Places};
use crate::dump::{
    self, BUCKET_BYTES, Cause, Doubt, DoubtKind, Encoder, Item, Losses, NodeKind, Overhead, Samples, Totals, Unsure,
};

const CAUSES: [Cause; 8] = {
    use Cause::*;
    [Call, SlowCall, Mark, Interrupt, Idle, Switch, Span, Control]
};

impl Arena<'_> {
    /// Writes the dump. No CPU may be recording, and each must be settled.
    pub fn dump(&self, out: &mut dyn FnMut(&[u8])) {
        let mut encoder = Encoder::new(out);
        dump_header(self, &mut encoder);
        dump_unit_and_lack(self, &mut encoder);
        dump_places(&self.places, &mut encoder);
        for (cpu, number) in self.cpus().zip(0..).filter(|(cpu, _)| cpu.block.attached.get() != 0) {
            let elapsed = dump_totals(&cpu, number, &mut encoder);
            dump_overhead_and_doubts(&cpu, elapsed, &mut encoder);
            dump_profile(&cpu, &mut encoder);
            dump_spans(&cpu, &mut encoder);
            if cpu.block.ring.is_on() {
                dump_trace(&cpu, &mut encoder);
            }
        }
        encoder.put(Item::End);
    }
}

// The parts are not inlined, so that their items do not add up on a small stack.

#[inline(never)]
fn dump_header(arena: &Arena, encoder: &mut Encoder) {
    encoder.header(&header(arena));
}

#[inline(never)]
fn header(arena: &Arena) -> dump::Header {
    let (header, places) = (arena.header, &arena.places);
    dump::Header {
        build: arena.build(),
        anchor: header.anchor.get(),
        text_start: places.text().start,
        text_end: places.text().end,
        source: arena.source(),
        ticks_per_second: header.ticks_per_second.get(),
        machine: arena.machine(),
        call_cost: arena.cpus().map(|cpu| cpu.block.costs.call[0].get()).max().unwrap_or(0),
        starts: header.starts.get(),
        rescued: header.rescued.get() != 0,
        intruded: header.intruded.get() != 0,
        unattached: arena.cpus().take(header.expected_cpus.get() as usize).any(|cpu| cpu.block.attached.get() == 0),
        precise: arena.is_precise(),
        spans: header.spans.get() != 0,
        threads: !arena.is_sampling(),
        ..dump::Header::default()
    }
}

#[inline(never)]
fn dump_unit_and_lack(arena: &Arena, encoder: &mut Encoder) {
    if arena.is_on_counter() {
        encoder.put(Item::Unit(spell(&arena.header.unit, &mut [0; _])));
    }
    if let bound @ 1.. = arena.enough_bytes() {
        encoder.put(Item::Doubt(Doubt { kind: DoubtKind::FullPool, count: 0, bound, place: 0 }, &[]));
    }
}

#[inline(never)]
fn dump_places(places: &Places, encoder: &mut Encoder) {
    places.skipped().for_each(|range| encoder.put(Item::Skipped { start: range.start, end: range.end }));
    for mark in places.marks.iter().filter(|mark| mark.ran.get() != 0) {
        encoder.put(Item::Mark { pc: places.address(mark.pc.get()), name: places.name(mark) });
    }
}

/// The calls and ticks of each place on paths that had no room.
fn unplaced<'a>(cpu: &'a Cpu) -> impl Iterator<Item = dump::Unplaced> + 'a {
    let places = &cpu.arena.places;
    (0..(places.functions.len() + places.marks.len()) as u32).filter_map(move |place| {
        let lost = cpu.tree().unplaced(place)?;
        let (calls, ticks) = (lost.calls.get(), lost.ticks.get() as i64);
        (calls != 0 || ticks != 0).then(|| dump::Unplaced { function: places.start(place), calls, ticks })
    })
}

/// A node's own time.
fn ticks(cpu: &Cpu, node: &Node) -> i64 {
    node.own.get().wrapping_sub(cpu.tree().hook_costs(node, cpu.arena)[1]) as i64
}

#[inline(never)]
fn overhead(cpu: &Cpu, cause: Cause) -> Overhead {
    let (mut count, mut ticks) = cpu.block.ledger.overhead(cause, cpu.block.is_cut_off.get() == BETWEEN_EVENTS);
    for node in cpu.tree().nodes().iter().filter(|_| cause == Cause::Call) {
        let [entries, returns] = cpu.tree().hook_costs(node, cpu.arena);
        ticks = ticks.wrapping_add(entries.wrapping_add(returns) as i64);
        if node.is(NodeKind::Call) || node.is(NodeKind::TailCall) {
            count = count.wrapping_add(node.calls.get());
        }
    }
    Overhead { cause, count, ticks: if cpu.arena.is_sampling() { 0 } else { ticks } }
}

/// Returns the elapsed time.
#[inline(never)]
fn dump_totals(cpu: &Cpu, number: u32, encoder: &mut Encoder) -> u64 {
    let totals = totals(cpu, number);
    encoder.totals(&totals);
    totals.elapsed
}

#[inline(never)]
fn totals(cpu: &Cpu, number: u32) -> Totals {
    let (ledger, lost) = (&cpu.block.ledger, &cpu.block.losses);
    let all = CAUSES.iter().fold(0, |sum: i64, &cause| sum.wrapping_add(overhead(cpu, cause).ticks));
    let elapsed = match cpu.block.is_cut_off.get() {
        _ if cpu.arena.is_sampling() => ledger.elapsed.get(),
        0 => ledger.elapsed.get(),
        BETWEEN_EVENTS => ledger.elapsed_until_last(),
        // The clock's state is half changed, so what was charged is all that is known.
        _ => {
            let nodes = cpu.tree().nodes().iter().map(|node| ticks(cpu, node));
            nodes.chain(unplaced(cpu).map(|lost| lost.ticks)).fold(all, i64::wrapping_add) as u64
        }
    };
    Totals {
        cpu: number,
        elapsed,
        overhead: all,
        interrupts: overhead(cpu, Cause::Interrupt).count,
        switches: overhead(cpu, Cause::Switch).count,
        losses: Losses {
            resyncs: lost.resyncs.get(),
            too_deep: lost.too_deep.get(),
            clock_steps: ledger.clock_steps.get(),
            unwrapped_interrupts: lost.unwrapped_interrupts.get(),
            dropped_interrupts: lost.dropped_interrupts.get(),
            dropped_samples: lost.dropped_samples.get(),
            dropped_spans: lost.dropped_spans.get(),
        },
        call_cost: cpu.block.costs.call.each_ref().map(Long::get),
    }
}

#[inline(never)]
fn dump_overhead_and_doubts(cpu: &Cpu, elapsed: u64, encoder: &mut Encoder) {
    for part in CAUSES.iter().map(|&cause| overhead(cpu, cause)) {
        if !cpu.arena.is_sampling() && (part.count != 0 || part.ticks != 0) {
            encoder.put(Item::Overhead(part));
        }
    }
    for (doubt, function) in cpu.doubts().iter().zip(0..).filter(|(doubt, _)| doubt.get() != 0) {
        let ticks = if doubt.get() == u32::MAX { elapsed } else { doubt.get().into() };
        encoder.put(Item::Unsure(Unsure { function: cpu.arena.places.start(function), ticks }));
    }
}

#[inline(never)]
fn dump_profile(cpu: &Cpu, encoder: &mut Encoder) {
    let (tree, places) = (cpu.tree(), &cpu.arena.places);
    for node in tree.nodes() {
        let (kind, pc) = (node.kind(), node.pc.get());
        let link = |id: u32| tree.number_of(id).filter(|_| !kind.is_root());
        let site = match (kind, node.site.get().checked_sub(1)) {
            (NodeKind::Call | NodeKind::Arc, Some(site)) => places.address(site),
            // The name of the threads that it befell.
            _ if kind.is_root() => tree.get(node.parent.get()).map_or(0, |thread| thread.pc.get().into()),
            _ => 0,
        };
        encoder.put(Item::Node(dump::Node {
            kind,
            parent: link(node.parent.get()),
            folded_into: link(node.folded_into.get()),
            pc: if kind.is_root() { pc.into() } else { places.address(pc) },
            site,
            calls: node.calls.get(),
            ticks: ticks(cpu, node),
        }));
    }
    unplaced(cpu).for_each(|lost| encoder.put(Item::Unplaced(lost)));
    for (bucket, index) in cpu.buckets().iter().zip(0..).filter(|(bucket, _)| bucket.get() != 0) {
        let pc = places.address(index * BUCKET_BYTES as u32);
        encoder.put(Item::Samples(Samples { pc, count: bucket.get().into() }));
    }
}

#[inline(never)]
fn dump_spans(cpu: &Cpu, encoder: &mut Encoder) {
    for total in super::totals::Totals(cpu.part).all() {
        let (key, count, max, max_at) = (total.key.get(), total.count.get(), total.max.get(), total.max_at.get());
        if let name @ [_, ..] = spell(&total.name, &mut [0; _]) {
            encoder.put(Item::Name { key, name });
        }
        let Some(kind) = total.kind() else {
            let deepest = cpu.tree().number_of(max_at);
            encoder.put(Item::Thread(dump::Thread { name: key, count, stack_bytes: max, deepest }));
            continue;
        };
        let (node, ticks) = (cpu.tree().number_of(total.node()), total.ticks.get());
        let ended_at = max_at.checked_sub(1).map_or(0, |offset| cpu.arena.places.address(offset));
        encoder.put(Item::Span(dump::Span { kind, node, lock: key, count, total: ticks, max, ended_at }));
    }
}

#[inline(never)]
fn dump_trace(cpu: &Cpu, encoder: &mut Encoder) {
    let (window, events) = cpu.trace().read();
    encoder.put(Item::Trace(window));
    events.for_each(|event| encoder.put(Item::Event(event)));
}
