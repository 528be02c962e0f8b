//! One small kernel on each instruction set, against QEMU's log of every instruction and against its own source.

use crate::machines::*;
use crate::report::Report;
use guprof::control::{Options, TraceMode};
use guprof::dump::SpanKind;
use guprof_qemu::observer::{Observer, Sighting};
use std::collections::BTreeMap;

const BY_RETURN: &str = "";
const BY_TRAP: &str = "-DBY_TRAP";

fn observe(machine: &Machine, stream: &[Vec<u64>], trace: Option<TraceMode>) -> Report {
    let (mut observer, mut options) = (Observer::new(machine.kernel.clone()), Options::high_resolution());
    options.trace = trace;
    observer.start(options).unwrap();
    observer.halt_at(machine.address("finish")).unwrap();
    stream.iter().for_each(|words| observer.feed(words).unwrap());
    assert!(observer.has_arrived(), "the kernel did not finish");
    assert_eq!(observer.sighting(), Sighting::Ran);
    Report::new(&machine.kernel, observer.profile())
}

#[track_caller]
fn assert_equals_log(machine: &Machine, report: &Report) {
    let observed = report.profile.cpus.iter().map(|cpu| (cpu.totals.cpu, report.functions(cpu)));
    let (observed, logged): (BTreeMap<_, _>, _) = (observed.collect(), machine.logged());
    assert_eq!(observed.keys().collect::<Vec<_>>(), logged.keys().collect::<Vec<_>>());
    for ((cpu, observed), logged) in observed.iter().zip(logged.values()) {
        let names = observed.keys().chain(logged.keys());
        let differences = names.map(|name| (name, (observed.get(name), logged.get(name)))).filter(|(_, (a, b))| a != b);
        assert_eq!(differences.collect::<BTreeMap<_, _>>(), [].into(), "observed and logged, on CPU {cpu}");
    }
}

/// `alpha` works 40 rounds, and two threads of `beta` 25 each.
#[track_caller]
fn assert_paths(report: &Report) {
    assert_eq!(report.lost_paths(), 0, "{:#?}", report.paths());
    // Whether a call is a tail call is up to the compiler.
    let calls_of = |function| -> Vec<_> {
        report.calls_of(function).into_iter().map(|(path, calls)| (path.replace('>', ""), calls)).collect()
    };
    let in_work = |paths: &[(&str, u64)]| -> Vec<_> {
        let under =
            |thread, rounds| paths.iter().map(move |(path, each)| (format!("{thread} work {path}"), rounds * each));
        under("alpha", 40).chain(under("beta", 50)).collect()
    };
    assert_eq!(calls_of("second_hop"), in_work(&[("first_hop second_hop", 1)]));
    assert_eq!(calls_of("pointed_at"), in_work(&[("pointed_at", 1), ("through_pointer pointed_at", 1)]));
    assert_eq!(calls_of("far_away"), in_work(&[("far_away", 1)]));
    assert_eq!(calls_of("throw"), in_work(&[("catch thrower inner_thrower throw", 1)]));
    assert_eq!(calls_of("fault"), in_work(&[("fault", 1)]));
    assert_eq!(calls_of("pong"), in_work(&[("ping pong", 1), ("ping pong ping pong", 2)]));
    for (handler, times) in [("nest", Some(90)), ("tick", None)] {
        let [(path, calls)] = &calls_of(handler)[..] else { panic!("{:?}", calls_of(handler)) };
        assert!(path.starts_with("trap ") && path.ends_with(&format!("trap_entry trap {handler}")), "{path}");
        assert!(times.map_or(*calls > 30, |times| times == *calls), "{calls} calls of {handler}");
    }
    let paths = report.paths();
    // The program's instructions: 50 rounds of a loop of 40, and four around them.
    assert_eq!(paths["user"].1, 50 * (2 * 40 + 5) + 4);
    assert!(paths["idle"].1 > 5 * 2500);
}

fn check(board: &'static Board, flags: &str) {
    let machine = Machine::build(board, 1, flags);
    let stream = machine.stream(&[]);
    let report = observe(&machine, &stream, None);
    machine.log();
    assert_equals_log(&machine, &report);
    assert_paths(&report);
    assert_answers(&report, flags);

    let traced = observe(&machine, &stream, Some(TraceMode::StopWhenFull));
    assert_eq!(traced.paths(), report.paths());
    traced.assert_trace_is_whole();
}

#[track_caller]
fn assert_answers(report: &Report, flags: &str) {
    let (threads, paths) = (report.threads(), report.paths());
    let counts: Vec<_> = threads.iter().map(|(&name, &(count, _))| (name, count)).collect();
    assert_eq!(counts, [("_start", 1), ("alpha", 1), ("beta", 2), ("digger", 1), ("launcher", 1), ("sleeper", 1)]);

    let (painted, seen) = (16 * paths["_start start sixteen_bytes_used"].0, threads["digger"].1);
    assert!(painted > 13 * 256 + 512 && (painted - 16..=painted + 16).contains(&seen), "{seen} of {painted} bytes");

    let (count, off, _) = report.spans(SpanKind::InterruptsOff)["sleeper masked interrupts_off"];
    let spun = paths["sleeper masked spin"].1 as u64;
    assert!(count == 1 && (spun..spun + 20).contains(&off), "{off} with interrupts off, for {spun} of work");

    // A tick is 2.5 microseconds and the time of its handler, and the nap begins between two.
    let waits = report.spans(SpanKind::OffCpu);
    let path = if flags.contains(BY_TRAP) { "sleeper nap yield syscall" } else { "sleeper nap yield schedule swtch" };
    let &(count, slept, _) = waits.get(path).unwrap_or_else(|| panic!("{waits:#?}"));
    assert!(count == 1 && (9 * 2400..=10 * 2700).contains(&slept), "{count} naps of {slept}");
}

macro_rules! on_each_board {
    ($($name:ident: $board:ident),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn threads_that_switch_by_a_return_match_the_log_and_the_source() {
                check(&$board, BY_RETURN);
            }

            #[test]
            fn threads_that_switch_by_a_traps_return_match_the_log_and_the_source() {
                check(&$board, BY_TRAP);
            }
        }
    )*};
}

on_each_board!(x86_64: X86_64, i386: I386, aarch64: AARCH64, riscv64: RISCV64, riscv32: RISCV32);

mod long {
    use super::*;

    #[test]
    fn threads_that_migrate_among_16_cpus_match_the_log_on_each() {
        let machine = Machine::build(&RISCV64, 16, BY_RETURN);
        // When CPUs take turns depends on where blocks end, so the log must be of the same run.
        let stream = machine.stream(&machine.logging());
        let report = observe(&machine, &stream, None);
        assert_equals_log(&machine, &report);
        assert_eq!(report.profile.cpus.len(), 16);
        let ran_alpha = report.profile.cpus.iter().filter(|cpu| report.functions(cpu).contains_key("alpha"));
        assert!(ran_alpha.count() > 1, "no thread migrated");
        assert_paths(&report);
        assert_paths(&observe(&machine, &machine.stream(&[]), None));
    }

    #[test]
    fn other_builds_match_the_log_and_keep_their_paths() {
        for board in [&X86_64, &I386, &AARCH64, &RISCV64, &RISCV32] {
            for flags in ["-O1 -fno-omit-frame-pointer", "-Os -DBY_TRAP"] {
                let machine = Machine::build(board, 1, flags);
                let report = observe(&machine, &machine.stream(&[]), None);
                machine.log();
                assert_equals_log(&machine, &report);
                assert_paths(&report);
            }
        }
    }
}
