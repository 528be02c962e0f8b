//! Each mistake gets a message that names it, and leaves an earlier profile as it was.

use crate::lab::{Lab, SPIN, TINY_KERNEL, assert_has};
use crate::support::{Level, fail, kernel, succeed, text};
use std::fs;
use std::os::unix::net::UnixListener;
use std::process::Command;

#[track_caller]
fn refused(lab: &Lab, command: &mut Command, parts: &[&str]) {
    fs::write(lab.path("gmon.out"), "earlier").unwrap();
    assert_has(&fail(command), parts);
    assert_eq!(fs::read_to_string(lab.path("gmon.out")).unwrap(), "earlier");
    assert!(!lab.path("gmon.out.rescued").exists());
    lab.assert_tidy();
}

#[test]
fn wrong_flags_are_refused_before_qemu_is_needed() {
    let lab = Lab::new();
    let tiny = lab.tiny_kernel(SPIN);
    let overlong = "x".repeat(5000);
    let cases: &[(&[&str], &str)] = &[
        (&["--frobnicate"], "--frobnicate"),
        (&["--run", "x", "--cpus", "0"], "--cpus"),
        (&["--run", "x", "--timeout", "0"], "positive number of seconds"),
        (&["--run", "x", "--boot-timeout", "nan"], "positive number of seconds"),
        (&["--run", "x", "--exact", "--kvm"], "cannot be used with"),
        (&["--run", "x", "--seconds", "1"], "cannot be used with"),
        (&["--run", "x", "--clock", "hpet"], "tsc, 8254 or counter"),
        (&["--run", "x", "--rate", "500"], "--rate needs sampling"),
        (&["--run", "x", "--low", "--rate", "5"], "from 100 to 10000"),
        (&["--run", "x", "--low", "--trace"], "need high resolution"),
        (&["--run", "x", "--low", "--spans"], "need high resolution"),
        (&["--run", "x", "--clock", "8254", "--precise"], "does not go with --clock 8254"),
        (&["--run", "x", "--repeat", "0"], "--repeat"),
        (&["--precise"], "--run"),
        (&["--low"], "--run"),
        (&["--run", " "], "empty"),
        (&["--run", "a\nb"], "control character"),
        (&["--run", &overlong], "too long"),
        (&["--run", "x", "-o", "missing/gmon.out"], "cannot write missing/gmon.out"),
        (&["--run", "x", "-o", "tiny"], "-o names the kernel"),
        (&["--run", "x", "--image", "missing.iso"], "cannot read the image missing.iso"),
    ];
    for (flags, cause) in cases {
        refused(&lab, lab.guprof("record", &tiny).env("GUPROF_QEMU", "/bin/false").args(*flags), &[cause]);
    }
    refused(&lab, &mut lab.guprof("recrod", &tiny), &["recrod", "record"]);
}

#[test]
fn what_is_no_kernel_is_named() {
    let lab = Lab::new();
    fs::write(lab.path("cut"), &fs::read(lab.tiny_kernel(SPIN)).unwrap()[..100]).unwrap();
    succeed(Command::new("cc").current_dir(lab.folder()).args(["-c", "tiny.s"]));
    lab.assemble(&TINY_KERNEL.replace("FATE", SPIN).replace("Xen", "Zen"));
    lab.write(&[("i386.s", ".globl _start; _start: hlt")]);
    succeed(Command::new("cc").current_dir(lab.folder()).args([
        "-m32",
        "-nostdlib",
        "-static",
        "-o",
        "i386",
        "i386.s",
    ]));
    let cases = [
        ("i386", "is a 32-bit kernel"),
        ("i386", "`guprof observe i386 -- COMMAND`"),
        ("missing", "cannot read missing"),
        ("tmp", "cannot read tmp"),
        ("/dev/zero", "a device"),
        ("tiny.s", "not an ELF file"),
        ("tiny.o", "not linked"),
        ("cut", "damaged"),
        ("tiny", "add --image FILE"),
    ];
    for (file, cause) in cases {
        refused(&lab, &mut lab.guprof("boot", file), &[cause]);
        refused(&lab, lab.guprof("record", file).args(["--run", "x"]), &[cause]);
    }
}

#[test]
fn a_missing_or_refusing_qemu_is_named() {
    let lab = Lab::new();
    let tiny = lab.tiny_kernel(SPIN);
    for subcommand in ["boot", "record"] {
        let mut bare = lab.guprof(subcommand, &tiny);
        refused(&lab, bare.env("PATH", "/missing").env_remove("GUPROF_QEMU"), &["QEMU is not installed", "apt-get"]);
        let unknown = ["--", "-no-such-flag"];
        refused(&lab, lab.guprof(subcommand, &tiny).args(unknown), &["QEMU did not start", "-no-such-flag"]);
    }
}

#[test]
fn kvm_runs_the_kernel_only_with_hardware_behind_it() {
    let lab = Lab::new();
    let mut boot = lab.guprof("boot", lab.tiny_kernel("xor eax, eax; out 0xf4, al"));
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap();
    if !cpu.split_whitespace().any(|flag| flag == "vmx" || flag == "svm") {
        refused(&lab, boot.arg("--kvm"), &["neither the vmx nor the svm flag", "leave out --kvm"]);
    } else if fs::File::options().read(true).write(true).open("/dev/kvm").is_err() {
        refused(&lab, boot.arg("--kvm"), &["/dev/kvm", "leave out --kvm"]);
    } else {
        assert_has(&succeed(boot.arg("--kvm")), &["tiny"]);
    }
}

#[test]
fn the_socket_takes_the_place_of_nothing() {
    let lab = Lab::new();
    let tiny = lab.tiny_kernel(SPIN);
    let _listener = UnixListener::bind(lab.path("taken")).unwrap();
    let long = "s".repeat(200);
    let cases = [("gmon.out", "another file"), ("taken", "in use"), ("no/such", "does not exist"), (&long, "too long")];
    for (socket, cause) in cases {
        refused(&lab, lab.guprof("boot", &tiny).args(["--socket", socket]), &[cause]);
    }
    assert!(lab.path("taken").exists());
}

#[test]
fn a_line_that_the_kernel_refuses_is_no_profile() {
    let lab = Lab::new();
    refused(&lab, &mut lab.record_line(&"x".repeat(3000)), &["too long"]);
    refused(&lab, lab.record_line("run_test fib 5").args(["--only", "no_such_function"]), &["no_such_function"]);
    refused(&lab, lab.record_line("run_test fib 5").args(["--clock", "8254", "--cpus", "2"]), &["--clock tsc"]);
}

mod long {
    use super::*;

    #[test]
    fn a_kernel_built_for_less_gives_the_remedy() {
        let lab = Lab::new();
        let line = ["--run", "run_test fib 5"];
        refused(&lab, lab.recorder(kernel(Level::Low)).args(line), &["low-resolution", "--profiling high"]);
        let output = lab.recorder(kernel(Level::None)).args(line).output().unwrap();
        assert_has(&text(&output.stderr), &["not configured", "--profiling high"]);
        assert_eq!(output.status.code(), Some(20));

        let in_c = lab.assemble(&TINY_KERNEL.replace("FATE", SPIN).replace("ANCHOR", "other"));
        let output = lab.recorder(&in_c).args(line).output().unwrap();
        assert_has(&text(&output.stderr), &["not configured", "libguprof.a", "`guprof_init`"]);
        assert!(output.status.code() == Some(20) && !text(&output.stderr).contains("cargo guprof build"));
    }
}
