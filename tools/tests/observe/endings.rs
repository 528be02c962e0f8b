//! The profile is saved however QEMU ends.

use crate::lab::{Ended, FAIL, FIB_CALLS, Lab, QEMU, SHELL, Session};
use crate::support::{Level, kernel, wait_for};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs;

/// Has the kernel work and halt, ends it so, and checks that all the work was saved.
#[track_caller]
fn ends(status: i32, end: impl FnOnce(&Lab, &mut Session)) -> Ended {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel -- {QEMU} {SHELL} -pidfile pid"));
    session.press("w");
    session.press("h");
    end(&lab, &mut session);
    let ended = session.end();
    ended.assert(status, &["saved gmon.out"]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    assert_eq!(lab.litter(), "");
    ended
}

fn qemu(lab: &Lab) -> Pid {
    Pid::from_raw(fs::read_to_string(lab.0.path("pid")).unwrap().trim().parse().unwrap()).unwrap()
}

#[test]
fn ctrl_a_x_saves_the_profile() {
    ends(0, |_, session| session.send("\x01x"));
}

#[test]
fn ctrl_c_saves_the_profile() {
    ends(0, |_, session| kill_process_group(session.pid(), Signal::INT).unwrap());
}

#[test]
fn a_signal_to_observe_alone_ends_qemu_and_saves_the_profile() {
    ends(0, |_, session| kill_process(session.pid(), Signal::TERM).unwrap());
}

#[test]
fn a_killed_qemu_loses_nothing_and_gives_its_status() {
    ends(137, |lab, _| kill_process(qemu(lab), Signal::KILL).unwrap()).assert(137, &["may be cut short"]);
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
fn a_failing_guest_is_saved_and_gives_its_status() {
    let lab = Lab::new();
    lab.observe(&format!("kernel -- {QEMU} {FAIL}")).assert(3, &["saved gmon.out"]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn a_triple_fault_saves_the_profile_even_with_kvm_asked_for() {
    let lab = Lab::new();
    fs::copy(kernel(Level::None), lab.0.path("kernel")).unwrap();
    let qemu = "qemu-system-x86_64 -kernel kernel -display none -serial stdio -no-reboot -machine accel=kvm -cpu host";
    let mut session = lab.start(&format!("kernel -- {qemu}"));
    session.send("run_test fib 15; crash triple-fault\r");
    session.end().assert(0, &["KVM is turned off"]);
    assert_eq!(lab.report(&[]).row("shapes::fib").calls, FIB_CALLS);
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
