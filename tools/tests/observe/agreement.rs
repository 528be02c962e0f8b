//! The observer and the kernel's own recorder, each on a run of its own, find the same calls on the same paths.

use crate::lab::Lab;
use crate::support::{Level, Scratch, disagreements, kernel};

/// Every workload but those that wait for a timer, and those made to hide something from the kernel's recorder.
const WORKLOADS: [&str; 18] = [
    "fib",
    "abc",
    "skew",
    "marks",
    "counted",
    "brief",
    "outlier",
    "deep 100",
    "json",
    "deflate",
    "tcp 1",
    "alloc",
    "all",
    "masked 1",
    "syscalls 100",
    "faults",
    "jumps",
    "paths",
];

mod long {
    use super::*;

    #[test]
    fn both_recorders_give_each_workload_the_same_calls_and_paths() {
        let lab = Lab(Scratch::new());
        std::fs::copy(kernel(Level::High), lab.0.path("kernel")).unwrap();
        let qemu = "qemu-system-x86_64 -kernel kernel -display none -serial stdio -device isa-debug-exit,iobase=0xf4";
        for workloads in WORKLOADS.chunks(6) {
            let line = workloads.iter().map(|name| format!("run_test {name}")).collect::<Vec<_>>().join("; ");
            lab.0.record(Level::High, &line, &["--exact", "-o", "recorded.out"]);
            let mut session = lab.start(&format!("kernel --exact -- {qemu}"));
            session.send(&format!("{line}; poweroff\r"));
            assert!(session.end().said.contains("saved gmon.out"));

            let reports = [&lab.report(&["recorded.out"]), &lab.report(&[])];
            let is_workload = |name: &str| name.contains("::workloads::");
            let (paths, differences) = disagreements(kernel(Level::High), reports, is_workload);
            assert!(differences.is_empty() && paths > 2 * workloads.len(), "{line}: {paths} paths, {differences:#?}");
        }
    }
}
