//! Loads, stores and device accesses are exact.

use crate::lab::{I386, Lab, MACHINES, RISCV64, X86_64, below, on_line};
use crate::support::Report;

/// With timers that count instructions, QEMU stops a block at each device, and `rep` makes each turn a block.
const TIMERS: [&str; 2] = ["", "--exact"];

fn device(report: &Report, name: &str) -> Option<u64> {
    let devices = report.json["devices"].as_array().unwrap();
    devices.iter().find(|device| device["name"] == name).and_then(|device| device["accesses"].as_u64())
}

fn own(report: &Report, name: &str) -> i64 {
    report.row(name).own
}

#[test]
fn loads_are_exact_by_path_and_by_line() {
    for (machine, timers) in MACHINES.iter().flat_map(|machine| TIMERS.map(|timers| (machine, timers))) {
        let report = Lab::new(machine, "kernel.c").observe(&format!("--count loads {timers}"));
        let (what, ret) = (format!("{} {timers}", machine.name), machine.returns);
        assert_eq!(report.json["clock"], "loads");
        let walks = [("few", "reads"), ("many", "reads"), ("many", "writes")].map(|(a, b)| below(&report, a, b));
        assert_eq!(walks, [1000 + ret, 5000 + ret, ret], "{what}");
        let functions = ["wide_and_atomic", "first_half", "second_half", "polls"].map(|name| own(&report, name));
        assert_eq!(functions, [20 + ret, 1, 2 + ret, 150 + ret], "{what}");
        assert_eq!(["ONE", "TWO", "POLL"].map(|word| on_line(&report, "kernel.c", word)), [100, 200, 50], "{what}");
        let spans = report.json["interrupts_off"].as_array().unwrap();
        let masked = spans.iter().find(|span| span["ended_in"] == "masked" && span["count"] == 1);
        assert_eq!(masked.map(|span| &span["max"]), Some(&7.into()), "{what}: {spans:?}");
        if ret == 1 {
            assert_eq!(["INS", "MOVS"].map(|word| on_line(&report, "x86.h", word)), [0, 300], "{what}");
            assert_eq!(own(&report, "bare"), report.row("bare").calls as i64, "{what}");
        }
    }
}

#[test]
fn stores_are_exact_and_a_traps_frame_is_no_instructions() {
    for (machine, timers) in MACHINES.iter().flat_map(|machine| TIMERS.map(|timers| (machine, timers))) {
        let report = Lab::new(machine, "kernel.c").observe(&format!("--count stores {timers}"));
        let what = format!("{} {timers}", machine.name);
        let walks = [("few", "writes"), ("many", "writes"), ("many", "reads")].map(|(a, b)| below(&report, a, b));
        assert_eq!(walks, [30, 700, 0], "{what}");
        assert_eq!(["wide_and_atomic", "polls"].map(|name| own(&report, name)), [10, 0], "{what}");
        assert_eq!(["ONE", "TWO"].map(|word| on_line(&report, "kernel.c", word)), [0, 100], "{what}");
        if machine.returns == 1 {
            assert_eq!(["INS", "MOVS"].map(|word| on_line(&report, "x86.h", word)), [12, 300], "{what}");
            let (bare, timer) = (report.row("bare"), report.row("on_timer"));
            assert_eq!((bare.own, timer.own), (0, 3 * timer.calls as i64), "{what}");
            assert_eq!(on_line(&report, "x86.h", "WAIT"), bare.calls as i64, "{what}");
        }
    }
}

#[test]
fn device_accesses_are_exact_and_the_devices_are_named() {
    for (machine, timers) in MACHINES.iter().flat_map(|machine| TIMERS.map(|timers| (machine, timers))) {
        let report = Lab::new(machine, "kernel.c").observe(&format!("--count device-accesses --from few {timers}"));
        let what = format!("{} {timers}: {}", machine.name, report.json["devices"]);
        assert_eq!([own(&report, "polls"), on_line(&report, "kernel.c", "POLL"), own(&report, "reads")], [50, 50, 0]);
        let timer = report.named("on_timer").first().map_or(0, |row| 5 + row.calls);
        assert_eq!(device(&report, machine.device), Some(50 + timer), "{what}");
        let all = report.json["devices"].as_array().unwrap().iter().map(|device| device["accesses"].as_i64().unwrap());
        assert_eq!(all.sum::<i64>(), report.elapsed, "{what}");
    }
}

#[test]
fn ports_count_once_the_cpu_has_allowed_them() {
    for (machine, timers) in [X86_64, I386].iter().flat_map(|machine| TIMERS.map(|timers| (machine, timers))) {
        let report = Lab::new(machine, "kernel.c").observe(&format!("--count device-accesses --from ports {timers}"));
        let what = format!("{} {timers}: {}", machine.name, report.json["devices"]);
        assert_eq!([own(&report, "ports"), own(&report, "strings")], [80, 21], "{what}");
        let names = ["serial at port 0x3f8", "elcr at port 0x4d0", "rtc at port 0x70", "isa-debug-exit at port 0x501"];
        assert_eq!(names.map(|name| device(&report, name)), [61, 20, 20, 1].map(Some), "{what}");
        if machine.name == "x86_64" {
            assert_eq!(own(&report, "in_user_mode"), 0, "{what}");
        }
    }
}

#[test]
fn each_cpu_has_its_own_counts() {
    let lab = Lab::new(&RISCV64, "-DTWO_CPUS kernel.c");
    lab.observe_with(&["--count", "loads"], "-smp 2");
    let [first, second] = ["0", "1"].map(|cpu| lab.report(&["--cpu", cpu]));
    assert_eq!([below(&first, "many", "reads"), below(&first, "small_cold", "reads")], [5000, 256]);
    assert_eq!(second.row("reads").own, 256);
}
