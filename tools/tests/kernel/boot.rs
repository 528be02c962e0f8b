//! The ways to boot, and to die.

use crate::load::{EVERY_WORKLOAD, results};
use crate::reading::{FIB_20_CALLS, list};
use crate::support::{Booted, Level, Scratch, kernel, succeed, text, wait_for};
use guprof_qemu::{Com, End, Machine};
use std::fs;
use std::process::Command;

#[test]
fn grub_boots_it_by_multiboot2() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("iso/boot/grub")).unwrap();
    succeed(Command::new("objcopy").arg("--strip-debug").arg(kernel(Level::High)).arg(scratch.path("iso/boot/kernel")));
    fs::write(scratch.path("iso/boot/grub/grub.cfg"), "multiboot2 /boot/kernel\nboot\n").unwrap();
    let arguments =
        ["--install-modules=normal multiboot2", "--fonts=", "--locales=", "--themes=", "-o", "os.iso", "iso"];
    succeed(Command::new("grub-mkrescue").args(arguments).current_dir(scratch.folder()));

    let mut booted = Booted::start(Level::High, |machine: &mut Machine| {
        (machine.load_kernel, machine.cpus) = (false, 2);
        machine.extra = vec!["-cdrom".into(), scratch.path("os.iso").into()];
    });
    assert!(booted.banner.contains("on 2 CPUs"), "{}", booted.banner);
    results(&mut booted, "kgmon -rB; run_test threads 4; kgmon -h");
    succeed(booted.kgmon(&scratch).arg("-p"));
    assert_eq!(scratch.report(Level::High, &[]).row("fib").calls, 4 * FIB_20_CALLS);
}

#[test]
fn sixteen_cpus_are_used_and_no_more() {
    let scratch = Scratch::new();
    let mut booted = Booted::start(Level::High, |machine| machine.cpus = 17);
    assert!(booted.banner.contains("on 16 CPUs"), "{}", booted.banner);
    results(&mut booted, "kgmon -rB; run_test threads 16; kgmon -h");
    succeed(booted.kgmon(&scratch).arg("-p"));
    let report = scratch.report(Level::High, &[]);
    assert_eq!((list(&report.json["cpus"]).len(), report.row("fib").calls), (16, 16 * FIB_20_CALLS));
    report.assert_conserved();
}

#[test]
fn a_small_machine_does_without_the_trace_ring() {
    let mut booted = Booted::start(Level::High, |machine| {
        (machine.cpus, machine.extra) = (2, vec!["-m".into(), "40".into()]);
    });
    assert!(booted.run("kgmon -B --trace").contains("no trace ring"));
    assert!(booted.run("run_test deep 250000").contains("error: deep failed: there is no memory"));
    let answers = results(&mut booted, &format!("kgmon -B; {EVERY_WORKLOAD}"));
    assert_eq!(answers.len(), EVERY_WORKLOAD.split(';').count());
}

#[test]
fn a_fault_is_reported_and_the_profile_is_dumped_on_both_ports() {
    let mut booted = Booted::start(Level::High, |machine| machine.cpus = 2);
    booted.send(b"kgmon -rB; run_test fib 20; crash fault\r");
    let last_words = booted.read_until("The kernel has stopped.");
    assert!(last_words.contains("fib(20) = 6765\n"), "{last_words}");
    assert!(last_words.contains("\npanic: Page Fault (#PF) on CPU ") && last_words.contains("cr2 0x10000000000"));

    for com in [Com::One, Com::Two] {
        let (scratch, log) = (Scratch::new(), booted.vm.log(com));
        wait_for("the whole log", || text(&fs::read(&log).unwrap()).contains("has stopped").then_some(()));
        succeed(scratch.tool("kgmon").args(["-p", "-M"]).arg(log).arg("-N").arg(&booted.kernel));
        assert_eq!(scratch.report(Level::High, &[]).row("fib").calls, FIB_20_CALLS);
    }
}

#[test]
fn it_ends_as_it_is_told() {
    let ways = [("poweroff", End::PowerOff), ("crash reboot", End::Reboot), ("crash triple-fault", End::TripleFault)];
    for (line, end) in ways {
        let mut booted = Booted::start(Level::High, |_| {});
        booted.send(format!("{line}\r").as_bytes());
        assert_eq!(wait_for(line, || booted.vm.end()), end);
    }
}

#[test]
fn after_a_reboot_it_comes_to_its_prompt_and_records() {
    let mut booted = Booted::start(Level::High, |machine| {
        (machine.cpus, machine.extra) = (2, vec!["-action".into(), "reboot=reset".into()]);
    });
    assert!(booted.run("kgmon -B; run_test fib 5; crash reboot").contains("on 2 CPUs"));
    results(&mut booted, "kgmon -B; run_test fib 20; kgmon -h");
    let scratch = Scratch::new();
    succeed(booted.kgmon(&scratch).arg("-p"));
    assert_eq!(scratch.report(Level::High, &[]).row("fib").calls, FIB_20_CALLS);
}
