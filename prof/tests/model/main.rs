//! The recorder against a naive reference, on random runs of a kernel with threads and two CPUs.

mod machine;
mod naive;

use guprof::dump::{EventKind, Losses, Node, NodeKind, Unsure};
use guprof::profile::{Cpu, Profile};
use machine::{FUNCTIONS, Machine, Step, function};
use naive::{Books, Row};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;
use std::fmt::Debug;

const ROOMY: usize = 1 << 18;
/// Words for about 200 paths on each CPU.
const CRAMPED: usize = 22_900;

fn row(node: &Node) -> Row {
    match node.kind {
        NodeKind::Top => Row::Top,
        NodeKind::Idle => Row::Idle,
        NodeKind::User => Row::User,
        NodeKind::Interrupt => Row::Interrupt(node.pc as u32),
        NodeKind::Found => Row::Function(node.pc & !255),
        _ => place(node.pc),
    }
}

fn place(pc: u64) -> Row {
    if pc % 256 == 0 { Row::Function(pc) } else { Row::Mark(pc) }
}

/// What a dump says, once it has been seen to add up.
fn read(profile: &Profile) -> Books {
    let mut books = Books::default();
    for Cpu { nodes, unplaced, totals, overheads, .. } in &profile.cpus {
        let mut stacks: Vec<Vec<Row>> = Vec::new();
        for node in nodes {
            let mut stack = node.parent.map_or(Vec::new(), |parent| stacks[parent as usize].clone());
            stack.push(row(node));
            books.charge(&stack, node.ticks);
            books.count(&stack, node.calls);
            stacks.push(stack);
        }
        for lost in unplaced {
            *books.calls.entry(place(lost.function)).or_default() += lost.calls;
            *books.own.entry(place(lost.function)).or_default() += lost.ticks;
        }
        let charged: i64 = nodes.iter().map(|node| node.ticks).chain(unplaced.iter().map(|lost| lost.ticks)).sum();
        assert_eq!(charged + totals.overhead, totals.elapsed as i64);
        assert_eq!(overheads.iter().map(|part| part.ticks).sum::<i64>(), totals.overhead);
        assert!(overheads.iter().all(|part| part.ticks >= 0), "{overheads:?}");
    }
    books.without_zeros()
}

fn losses(profile: &Profile, count: fn(&Losses) -> u64) -> u64 {
    profile.cpus.iter().map(|cpu| count(&cpu.totals.losses)).sum()
}

/// Takes the steps in `before` unrecorded, records those in `steps`, and ends the recording.
fn run(
    (words, ring_words): (usize, usize),
    before: &[(u64, Step)],
    steps: &[(u64, Step)],
    end: fn(Machine) -> (Profile, Books),
) -> (Profile, Books) {
    let (mut memory, mut ring) = (vec![0; words], vec![0; ring_words]);
    let mut machine = Machine::new(&mut memory, &mut ring);
    before.iter().for_each(|&(ticks, step)| machine.run(ticks, step));
    machine.start();
    steps.iter().for_each(|&(ticks, step)| machine.run(ticks, step));
    end(machine)
}

/// Records with a trace, and so with no shortcuts, and checks that shortcuts give the very same profile.
fn record(words: usize, before: &[(u64, Step)], steps: &[(u64, Step)]) -> (Profile, Books) {
    let [quick, traced] = [0, 1 << 16].map(|ring| run((words, ring), before, steps, |machine| machine.finish()));
    assert_eq!(read(&quick.0), read(&traced.0));
    assert!(quick.0.cpus.iter().zip(&traced.0.cpus).all(|(quick, traced)| quick.totals == traced.totals));
    traced
}

#[track_caller]
fn assert_same<K: Ord + Debug, V: Eq + Debug>(recorded: &BTreeMap<K, V>, expected: &BTreeMap<K, V>) {
    for key in recorded.keys().chain(expected.keys()) {
        assert_eq!(recorded.get(key), expected.get(key), "{key:x?}");
    }
}

#[track_caller]
fn assert_exact(recorded @ (profile, expected): &(Profile, Books)) {
    assert_flat_profile_exact(recorded);
    let books = read(profile);
    assert_same(&books.arcs, &expected.arcs);
    assert_same(&books.paths, &expected.paths);
    assert!(profile.cpus.iter().all(|cpu| cpu.totals.losses == Losses::default()));
}

#[track_caller]
fn assert_flat_profile_exact((profile, expected): &(Profile, Books)) {
    let books = read(profile);
    assert_same(&books.calls, &expected.calls);
    assert_same(&books.own, &expected.own);
}

fn ticks() -> impl Strategy<Value = u64> {
    prop_oneof![30 => 0..1000u64, 1 => 1u64 << 31..1 << 34]
}

/// Calls, tail jumps, marks and returns among so many functions.
fn calls(functions: u64) -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => (0..functions, 0..3u64).prop_map(|(callee, site)| Step::Call(callee, site)),
        6 => Just(Step::Return),
        2 => (0..functions).prop_map(Step::Jump),
        2 => any::<bool>().prop_map(Step::Mark),
    ]
}

fn anything(functions: u64) -> impl Strategy<Value = Step> {
    prop_oneof![
        40 => calls(functions),
        3 => (32..35u32, any::<bool>()).prop_map(|(vector, masked)| Step::Interrupt(vector, masked)),
        1 => Just(Step::User),
        1 => Just(Step::Idle),
        3 => Just(Step::Moment),
        1 => Just(Step::Serve),
        3 => (0..2usize).prop_map(Step::Switch),
        2 => Just(Step::OtherCpu),
    ]
}

/// The time before a masked interrupt waits for the next event to say whose it is, as if there had been no interrupt.
/// Where frames are unknown or dropped, the reference knows more than that event can tell.
fn unmasked(functions: u64) -> impl Strategy<Value = Step> {
    anything(functions).prop_map(|step| match step {
        Step::Interrupt(vector, _) => Step::Interrupt(vector, false),
        other => other,
    })
}

fn run_of(step: impl Strategy<Value = Step>, most: usize) -> impl Strategy<Value = Vec<(u64, Step)>> {
    prop::collection::vec((ticks(), step), 0..most)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1995),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_call_and_tick_is_on_its_path(steps in (2..12u64).prop_flat_map(|few| run_of(anything(few), 600))) {
        assert_exact(&record(ROOMY, &[], &steps));
    }

    #[test]
    fn the_trace_holds_every_call_and_tick(steps in run_of(anything(6), 600)) {
        for Cpu { nodes, trace, .. } in record(ROOMY, &[], &steps).0.cpus {
            let mut rebuilt = vec![(0, 0); nodes.len()];
            for event in trace.unwrap().events {
                match event.kind {
                    EventKind::Call(node) => rebuilt[node.unwrap() as usize].0 += 1,
                    EventKind::Charge(node) => rebuilt[node.unwrap() as usize].1 += event.spent,
                    _ => assert_eq!(event.spent, 0),
                }
            }
            assert_eq!(rebuilt, Vec::from_iter(nodes.iter().map(|node| (node.calls, node.ticks))));
        }
    }

    #[test]
    fn recursion_deeper_than_the_stack_of_frames_loses_nothing(
        down in prop::collection::vec(0..4u64, 300..700),
        bottom in run_of(anything(6), 100),
    ) {
        let up = down.iter().map(|_| (7, Step::Return));
        let down = down.iter().map(|&callee| (5, Step::Call(callee, 0)));
        let bottom = bottom.into_iter().filter(|(_, step)| !matches!(step, Step::Mark(_)));
        assert_exact(&record(ROOMY, &[], &Vec::from_iter(down.chain(bottom).chain(up))));
    }

    #[test]
    fn a_full_pool_keeps_calls_and_self_times(steps in run_of(anything(40), 400)) {
        let flood = (0..FUNCTIONS).flat_map(|callee| [(1, Step::Call(callee, 0)), (1, Step::Return)]);
        let (first, second) = steps.split_at(steps.len() / 2);
        let recorded = record(CRAMPED, &[], &[first, &Vec::from_iter(flood), second].concat());
        assert!(recorded.0.cpus.iter().any(|cpu| !cpu.unplaced.is_empty()));
        assert_flat_profile_exact(&recorded);
    }

    #[test]
    fn a_start_deep_in_a_call_keeps_calls_and_self_times(before in run_of(calls(8), 40), steps in run_of(unmasked(8), 200)) {
        // A mark that was passed unrecorded cannot be known, and nor can half a jump.
        let before = before.into_iter().filter(|(_, step)| matches!(step, Step::Call(..)));
        let recorded = record(ROOMY, &Vec::from_iter(before), &steps);
        assert_flat_profile_exact(&recorded);
        assert_eq!(losses(&recorded.0, |lost| lost.resyncs), 0);
    }

    #[test]
    fn a_call_or_return_after_longjmp_keeps_calls_and_self_times(steps in run_of(prop_oneof![
        20 => unmasked(8),
        1 => (1..4usize, any::<bool>()).prop_map(|(calls, then_calls)| Step::Escape(calls, then_calls)),
    ], 300)) {
        assert_flat_profile_exact(&record(ROOMY, &[], &steps));
    }

    #[test]
    fn a_large_frame_with_no_sleds_does_not_cut_the_path(steps in run_of(prop_oneof![
        8 => anything(8),
        1 => (0..8u64, 0..8u64).prop_map(|(callee, after)| Step::CallThrough(callee, after)),
    ], 300)) {
        assert_exact(&record(ROOMY, &[], &steps));
    }

    #[test]
    fn a_rescued_profile_adds_up_to_the_time_on_the_clock(steps in run_of(anything(8), 300)) {
        // `read` compares the rows and the overhead with the elapsed time, which is taken from the clock.
        read(&run((ROOMY, 0), &[], &steps, |machine| machine.rescue()).0);
    }
}

#[test]
fn a_tick_that_is_in_no_bucket_shows_in_a_rescued_profile() {
    let (profile, _) = run((ROOMY, 0), &[], &[(10, Step::Call(0, 0))], |machine| {
        machine.arena.cpu(0).unwrap().block.ledger.clock.last.add(7);
        machine.rescue()
    });
    let Cpu { nodes, totals, .. } = &profile.cpus[0];
    assert_eq!(nodes.iter().map(|node| node.ticks).sum::<i64>() + totals.overhead + 7, totals.elapsed as i64);
}

#[test]
fn the_time_before_a_longjmp_is_seen_is_unsure_in_both_functions() {
    let steps = [(1, Step::Call(5, 0)), (2, Step::Call(6, 0)), (3, Step::Call(7, 0)), (400, Step::Escape(2, true))];
    let unsure = record(ROOMY, &[], &steps).0.cpus.remove(0).unsure;
    assert_eq!(unsure, [5, 7].map(|number| Unsure { function: function(number), ticks: 400 }));
}

#[test]
fn the_second_of_each_usual_event_takes_a_shortcut() {
    let mut memory = vec![0; ROOMY];
    let mut machine = Machine::new(&mut memory, &mut []);
    machine.start();
    machine.run(1, Step::Call(0, 0));
    let ends = [Step::Interrupt(32, false), Step::Interrupt(2, true), Step::Idle].map(|step| [step, Step::Return]);
    let steps = [ends.as_flattened(), &[Step::Mark(false), Step::Mark(true), Step::Moment]].concat();
    steps.iter().for_each(|&step| machine.run(1, step));
    machine.shortcuts = 0;
    steps.iter().for_each(|&step| machine.run(1, step));
    assert_eq!(machine.shortcuts, steps.len());
}

#[test]
fn a_stack_of_too_many_distinct_functions_is_a_counted_loss() {
    let down = (0..FUNCTIONS).map(|callee| (5, Step::Call(callee, 0)));
    let recorded = record(ROOMY, &[], &Vec::from_iter(down.clone().chain(down.map(|_| (7, Step::Return)))));
    assert_flat_profile_exact(&recorded);
    assert!(losses(&recorded.0, |lost| lost.too_deep) > 0);
}

#[test]
fn a_clock_that_steps_back_is_clamped_and_counted() {
    let mut memory = vec![0; ROOMY];
    let mut machine = Machine::new(&mut memory, &mut []);
    machine.start();
    machine.run(10, Step::Call(0, 0));
    machine.clocks[0] -= 1 << 35;
    machine.run(0, Step::Call(1, 0));
    machine.run(20, Step::Return);
    let (profile, expected) = machine.finish();
    assert_eq!(read(&profile), expected);
    assert_eq!(losses(&profile, |lost| lost.clock_steps), 1);
    assert!(profile.cpus[0].totals.elapsed < 1000);
}

#[test]
fn more_than_four_billion_calls_are_counted() {
    let mut memory = vec![0; ROOMY];
    let mut machine = Machine::new(&mut memory, &mut []);
    machine.start();
    machine.run(10, Step::Call(0, 0));
    // As if the entry hook had run so often.
    let node = machine.arena.cpu(0).unwrap().tree().nodes().last().unwrap();
    node.calls.add(u32::MAX.into());
    node.before.add(u64::from(u32::MAX) * 34);
    machine.clocks[0] += u64::from(u32::MAX) * 34;
    let last = &machine.arena.cpu(0).unwrap().block.ledger.clock.last;
    last.add(u64::from(u32::MAX) * 34);
    machine.run(20, Step::Return);
    machine.run(0, Step::Call(0, 0));
    let books = read(&machine.finish().0);
    assert_eq!(books.calls[&Row::Function(function(0))], (1 << 32) + 1);
    assert_eq!(books.own[&Row::Function(function(0))], 20);
}
