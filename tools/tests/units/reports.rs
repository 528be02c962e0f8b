//! Every report and gate works in the profile's unit.

use crate::lab::{AARCH64, Lab, RISCV64};
use crate::support::{fail, succeed, text};

const FORMATS: [&str; 9] = ["text", "json", "folded", "svg", "html", "callgrind", "source", "chrome", "latency"];

#[test]
fn every_format_speaks_in_the_unit() {
    let lab = Lab::new(&RISCV64, "kernel.c");
    lab.observe("--count loads --trace");
    for format in FORMATS {
        let output = succeed(&mut lab.gprof4(&format!("--format {format}")));
        assert!(output.contains(if format == "folded" { "many;reads 5000\n" } else { "loads" }), "{format}: {output}");
    }
    assert_eq!(lab.report(&["-F", "many"]).row("reads").own, 5000);
    assert_eq!(lab.report(&["--inlined"]).row("lines").own, 300);
}

#[test]
fn a_run_with_none_of_the_unit_keeps_its_calls() {
    let lab = Lab::new(&AARCH64, "kernel.c");
    let report = lab.observe("--count device-accesses --until lines --trace");
    assert_eq!((report.elapsed, report.row("long_code").calls), (0, 3));
    FORMATS.iter().for_each(|format| _ = succeed(&mut lab.gprof4(&format!("--format {format}"))));
}

#[test]
fn a_gate_fails_on_more_misses_and_refuses_another_unit() {
    let lab = Lab::new(&RISCV64, "kernel.c");
    lab.observe("--count data-misses");
    lab.shell("mkdir old && cp kernel gmon.out* old && sed -i 's/PAGE, 8)/PAGE, 9)/' kernel.c");
    let worse = Lab::new(&RISCV64, lab.scratch.path("kernel.c").to_str().unwrap());
    worse.observe("--count data-misses");
    let new = ["kernel", "gmon.out"].map(|file| worse.scratch.path(file));
    let gate = || lab.gprof4("gmon.out --diff --fail-over 1").args(&new).output().unwrap().status.code();
    assert_eq!(gate(), Some(3));
    for other in ["loads", "data-misses --cache 16384,4,64"] {
        lab.observe(&format!("--count {other}"));
        assert_eq!(gate(), Some(1), "{other}");
        fail(&mut lab.gprof4("gmon.out old/gmon.out"));
    }
}

#[test]
fn a_bad_unit_or_cache_is_refused_with_the_remedy() {
    let lab = Lab::new(&RISCV64, "kernel.c");
    for (flags, remedy) in [
        ("--count cycles", "device-accesses"),
        ("--cache 32768,8,64", "--count data-misses"),
        ("--count code-misses --cache 32K", "as in 32768,8,64"),
        ("--count code-misses --cache 32768,0,64", "WAYS must"),
        ("--count code-misses --cache 32768,8,48", "LINE must"),
        ("--count code-misses --cache 49152,8,64", "BYTES must"),
        ("--count code-misses --cache 0,8,64", "BYTES must"),
        ("--count code-misses --cache 1099511627776,8,64", "at most"),
    ] {
        let output = lab.try_to_observe(&flags.split(' ').collect::<Vec<_>>(), "");
        assert!(!output.status.success() && text(&output.stderr).contains(remedy), "{}", text(&output.stderr));
        assert!(!lab.scratch.path("gmon.out").exists());
    }
}
