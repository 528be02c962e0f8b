//! Calls and instructions that are known beforehand.

use crate::reading::{FIB_20_CALLS, assert_no_losses, list, paths_to, profile};
use crate::support::{Booted, Level, Scratch, kernel, succeed};
use guprof_qemu::Accelerator;
use object::{Object, ObjectSection};
use std::fs;
use std::process::Command;

#[test]
fn fib_20_makes_21891_calls_in_every_mode() {
    for flags in [&["--real-time"][..], &["--exact"], &["--clock", "8254"], &["--low"]] {
        let report = profile("run_test fib 20", flags);
        assert_eq!(report.row("fib").calls, FIB_20_CALLS, "{flags:?}");
        assert_eq!(report.arc("run_fib", "fib").unwrap()["calls"], 1);
        assert_eq!(report.arc("fib", "fib").unwrap()["calls"], FIB_20_CALLS - 1);
    }
}

#[test]
fn a_function_that_starts_with_a_loop_is_called_once() {
    for flags in [&["--exact"][..], &["--exact", "--low"]] {
        let report = profile("run_test spin 5", flags);
        assert_eq!(report.row("spin_until").calls, 1, "{flags:?}");
        assert_no_losses(&report);
    }
}

#[test]
fn gnu_gprof_reads_a_sampled_dump_as_it_is() {
    let scratch = Scratch::new();
    scratch.record(Level::High, "run_test skew; run_test spin 200", &["--low", "--exact", "--rate", "1000"]);
    let mut gprof = Command::new("gprof");
    let flat = succeed(gprof.args(["-b", "-p"]).arg(kernel(Level::High)).arg(scratch.path("gmon.out")));
    let row =
        |name: &str| -> Vec<_> { flat.lines().find(|line| line.contains(name)).unwrap().split_whitespace().collect() };
    assert_eq!(row("spin_until")[2..4], ["0.20", "1"], "{flat}");
    assert_eq!(row("shared_callee")[2..4], ["0.03", "200"], "{flat}");
}

const MIX: &str = "run_test all; run_test threads 4; run_test syscalls 100; run_test faults; run_test nmis";

#[test]
fn exact_recordings_repeat() {
    for flags in [&["--exact"][..], &["--exact", "--low"]] {
        let (first, second) = (profile(MIX, flags), profile(MIX, flags));
        assert_eq!(first.rows, second.rows, "{flags:?}");
        assert!(first.json == second.json, "{flags:?}");
        assert!(list(&first.json["cpus"])[0]["interrupts"].as_u64() > Some(10) || flags.contains(&"--low"));
    }
}

#[test]
fn exact_recordings_repeat_whatever_the_host_does_on_the_line() {
    let mut booted = Booted::start(Level::High, |machine| machine.accelerator = Accelerator::Exact);
    // The other shell is to have finished starting.
    succeed(&mut booted.kgmon(&Scratch::new()));
    // Far more output than a socket holds, and in the second run, keys that are typed meanwhile.
    let line = "kgmon -rB; help; help; help; run_test json; kgmon -h\r";
    let reports = ["", "\n and some keys \x15"].map(|more| {
        let scratch = Scratch::new();
        booted.send(format!("{line}{more}").as_bytes());
        booted.read_until("profiling is off.\r\nguprof> ");
        succeed(booted.kgmon(&scratch).arg("-p"));
        scratch.report(Level::High, &[])
    });
    assert_eq!(reports[0].rows, reports[1].rows);
}

#[test]
fn self_time_under_exact_is_the_instruction_count() {
    let report = profile("run_test counted 100000", &["--exact"]);
    let (head, tail) = (report.row("counted"), report.row("counted_tail"));
    assert_eq!((head.calls, head.own), (100_000, 33 * 100_000));
    assert_eq!((tail.calls, tail.own), (100_000, 2 * 100_000));
    assert_eq!(report.arc("counted", "counted_tail").unwrap()["calls"], 100_000);
    assert!(report.row("interrupt 32").calls > 5, "the timer did not run");
    assert_no_losses(&report);
}

#[test]
fn marks_have_their_own_counts_and_times() {
    let report = profile("run_test marks 100", &["--exact"]);
    for (name, calls, steps) in [("small", 100, 100), ("medium", 100, 1000), ("rare", 25, 2000), ("large", 100, 10_000)]
    {
        let row = report.row(&format!("marked:{name}"));
        assert_eq!(row.calls, calls, "{name}");
        // Three instructions a step, and a few around the loop.
        assert!((3 * steps..3 * steps + 12).contains(&(row.own / calls as i64)), "{row:?}");
    }
    let marks: i64 = report.rows.iter().filter(|row| row.name.contains("marked:")).map(|row| row.own).sum();
    assert_eq!(report.row("marked").inclusive, report.row("marked").own + marks);
}

#[test]
fn recursion_100000_deep_is_counted_exactly_in_a_few_paths() {
    let report = profile("run_test deep 100000", &["--exact"]);
    let calls = ["descend", "ping", "pong"].map(|name| report.row(name).calls);
    assert_eq!(calls, [100_000, 50_000, 50_000]);
    assert_eq!(report.row("descend").inclusive, report.row("descend").own);
    assert_eq!(report.row("ping").inclusive, report.row("ping").own + report.row("pong").own);
    assert!(["descend", "ping", "pong"].iter().all(|name| paths_to(&report, name).len() <= 2));
    assert_no_losses(&report);
}

#[test]
fn the_demos_dump_is_under_64_kib_on_the_wire() {
    let (booted, scratch) = (Booted::start(Level::High, |_| {}), Scratch::new());
    succeed(booted.kgmon(&scratch).arg("-rB"));
    succeed(booted.kgmon(&scratch).args(["--run", "run_test all"]));
    let sent = || fs::metadata(booted.vm.log(guprof_qemu::Com::Two)).unwrap().len();
    let before = sent();
    succeed(booted.kgmon(&scratch).arg("-hp"));
    let (bytes, report) = (sent() - before, scratch.report(Level::High, &[]));
    println!("{bytes} bytes for {} paths", list(&report.json["paths"]).len());
    assert!(bytes <= 64 << 10, "{bytes} bytes");
    for library in ["serde_json::", "miniz_oxide::", "smoltcp::", "alloc::collections::btree", "core::"] {
        assert!(report.rows.iter().any(|row| row.name.contains(library) && row.calls > 0), "{library} is missing");
    }
    assert_no_losses(&report);
}

#[test]
fn neither_the_slow_path_nor_a_callback_with_sleds_is_recorded() {
    let scratch = Scratch::new();
    scratch.record(Level::High, "run_test json 1; run_test threads 2", &["--exact"]);
    let (report, image) = (scratch.report(Level::High, &["-z"]), std::fs::read(kernel(Level::High)).unwrap());
    let elf = object::File::parse(&*image).unwrap();
    let callback = report.row("time::restart_tick");
    let start = elf.sections().find_map(|section| section.data_range(callback.address.unwrap(), 2).unwrap());
    assert_eq!(start, Some(&[0xeb, 9][..]), "the callback starts with a sled");
    for row in [callback, report.row("engine::slow::slow")] {
        assert_eq!((row.calls, row.own), (0, 0), "{}", row.name);
    }
    assert_no_losses(&report);
}
