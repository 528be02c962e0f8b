//! The shell, with good input and bad.

use crate::load::results;
use crate::support::{Booted, Level, PATIENCE, Scratch, kernel, succeed, text, wait_for};
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

#[test]
fn mistakes_are_named_and_the_rest_of_the_line_runs() {
    let mut booted = Booted::start(Level::High, |_| {});
    let long = "x".repeat(1025);
    for (line, cause) in [
        ("frobnicate", "unknown command `frobnicate`"),
        ("run_test", "needs the name of a workload"),
        ("run_test fob", "unknown workload `fob`"),
        ("run_test fib -1", "from 0 to 60, not `-1`"),
        ("run_test fib 61", "from 0 to 60"),
        ("run_test fib 5 6", "not `5 6`"),
        ("run_test json 99999999999999999999", "takes a number"),
        ("poweroff now", "takes no arguments"),
        ("crash gently", "crash takes panic"),
        ("kgmon -x", "status 1"),
        (&long, "the limit is 1024 characters"),
    ] {
        let output = booted.run(line);
        assert!(output.lines().any(|line| line.starts_with("error: ") && line.contains(cause)), "{line}: {output}");
    }
    assert!(booted.run("nonsense;;  run_test   fib  10 ;").contains("fib(10) = 55\nfib: "));
    assert_eq!(results(&mut booted, &format!("{:>1024}", "run_test fib 10")), ["fib(10) = 55"]);
}

#[test]
fn every_workload_takes_the_smallest_sizes_and_frees_its_memory() {
    let mut booted = Booted::start(Level::High, |_| {});
    let help = booted.run("help");
    let names = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let lines: Vec<_> = names.map(|name| format!("run_test {name} 0; run_test {name} 1")).collect();
    let used = booted.run("heap");
    for line in &lines {
        assert_eq!(results(&mut booted, line).len(), 2);
    }
    assert!(lines.len() > 10);
    assert_eq!(booted.run("heap"), used);
    assert_eq!(results(&mut booted, "run_test threads 512; run_test deep 250000").len(), 2);
}

#[test]
fn kgmon_dumps_on_one_port_while_a_test_runs_on_the_other() {
    let (mut booted, scratch) = (Booted::start(Level::High, |_| {}), Scratch::new());
    booted.run("kgmon -B");
    booted.send(b"run_test fib 5; run_test spin 3600000\r");
    booted.read_until(" ticks");
    let report = wait_for("the test to start", || {
        succeed(booted.kgmon(&scratch).arg("-p"));
        Some(scratch.report(Level::High, &[])).filter(|report| !report.named("spin_until").is_empty())
    });
    assert!(report.row("spin_until").own > 0);
    report.assert_conserved();
}

/// Boots plain QEMU with one serial port, types `keys` and `poweroff`, and returns all that the kernel printed.
fn type_into_plain_qemu(keys: &[u8]) -> String {
    let scratch = Scratch::new();
    let printed = || text(&fs::read(scratch.path("console")).unwrap());
    let mut qemu = Command::new("timeout");
    qemu.arg((2 * PATIENCE.as_secs()).to_string()).args(["qemu-system-x86_64", "-display", "none", "-nic", "none"]);
    qemu.args(["-serial", "stdio", "-kernel"]).arg(kernel(Level::High)).stdin(Stdio::piped());
    let mut qemu = qemu.stdout(File::create(scratch.path("console")).unwrap()).spawn().unwrap();
    wait_for("the prompt", || printed().ends_with("guprof> ").then_some(()));
    qemu.stdin.as_ref().unwrap().write_all(&[keys, b"poweroff\n"].concat()).unwrap();
    assert!(qemu.wait().unwrap().success());
    printed()
}

fn heap_bytes(printed: &str) -> Vec<u64> {
    printed.lines().filter_map(|line| line.strip_prefix("heap: ")?.split(' ').next()?.parse().ok()).collect()
}

#[test]
fn a_missing_com2_gets_no_shell() {
    let two_shells = heap_bytes(&Booted::start(Level::High, |_| {}).run("heap"))[0];
    let one_shell = heap_bytes(&type_into_plain_qemu(b"heap\n"))[0];
    assert!(one_shell < two_shells * 2 / 3, "{one_shell} bytes with one port, and {two_shells} with two");
}

mod long {
    use super::*;

    #[test]
    fn a_megabyte_of_random_input_leaves_it_answering() {
        let mut noise = vec![0; 1 << 20];
        fastrand::Rng::with_seed(1995).fill(&mut noise);
        let printed = type_into_plain_qemu(&[b"heap\r", &noise[..], b"\x15run_test fib 10; heap\r"].concat());
        assert!(printed.contains("fib(10) = 55\r\nfib: "));
        assert!(matches!(heap_bytes(&printed)[..], [before, after] if before == after));
    }
}
