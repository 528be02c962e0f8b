//! Keeps a kernel busy from COM1, so that `kgmon` can work on COM2 meanwhile.

use crate::support::Booted;

/// Every workload, at a size that takes some milliseconds.
pub const EVERY_WORKLOAD: &str = "run_test fib; run_test abc; run_test skew 5; run_test marks; run_test counted; \
    run_test brief; run_test outlier 1000; run_test deep 10000; run_test json 2; run_test deflate; run_test tcp 1; \
    run_test alloc 2; run_test all; run_test masked 1; run_test spin 5; run_test threads; run_test syscalls 200; \
    run_test faults; run_test nmis 20; run_test sweep 5; run_test jumps; run_test escape 5; run_test coroutines 5; \
    run_test paths 6; run_test nap 2; run_test locks 20; run_test events 5; run_test deep-sweep 2; run_test bytes 2";

/// Runs `line`, which must not fail, and returns its output without the times.
#[track_caller]
pub fn results(booted: &mut Booted, line: &str) -> Vec<String> {
    let output = booted.run(line);
    assert!(!output.contains("error: "), "{output}");
    output.lines().filter(|line| line.contains(") = ")).map(String::from).collect()
}

/// Runs `line` again and again until `meanwhile` returns, checks that its results stay the same, and returns how
/// often it ran.
pub fn repeat_during(booted: &mut Booted, line: &str, meanwhile: impl FnOnce() + Send) -> u64 {
    let expected = results(booted, line);
    std::thread::scope(|scope| {
        let (other, mut rounds) = (scope.spawn(meanwhile), 0);
        while !other.is_finished() {
            assert_eq!(results(booted, line), expected);
            rounds += 1;
        }
        rounds
    })
}
