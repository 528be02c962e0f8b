//! The profile is saved however QEMU ends.

use crate::lab::{Ended, FAIL, FIB_CALLS, Lab, QEMU, SHELL, Session};
use crate::support::{Level, kernel, text, wait_for};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs;

/// Has the kernel work and halt, ends it so, and checks that all the work was saved.
#[track_caller]
fn ends(status: Option<i32>, is_whole: bool, end: impl FnOnce(&Lab, &mut Session)) -> Ended {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL} -pidfile pid"));
    session.press("w");
    session.press("h");
    end(&lab, &mut session);
    let ended = session.end();
    assert!(ended.status == status && ended.said.contains("saved gmon.out"), "{:?}: {}", ended.status, ended.said);
    assert_eq!(passes_the_gate(&lab), is_whole);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    assert_eq!(lab.litter(), "");
    ended
}

fn passes_the_gate(lab: &Lab) -> bool {
    let gate = lab.gprof4("--diff --fail-over 1% gmon.out gmon.out").output().unwrap();
    assert_eq!(gate.status.success(), !text(&gate.stderr).contains("cut short"), "{}", text(&gate.stderr));
    gate.status.success()
}

fn qemu(lab: &Lab) -> Pid {
    Pid::from_raw(fs::read_to_string(lab.0.path("pid")).unwrap().trim().parse().unwrap()).unwrap()
}

#[test]
fn ctrl_a_x_saves_the_profile() {
    ends(Some(0), true, |_, session| session.send("\x01x"));
}

#[test]
fn ctrl_c_saves_the_profile() {
    ends(Some(0), true, |_, session| kill_process_group(session.pid(), Signal::INT).unwrap());
}

#[test]
fn a_signal_to_observe_alone_ends_qemu_and_cuts_the_run_short() {
    for signal in [Signal::TERM, Signal::HUP] {
        ends(None, false, |_, session| kill_process(session.pid(), signal).unwrap());
    }
}

#[test]
fn a_killed_qemu_loses_nothing_and_gives_its_status() {
    ends(Some(137), false, |lab, _| kill_process(qemu(lab), Signal::KILL).unwrap()).assert(137, &["was cut short"]);
}

#[test]
fn a_qemu_that_another_ends_is_cut_short_though_the_command_succeeds() {
    ends(Some(1), false, |lab, _| kill_process(qemu(lab), Signal::TERM).unwrap()).assert(1, &["a signal ended QEMU"]);

    let lab = Lab::new();
    lab.script("run", &format!("{QEMU} {SHELL} -pidfile pid; true"));
    let mut session = lab.start("kernel -- ./run");
    kill_process(qemu(&lab), Signal::KILL).unwrap();
    session.end().assert(1, &["saved gmon.out", "QEMU was killed"]);
    assert!(!passes_the_gate(&lab));
}

#[test]
fn seconds_ends_a_halted_guest() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel --from work --seconds 0.1 -- {QEMU} {SHELL}"));
    session.send("wh");
    session.end().assert(0, &["saved gmon.out"]);
    assert_eq!(lab.report(&[]).row("work").calls, 1);
}

#[test]
fn a_kernel_that_ends_before_the_end_that_was_asked_for_is_saved_and_fails() {
    let lab = Lab::new();
    for (flags, why) in
        [("--until never", "QEMU ended before a call of `never`"), ("--seconds 9999", "the end of 9999 s")]
    {
        lab.observe(&format!("kernel {flags} -- {QEMU}")).assert(1, &["saved gmon.out", why]);
        assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
        assert!(!passes_the_gate(&lab));
    }
}

#[test]
fn ctrl_c_cuts_a_run_short_where_another_end_was_asked_for() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel --until never -- {QEMU} {SHELL}"));
    kill_process_group(session.pid(), Signal::INT).unwrap();
    assert_eq!(session.end().status, None);
    assert!(!passes_the_gate(&lab));
}

#[test]
fn a_timeout_ends_the_command_and_fails() {
    let lab = Lab::new();
    lab.observe("kernel --timeout 0.1 -- sleep 999").assert(1, &["--timeout ran out after 0.1 s"]);
    // A loaded machine may need longer to get as far as the kernel.
    lab.script("run", &format!("{QEMU} {SHELL}; touch went-on"));
    let saves = |seconds: &u32| lab.observe(&format!("kernel --timeout {seconds} -- ./run")).said.contains("saved");
    assert!([1, 4, 16, 64].iter().any(saves));
    assert!(!passes_the_gate(&lab) && !lab.0.path("went-on").exists());
}

#[test]
fn a_scripts_own_failure_comes_through_after_until() {
    let lab = Lab::new();
    lab.script("run", &format!("{QEMU} {SHELL}; exit 7"));
    lab.observe("kernel --until shell -- ./run").assert(7, &["saved gmon.out"]);
}

#[test]
fn a_folder_that_the_command_removed_is_made_anew() {
    let lab = Lab::new();
    lab.script("run", &format!("{QEMU}; rm -r out"));
    fs::create_dir(lab.0.path("out")).unwrap();
    lab.observe("kernel -o out/p -- ./run").assert(0, &["saved out/p"]);
    assert_eq!(lab.report(&["out/p"]).row("fib").calls, FIB_CALLS);
}

#[test]
fn a_profile_that_cannot_be_written_goes_elsewhere_and_fails() {
    let lab = Lab::new();
    lab.script("run", &format!("{QEMU}; rmdir out; touch out"));
    fs::create_dir(lab.0.path("out")).unwrap();
    let ended = lab.observe("kernel -o out/p -- ./run");
    ended.assert(1, &["cannot write out/p", "in its place"]);
    let saved = ended.said.split_whitespace().find(|word| word.contains("guprof-saved-")).unwrap();
    assert_eq!(lab.report(&[saved]).row("fib").calls, FIB_CALLS);
}

#[test]
fn ctrl_c_in_a_later_run_keeps_the_runs_before_it() {
    let lab = Lab::new();
    lab.script("run", &format!("echo >>runs; [ $(wc -l <runs) = 3 ] && exec {QEMU} {SHELL}; {QEMU}"));
    let mut session = lab.start("kernel --repeat 5 -- ./run");
    kill_process_group(session.pid(), Signal::INT).unwrap();
    let ended = session.end();
    assert!(ended.status.is_none() && ended.said.contains("run 3 of 5 failed"), "{}", ended.said);
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, &report.json["spread"]["runs"]), (FIB_CALLS, &2.into()));
    assert_eq!(lab.report(&["gmon.out.failed"]).row("shell").calls, 1);
}

#[test]
fn a_failing_guest_is_saved_and_gives_its_status() {
    let lab = Lab::new();
    lab.observe(&format!("kernel -- {QEMU} {FAIL}")).assert(3, &["saved gmon.out"]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    // It has failed before the observer has caught up, but after the run's end.
    lab.observe(&format!("kernel --until finish -- {QEMU} {FAIL}")).assert(0, &["saved gmon.out"]);
}

#[test]
fn a_triple_fault_is_saved_and_does_not_pass_for_a_whole_baselines_end() {
    let lab = Lab::new();
    fs::copy(kernel(Level::None), lab.0.path("kernel")).unwrap();
    let qemu = "qemu-system-x86_64 -kernel kernel -display none -serial stdio -no-reboot -machine accel=kvm -cpu host";
    let mut session = lab.start(&format!("kernel -- {qemu}"));
    session.send("run_test fib 15; crash triple-fault\r");
    session.end().assert(0, &["KVM is turned off", "a reset of the machine ended QEMU"]);
    assert_eq!(lab.report(&[]).row("shapes::fib").calls, FIB_CALLS);

    let mut session = lab.start(&format!("kernel -o old.out -- {qemu}"));
    kill_process_group(session.pid(), Signal::INT).unwrap();
    session.end().assert(0, &[]);
    let refusal = crate::support::fail(&mut lab.gprof4("--diff --fail-over 999% old.out gmon.out"));
    assert!(refusal.contains("`a reset of the machine` in gmon.out"), "{refusal}");
}

#[test]
fn a_killed_observe_leaves_the_guest_running_and_no_files() {
    let lab = Lab::new();
    lab.build("kernel", "-DDEPTH=30");
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL} -pidfile pid"));
    kill_process(session.pid(), Signal::KILL).unwrap();
    // This is more than the ring holds.
    session.press("w");
    session.send("q");
    wait_for("QEMU to end", || (!lab.0.path("pid").exists()).then_some(()));
    wait_for("the folders to go", || lab.litter().is_empty().then_some(()));
}

#[test]
fn the_terminal_that_a_killed_qemu_left_raw_is_restored() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use rustix::termios::{LocalModes, tcgetattr};
    let (lab, flags) = (Lab::new(), OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
    let pty = openpt(flags).unwrap();
    let terminal = unlockpt(&pty).and_then(|()| ioctl_tiocgptpeer(&pty, flags)).unwrap();
    let echoes = || tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ECHO);
    let mut command = lab.command(&format!("kernel -- {QEMU} {SHELL} -pidfile pid"));
    let mut session = Session::start(command.stdin(terminal.try_clone().unwrap()));
    assert!(!echoes());
    kill_process(qemu(&lab), Signal::KILL).unwrap();
    session.end().assert(137, &[]);
    assert!(echoes());
}
