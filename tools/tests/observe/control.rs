//! kgmon, from another terminal.

use crate::lab::{FIB_CALLS, Lab, QEMU, SHELL};
use crate::support::{fail, succeed};
use std::process::Command;

fn kgmon(lab: &Lab, words: &str) -> Command {
    let mut command = lab.0.tool("kgmon");
    command.args(words.split(' '));
    command
}

#[test]
fn kgmon_records_just_what_lies_between_its_start_and_its_halt() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel --halted -o last.out -- {QEMU} {SHELL}"));
    session.press("w");
    succeed(&mut kgmon(&lab, "-rB"));
    session.press("w");
    succeed(&mut kgmon(&lab, "-p -o first.out"));
    session.press("w");
    succeed(&mut kgmon(&lab, "-hp"));
    session.press("w");
    session.send("q");
    session.end().assert(0, &[]);
    let calls = ["first.out", "gmon.out", "last.out"].map(|file| lab.report(&[file]).row("fib").calls);
    assert_eq!(calls, [FIB_CALLS, 2 * FIB_CALLS, 2 * FIB_CALLS]);
    assert_eq!(lab.report(&[]).arc("shell", "work").unwrap()["calls"], 2);
}

#[test]
fn kgmon_can_reset_a_recording_and_begin_a_trace_with_a_trigger() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL}"));
    session.press("w");
    assert!(fail(&mut kgmon(&lab, "-B --trace")).contains("-r"));
    succeed(&mut kgmon(&lab, "-rB --freeze-on work>1us"));
    session.press("w");
    succeed(&mut kgmon(&lab, "-hp"));
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    assert!(succeed(&mut lab.gprof4("--format latency")).contains("leaf"));
}

#[test]
fn what_only_a_kernels_recorder_has_is_refused_before_the_reset() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL}"));
    session.press("w");
    for words in ["-rb", "-rB --clock 8254", "-rB --only fib", "-rB --skip fib", "-rB --run w"] {
        let refusal = fail(&mut kgmon(&lab, words));
        assert!(refusal.contains("guprof observe"), "{words}: {refusal}");
    }
    session.send("q");
    session.end().assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn an_empty_recording_does_not_replace_what_kgmon_saved() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL}"));
    session.press("w");
    succeed(&mut kgmon(&lab, "-hpr"));
    session.send("q");
    session.end().assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn what_follows_a_reset_does_not_replace_what_kgmon_saved() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL}"));
    session.press("w");
    session.press("w");
    succeed(&mut kgmon(&lab, "-pr"));
    session.press("w");
    session.send("q");
    session.end().assert(0, &["saved gmon.out.rest"]);
    assert_eq!(
        ["gmon.out", "gmon.out.rest"].map(|file| lab.report(&[file]).row("fib").calls),
        [2 * FIB_CALLS, FIB_CALLS]
    );
}
