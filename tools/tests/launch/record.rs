//! `record` on a kernel that is well: each flag reaches the profile.

use crate::lab::{Lab, assert_has};
use crate::support::{Level, fail, kernel, succeed, text};
use guprof::dump::Source;
use guprof::profile::Profile;
use guprof_tools::files::facts;
use guprof_tools::files::store::{Companion, load_companion};
use std::fs;

pub fn profile(lab: &Lab, name: &str) -> Profile {
    match load_companion(&lab.path(name), &fs::read(lab.path(name)).unwrap()).unwrap() {
        Companion::Found(profile) => *profile,
        other => panic!("the companion is {other:?}"),
    }
}

#[test]
fn a_plain_recording_counts_instructions_repeats_and_shows_only_the_lines_output() {
    let lab = Lab::new();
    let runs = [("first", &[][..]), ("second", &["--exact"])].map(|(name, flags)| {
        let output = succeed(lab.record_line("run_test fib 20; run_test json 2").args(flags).args(["-o", name]));
        let mut report = lab.report(Level::High, &[name]);
        report.json["run"]["flags"].take();
        (output, fs::read(lab.path(name)).unwrap(), report)
    });
    assert!(runs[0] == runs[1], "two exact runs differ");
    let (output, _, report) = &runs[0];
    assert!(output.starts_with("fib(20) = 6765\n") && output.lines().count() == 4, "{output}");
    assert_eq!(report.row("fib").calls, 21_891);
    report.assert_conserved();
    let saved = profile(&lab, "first").facts;
    assert_eq!([facts::CPUS, facts::TIMERS, facts::END].map(|name| &saved[name]), ["1", "exact", "the line finished"]);
    assert!(saved.contains_key(facts::QEMU) && !saved.contains_key(facts::DATE));
    lab.assert_tidy();
}

#[test]
fn a_finished_recording_outlives_its_folder() {
    let lab = Lab::new();
    let recorder = |damage: &str| {
        fs::create_dir_all(lab.path("out")).unwrap();
        lab.script("qemu", &format!(r#"[ "$1" = -S ] && {damage}; exec qemu-system-x86_64 "$@""#));
        let mut record = lab.record_line("run_test fib 10");
        record.env("GUPROF_QEMU", lab.path("qemu")).args(["-o", "out/fib"]);
        record
    };
    succeed(&mut recorder("rmdir out"));
    assert_eq!(lab.report(Level::High, &["out/fib"]).row("fib").calls, 177);

    let complaint = fail(&mut recorder("rm -r out && touch out"));
    let elsewhere = complaint.split_once("; saved ").and_then(|(_, rest)| rest.split(' ').next()).expect(&complaint);
    assert_eq!(lab.report(Level::High, &[elsewhere]).row("fib").calls, 177);
}

#[test]
fn the_emulators_clock_is_kept_where_it_is_asked_for_or_needed() {
    let lab = Lab::new();
    for flags in [&["--real-time"][..], &["--clock", "tsc"], &["--", "-smp", "2"]] {
        succeed(lab.record_line("run_test fib 5").args(flags));
        let profile = profile(&lab, "gmon.out");
        assert_eq!((profile.header.source, profile.doubts), (Source::Tsc, vec![]), "{flags:?}");
        assert!(profile.facts[facts::TIMERS] == "real" && profile.facts.contains_key(facts::DATE));
    }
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
    assert_has(
        &succeed(lab.recorder(kernel(Level::High)).args(["--seconds", "0.5", "--real-time"])),
        &["reference kernel"],
    );
    let report = lab.report(Level::High, &[]);
    assert!(report.elapsed as f64 > 0.4 * report.json["ticks_per_second"].as_f64().unwrap());
}

#[test]
fn precise_and_spans_reach_the_profile() {
    let lab = Lab::new();
    for (flags, expected) in
        [(&["--precise"][..], (true, false, false)), (&["--spans", "--in-steps"], (false, true, true))]
    {
        succeed(lab.record_line("run_test fib 5").args(flags));
        // In steps, the waits for the host are in the profile, so it does not repeat.
        let header = profile(&lab, "gmon.out").header;
        assert_eq!((header.precise, header.spans, header.unrepeatable), expected);
    }
}

#[test]
fn repeats_are_kept_and_the_rows_that_differ_are_named() {
    let lab = Lab::new();
    let said = |flags: &[&str]| text(&lab.record_line("run_test fib 15").args(flags).output().unwrap().stderr);
    assert_has(&said(&["--exact", "--trace", "--repeat", "2"]), &["all 2 runs have the same calls and self times"]);
    let exact = profile(&lab, "gmon.out");
    assert_eq!(exact.repeats[0].cpus[0].nodes, exact.cpus[0].nodes);
    assert!(exact.cpus[0].trace.is_some() && exact.repeats[0].cpus[0].trace.is_none());

    // The emulator's own times never repeat.
    let with_a_network = ["--real-time", "--repeat", "3", "--only", "fib", "--", "-nic", "hubport,hubid=0,model=e1000"];
    assert_has(&said(&with_a_network), &["the 3 runs did", "These rows differ", "::fib: "]);
    let emulated = profile(&lab, "gmon.out");
    assert!(emulated.repeats.len() == 2 && emulated.header.unrepeatable);
    lab.assert_tidy();
}
