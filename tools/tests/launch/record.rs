//! `record` on a kernel that is well: each flag reaches the profile.

use crate::lab::{Lab, assert_has};
use crate::support::{Level, kernel, succeed};
use guprof::dump::Source;
use guprof::profile::Profile;
use guprof_tools::files::store::{Companion, load_companion};
use std::fs;

fn profile(lab: &Lab, name: &str) -> Profile {
    match load_companion(&lab.path(name), &fs::read(lab.path(name)).unwrap()).unwrap() {
        Companion::Found(profile) => *profile,
        other => panic!("the companion is {other:?}"),
    }
}

#[test]
fn an_exact_recording_repeats_and_shows_only_the_lines_output() {
    let lab = Lab::new();
    let runs = ["first", "second"].map(|name| {
        let output = succeed(lab.record_line("run_test fib 20; run_test json 2").args(["--exact", "-o", name]));
        (output, fs::read(lab.path(name)).unwrap(), lab.report(Level::High, &[name]))
    });
    assert!(runs[0] == runs[1], "two exact runs differ");
    let (output, _, report) = &runs[0];
    assert!(output.starts_with("fib(20) = 6765\n") && output.lines().count() == 4, "{output}");
    assert_eq!(report.row("fib").calls, 21_891);
    report.assert_conserved();
    lab.assert_tidy();
}

#[test]
fn sampling_takes_its_rate() {
    let lab = Lab::new();
    succeed(lab.record_line("run_test fib 20").args(["--low", "--rate", "2500"]));
    let report = lab.report(Level::High, &[]);
    assert_eq!((report.row("fib").calls, &report.json["ticks_per_second"]), (21_891, &2500.into()));
}

#[test]
fn the_clock_and_the_port_can_be_chosen() {
    let lab = Lab::new();
    succeed(lab.record_line("run_test fib 10").args(["--clock", "8254", "--com", "1"]));
    assert_eq!(profile(&lab, "gmon.out").header.source, Source::I8254);
}

#[test]
fn a_filter_and_a_trace_reach_every_cpu() {
    let lab = Lab::new();
    succeed(lab.record_line("run_test fib 10; run_test abc").args(["--cpus", "2", "--trace", "--skip", "fib"]));
    let (profile, report) = (profile(&lab, "gmon.out"), lab.report(Level::High, &["-z"]));
    assert!(profile.cpus.len() == 2 && profile.cpus.iter().all(|cpu| cpu.trace.is_some()));
    assert_eq!(report.row("fib").calls, 0);
    assert!(report.row("c").calls > 0);
}

#[test]
fn a_line_can_be_typed_in_steps() {
    let lab = Lab::new();
    assert_has(&succeed(lab.record_line("run_test fib 20").args(["--in-steps", "--only", "fib"])), &["6765"]);
    assert_eq!(lab.report(Level::High, &[]).row("fib").calls, 21_891);
}

#[test]
fn a_span_of_time_needs_no_line() {
    let lab = Lab::new();
    assert_has(&succeed(lab.recorder(kernel(Level::High)).args(["--seconds", "0.5"])), &["reference kernel"]);
    let report = lab.report(Level::High, &[]);
    assert!(report.elapsed as f64 > 0.4 * report.json["ticks_per_second"].as_f64().unwrap());
}
