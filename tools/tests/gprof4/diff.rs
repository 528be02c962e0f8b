//! `--diff` and `--fail-over`.

use crate::made::{Kernel, TOP, assert_says};
use crate::support::text;
use guprof::dump::NodeKind;
use serde_json::{Value, json};

const RUNS: &str = "kernel old.out new/kernel new/gmon.out";

/// Two builds with their functions at other addresses. The work goes from 1,000 to 1,030.
fn two_builds() -> Kernel {
    let make = |build: u8, functions: &[(&str, i64)], file: &str| {
        let kernel = Kernel::build(&functions.iter().map(|function| function.0).collect::<Vec<_>>(), build, "");
        let mut run = kernel.run();
        functions.iter().for_each(|&(name, ticks)| _ = run.call(TOP, name, 1, ticks));
        run.root(NodeKind::Idle, 0, 0, 5000);
        run.cpu().totals.overhead = 700 * i64::from(build);
        run.save(file);
        kernel
    };
    let old = make(1, &[("same", 500), ("grows", 100), ("shrinks", 300), ("goes", 100)], "old.out");
    let new = make(2, &[("comes", 20), ("shrinks", 210), ("grows", 300), ("same", 500)], "gmon.out");
    std::fs::rename(new.scratch.folder(), old.scratch.path("new")).unwrap();
    old
}

fn status(kernel: &Kernel, line: &str) -> (Option<i32>, String, String) {
    let output = kernel.command(&format!("--diff {line}")).output().unwrap();
    (output.status.code(), text(&output.stdout), text(&output.stderr))
}

#[test]
fn it_shows_what_grew_shrank_came_and_went() {
    let kernel = two_builds();
    let (_, report, _) = status(&kernel, RUNS);
    assert_says(&report, &["1000 instructions -> 1030 instructions (+3.00%)", "1 grew, 1 shrank, 1 came, 1 went"]);
    let table = report.lines().skip_while(|line| !line.ends_with("name")).skip(1).take_while(|line| !line.is_empty());
    let lines: Vec<String> = table.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "+20.00 +200 100 300 +200 1 1 grew grows",
        "-10.00 -100 100 -100 1 went goes",
        "-9.00 -90 300 210 -90 1 1 shrank shrinks",
        "+2.00 +20 20 +20 1 came comes",
    ];
    assert_eq!(lines, expected);

    let json: Value = serde_json::from_str(&status(&kernel, &format!("--format json {RUNS}")).1).unwrap();
    assert_eq!((&json["percent"], &json["old"]["work"], &json["warnings"]), (&json!(3.0), &json!(1000), &json!([])));
    let old = json!({"calls": 1, "self": 100, "inclusive": 100});
    assert_eq!(
        json["functions"][1],
        json!({"name": "goes", "image": null, "file": null, "spread": 0, "status": "went", "change": -100, "old": old, "new": null})
    );
}

#[test]
fn the_gate_fails_only_over_its_limit() {
    let kernel = two_builds();
    let (code, report, complaint) = status(&kernel, &format!("--fail-over 2% {RUNS}"));
    assert_eq!(code, Some(3));
    assert_says(&(report + &complaint), &["grew   grows", "grew by 3.00%, which is over the limit of 2%"]);
    for (line, code) in [
        (format!("--fail-over 3 {RUNS}"), 0),
        (format!("--fail-over 100% -F grows {RUNS}"), 3),
        (format!("--fail-over 0 -E grows {RUNS}"), 0),
        (format!("--fail-over lots {RUNS}"), 2),
        ("--fail-over 0% new/kernel new/gmon.out kernel old.out".into(), 0),
        ("--fail-over 0% kernel old.out old.out".into(), 0),
    ] {
        assert_eq!(status(&kernel, &line).0, Some(code), "{line}");
    }
}

#[test]
fn the_gate_fails_even_if_nobody_reads_the_report() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let kernel = two_builds();
    let output = kernel.command(&format!("--diff --fail-over 2% {RUNS}")).stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn the_gate_does_not_pass_an_empty_profile() {
    let kernel = two_builds();
    kernel.run().save("empty.out");
    assert_says(&kernel.refusal("--diff --fail-over 2% kernel old.out empty.out"), &["empty.out holds no work"]);
}

#[test]
fn two_rates_are_compared_as_time_and_two_kinds_of_clock_are_refused() {
    let kernel = two_builds();
    for (file, rate) in [("slow.out", 1_000_000), ("fast.out", 2_000_000)] {
        let mut run = kernel.run();
        run.on_tsc(rate);
        run.call(TOP, "same", 1, rate as i64);
        run.save(file);
    }
    assert_says(&status(&kernel, "kernel slow.out fast.out").1, &["(0.00%)", "differ from run to run"]);
    assert_says(&kernel.refusal("--diff kernel old.out fast.out"), &["different clocks", "instructions", "TSC"]);
    assert_says(&kernel.refusal("--diff kernel old.out"), &["OLD_KERNEL OLD_PROFILE NEW_KERNEL NEW_PROFILE"]);
}
