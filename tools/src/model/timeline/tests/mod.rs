//! The decoder against a random kernel's own account, and against traces written out event by event.

mod edges;
mod machine;

use super::*;
use guprof::dump::EventKind::*;
use guprof::profile::{Cpu, Profile};
use machine::{Kernel, Truth, profile};
use std::collections::BTreeSet;

/// Decodes with each node's `pc` as its row, and checks what must hold for any input.
fn decode(profile: &Profile) -> Timeline {
    let timeline =
        Timeline::decode(profile, None, None, |cpu, node| profile.cpus[cpu].nodes[node].pc as usize).unwrap();
    for track in timeline.tracks() {
        let mut around: Vec<Slice> = Vec::new();
        for slice in track.slices {
            assert!(slice.start <= slice.end && slice.depth as usize <= around.len(), "{slice:?}");
            let before = around.drain(slice.depth as usize..).next();
            assert!(before.is_none_or(|before| before.end <= slice.start), "{before:?} overlaps {slice:?}");
            assert!(around.last().is_none_or(|outer| outer.start <= slice.start && slice.end <= outer.end));
            around.push(slice);
        }
    }
    let events = profile.cpus.iter().flat_map(|cpu| &cpu.trace.as_ref().unwrap().events);
    let events = events.filter(|event| matches!(event.kind, Call(_) | Return(_) | Charge(_) | Abandon(_)));
    let placed: i64 = scopes(&timeline).map(|scope| scope.charged).chain(timeline.loose.values().copied()).sum();
    assert_eq!(placed, events.map(|event| event.spent).sum::<i64>(), "every tick has one owner");
    for thread in &timeline.threads {
        let mut left: Vec<i64> = thread.scopes.iter().map(|scope| scope.inclusive - scope.own).collect();
        for scope in &thread.scopes {
            assert!(0 <= scope.own && scope.own <= scope.inclusive, "{scope:?}");
            scope
                .parent
                .filter(|_| !scope.role.is_root())
                .into_iter()
                .for_each(|parent| left[parent] -= scope.inclusive);
        }
        assert!(left.iter().all(|&ticks| ticks == 0), "a call's time is its own and its callees'");
        assert!(thread.runs.windows(2).all(|pair| pair[0].end <= pair[1].start), "a thread is on one CPU at a time");
    }
    timeline
}

fn scopes(timeline: &Timeline) -> impl Iterator<Item = &Scope> {
    timeline.threads.iter().flat_map(|thread| &thread.scopes)
}

fn whole_calls(timeline: &Timeline) -> BTreeSet<Truth> {
    let truth = |scope: &Scope| match scope.subject {
        Subject::Row(pc) if scope.is_whole() => Some((pc as u64, scope.start.clock, scope.end.clock, scope.inclusive)),
        _ => None,
    };
    scopes(timeline).filter_map(truth).collect()
}

fn assert_totals(timeline: &Timeline, cpus: &[Cpu]) {
    let mut rebuilt = timeline.latencies();
    rebuilt.retain(|latency| (latency.calls, latency.own) != (0, 0));
    let mut recorded: BTreeMap<usize, (u64, i64)> = BTreeMap::new();
    for node in cpus.iter().flat_map(|cpu| &cpu.nodes).filter(|node| (node.calls, node.ticks) != (0, 0)) {
        let (calls, own) = recorded.entry(node.pc as usize).or_default();
        (*calls, *own) = (*calls + node.calls, *own + node.ticks);
    }
    assert_eq!(recorded, rebuilt.iter().map(|latency| (latency.row, (latency.calls, latency.own))).collect());
}

fn random_kernels() -> impl Iterator<Item = (fastrand::Rng, Kernel)> {
    (0..300).map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let kernel = Kernel::run(&mut random, 1 + seed as usize % 4, 600);
        (random, kernel)
    })
}

#[test]
fn a_full_trace_gives_every_call_and_the_profiles_totals() {
    for (_, kernel) in random_kernels() {
        let profile = profile(kernel.cpus);
        let timeline = decode(&profile);
        assert_eq!(timeline.contradictions, 0);
        assert_eq!(whole_calls(&timeline), kernel.returned.into_iter().collect());
        assert_totals(&timeline, &profile.cpus);
    }
}

#[test]
fn one_cpu_alone_has_its_own_totals_and_no_false_call() {
    for (_, kernel) in random_kernels() {
        let profile = profile(kernel.cpus);
        let timeline = Timeline::decode(&profile, Some(0), None, |cpu, node| profile.cpus[cpu].nodes[node].pc as usize);
        let timeline = timeline.unwrap();
        assert!(whole_calls(&timeline).is_subset(&kernel.returned.into_iter().collect()));
        assert!(scopes(&timeline).all(|scope| (scope.start.cpu, scope.end.cpu) == (0, 0)));
        assert_totals(&timeline, &profile.cpus[..1]);
    }
}

#[test]
fn rings_that_wrap_or_fill_at_different_times_give_no_false_call() {
    let mut measured = 0;
    for (mut random, mut kernel) in random_kernels() {
        for trace in kernel.cpus.iter_mut().flat_map(|cpu| &mut cpu.trace) {
            let lost = random.usize(..trace.events.len() / 2);
            if random.bool() {
                trace.events.drain(..lost);
                trace.window.lost_before = lost as u64;
            } else {
                trace.events.truncate(trace.events.len() - lost);
                trace.window.lost_after = lost as u64;
            }
        }
        let timeline = decode(&profile(kernel.cpus));
        let whole = whole_calls(&timeline);
        assert_eq!(timeline.contradictions, 0);
        assert!(whole.is_subset(&kernel.returned.into_iter().collect()));
        measured += whole.len();
    }
    assert!(measured > 30_000, "most calls are still whole, yet only {measured} are");
}

#[test]
fn damaged_traces_still_nest() {
    let mut contradictions = 0;
    for (mut random, mut kernel) in random_kernels() {
        for cpu in &mut kernel.cpus {
            let kinds = [SpanKind::LockHold, SpanKind::LockWait, SpanKind::InterruptsOff];
            cpu.spans = kinds
                .map(|kind| guprof::dump::Span { kind, node: None, lock: 1, count: 1, total: 0, max: 0, ended_at: 0 })
                .into();
            let events = &mut cpu.trace.as_mut().unwrap().events;
            for _ in 0..random.usize(..40) {
                let node = Some(random.u32(..cpu.nodes.len() as u32)).filter(|_| random.u8(..4) > 0);
                let thread = random.u32(..5);
                let span = Some(random.u32(..4));
                let kinds = [
                    Call(node),
                    Return(node),
                    Charge(node),
                    Found(node),
                    Abandon(node),
                    Begin(span),
                    End(span),
                    Wake(thread),
                ];
                let kind = random.choice([&kinds[..], &[SwitchOut(thread), SwitchIn(thread), Start, Stop]].concat());
                let index = random.usize(..events.len());
                match random.u8(..5) {
                    0 => events[index].at = random.choice([0, u64::MAX, 5000]).unwrap(),
                    1 => events[index].spent = random.i64(-1 << 50..1 << 50),
                    2 => _ = events.remove(index),
                    _ => events[index].kind = kind.unwrap(),
                }
            }
        }
        let timeline = decode(&profile(kernel.cpus));
        timeline.latencies();
        contradictions += timeline.contradictions;
    }
    assert!(contradictions > 1000, "the damage is noticed");
}
