//! A QEMU that has neither modules nor symbols. `make test-plain-qemu`.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, reason = "that QEMU is built for one machine")]
mod lab;

use lab::{Lab, RISCV64};

#[test]
fn one_cpu_has_its_counts_and_its_idle_time() {
    assert_eq!(Lab::new(&RISCV64, "spread", 1, "").observe("--until finish", "").row("work").own, 2_000_001);
    assert!(Lab::new(&RISCV64, "nap", 1, "").observe("--until finish", "").row("idle").own > 20_000_000);
}

#[test]
fn what_would_be_wrong_is_refused_with_a_remedy() {
    for (cpus, flags, remedy) in [(2, "", "give it one CPU"), (1, "--exact", "drop --exact")] {
        let output = Lab::new(&RISCV64, "nap", cpus, "").command(flags, "").output().unwrap();
        let said = support::text(&output.stderr);
        assert!(!output.status.success() && said.contains(remedy) && !said.contains("saved"), "{said}");
    }
}
