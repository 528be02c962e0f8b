//! The ways to start QEMU, and the flags that choose what is recorded.

use crate::lab::{FIB_CALLS, Lab, QEMU, SHELL};
use crate::support::{succeed, text};
use std::fs;

#[test]
fn an_unchanged_kernel_gets_exact_counts_and_no_overhead() {
    let lab = Lab::new();
    let output = lab.command(&format!("kernel -- {QEMU}")).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "{}", text(&output.stderr));
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, report.row("leaf").calls, report.row("leaf").own), (FIB_CALLS, 100, 500));
    assert_eq!((report.json["clock"].as_str(), report.overhead), (Some("instructions"), 0));
    report.assert_conserved();
    assert_eq!(lab.litter(), "");
}

#[test]
fn a_stream_many_times_the_ring_loses_nothing() {
    let lab = Lab::new();
    lab.build("kernel", "-DDEPTH=30");
    lab.observe(&format!("kernel -- {QEMU}")).assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, 2_692_537);
}

#[test]
fn make_may_build_the_kernel_ask_qemus_version_and_want_kvm() {
    let lab = Lab::new();
    lab.shell("mv kernel built");
    let rules = format!("qemu:\n\tqemu-system-riscv64 --version\n\tcp built kernel\n\t{QEMU} -enable-kvm -accel kvm\n");
    fs::write(lab.0.path("Makefile"), rules).unwrap();
    lab.observe("kernel -- make qemu").assert(0, &["KVM is turned off", "saved gmon.out"]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn a_qemu_that_a_script_leaves_in_the_background_is_followed_to_its_end() {
    let lab = Lab::new();
    lab.script("run", &format!("{QEMU} &"));
    lab.observe("kernel -- ./run").assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn of_several_qemus_the_first_that_runs_the_kernel_is_the_profile() {
    let lab = Lab::new();
    lab.build("other", "-O0");
    lab.script("run", &format!("set -e; {QEMU} -kernel other; {QEMU}; {QEMU}"));
    lab.observe("kernel -- ./run").assert(0, &["another QEMU, which runs unobserved"]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn the_arguments_printed_for_a_launcher_with_a_built_in_path_work() {
    let lab = Lab::new();
    let qemu = QEMU.replace("qemu-system-riscv64", lab.shell("command -v qemu-system-riscv64").trim());
    lab.script("run", &qemu);
    let refusal = lab.observe("kernel -- ./run");
    refusal.assert(1, &["never started QEMU", "-plugin"]);
    assert!(!lab.has_profile());

    lab.script("run", &format!("{qemu} {}", refusal.said.lines().last().unwrap()));
    lab.observe("kernel -- ./run").assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    // The arguments can stay.
    lab.shell("./run");
}

#[test]
fn from_and_until_bound_the_recording_and_until_ends_qemu() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel --from fib --until never -- {QEMU} {SHELL}"));
    session.send("wwnw");
    session.end().assert(0, &[]);
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, report.row("leaf").calls), (2 * FIB_CALLS, 100));
}

#[test]
fn exact_runs_repeat_and_the_gate_catches_more_work() {
    let lab = Lab::new();
    // QEMU 11.1 lets a guest run on for a moment after it has asked for power-off.
    lab.observe(&format!("kernel --exact --until finish --repeat 2 -o old.out -- {QEMU}")).assert(0, &["run 2 of 2"]);
    lab.observe(&format!("kernel --exact --until finish -- {QEMU}")).assert(0, &[]);
    assert_eq!(lab.report(&["old.out"]).rows, lab.report(&[]).rows);
    succeed(&mut lab.gprof4("--diff --fail-over 0% old.out gmon.out"));

    lab.build("slower", "-DDEPTH=16");
    lab.observe(&format!("slower --exact --until finish -- {QEMU} -kernel slower")).assert(0, &[]);
    let gate = lab.gprof4("--diff --fail-over 2% old.out slower gmon.out").output().unwrap();
    assert_eq!(gate.status.code(), Some(3), "{}", text(&gate.stderr));
}

#[test]
fn a_machine_with_a_disk_is_marked_as_one_whose_runs_differ() {
    let lab = Lab::new();
    lab.shell("truncate -s 1M disk");
    let disk = "-drive file=disk,format=raw,if=none,id=d -device virtio-blk-device,drive=d";
    lab.observe(&format!("kernel --exact -- {QEMU} {disk}")).assert(0, &[]);
    let gate = lab.gprof4("--diff --fail-over 1% gmon.out gmon.out").output().unwrap();
    assert!(text(&gate.stderr).contains("--repeat"), "{}", text(&gate.stderr));
}

#[test]
fn every_format_reads_an_observed_profile_with_a_trace() {
    let lab = Lab::new();
    lab.observe(&format!("kernel --trace -- {QEMU}")).assert(0, &[]);
    for format in "text tree json folded callgrind svg html chrome replay latency source stacks".split(' ') {
        let report = succeed(&mut lab.gprof4(&format!("--format {format}")));
        assert!(report.contains("fib") || format == "html", "{format}:\n{report}");
    }
    for format in ["threads", "waits", "interrupts-off", "locks", "pprof -o pprof", "gnu -o gnu"] {
        succeed(&mut lab.gprof4(&format!("--format {format}")));
    }
}

#[test]
fn a_trigger_freezes_the_trace_after_the_slow_call() {
    let lab = Lab::new();
    lab.observe(&format!("kernel --freeze-on work>1us -- {QEMU}")).assert(0, &[]);
    let replay = succeed(&mut lab.gprof4("--format replay"));
    assert!(replay.contains("leaf") && !replay.contains("finish"), "{replay}");
    assert_eq!(lab.report(&[]).row("finish").calls, 1);
}
