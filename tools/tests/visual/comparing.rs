//! `--diff` on elapsed time, waits, interrupts and locks, and the gates on them.

use crate::kernels::{server, unix};
use crate::made::Made;
use crate::support::text;
use crate::{gprof4, saved, squeezed};
use guprof::dump::NodeKind;
use serde_json::{Value, json};

/// The exit status, the report, and what was said on standard error.
fn compare(old: &Made, new: &Made, flags: &[&str]) -> (i32, String, String) {
    let scratch = saved(old);
    new.save(scratch.folder(), "new");
    let output = gprof4(&scratch, "run", flags).args(["--diff", "new.nm", "new.out"]).output().unwrap();
    (output.status.code().unwrap(), text(&output.stdout), text(&output.stderr))
}

/// A kernel that does the same work, and idles for `idle` ticks.
fn sleepy(idle: i64) -> Made {
    let mut made = Made::default();
    made.cpu(|cpu| cpu.call("main", 940, |cpu| cpu.root(NodeKind::Idle, 0, idle, |_| {})));
    made
}

fn repeated(kernel: fn(i64) -> Made, runs: [i64; 3]) -> Made {
    let mut made = kernel(runs[0]);
    made.repeats = runs[1..].iter().map(|&ticks| kernel(ticks).profile()).collect();
    made
}

#[test]
fn a_kernel_that_sleeps_longer_for_the_same_work_fails_only_the_gate_on_elapsed_time() {
    let (old, new) = (sleepy(0), sleepy(279_000));
    let (status, report, _) = compare(&old, &new, &["--fail-over", "1%"]);
    assert!(
        status == 0 && report.contains("Elapsed: 1000 instructions -> 280000 instructions (+27900.00%)"),
        "{report}"
    );
    let (status, _, said) = compare(&old, &new, &["--fail-over", "1%", "--fail-over-elapsed", "10%"]);
    assert!(status == 3 && said.contains("regression: the elapsed time grew by 27900.00%"), "{said}");
    assert_eq!(compare(&new, &old, &["--fail-over-elapsed", "10%"]).0, 0);
}

#[test]
fn the_gate_on_interrupts_off_goes_by_the_longest() {
    let gate = |old, new| compare(&unix(old), &unix(new), &["--fail-over-interrupts-off", "10%"]);
    let (status, _, said) = gate(3000, 3600);
    assert!(status == 3 && said.contains("the longest time with interrupts off grew by 20.00%"), "{said}");
    assert_eq!([gate(3000, 3300).0, gate(10, 80).0], [0, 0], "at the limit, and below a handler's 90");
}

#[test]
fn a_gate_passes_within_the_spread_and_fails_at_twice_it() {
    for (kernel, flag) in [sleepy, unix].into_iter().zip(["--fail-over-elapsed", "--fail-over-interrupts-off"]) {
        let old = repeated(kernel, [2700, 3000, 3300]);
        let (status, _, said) = compare(&old, &repeated(kernel, [3400, 3500, 3600]), &[flag, "1%"]);
        assert!(status == 0 && said.contains("but within the spread"), "{said}");
        assert_eq!(compare(&old, &repeated(kernel, [3900, 4200, 4500]), &[flag, "1%"]).0, 3, "{flag}");
    }
}

#[test]
fn a_gate_on_what_was_not_recorded_is_an_error_and_one_on_a_full_table_warns() {
    let flags = ["--fail-over-interrupts-off", "10%"];
    let (status, _, said) = compare(&unix(3000), &server(), &flags);
    assert!(status == 1 && said.contains("new.out does not tell the longest time"), "{said}");
    let mut full = unix(3000);
    full.cpus[0].totals.losses.dropped_spans = 2;
    assert!(compare(&unix(3000), &full, &flags).2.contains("was full 2 times"));
}

#[test]
fn a_comparison_shows_the_totals_that_both_runs_have() {
    let (old, new) = (unix(3000), unix(4500));
    let lines = squeezed(&compare(&old, &new, &[]).1);
    for line in ["1780 1780 0 0.00 time off the CPU", "3000 4500 +1500 +50.00 the longest with interrupts off"] {
        assert!(lines.contains(&line.into()), "{lines:#?}");
    }
    let report = compare(&old, &new, &["--format", "interrupts-off"]).1;
    assert_eq!(squeezed(&report).last().unwrap(), "3000 4500 +1500 +50.00 syscall entry > disk::read");
    let json: Value = serde_json::from_str(&compare(&old, &new, &["--format", "json"]).1).unwrap();
    assert_eq!(json["interrupts_off"]["new"], json!({"count": 3, "total": 4650, "max": 4500, "not_ended": null}));
    let shell = &json["threads"]["entries"][0];
    assert_eq!(
        [&shell["name"], &shell["old"]["self"], &shell["new"]["self"]],
        [&json!("shell"), &json!(3220), &json!(4720)]
    );

    assert!(!compare(&server(), &new, &[]).1.contains("off the CPU"));
    assert!(compare(&server(), &new, &["--format", "locks"]).1.contains("not known for run.out"));
}
