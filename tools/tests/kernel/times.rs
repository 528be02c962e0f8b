//! Times that are known beforehand, by both clocks and by sampling.

use crate::reading::{assert_near, assert_no_losses, profile, seconds};
use crate::support::{Level, Report, Scratch};

#[test]
fn a_calls_b_calls_c_for_610_530_26() {
    let report = profile("run_test abc", &["--exact"]);
    let [a, b, c] = ["a", "b", "c"].map(|name| report.row(name).inclusive as f64);
    assert_near(a / c * 26.0, 610.0, 0.01);
    assert_near(b / c * 26.0, 530.0, 0.01);
}

#[test]
fn skew_is_measured_where_classic_gprof_guesses() {
    let ratio =
        |report: &Report| report.row("costly_caller").inclusive as f64 / report.row("cheap_caller").inclusive as f64;
    let scratch = Scratch::new();
    scratch.record(Level::High, "run_test skew", &["--exact"]);
    assert_near(ratio(&scratch.report(Level::High, &[])), 99.0, 1.0);

    std::fs::remove_file(scratch.path("gmon.out.guprof")).unwrap();
    assert_near(ratio(&scratch.report(Level::High, &[])), 1.0, 1.0);
}

#[test]
fn the_8254_and_the_tsc_agree() {
    let [tsc, pit] = ["tsc", "8254"].map(|clock| {
        let report = profile("run_test spin 300", &["--exact", "--clock", clock]);
        assert_eq!(report.json["clock"] == "8254", clock == "8254");
        seconds(&report, report.row("spin_until").own)
    });
    assert_near(pit, tsc, 2.0);
    assert_near(tsc, 0.3, 1.0);
}

#[test]
fn only_high_resolution_sees_masked_and_brief_work() {
    let line = "run_test masked 20; run_test brief";
    let report = profile(line, &["--exact"]);
    assert_near(report.row("masked_work").own as f64, 20.0 * 3e6, 0.01);
    assert!(report.row("run_masked").own < 1000);
    assert!((30..40).contains(&report.row("blink").own));

    let sampled = profile(line, &["--exact", "--low", "--rate", "1000"]);
    let [masked, brief] = ["masked_work", "blink"].map(|name| (sampled.row(name).calls, sampled.row(name).own));
    assert_eq!((masked, brief), ((20, 0), (1, 0)));
    assert!(sampled.row("run_masked").own > 0);
}

#[test]
fn the_sampling_rate_is_the_users_and_leaves_the_tick_alone() {
    for rate in [100.0, 10_000.0] {
        let report = profile("run_test spin 200", &["--exact", "--low", "--rate", &rate.to_string()]);
        // One sample more or less at either end, and the 8254's whole counts.
        assert_near(report.elapsed as f64, rate * 0.2, if rate == 100.0 { 5.1 } else { 1.0 });
        assert_near(report.row("time::tick").calls as f64, 200.0, 1.1);
    }
}

#[test]
fn one_request_in_10000_is_slow() {
    let report = profile("run_test outlier", &["--exact"]);
    assert_eq!((report.row("handle_request").calls, report.row("slow_path").calls), (10_000, 1));
    assert_near(report.row("slow_path").inclusive as f64, report.row("handle_request").own as f64, 5.0);
}

mod long {
    use super::*;

    #[test]
    fn six_seconds_in_one_bucket_do_not_wrap() {
        let report = profile("run_test spin 6000", &["--exact"]);
        let ticks = report.row("spin_until").own;
        assert!(ticks > 1 << 32);
        assert_near(seconds(&report, ticks), 6.0, 0.5);
        assert_no_losses(&report);
    }
}
