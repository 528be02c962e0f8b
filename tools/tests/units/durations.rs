//! `--latency` keeps the durations of a function's calls for the whole run. timed.S has their arithmetic.

use crate::lab::{Lab, RISCV64};
use crate::support::{Report, succeed, text};
use serde_json::{Value, json};

fn timed(names: &[&str], flags: &[&str]) -> Report {
    let flags: Vec<_> = names.iter().flat_map(|name| ["--latency", name]).chain(flags.iter().copied()).collect();
    Lab::new(&RISCV64, "timed.S").observe_with(&flags, "")
}

#[track_caller]
fn entry<'a>(report: &'a Report, name: &str) -> &'a Value {
    let all = &report.json["latency"];
    all.as_array().and_then(|all| all.iter().find(|it| it["name"] == name)).unwrap_or_else(|| panic!("{all}"))
}

/// The calls, the least and the greatest.
#[track_caller]
fn exact(report: &Report, name: &str) -> [u64; 3] {
    ["calls", "min", "max"].map(|key| entry(report, name)[key].as_u64().unwrap())
}

#[test]
fn the_extremes_are_exact_and_the_worst_has_its_path_and_moment() {
    let report = timed(&["spin"], &["--from", "main"]);
    assert_eq!(exact(&report, "spin"), [1001, 3, 4001]);
    let spin = entry(&report, "spin");
    for (key, truth) in [("median", 1003), ("p99", 1983)] {
        assert!(spin[key].as_u64().unwrap().abs_diff(truth) * 50 <= truth, "{spin}");
    }
    assert_eq!(spin["worst"]["at"], 1_006_014);
    assert!(spin["worst"]["path"].as_array().unwrap().ends_with(&["main", "rare", "spin"].map(Value::from)), "{spin}");
}

#[test]
fn each_level_of_a_recursion_and_each_end_of_a_tail_call_is_a_call() {
    let report = timed(&["down", "jumps", "jumped_to"], &[]);
    assert_eq!(
        ["down", "jumps", "jumped_to"].map(|name| exact(&report, name)),
        [[10, 6, 78], [4, 23, 23], [4, 21, 21]]
    );
    assert_eq!(entry(&report, "down")["median"], 38);
}

#[test]
fn a_call_lasts_while_its_thread_is_off_the_cpu_or_in_a_trap() {
    let report = timed(&["blocks", "delay", "asks"], &[]);
    assert_eq!(["blocks", "delay"].map(|name| exact(&report, name)), [[4, 228, 229], [4, 201, 201]]);
    assert_eq!(exact(&report, "asks"), [1, 13 + 14 + 104 + 18 + 6, 155]);
}

#[test]
fn a_trap_is_named_as_its_row_is() {
    let (call, illegal) = ("trap to handler (system call)", "trap to handler (illegal instruction)");
    let report = timed(&[call], &[]);
    assert_eq!((exact(&report, call), report.json["latency"].as_array().unwrap().len()), ([3, 14, 104], 1));
    let report = timed(&["trap to handler", "handler"], &[]);
    assert_eq!([call, illegal, "handler"].map(|name| exact(&report, name)), [[3, 14, 104], [1, 6, 6], [4, 6, 104]]);
}

#[test]
fn only_calls_within_the_recording_count() {
    let report = timed(&["spin", "main", "rare"], &["--from", "rare", "--until", "down"]);
    assert_eq!([exact(&report, "spin"), exact(&report, "rare")], [[1, 4001, 4001], [1, 4008, 4008]]);
    assert_eq!(report.json["latency"].as_array().unwrap().len(), 2);
}

#[test]
fn durations_are_in_the_profiles_unit() {
    let report = Lab::new(&RISCV64, "kernel.c").observe("--count data-misses --latency reads");
    assert_eq!(exact(&report, "reads")[1..], [0, 1024]);
    assert_eq!(
        entry(&report, "reads")["worst"]["path"].as_array().unwrap().iter().rev().nth(1),
        Some(&json!("large_again"))
    );
}

#[test]
fn the_text_report_has_them_and_several_runs_add_up() {
    let lab = Lab::new(&RISCV64, "timed.S");
    lab.observe("--latency spin");
    let text = succeed(&mut lab.gprof4("--format latency"));
    assert!(["1001", "4001", "rare"].iter().all(|word| text.contains(word)), "{text}");
    assert_eq!(exact(&lab.report(&["gmon.out", "gmon.out"]), "spin"), [2002, 3, 4001]);
}

#[test]
fn an_unknown_name_is_refused_before_the_run() {
    let lab = Lab::new(&RISCV64, "timed.S");
    for (name, said) in [
        ("spinn", "no function is named `spinn`"),
        ("trap to nowhere", "no function is named `nowhere`"),
        ("trap to handler (sytem call)", "no cause"),
        ("trap to handler+0xg", "names no trap"),
    ] {
        let output = lab.try_to_observe(&["--latency", name], "");
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(said), "{}", text(&output.stderr));
        assert!(!lab.scratch.path("gmon.out").exists());
    }
}
