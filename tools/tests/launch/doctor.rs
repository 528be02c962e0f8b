//! `doctor` passes what works, and names each lack with its remedy.

use crate::lab::{Lab, SPIN, TINY_KERNEL, assert_has};
use crate::support::{Level, kernel, succeed, text};
use std::process::Command;

/// The one line that says `FAIL`.
#[track_caller]
fn lack(doctor: &mut Command) -> String {
    let output = doctor.output().unwrap();
    let report = text(&output.stdout);
    let lacks: Vec<_> = report.lines().filter(|line| line.starts_with("FAIL")).collect();
    assert!(output.status.code() == Some(1) && lacks.len() == 1, "{report}{}", text(&output.stderr));
    lacks[0].into()
}

#[test]
fn the_reference_kernel_is_well() {
    let lab = Lab::new();
    let report = succeed(&mut lab.guprof("doctor", kernel(Level::High)));
    assert_has(
        &report,
        &["ok    rustc", "ok    rust-src", "ok    QEMU", "ok    sleds", "ok    profiler", "ok    booting"],
    );
}

#[test]
fn each_fault_of_a_kernel_is_found() {
    let lab = Lab::new();
    let sound = TINY_KERNEL.replace("FATE", SPIN);
    succeed(&mut lab.guprof("doctor", lab.assemble(&sound)));
    let faults = [
        ("xray_instr_map", "other", "has no sleds"),
        ("xray_instr_map, \"a\"", "xray_instr_map", "not loaded with the kernel"),
        ("0xeb, 9", "0xeb, 8", "the first in _start at 0x"),
        ("ANCHOR", "other", "call its `init`"),
        (".code32", ".code32; .long 0x1badb002, 1 << 16, -0x1baeb002, 0, 0, 0x101010, 0, 0", "loads it up to 0x101010"),
    ];
    for (right, wrong, remedy) in faults {
        assert_has(&lack(&mut lab.guprof("doctor", lab.assemble(&sound.replace(right, wrong)))), &[remedy]);
    }
    let misaligned = lab.assemble(&sound.replace(".balign 16", ".balign 16; nop; nop"));
    assert_has(
        &succeed(&mut lab.guprof("doctor", misaligned)),
        &["note  alignment", "GUPROF_CFLAGS after any -falign-functions"],
    );
    succeed(Command::new("strip").arg(lab.assemble(&sound)));
    assert_has(&lack(&mut lab.guprof("doctor", "tiny")), &["stripped"]);
    assert_has(&lack(&mut lab.guprof("doctor", "missing")), &["cannot read missing"]);
}

#[test]
fn each_lack_of_the_host_is_found() {
    let lab = Lab::new();
    let with = |variable: &str, program: &str| {
        let mut doctor = lab.tool("cargo-guprof");
        lack(doctor.arg("doctor").env(variable, lab.path(program)))
    };
    assert_has(&with("GUPROF_QEMU", "missing"), &["apt-get install qemu-system-x86"]);
    assert_has(&with("RUSTC", "missing"), &["is Rust installed"]);

    lab.script("old-qemu", "echo QEMU emulator version 6.2.0");
    assert_has(&with("GUPROF_QEMU", "old-qemu"), &["install 7.2 or later"]);
    lab.script("old-rustc", "echo rustc 1.60.0");
    assert_has(&with("RUSTC", "old-rustc"), &["Rust 1.60.0 has no flag", "use 1.85 or later"]);
}

mod long {
    use super::*;

    #[test]
    fn a_low_build_is_said_to_sample_only() {
        let lab = Lab::new();
        assert_has(&succeed(&mut lab.guprof("doctor", kernel(Level::Low))), &["note  sleds", "only kgmon -b"]);
    }
}
