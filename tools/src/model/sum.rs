//! Adds one profile to another, with no loss.

use super::renumber;
use crate::files::{Data, Gmon, facts, merge_by_key};
use crate::model::{Cause, Clock, Recording};
use anyhow::{Result, bail, ensure};
use guprof::dump::{DoubtKind, Latency, Losses, Machine, Node, Run, Source, Span, SpanKind, Thread, Totals};
use guprof::profile::{Block, Cpu, Profile};
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

/// One clock's rate is measured anew at each boot. Rates that differ by more than this share are two clocks.
const RATE_TOLERANCE: f64 = 0.02;

pub(super) fn add(total: &mut Recording, next: Recording) -> Result<()> {
    total.doubts.extend(next.doubts);
    match (&mut total.data, next.data) {
        (Data::Gmon(sum), Data::Gmon(gmon)) => add_gmon(sum, gmon),
        (Data::Dump(sum), Data::Dump(profile)) => add_dump(sum, profile, &mut total.doubts),
        _ => bail!(
            "only one of them has its companion file; put the other's beside it, or sum both without theirs by \
             giving --no-companion"
        ),
    }
}

/// Adds one boot of a kernel to the others.
pub fn add_boot(sum: &mut Profile, next: Profile) -> Result<()> {
    add_dump(sum, next, &mut Vec::new())
}

fn check_clocks(ours: &Clock, theirs: &Clock) -> Result<()> {
    let is_counted = ours.is_count();
    let is_near = (ours.per_second - theirs.per_second).abs() <= ours.per_second * RATE_TOLERANCE;
    let is_same_rate = ours.per_second == theirs.per_second || is_counted || (is_near && ours.per_second >= 1e6);
    ensure!(
        ours.tick == theirs.tick && is_same_rate,
        "they have different clocks, {} and {}; record both the same way",
        ours.describe(),
        theirs.describe()
    );
    Ok(())
}

fn add_gmon(sum: &mut Gmon, next: Gmon) -> Result<()> {
    if sum.histograms.is_empty() {
        (sum.rate, sum.dimension) = (next.rate, next.dimension.clone());
    }
    if !next.histograms.is_empty() {
        check_clocks(&Clock::of_gmon(sum), &Clock::of_gmon(&next))?;
    }
    // A program's one histogram spans its text, so the span tells builds apart.
    if let ([ours], [theirs]) = (&sum.histograms[..], &next.histograms[..]) {
        ensure!(
            ours.range == theirs.range && ours.bin_count == theirs.bin_count,
            "they come from different builds: one has {} bins for {}, the other {} for {}; compare them \
             with --diff",
            ours.bin_count,
            format_args!("{:#x} to {:#x}", ours.range.start, ours.range.end),
            theirs.bin_count,
            format_args!("{:#x} to {:#x}", theirs.range.start, theirs.range.end),
        );
    }
    sum.histograms.extend(next.histograms);
    sum.calls.extend(next.calls);
    sum.check()?;
    sum.merge_repeats();
    Ok(())
}

fn add_dump(sum: &mut Profile, mut next: Profile, doubts: &mut Vec<Cause>) -> Result<()> {
    renumber::relocate(&mut next, sum.header.anchor);
    let (ours, theirs) = (sum.header, next.header);
    ensure!(
        ours.build == theirs.build,
        "they come from different builds, {} and {}; compare them with --diff",
        ours.build,
        theirs.build
    );
    check_clocks(&Clock::of_dump(sum), &Clock::of_dump(&next))?;
    ensure!(
        (ours.machine == Machine::Emulator) == (theirs.machine == Machine::Emulator),
        "they have different clocks, an emulator's and a CPU's; record both the same way"
    );
    ensure!(ours.origin == theirs.origin, "one was observed and one recorded by the kernel; compare them with --diff");
    ensure!(
        sum.facts.get("cache") == next.facts.get("cache"),
        "they model different caches; observe both with the same --cache"
    );
    renumber::align(sum, &mut next)?;
    add_runs(sum, &mut next);
    let traces = sum.cpus.iter_mut().chain(&mut next.cpus).filter_map(|cpu| cpu.trace.take()).count();
    for (holds, cause) in [(sum.skipped != next.skipped, Cause::MixedFilters), (traces > 0, Cause::TracesDropped)] {
        if holds && !doubts.contains(&cause) {
            doubts.push(cause);
        }
    }
    sum.repeats.clear();

    let [our_time, their_time] =
        [&*sum, &next].map(|run| run.cpus.iter().map(|cpu| u128::from(cpu.totals.elapsed)).sum::<u128>().max(1));
    let mean =
        |a: u64, b: u64| ((u128::from(a) * our_time + u128::from(b) * their_time) / (our_time + their_time)) as u64;
    if ours.source != Source::Samples {
        sum.header.ticks_per_second = mean(ours.ticks_per_second, theirs.ticks_per_second);
    }
    sum.header.call_cost = mean(ours.call_cost, theirs.call_cost);
    sum.header.starts = ours.starts.saturating_add(theirs.starts);
    sum.header.rescued |= theirs.rescued;
    sum.header.intruded |= theirs.intruded;
    sum.header.unattached |= theirs.unattached;
    sum.header.unrepeatable |= theirs.unrepeatable;
    sum.header.precise &= theirs.precise;
    sum.header.spans &= theirs.spans;
    sum.header.threads &= theirs.threads;
    if theirs.machine == Machine::VariantTsc {
        sum.header.machine = Machine::VariantTsc;
    }
    sum.skipped.extend(next.skipped);
    sum.skipped.sort_by_key(|range| (range.start, range.end));
    sum.skipped.dedup();
    sum.marks.extend(next.marks);
    sum.unknown_items += next.unknown_items;
    sum.names.extend(next.names);
    let mut numbers: HashMap<Block, u32> = sum.blocks.iter().cloned().zip(0..).collect();
    let number = |block: Block| {
        *numbers.entry(block).or_insert_with_key(|block| {
            sum.blocks.push(block.clone());
            sum.blocks.len() as u32 - 1
        })
    };
    let blocks: Vec<u32> = next.blocks.into_iter().map(number).collect();
    for mut cpu in next.cpus {
        cpu.block_runs.iter_mut().for_each(|runs| runs.block = blocks[runs.block as usize]);
        match sum.cpus.iter_mut().find(|own| own.totals.cpu == cpu.totals.cpu) {
            Some(own) => add_cpu(own, cpu),
            None => sum.cpus.push(cpu),
        }
    }
    // Decoding checks the limit on totals.
    *sum = Profile::decode(&sum.encode())?;
    Ok(())
}

/// What the profiles say of their runs as a whole.
fn add_runs(sum: &mut Profile, next: &mut Profile) {
    facts::add(sum, next);
    sum.run = sum.run.zip(next.run).map(|(a, b)| Run { wall: a.wall + b.wall, resets: a.resets + b.resets });
    sum.doubts.append(&mut next.doubts);
    merge_by_key(
        &mut sum.doubts,
        |(doubt, detail)| (doubt.kind, doubt.place, detail.clone()),
        |(kept, _), (doubt, _)| {
            let is_size = matches!(kept.kind, DoubtKind::FullPool | DoubtKind::MissingCpus);
            let join = |a: u64, b: u64| if is_size { a.max(b) } else { a + b };
            (kept.count, kept.bound) = (join(kept.count, doubt.count), join(kept.bound, doubt.bound));
        },
    );
    sum.branches.append(&mut next.branches);
    merge_by_key(
        &mut sum.branches,
        |branch| branch.pc,
        |kept, branch| {
            kept.taken += branch.taken;
            kept.not_taken += branch.not_taken;
        },
    );
    next.devices.iter().for_each(|(name, count)| *sum.devices.entry(name.clone()).or_default() += count);
}

/// Equal paths become one node, so that a running sum does not grow with the number of runs.
fn add_cpu(sum: &mut Cpu, mut next: Cpu) {
    add_totals(&mut sum.totals, &next.totals);
    let key = |node: &Node| (node.kind as u8, node.parent, node.folded_into, node.pc, node.site);
    let mut numbers: HashMap<_, u32> = sum.nodes.iter().map(key).zip(0..).collect();
    let mut renumbered: Vec<u32> = Vec::with_capacity(next.nodes.len());
    for node in std::mem::take(&mut next.nodes) {
        let [parent, folded_into] = [node.parent, node.folded_into].map(|old| Some(renumbered[old? as usize]));
        let empty = Node { parent, folded_into, calls: 0, ticks: 0, ..node };
        let number = *numbers.entry(key(&empty)).or_insert_with(|| {
            sum.nodes.push(empty);
            sum.nodes.len() as u32 - 1
        });
        sum.nodes[number as usize].calls += node.calls;
        sum.nodes[number as usize].ticks += node.ticks;
        renumbered.push(number);
    }
    renumber::nodes(&mut next, &renumbered);
    add_extremes(sum, &mut next);
    sum.unplaced.extend(next.unplaced);
    merge_by_key(
        &mut sum.unplaced,
        |lost| lost.function,
        |kept, lost| {
            kept.calls += lost.calls;
            kept.ticks += lost.ticks;
        },
    );
    sum.samples.extend(next.samples);
    merge_by_key(&mut sum.samples, |samples| samples.pc, |kept, samples| kept.count += samples.count);

    // Causes must account for all of the overhead or for none, and version 1 has none.
    let has_causes = !sum.overheads.is_empty() && !next.overheads.is_empty();
    sum.overheads.extend(next.overheads);
    sum.overheads.retain(|_| has_causes);
    merge_by_key(
        &mut sum.overheads,
        |part| part.cause,
        |kept, part| {
            kept.count += part.count;
            kept.ticks += part.ticks;
        },
    );
    sum.unsure.extend(next.unsure);
    merge_by_key(&mut sum.unsure, |unsure| unsure.function, |kept, unsure| kept.ticks += unsure.ticks);

    sum.block_runs.extend(next.block_runs);
    merge_by_key(&mut sum.block_runs, |runs| (runs.node, runs.block), |kept, runs| kept.count += runs.count);
    sum.costs.extend(next.costs);
    merge_by_key(&mut sum.costs, |spent| (spent.node, spent.pc), |kept, spent| kept.ticks += spent.ticks);
}

/// What belongs to the deepest stack, the longest span or the slowest call comes from the run that had it.
fn add_extremes(sum: &mut Cpu, next: &mut Cpu) {
    let depths: HashMap<u64, u64> = sum.threads.iter().map(|thread| (thread.name, thread.stack_bytes)).collect();
    let is_deeper = |thread: &&Thread| depths.get(&thread.name).is_none_or(|&bytes| thread.stack_bytes > bytes);
    let deeper: HashSet<u64> = next.threads.iter().filter(is_deeper).map(|thread| thread.name).collect();
    sum.interrupted.retain(|path| !deeper.contains(&path.thread));
    sum.interrupted.extend(next.interrupted.iter().filter(|path| deeper.contains(&path.thread)));
    // A stable sort, so that of two equal depths the first stays.
    sum.threads.append(&mut next.threads);
    sum.threads.sort_by_key(|thread| (thread.name, Reverse(thread.stack_bytes)));
    sum.threads.dedup_by(|thread, kept| {
        kept.count += if thread.name == kept.name { thread.count } else { 0 };
        thread.name == kept.name
    });

    let longest_masked = |cpu: &Cpu| {
        let spans = cpu.spans.iter().chain(&cpu.open_spans);
        spans.filter(|span| span.kind == SpanKind::InterruptsOff).map(|span| span.max).max()
    };
    if longest_masked(next) > longest_masked(sum) {
        sum.masked = std::mem::take(&mut next.masked);
    }
    sum.open_spans.append(&mut next.open_spans);
    sum.spans.append(&mut next.spans);
    merge_by_key(
        &mut sum.spans,
        |span| (span.node, span.kind, span.lock),
        |kept, span| {
            let longer = if span.max > kept.max { *span } else { *kept };
            *kept = Span { count: kept.count + span.count, total: kept.total + span.total, ..longer };
        },
    );

    sum.latencies.append(&mut next.latencies);
    merge_by_key(
        &mut sum.latencies,
        |(latency, _)| (latency.function, latency.is_trap),
        |(kept, buckets), (latency, more)| {
            let slower = if latency.most > kept.most || buckets.is_empty() { *latency } else { *kept };
            let leasts = [(kept.least, &*buckets), (latency.least, &*more)].into_iter();
            let least = leasts.filter(|(_, buckets)| !buckets.is_empty()).map(|(least, _)| least).min();
            *kept = Latency { least: least.unwrap_or(0), ..slower };
            buckets.append(more);
            merge_by_key(buckets, |bucket| bucket.from, |kept, bucket| kept.count += bucket.count);
        },
    );
}

fn add_totals(sum: &mut Totals, next: &Totals) {
    let Totals { cpu: _, elapsed, overhead, interrupts, switches, losses, call_cost } = *next;
    let Losses {
        resyncs,
        too_deep,
        clock_steps,
        unwrapped_interrupts,
        dropped_interrupts,
        dropped_samples,
        dropped_spans,
    } = losses;
    // The run whose calibration drifted most stands for all.
    if call_cost[0].abs_diff(call_cost[1]) > sum.call_cost[0].abs_diff(sum.call_cost[1]) {
        sum.call_cost = call_cost;
    }
    sum.elapsed += elapsed;
    sum.overhead += overhead;
    sum.interrupts += interrupts;
    sum.switches += switches;
    sum.losses.resyncs += resyncs;
    sum.losses.too_deep += too_deep;
    sum.losses.clock_steps += clock_steps;
    sum.losses.unwrapped_interrupts += unwrapped_interrupts;
    sum.losses.dropped_interrupts += dropped_interrupts;
    sum.losses.dropped_samples += dropped_samples;
    sum.losses.dropped_spans += dropped_spans;
}
