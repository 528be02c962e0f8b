//! Starts and halts, traces and triggers, and interrupts-off times.

use crate::report::Report;
use crate::script::*;
use guprof::control::{Error, Options, TraceMode, Trigger};
use guprof::dump::{EventKind, Frozen, SpanKind};
use guprof_qemu::observer::Observer;
use guprof_qemu::stream::MASK;

/// `main` calls `f` once for each length, and `f` loops that often; then it calls `last`.
fn loops(lengths: &[u64]) -> Script {
    let mut script = Script::new("main f last");
    for &length in lengths {
        script.call("main", "f");
        (0..length).for_each(|_| _ = script.run("f", &[&[0x75, 0xfe]]));
        script.ret("f+2").run("main+5", &[&[0x75, 0xf9]]);
    }
    script.call("main+7", "last").ret("last");
    script
}

fn tracing(mode: TraceMode, trigger: Option<Trigger>) -> Options {
    let mut options = Options::high_resolution();
    (options.trace, options.trigger) = (Some(mode), trigger);
    options
}

#[test]
fn recording_from_one_call_until_another_has_just_what_lies_between() {
    let script = loops(&[3, 3]);
    let observer = script.play(|observer| {
        observer.start_at(script.at("f"), Options::high_resolution()).unwrap();
        observer.halt_at(script.at("last")).unwrap();
    });
    assert!(observer.has_arrived());
    Report::new(&script.kernel, observer.profile()).assert_paths(&[("main", 0, 4), ("main f", 2, 8)]);
}

#[test]
fn a_halt_leaves_out_what_runs_until_the_next_start_and_a_reset_forgets() {
    let script = loops(&[1, 1, 1, 1, 1]);
    let mut observer = script.observer(ROOMY);
    // The first turn declares its blocks, and each later one is four words.
    let (first, later) = script.words.split_at(loops(&[1, 1]).words.len() - 4 - 10);
    let turn = |observer: &mut Observer, number: usize| observer.feed(&later[4 * number..][..4]).unwrap();
    let calls = |observer: &Observer| Report::new(&script.kernel, observer.profile()).paths()["main f"];
    record(&mut observer);
    observer.feed(first).unwrap();
    observer.halt();
    turn(&mut observer, 0);
    record(&mut observer);
    turn(&mut observer, 1);
    assert_eq!((calls(&observer), observer.profile().header.starts), ((2, 4), 2));
    assert_eq!(observer.start(tracing(TraceMode::KeepLatest, None)), Err(Error::WouldMix));
    observer.reset();
    turn(&mut observer, 2);
    assert_eq!((calls(&observer), observer.profile().header.starts), ((1, 2), 1));
}

#[test]
fn a_trigger_freezes_the_trace_at_the_return_of_the_first_slow_call() {
    let script = loops(&[5, 99, 100, 5]);
    let trigger = Trigger { function: script.at("f"), nanoseconds: 100 };
    let observer = script.play(|observer| observer.start(tracing(TraceMode::KeepLatest, Some(trigger))).unwrap());
    let trace = observer.profile().cpus.remove(0).trace.unwrap();
    let returns = trace.events.iter().filter(|event| matches!(event.kind, EventKind::Return(_)));
    assert_eq!(returns.map(|event| event.spent).collect::<Vec<_>>(), [6, 100, 101]);
    assert_eq!(trace.window.frozen, Frozen::ByTrigger);
    assert!(trace.window.lost_after > 0 && matches!(trace.events.last().unwrap().kind, EventKind::Return(_)));
}

#[test]
fn a_trace_nests_through_a_cold_part_and_a_thunk() {
    let mut script = Script::new("main f f.cold __x86_indirect_thunk_rax g");
    script.call("main", "f").jump("f", "f.cold").jump("f.cold", "f+20");
    script.call("f+20", "__x86_indirect_thunk_rax").run("__x86_indirect_thunk_rax", &[JMP_RAX]);
    script.ret("g").ret("f+25").run("main+5", &[NOP]);
    let observer = script.play(|observer| observer.start(tracing(TraceMode::KeepLatest, None)).unwrap());
    let report = Report::new(&script.kernel, observer.profile());
    assert_eq!(report.calls_of("g"), [("main f g".into(), 1)]);
    report.assert_trace_is_whole();
}

#[test]
fn a_span_ends_at_popf_if_that_turns_interrupts_on() {
    for (are_on, spans) in [(1, (2, 5, 3)), (0, (1, 6, 6))] {
        let mut script = Script::new("main");
        script.send(MASK, 1).run("main", &[STI]).run("main+1", &[CLI, NOP, NOP, POPF]).send(MASK, are_on);
        let report = script.run("main+5", &[CLI, NOP, STI]).report();
        assert_eq!(report.spans(SpanKind::InterruptsOff)["main"], spans);
    }
}

#[test]
fn a_call_that_was_followed_on_another_path_still_halts_recording_once_it_is_awaited() {
    let mut script = Script::new("main shared last");
    script.call("main", "shared").call("shared", "last").ret("last").ret("shared+5");
    let before = script.words.len();
    script.call("main+5", "shared").call("shared", "last").ret("last");
    let mut observer = script.observer(ROOMY);
    record(&mut observer);
    observer.feed(&script.words[..before]).unwrap();
    observer.halt_at(script.at("last")).unwrap();
    observer.feed(&script.words[before..]).unwrap();
    assert!(observer.has_arrived());
}
