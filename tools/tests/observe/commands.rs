//! The ways to start QEMU, and the flags that choose what is recorded.

use crate::lab::{FIB_CALLS, Lab, QEMU, SHELL};
use crate::support::{succeed, text};
use std::fs;

#[test]
fn an_unchanged_kernel_gets_exact_counts_and_no_overhead() {
    let lab = Lab::new();
    let output = lab.command(&format!("kernel -- {QEMU}")).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "{}", text(&output.stderr));
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, report.row("leaf").calls, report.row("leaf").own), (FIB_CALLS, 100, 500));
    assert_eq!((report.json["clock"].as_str(), report.overhead), (Some("instructions"), 0));
    report.assert_conserved();
    assert_eq!(lab.litter(), "");
}

#[test]
fn a_stream_many_times_the_ring_loses_nothing() {
    let lab = Lab::new();
    lab.build("kernel", "-DDEPTH=30");
    lab.observe(&format!("kernel -- {QEMU}")).assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, 2_692_537);
}

#[test]
fn make_may_build_the_kernel_ask_qemus_version_and_want_kvm() {
    let lab = Lab::new();
    lab.shell("mv kernel built");
    let rules = format!("qemu:\n\tqemu-system-riscv64 --version\n\tcp built kernel\n\t{QEMU} -enable-kvm -accel kvm\n");
    fs::write(lab.0.path("Makefile"), rules).unwrap();
    lab.observe("kernel -- make qemu").assert(0, &["KVM is turned off", "saved gmon.out"]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn a_qemu_that_a_script_leaves_in_the_background_is_followed_to_its_end() {
    let lab = Lab::new();
    lab.script("run", &format!("{QEMU} &"));
    lab.observe("kernel -- ./run").assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn qemu_starts_however_its_accelerator_and_timers_were_given() {
    let lab = Lab::new();
    let config = "# A PC's habits\r\n[machine]\r\n  accel = \"kvm\"\r\n\r\n[memory]\r\n  size = \"64\"\r\n";
    fs::write(lab.0.path("machine.cfg"), config).unwrap();
    fs::write(lab.0.path("accel.cfg"), "[accel]\naccel = \"tcg\"\nthread = \"multi\"").unwrap();
    for (flags, is_kvm) in [
        ("-icount shift=3,align=on", false),
        ("-readconfig machine.cfg", true),
        ("-readconfig accel.cfg", false),
        ("-accel thread=multi,accel=tcg", false),
    ] {
        let ended = lab.observe(&format!("kernel --exact -- {QEMU} {flags}"));
        ended.assert(0, &["saved gmon.out"]);
        assert_eq!(ended.said.contains("is turned off"), is_kvm, "{}", ended.said);
    }
}

#[test]
fn exact_fixes_the_date_unless_the_user_gave_one() {
    let lab = Lab::new();
    // The kernel makes a call for each year since 1970, by the machine's clock in nanoseconds.
    lab.shell("sed -i 's|sink < 100|sink < *(volatile unsigned *)0x101000 * 0 + *(volatile unsigned *)0x101004 / 7347567|' kernel.c");
    lab.build("kernel", "");
    for (flags, years) in [("", 56), ("-rtc base=utc", 56), ("-rtc base=1980-06-01", 10)] {
        lab.observe(&format!("kernel --exact -- {QEMU} {flags}")).assert(0, &[]);
        assert_eq!(lab.report(&[]).row("leaf").calls, years, "{flags}");
    }
}

#[test]
fn a_temporary_folder_that_cannot_hold_the_scripts_is_passed_over() {
    let lab = Lab::new();
    lab.script("run", QEMU);
    fs::create_dir(lab.0.path("a:b")).unwrap();
    for folder in ["a:b", "absent"] {
        succeed(lab.command("kernel -- ./run").env("TMPDIR", lab.0.path(folder)));
    }
}

#[test]
fn one_line_of_the_guests_shell_is_recorded_with_its_output() {
    let lab = Lab::new();
    // The shell prints its prompt after each key, and so also in the middle of the line.
    let output = succeed(&mut lab.command(&format!("--prompt > --run wn -- {QEMU} {SHELL}")));
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, report.row("main").calls), (FIB_CALLS, 0));
    assert!(output.starts_with(">>"), "{output}");
    let gate = lab.gprof4("--diff --fail-over 1% gmon.out gmon.out").output().unwrap();
    assert!(text(&gate.stderr).contains("no spread to go by"), "{}", text(&gate.stderr));

    lab.observe(&format!("--prompt > --run q -- {QEMU} {SHELL}"))
        .assert(1, &["QEMU ended before the return of the prompt"]);
    lab.observe(&format!("--prompt $ --run w -- {QEMU}")).assert(1, &["before the first sight of the prompt `$`"]);
}

#[test]
fn the_arguments_printed_for_a_launcher_with_a_built_in_path_work() {
    let lab = Lab::new();
    let qemu = QEMU.replace("qemu-system-riscv64", lab.shell("command -v qemu-system-riscv64").trim());
    lab.script("run", &qemu);
    let refusal = lab.observe("kernel -- ./run");
    refusal.assert(1, &["never started QEMU", "-plugin"]);
    assert!(!lab.has_profile());

    lab.script("run", &format!("{qemu} {}", refusal.said.lines().last().unwrap()));
    lab.observe("kernel -- ./run").assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    lab.observe("-- ./run").assert(0, &["`gprof4 kernel gmon.out`"]);
    // The arguments can stay.
    lab.shell("./run");
}

#[test]
fn from_and_until_bound_the_recording_and_until_ends_qemu() {
    let lab = Lab::new();
    let mut session = lab.start(&format!("kernel --from fib --until never -- {QEMU} {SHELL}"));
    session.send("wwnw");
    session.end().assert(0, &[]);
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, report.row("leaf").calls), (2 * FIB_CALLS, 100));
}

#[test]
fn exact_runs_repeat_and_the_gate_catches_more_work() {
    let lab = Lab::new();
    // QEMU 11.1 lets a guest run on for a moment after it has asked for power-off.
    lab.observe(&format!("kernel --exact --until finish --repeat 2 -o old.out -- {QEMU}")).assert(0, &["run 2 of 2"]);
    lab.observe(&format!("kernel --exact --until finish -- {QEMU}")).assert(0, &[]);
    assert_eq!(lab.report(&["old.out"]).rows, lab.report(&[]).rows);
    lab.observe(&format!("kernel --until finish -o again.out --exact -- {QEMU}")).assert(0, &[]);
    lab.shell("cmp gmon.out.guprof again.out.guprof");
    succeed(&mut lab.gprof4("--diff --fail-over 0% old.out gmon.out"));

    lab.build("slower", "-DDEPTH=16");
    lab.observe(&format!("slower --exact --until finish -- {QEMU} -kernel slower")).assert(0, &[]);
    let gate = lab.gprof4("--diff --fail-over 2% old.out slower gmon.out").output().unwrap();
    assert_eq!(gate.status.code(), Some(3), "{}", text(&gate.stderr));
}

#[test]
fn a_machine_with_a_disk_is_marked_as_one_whose_runs_differ() {
    let lab = Lab::new();
    lab.shell("truncate -s 1M disk");
    let disk = "-drive file=disk,format=raw,if=none,id=d -device virtio-blk-device,drive=d";
    lab.observe(&format!("kernel --exact -- {QEMU} {disk}")).assert(0, &[]);
    let gate = lab.gprof4("--diff --fail-over 1% gmon.out gmon.out").output().unwrap();
    assert!(text(&gate.stderr).contains("--repeat"), "{}", text(&gate.stderr));
}

#[test]
fn every_format_reads_an_observed_profile_with_a_trace() {
    let lab = Lab::new();
    lab.observe(&format!("kernel --trace -- {QEMU}")).assert(0, &[]);
    for format in "text tree json folded callgrind svg html chrome replay latency source stacks".split(' ') {
        let report = succeed(&mut lab.gprof4(&format!("--format {format}")));
        assert!(report.contains("fib") || format == "html", "{format}:\n{report}");
    }
    for format in ["threads", "waits", "interrupts-off", "locks", "pprof -o pprof", "gnu -o gnu"] {
        succeed(&mut lab.gprof4(&format!("--format {format}")));
    }
}

#[test]
fn a_trigger_freezes_the_trace_after_the_slow_call() {
    let lab = Lab::new();
    lab.observe(&format!("kernel --freeze-on work>1us -- {QEMU}")).assert(0, &[]);
    let replay = succeed(&mut lab.gprof4("--format replay"));
    assert!(replay.contains("leaf") && !replay.contains("finish"), "{replay}");
    assert_eq!(lab.report(&[]).row("finish").calls, 1);
}

#[test]
fn explain_lists_each_guess_with_its_places() {
    let lab = Lab::new();
    lab.observe(&format!("--explain -- {QEMU}")).assert(0, &["a certain rule explained every step"]);
    // `stray` returns to where a call of `aside`, which has long ended, went on.
    let stray = r#"APART void aside(void) { leaf(); __asm__ volatile("middle:"); if (sink) finish(0x5555); }
        APART void stray(void) { sink = 1; __asm__ volatile("addi sp, sp, -256; lla ra, middle; ret"); }
        int main(void) { aside(); stray();"#;
    let source = fs::read_to_string(lab.0.path("kernel.c")).unwrap();
    fs::write(lab.0.path("kernel.c"), source.replace("int main(void) {", stray)).unwrap();
    lab.build("kernel", "");
    let [aside, middle] = ["aside", "middle"]
        .map(|name| u64::from_str_radix(&lab.shell(&format!("nm kernel | grep {name}"))[..16], 16).unwrap());
    let to = format!("to   aside+{:#x}, at {middle:#x} in kernel", middle - aside);
    lab.observe(&format!("--explain -- {QEMU}")).assert(0, &["1 time: ", "from stray+0x", &to]);
    assert!(lab.report(&[]).json["warnings"].to_string().contains("--explain"));
}

#[test]
fn a_profile_tells_how_it_was_made_and_the_gate_refuses_another_way() {
    let lab = Lab::new();
    lab.observe(&format!("--until finish --from work -o old.out -- {QEMU}")).assert(0, &[]);
    let mut run = lab.report(&["old.out"]).json["run"].take();
    let (date, release) = (run["date"].take(), run["qemu"].take());
    let (date, release) = (date.as_str().unwrap(), release.as_str().unwrap());
    let age = humantime::parse_rfc3339(date).unwrap().elapsed().unwrap();
    assert!(age < crate::support::PATIENCE && lab.shell("qemu-system-riscv64 --version").contains(release));
    let window = "--from work --until finish";
    let expected = serde_json::json!({
        "whole": true, "end": "a call of `finish`", "window": window, "flags": window, "line": null, "status": 0,
        "boots": 1, "resets": 0, "board": "virt", "cpus": 1, "timers": "real", "date": null, "qemu": null,
    });
    assert_eq!(run, expected);
    let head = succeed(&mut lab.gprof4("-bp old.out"));
    assert!(head.contains(&format!("Run:     {window}, QEMU {release}, virt, 1 CPU, real timers, {date}")), "{head}");

    for (flags, more, cause) in [
        ("--from fib --until finish", "", "the window is `--from work --until finish` in old.out and `--from fib"),
        ("--from work --until finish --exact", "", "the timers' clock is `real` in old.out and `exact`"),
        (window, "-cpu sifive-u54", "the board is `virt` in old.out and `virt with sifive-u54`"),
    ] {
        lab.observe(&format!("{flags} -- {QEMU} {more}")).assert(0, &[]);
        let refusal = crate::support::fail(&mut lab.gprof4("--diff --fail-over 1% old.out gmon.out"));
        assert!(refusal.contains(cause), "{refusal}");
    }
}
