//! Control flow that has broken other profilers.

use crate::logged;
use crate::reading::{assert_near, assert_no_losses, paths_to, profile};
use crate::support::Report;

/// What the workloads' `work(STEPS)` runs, 100 times.
const WORK: f64 = 100.0 * 3.0 * 10_000.0;

fn warns(report: &Report, word: &str) -> bool {
    report.json["warnings"].to_string().contains(word)
}

#[test]
fn tail_calls_have_their_real_callers_and_registers_survive() {
    let (truth, report) = logged(&["--run", "run_test jumps 100"]);
    // A function with no sleds that is jumped to returns to `run_jumps`, which gets its two instructions.
    truth.assert_matches(&report, &["run_jumps"]);
    let run_jumps = report.row("run_jumps");
    assert_eq!(run_jumps.own, truth.0[&run_jumps.address.unwrap()].instructions + 2 * 100);
    assert_no_losses(&report);
    let [(path, 100)] = &paths_to(&report, "land")[..] else { panic!("{:?}", paths_to(&report, "land")) };
    assert!(path.ends_with("run_jumps > hop > skip > land"), "{path}");
    assert_eq!(
        report.row("hop").inclusive,
        ["hop", "skip", "land"].iter().map(|name| report.row(name).own).sum::<i64>()
    );
    assert!(report.arc("run_jumps", "registers_survive").is_some());
}

#[test]
fn after_a_longjmp_self_times_are_right_and_the_report_says_so() {
    let report = profile("run_test escape 100", &["--exact"]);
    report.assert_conserved();
    assert_near(report.row("catcher").own as f64, WORK, 0.2);
    assert_near(report.row("thrower").own as f64, 2.0 * WORK, 0.2);
    assert_eq!(["catcher", "thrower", "throw"].map(|name| report.row(name).calls), [100; 3]);
    assert_eq!(paths_to(&report, "catcher").len(), 1, "the tree found its place again");
    assert_eq!(report.json["cpus"][0]["losses"]["resyncs"], 100);
    assert!(warns(&report, "stack"), "{}", report.json["warnings"]);
}

#[test]
fn coroutines_that_nobody_announces_keep_their_self_times() {
    let report = profile("run_test coroutines 100", &["--exact"]);
    report.assert_conserved();
    assert_near(report.row("consumer").own as f64, WORK, 0.2);
    assert_near(report.row("producer").own as f64, 2.0 * WORK, 0.2);
    assert_eq!(["consumer", "producer", "give_way"].map(|name| report.row(name).calls), [100, 1, 200]);
    assert!(warns(&report, "stack"), "{}", report.json["warnings"]);
}

mod long {
    use super::*;

    #[test]
    fn a_full_pool_loses_paths_but_no_call_and_no_time() {
        let line = "run_test paths 14; run_test fib 10; run_test marks 3; run_test jumps 3";
        let (truth, report) = logged(&["--run", line]);
        truth.assert_matches(&report, &["run_jumps"]);
        assert_eq!((report.row("fork13").calls, report.row("fib").calls), (1 << 13, 177));
        assert_eq!(report.row("marked:small").calls, 3);
        assert!(warns(&report, "path"), "{}", report.json["warnings"]);
    }

    #[test]
    fn the_hook_carries_out_of_a_4_byte_bucket() {
        // With interrupts off, only the return hook adds to this function's bucket: 3,000,000 at a time.
        let report = profile("run_test masked 1440", &["--exact"]);
        report.assert_conserved();
        assert!(report.row("masked_work").own > 1 << 32);
        assert_eq!(report.row("masked_work").own / 1440 / 1000, 3000);
    }
}
