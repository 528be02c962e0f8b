//! `boot`, what a machine can reach, and what is left when a signal ends it.

use crate::lab::{Lab, SPIN, assert_has};
use crate::support::{Level, fail, kernel, succeed, wait_for};
use guprof::dump::DoubtKind;
use guprof_tools::files::facts;
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

#[test]
fn kgmon_finds_a_booted_kernel_whose_input_has_ended() {
    let lab = Lab::new();
    let mut boot = lab.start(lab.guprof("boot", kernel(Level::High)).args(["--cpus", "2"]));
    boot.wait_for_output("guprof> ");
    assert_has(&boot.output(), &["2 CPUs"]);
    let kgmon = |flags: &[&str]| succeed(lab.tool("kgmon").args(["--timeout", "300"]).args(flags));
    kgmon(&["-rB", "--run", "run_test fib 20"]);
    kgmon(&["-hp"]);
    assert_eq!(lab.report(Level::High, &[]).row("fib").calls, 21_891);
    boot.signal(Signal::TERM);
    boot.end();
    assert_has(&fail(&mut lab.tool("kgmon")), &["no kernel is running"]);
}

#[test]
fn a_dump_through_memory_equals_the_one_on_the_line() {
    let lab = Lab::new();
    // With the control port on COM1, all that it sends is shown.
    let flags = ["--com", "1", "--cpus", "2", "--", "-nic", "hubport,hubid=0,model=e1000"];
    let mut boot = lab.start(lab.guprof("boot", kernel(Level::High)).args(flags));
    boot.wait_for_output("guprof> ");
    let kgmon = |flags: &[&str]| succeed(lab.tool("kgmon").args(["--timeout", "300"]).args(flags));
    kgmon(&["-rB", "--trace", "--only", "fib", "--run", "run_test fib 8; kgmon -h"]);
    kgmon(&["-p", "-o", "memory.out"]);
    assert!(!boot.output().contains("@D"), "the dump came over the line");

    let machine = fs::read_dir(lab.path("guprof")).unwrap().next().unwrap().unwrap().path();
    fs::remove_file(machine.join("memory")).unwrap();
    kgmon(&["-p", "-o", "line.out"]);
    boot.wait_for_output("@D");
    assert!(fs::read(lab.path("memory.out.guprof")).unwrap() == fs::read(lab.path("line.out.guprof")).unwrap());
    assert!(crate::record::profile(&lab, "memory.out").header.unrepeatable);
}

#[test]
fn the_console_is_on_the_standard_streams_until_poweroff() {
    let lab = Lab::new();
    let mut boot = lab.start(lab.guprof("boot", kernel(Level::High)).stdin(Stdio::piped()));
    // Typed before the kernel has started, as a script's pipe is.
    boot.child.stdin.as_mut().unwrap().write_all(b"run_test fib 10; poweroff\n").unwrap();
    assert!(boot.end().success(), "{}", boot.output());
    assert_has(&boot.output(), &["fib(10) = 55"]);
    lab.assert_tidy();
}

#[test]
fn a_kernel_that_dies_fails_the_boot() {
    let lab = Lab::new();
    assert_has(&fail(&mut lab.guprof("boot", lab.tiny_kernel("lidt [0x9000]; ud2"))), &["triple-faulted"]);
    lab.assert_tidy();
}

#[test]
fn bootimages_code_for_success_is_no_failure() {
    let lab = Lab::new();
    succeed(&mut lab.guprof("boot", lab.tiny_kernel("mov eax, 0x10; out 0xf4, eax")));
}

#[test]
fn a_signal_leaves_no_qemu_and_no_socket() {
    let lab = Lab::new();
    let tiny = lab.tiny_kernel(SPIN);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        for (subcommand, flags) in [("boot", ["--socket", "tmp/a,socket"]), ("record", ["--timeout", "600"])] {
            let mut job = lab.start(lab.guprof(subcommand, &tiny).args(flags));
            job.wait_for_output("tiny");
            assert_eq!(lab.processes().len(), 2);
            job.signal(signal);
            assert_eq!(job.end().signal(), Some(signal.as_raw()), "{}", job.output());
            if signal == Signal::KILL {
                wait_for("the janitor", || lab.leftovers().is_empty().then_some(()));
            }
            lab.assert_tidy();
        }
    }
}

#[test]
fn ctrl_c_ends_a_recording_whose_profile_so_far_is_rescued_and_marked() {
    let lab = Lab::new();
    let mut record = lab.record_line("run_test fib 10; run_test spin 600000");
    let mut record = lab.start(record.arg("--in-steps").process_group(0));
    record.wait_for_output("fib(10)");
    // A terminal signals the whole group.
    kill_process_group(Pid::from_child(&record.child), Signal::INT).unwrap();
    assert_eq!(record.end().signal(), Some(Signal::INT.as_raw()));
    assert_has(&record.output(), &["interrupted", "gmon.out.rescued"]);
    assert!(!lab.path("gmon.out").exists());
    assert_eq!(lab.report(Level::High, &["gmon.out.rescued"]).row("fib").calls, 177);
    let rescued = crate::record::profile(&lab, "gmon.out.rescued");
    assert_eq!(facts::detail(&rescued, DoubtKind::CutShort), Some("interrupted"));
    assert_has(&rescued.facts[facts::FLAGS], &["--in-steps"]);
    lab.assert_tidy();
}

#[test]
fn the_control_socket_is_private_and_qemu_has_no_other_kind() {
    let lab = Lab::new();
    let mut boot = lab.start(lab.guprof("boot", lab.tiny_kernel(SPIN)).args(["--socket", "control"]));
    boot.wait_for_output("tiny");
    for path in ["control", "guprof"] {
        assert_eq!(fs::metadata(lab.path(path)).unwrap().mode() & 0o077, 0, "{path}");
    }

    let (qemu, _) = lab.processes().into_iter().find(|(_, line)| line.contains("-chardev")).unwrap();
    let unix = fs::read_to_string(qemu.join("net/unix")).unwrap();
    let links = fs::read_dir(qemu.join("fd")).unwrap().flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
    let sockets: Vec<_> =
        links.filter_map(|link| Some(link.to_str()?.strip_prefix("socket:[")?.replace(']', ""))).collect();
    assert!(!sockets.is_empty());
    for inode in sockets {
        assert!(unix.split_whitespace().any(|word| word == inode), "socket {inode} is not a Unix socket");
    }
}

#[test]
fn a_socket_folder_that_others_can_enter_is_refused() {
    let lab = Lab::new();
    fs::create_dir(lab.path("guprof")).unwrap();
    fs::set_permissions(lab.path("guprof"), Permissions::from_mode(0o755)).unwrap();
    assert_has(&fail(&mut lab.guprof("boot", lab.tiny_kernel(SPIN))), &["yours alone"]);
}

#[test]
fn the_guest_has_a_network_device_only_if_asked() {
    // Ends QEMU with the number of devices on PCI bus 0 whose class is 2, network.
    let count = "xor ebx, ebx; mov ecx, 0x80000008
        1: mov eax, ecx; mov dx, 0xcf8; out dx, eax; mov dx, 0xcff; in al, dx
        cmp al, 2; jne 2f; inc ebx
        2: add ecx, 0x100; cmp ecx, 0x80010008; jne 1b
        mov eax, ebx; out 0xf4, al";
    let lab = Lab::new();
    let tiny = lab.tiny_kernel(count);
    succeed(&mut lab.guprof("boot", &tiny));
    // A hub with nothing else on it leads nowhere.
    let asked = ["--", "-nic", "hubport,hubid=0,model=e1000"];
    assert_has(&fail(lab.guprof("boot", &tiny).args(asked)), &["code 1"]);
}

#[test]
fn a_disk_image_boots_and_stays_unchanged() {
    // mov ax, 0x301; mov bx, 0x7c00; mov cx, 2; int 0x13 (copies this sector to the next); mov al, 5; out 0xf4, al; hlt
    let code = [0xb8, 0x01, 0x03, 0xbb, 0x00, 0x7c, 0xb9, 0x02, 0x00, 0xcd, 0x13, 0xb0, 0x05, 0xe6, 0xf4, 0xf4];
    let mut disk = vec![0; 1 << 20];
    disk[..code.len()].copy_from_slice(&code);
    disk[510..512].copy_from_slice(&[0x55, 0xaa]);
    let lab = Lab::new();
    fs::write(lab.path("a:disk,1.img"), &disk).unwrap();
    assert_has(&fail(lab.guprof("boot", lab.tiny_kernel(SPIN)).args(["--image", "a:disk,1.img"])), &["code 5"]);
    assert!(fs::read(lab.path("a:disk,1.img")).unwrap() == disk);
}
