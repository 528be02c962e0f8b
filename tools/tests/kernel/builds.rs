//! The `none` and `low` builds, and that profiling changes no result.

use crate::load::{EVERY_WORKLOAD, results};
use crate::reading::FIB_20_CALLS;
use crate::support::{Booted, Level, Scratch, fail, succeed, text};

#[test]
fn a_none_build_says_that_profiling_is_not_configured() {
    let mut booted = Booted::start(Level::None, |_| {});
    assert!(booted.run("kgmon -B").starts_with("kgmon: profiling is not configured"));
    let output = booted.kgmon(&Scratch::new()).arg("-B").output().unwrap();
    assert_eq!(output.status.code(), Some(20));
    assert!(text(&output.stderr).contains("not configured"));
}

mod long {
    use super::*;

    #[test]
    fn every_workload_computes_the_same_with_profiling_on_and_off() {
        let mut bare = Booted::start(Level::None, |_| {});
        let expected = results(&mut bare, EVERY_WORKLOAD);
        let listed = bare.run("help").lines().filter(|line| line.starts_with("  ")).count();
        assert_eq!(expected.len(), listed, "a workload is missing from this test");

        let mut booted = Booted::start(Level::High, |_| {});
        for flags in ["-h", "-rB", "-rB --clock 8254", "-rB --trace", "-rb --rate 10000", "-h"] {
            assert_eq!(
                results(&mut booted, &format!("kgmon {flags}; {EVERY_WORKLOAD}")),
                expected,
                "after kgmon {flags}"
            );
        }
        let mut low = Booted::start(Level::Low, |_| {});
        assert_eq!(results(&mut low, &format!("kgmon -b; {EVERY_WORKLOAD}")), expected);
    }

    #[test]
    fn a_low_build_samples_and_refuses_high_resolution() {
        let (mut booted, scratch) = (Booted::start(Level::Low, |_| {}), Scratch::new());
        assert!(fail(booted.kgmon(&scratch).arg("-B")).contains("--profiling high"));
        assert_eq!(succeed(booted.kgmon(&scratch).arg("-b")), "kgmon: kernel profiling is running.\n");
        results(&mut booted, "run_test fib 20; run_test spin 300");
        succeed(booted.kgmon(&scratch).arg("-hp"));
        let report = scratch.report(Level::Low, &[]);
        assert_eq!(report.row("fib").calls, FIB_20_CALLS);
        assert!(report.row("spin_until").own > 0);
    }
}
