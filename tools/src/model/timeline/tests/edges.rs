//! One small trace for each edge.

use super::machine::{ORIGIN, cpu, node, profile};
use super::{decode, scopes};
use crate::model::timeline::{Subject, Timeline};
use guprof::dump::EventKind::{self, *};
use guprof::dump::{Event, NodeKind, Span, SpanKind};
use guprof::profile::Cpu;

const MAIN: Option<u32> = Some(1);
const WORK: Option<u32> = Some(2);
const LEAF: Option<u32> = Some(3);
const TIMER: Option<u32> = Some(4);
const HANDLER: Option<u32> = Some(5);
const USER: Option<u32> = Some(6);
const NAMES: [&str; 7] = ["top", "main", "work", "leaf", "timer", "handler", "user"];

/// A CPU whose events come 100 ticks apart by the clock, the first at `from`.
fn traced(number: u32, from: u64, events: &[(i64, EventKind)]) -> Cpu {
    let nodes = vec![
        node(NodeKind::Top, None, 0),
        node(NodeKind::Call, Some(0), 1),
        node(NodeKind::Call, MAIN, 2),
        node(NodeKind::Call, WORK, 3),
        node(NodeKind::Interrupt, None, 4),
        node(NodeKind::Call, TIMER, 5),
        node(NodeKind::User, None, 6),
    ];
    let at = (ORIGIN + from..).step_by(100);
    cpu(number, nodes, events.iter().zip(at).map(|(&(spent, kind), at)| Event { at, spent, kind }).collect())
}

/// Each track on a line. `?` stands where a start or an end was not seen.
fn drawn(timeline: &Timeline) -> Vec<String> {
    let line = |track: crate::model::timeline::Track| {
        let slices = track.slices.iter().map(|slice| {
            let name = match slice.scope.subject {
                Subject::Row(row) => NAMES[row],
                Subject::Unplaced => "unplaced",
                Subject::OffCpu => "off",
                Subject::Span(_, lock) => ["-", "A", "B"][lock as usize],
            };
            let [before, after] =
                [slice.scope.start_seen, slice.scope.end_seen].map(|seen| if seen { "" } else { "?" });
            format!("{}{name} {before}{}-{}{after}", ">".repeat(slice.depth as usize), slice.start, slice.end)
        });
        format!("{}: {}", track.id, slices.collect::<Vec<_>>().join(", "))
    };
    timeline.tracks().into_iter().map(line).collect()
}

fn one_cpu(events: &[(i64, EventKind)]) -> Timeline {
    decode(&profile(vec![traced(0, 0, events)]))
}

#[test]
fn a_wrapped_ring_finds_the_calls_that_it_began_in() {
    let timeline = one_cpu(&[(0, Return(LEAF)), (2, Call(LEAF)), (3, Return(LEAF)), (4, Return(WORK))]);
    assert_eq!(drawn(&timeline), ["CPU 0: main ?0-9?, >work ?0-9, >>leaf ?0-0, >>leaf 2-5"]);
    let leaf = &timeline.latencies()[0];
    assert_eq!((leaf.row, leaf.cut, leaf.whole.as_ref().unwrap().running.min), (3, 1, 3));
    assert!(timeline.latencies()[1..].iter().all(|other| other.whole.is_none()));
}

#[test]
fn a_handler_that_switches_threads_is_split_between_the_cpus_that_ran_it() {
    let first =
        [(0, Start), (0, Call(MAIN)), (5, Call(TIMER)), (1, Call(HANDLER)), (2, Charge(HANDLER)), (0, SwitchOut(7))];
    let second = [(0, SwitchIn(7)), (3, Return(HANDLER)), (1, Return(TIMER)), (4, Return(MAIN)), (0, Stop)];
    // The second CPU's clock is behind, so it seems to take the thread before the first lets go.
    let timeline = decode(&profile(vec![traced(0, 0, &first), traced(1, 450, &second)]));
    let tracks = [
        "thread 7: main 0-458, >timer 5-454, >>off 8-450",
        "CPU 0 interrupts: timer 5-8, >handler 6-8",
        "CPU 1 interrupts: timer 450-454, >handler 450-453",
    ];
    assert_eq!(drawn(&timeline), tracks);
    assert_eq!(scopes(&timeline).map(|scope| scope.inclusive).collect::<Vec<_>>(), [9, 7, 5, 0]);
}

#[test]
fn a_stop_cuts_short_the_calls_of_threads_that_wait() {
    let before = [(0, Start), (0, Call(MAIN)), (1, Charge(MAIN)), (0, SwitchOut(1)), (0, SwitchIn(2)), (0, Stop)];
    let after = [(0, Start), (0, SwitchOut(2)), (0, SwitchIn(1)), (0, Found(MAIN)), (2, Return(MAIN)), (0, Stop)];
    assert_eq!(drawn(&one_cpu(&[before, after].concat())), ["thread 1: main 0-1?, main ?1-3"]);
}

#[test]
fn user_mode_is_a_scope_of_its_own_and_no_call() {
    let timeline =
        one_cpu(&[(0, Call(MAIN)), (9, Charge(USER)), (0, Call(TIMER)), (1, Return(TIMER)), (2, Return(MAIN))]);
    assert_eq!(drawn(&timeline), ["CPU 0: main 0-12, >user 0-9, >timer 9-10", "CPU 0 interrupts: timer 9-10"]);
    let user = &timeline.latencies()[0];
    assert_eq!((user.row, user.calls, user.own), (6, 0, 9));
    assert_eq!(scopes(&timeline).next().unwrap().inclusive, 2);
}

#[test]
fn an_abandoned_call_has_no_duration() {
    let timeline = one_cpu(&[(0, Call(MAIN)), (1, Call(WORK)), (0, Abandon(WORK)), (2, Return(MAIN))]);
    assert_eq!(drawn(&timeline), ["CPU 0: main 0-3, >work 1-1?"]);
}

#[test]
fn a_contradiction_cuts_every_open_call_short() {
    let timeline = one_cpu(&[(0, Call(MAIN)), (1, Call(WORK)), (2, Return(MAIN))]);
    assert_eq!(
        (drawn(&timeline), timeline.contradictions),
        (vec!["CPU 0: main 0-1?, >work 1-1?, main ?1-3".into()], 1)
    );
}

#[test]
fn a_call_around_an_unplaced_one_is_not_measured() {
    let timeline = one_cpu(&[(0, Call(MAIN)), (1, Call(None)), (2, Return(None)), (1, Return(MAIN))]);
    assert_eq!(drawn(&timeline), ["CPU 0: main 0-4?, >unplaced 1-3?"]);
}

/// Spans 0 and 1 hold the locks A and B, and span 2 has interrupts off.
fn with_spans(mut cpu: Cpu) -> Cpu {
    let kinds = [(SpanKind::LockHold, 1), (SpanKind::LockHold, 2), (SpanKind::InterruptsOff, 0)];
    cpu.spans =
        kinds.map(|(kind, lock)| Span { kind, node: MAIN, lock, count: 1, total: 0, max: 0, ended_at: 0 }).into();
    cpu
}

#[test]
fn locks_taken_hand_over_hand_get_a_track_each() {
    let edges = [Begin(Some(0)), Begin(Some(1)), End(Some(0)), Begin(Some(2)), End(Some(1)), Begin(None), Stop];
    let events = edges.into_iter().flat_map(|edge| [(10, Charge(MAIN)), (0, edge)]);
    let events: Vec<_> = [(0, Start), (0, Call(MAIN))].into_iter().chain(events).collect();
    let timeline = decode(&profile(vec![with_spans(traced(0, 0, &events))]));
    let expected =
        ["CPU 0 locks and waits: A 10-30", "CPU 0 locks and waits: B 20-50", "CPU 0 interrupts off: - 40-70?"];
    assert_eq!(drawn(&timeline)[1..], expected);
    assert_eq!(timeline.undrawn_spans, 1, "the span that had no room is counted");
}

#[test]
fn a_lock_that_another_thread_releases_ends_then() {
    let taken =
        [(0, Start), (0, Call(MAIN)), (0, Begin(Some(0))), (5, Charge(MAIN)), (0, SwitchOut(1)), (0, SwitchIn(2))];
    let released =
        [(0, Call(MAIN)), (7, Charge(MAIN)), (0, End(Some(0))), (0, End(Some(1))), (9, Return(MAIN)), (0, Stop)];
    let timeline = decode(&profile(vec![with_spans(traced(0, 0, &[taken, released].concat()))]));
    assert_eq!(drawn(&timeline)[1..], ["thread 1 locks and waits: A 0-12", "thread 2: main 5-21"]);
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let events: Vec<_> = (1..=200).rev().flat_map(|ticks| [(0, Call(LEAF)), (ticks, Return(LEAF))]).collect();
    let timeline = one_cpu(&events);
    let latencies = timeline.latencies();
    let running = &latencies[0].whole.as_ref().unwrap().running;
    assert_eq!([running.min, running.median, running.p99, running.max], [1, 100, 198, 200]);
    assert_eq!(running.worst.outwards().map(|scope| scope.subject).collect::<Vec<_>>(), [3, 2, 1].map(Subject::Row));
}
