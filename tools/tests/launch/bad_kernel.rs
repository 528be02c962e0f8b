//! A kernel that dies under `record` gives its cause, its last lines, and what it had recorded.

use crate::lab::{Lab, SPIN, assert_has};
use crate::record::profile;
use crate::support::{Level, fail};
use guprof::dump::DoubtKind;
use guprof_tools::files::facts;
use std::fs;

/// Returns the message.
#[track_caller]
fn rescued_after(death: &str, cause: &str) -> String {
    let lab = Lab::new();
    fs::write(lab.path("gmon.out"), "earlier").unwrap();
    let message = fail(&mut lab.record_line(&format!("run_test fib 20; {death}")));
    assert_has(&message, &[cause, "The last lines on COM2", "fib(20) = 6765", "gmon.out.rescued"]);
    assert_eq!(fs::read_to_string(lab.path("gmon.out")).unwrap(), "earlier");
    assert_eq!(lab.report(Level::High, &["gmon.out.rescued"]).row("fib").calls, 21_891);
    let why = facts::detail(&profile(&lab, "gmon.out.rescued"), DoubtKind::CutShort).unwrap().to_owned();
    assert_has(&why, &[cause.trim_end()]);
    lab.assert_tidy();
    message
}

#[test]
fn a_panic_leaves_the_dump_that_it_printed() {
    let message = rescued_after("crash panic", "the kernel panicked");
    assert_has(
        &message,
        &["the shell was told to panic", "The open calls of CPU 0", "\n  guprof_kernel::shell::shell\n"],
    );
    assert!(!message.contains("@D"), "the dump crowds out the last lines:\n{message}");
}

#[test]
fn a_hang_leaves_its_memory_and_its_place() {
    assert_has(
        &rescued_after("crash hang", "the kernel hangs"),
        &["CPU 0 was at 0x", ", in guprof_kernel::", "Its open calls", "\n  guprof_kernel::shell::shell\n"],
    );
}

#[test]
fn a_triple_fault_leaves_its_memory_and_its_first_exception() {
    let message = rescued_after("crash triple-fault", "the kernel triple-faulted");
    assert_has(&message, &["first exception on CPU 0 was an invalid opcode (vector 6) at 0x", "power::triple_fault."]);
}

#[test]
fn a_reboot_leaves_its_memory() {
    rescued_after("crash reboot", "the kernel rebooted\n");
}

#[test]
fn a_line_that_fails_is_rescued_and_marked() {
    let lab = Lab::new();
    let message = fail(&mut lab.record_line("run_test fib 20; frobnicate"));
    assert_has(&message, &["unknown command", "frobnicate", "gmon.out.rescued"]);
    assert!(!lab.path("gmon.out").exists());
    assert_eq!(lab.report(Level::High, &["gmon.out.rescued"]).row("fib").calls, 21_891);
    assert_has(facts::detail(&profile(&lab, "gmon.out.rescued"), DoubtKind::CutShort).unwrap(), &["unknown command"]);
}

#[test]
fn a_line_that_outlasts_the_timeout_is_rescued_as_it_runs() {
    let lab = Lab::new();
    let mut record = lab.guprof("record", crate::support::kernel(Level::High));
    record.args(["--boot-timeout", "300", "--timeout", "3", "--run", "run_test spin 60000"]);
    assert_has(&fail(&mut record), &["has not ended after 3s", "raise --timeout", "gmon.out.rescued"]);
    let report = lab.report(Level::High, &["gmon.out.rescued"]);
    assert!(report.rows.iter().any(|row| row.name.contains("spin") && row.calls == 1));
    assert!(!lab.path("gmon.out").exists());
    lab.assert_tidy();
}

#[test]
fn a_kernel_that_never_prompts_is_given_up() {
    let lab = Lab::new();
    let message = fail(lab.guprof("record", lab.tiny_kernel(SPIN)).args(["--run", "x", "--boot-timeout", "0.5"]));
    assert_has(&message, &["did not answer kgmon on COM2 in 500ms", "--boot-timeout", "No profile could be rescued"]);
    lab.assert_tidy();
}

#[test]
fn a_death_at_boot_is_told_without_waiting_for_the_timeout() {
    let fates = [
        ("cli; hlt", "every CPU halted and interrupts off"),
        ("lidt [0x9000]; ud2", "triple-faulted\nThe first exception on CPU 0 was an invalid opcode (vector 6)"),
        ("lidt [0x9000]; xor ecx, ecx; div ecx", "was a divide error (vector 0) at 0x1010"),
        ("lidt [0x9000]; int 0x80", "was interrupt 128, whose handler could not be entered"),
        ("mov al, 0xfe; out 0x64, al", "rebooted"),
        ("xor eax, eax; out 0xf4, al", "powered off"),
    ];
    for (fate, cause) in fates {
        let lab = Lab::new();
        let message = fail(lab.guprof("record", lab.tiny_kernel(fate)).args(["--run", "x", "--boot-timeout", "600"]));
        assert_has(&message, &[cause, "The last lines on COM1:\n  tiny kernel"]);
        assert!(!message.contains(['\x1b', '\x07']), "the kernel steers the terminal: {message:?}");
        lab.assert_tidy();
    }
}

#[test]
fn a_kernel_that_finishes_without_recording_gives_no_profile() {
    for (fate, cause) in [("cli; hlt", "interrupts off"), ("xor eax, eax; out 0xf4, al", "powered off")] {
        let lab = Lab::new();
        let message = fail(&mut lab.guprof("record", lab.tiny_kernel(fate)));
        assert_has(
            &message,
            &[
                &format!("{cause}, and left no profile"),
                "give --run or --seconds",
                "call `guprof_start` and `guprof_dump`",
            ],
        );
        assert!(!lab.path("gmon.out").exists());
    }
}
