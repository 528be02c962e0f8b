//! `--fail-over` on runs that differ from each other.

use crate::made::{Kernel, TOP, assert_says};
use crate::support::text;
use serde_json::json;

/// Saves runs in which `poll` takes these times, beside 10,000 ticks that never change.
fn save(kernel: &Kernel, file: &str, polls: &[i64]) {
    let mut runs = polls.iter().map(|&ticks| {
        let mut run = kernel.run();
        run.profile.header.unrepeatable = true;
        run.call(TOP, "steady", 1, 10_000);
        run.call(TOP, "poll", ticks as u64 / 10, ticks);
        run.cpu().totals.elapsed = 10_000 + ticks as u64;
        run
    });
    let mut first = runs.next().unwrap();
    first.profile.repeats = runs.map(|run| run.profile).collect();
    first.save(file);
}

fn gate(kernel: &Kernel, old: &[i64], new: &[i64]) -> (Option<i32>, String) {
    save(kernel, "old.out", old);
    save(kernel, "new.out", new);
    let output = kernel.command("--diff --fail-over 1% kernel old.out new.out").output().unwrap();
    (output.status.code(), text(&output.stderr))
}

#[test]
fn the_gate_passes_within_the_spread_and_fails_at_twice_it() {
    let kernel = Kernel::new(&["steady", "poll"]);
    let runs = [1000, 3000, 1500, 1100];
    for (index, &run) in runs.iter().enumerate() {
        let mut turned = runs;
        turned.rotate_left(index);
        assert_eq!(gate(&kernel, &runs, &[run]).0, Some(0));
        assert_eq!(gate(&kernel, &[run], &runs).0, Some(0));
        assert_eq!(gate(&kernel, &runs, &turned).0, Some(0));
        assert_eq!(gate(&kernel, &runs, &[run + 4000]).0, Some(3));
        assert_eq!(gate(&kernel, &runs, &turned.map(|run| run + 4000)).0, Some(3));
    }
    assert_says(&gate(&kernel, &runs, &[3000]).1, &["passed", "within the spread of 17.17%"]);
    assert_eq!(gate(&kernel, &[1000, 1000], &[1200]).0, Some(3), "runs that repeat leave the limit as it is");
}

#[test]
fn the_gate_says_when_a_machine_with_devices_has_no_spread() {
    let kernel = Kernel::new(&["steady", "poll"]);
    assert_says(&gate(&kernel, &[1000], &[1000]).1, &["no spread to go by", "--repeat"]);
    assert_says(&kernel.text("--diff old.out new.out"), &["no spread to go by"]);
    assert_eq!(gate(&kernel, &[1000, 1000], &[1000]).1, "");
}

#[test]
fn a_report_names_the_rows_that_differ_between_runs_and_no_others() {
    let kernel = Kernel::new(&["steady", "poll"]);
    save(&kernel, "gmon.out", &[1000, 3000, 1500]);
    assert_says(
        &kernel.text("-bp"),
        &["11000 instructions to 13000 instructions of work in 3 runs", "differ in poll, by up to 2000"],
    );
    let row = json!({"id": 1, "name": "poll", "self": [1000, 3000], "calls": [100, 300]});
    assert_eq!(kernel.json("").json["spread"], json!({"runs": 3, "work": [11_000, 13_000], "rows": [row]}));
    assert_eq!(kernel.json("-E poll").json["spread"], json!({"runs": 3, "work": [10_000, 10_000], "rows": []}));
}
