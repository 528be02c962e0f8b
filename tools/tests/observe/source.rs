//! Lines and inlined functions. The kernel has a known number of instructions on some of its lines.

use crate::lab::{FIB_CALLS, Lab, QEMU};
use crate::support::{Level, Report, fail, kernel, succeed};
use std::process::Command;

fn observed() -> Lab {
    let lab = Lab::new();
    lab.observe(&format!("kernel -- {QEMU}")).assert(0, &[]);
    lab
}

fn line_of(word: &str) -> u64 {
    include_str!("kernel.c").lines().position(|line| line.contains(&format!("/* {word} */"))).unwrap() as u64 + 1
}

fn instructions_at(report: &Report, word: &str) -> i64 {
    let lines = report.json["lines"].as_array().unwrap().iter().filter(|line| line["source"]["line"] == line_of(word));
    lines.map(|line| line["self"].as_i64().unwrap()).sum()
}

/// The numbers before the line that holds `text`, its own number last.
fn cells(annotated: &str, text: &str) -> Vec<u64> {
    let line = annotated.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("{annotated}"));
    line.split_whitespace().map_while(|word| word.replace(',', "").parse().ok()).collect()
}

#[test]
fn lines_have_their_exact_instructions_and_add_up_to_their_functions() {
    let report = observed().report(&["--lines"]);
    assert_eq!((instructions_at(&report, "SEVEN"), instructions_at(&report, "THREE")), (700, 300));
    let lines: i64 = report.json["lines"].as_array().unwrap().iter().map(|line| line["self"].as_i64().unwrap()).sum();
    assert_eq!(lines, report.rows.iter().filter(|row| row.address.is_some()).map(|row| row.own).sum::<i64>());
    assert!(report.named("inner").is_empty(), "rows are symbols unless --inlined is given");
}

#[test]
fn inlined_functions_take_their_time_and_their_calls_from_the_compiled_one() {
    let lab = observed();
    let (plain, report) = (lab.report(&[]), lab.report(&["--inlined"]));
    let (inner, outer, work) = (report.row("inner"), report.row("outer"), report.row("work"));
    assert_eq!((inner.own, inner.calls, outer.inclusive), (700, 0, outer.own + 700 + 500));
    assert_eq!(
        (work.own + outer.own + inner.own, work.inclusive),
        (plain.row("work").own, plain.row("work").inclusive)
    );
    assert_eq!((report.elapsed, report.row("fib")), (plain.elapsed, plain.row("fib")));
    report.assert_conserved();

    let folded = succeed(&mut lab.gprof4("--inlined --format folded"));
    for path in ["work;outer (inlined);inner (inlined) 700\n", "work;outer (inlined);leaf 500\n"] {
        assert!(folded.contains(path), "{folded}");
    }
    assert!(succeed(&mut lab.gprof4("--inlined --format svg")).contains("inner"));
    assert_eq!(lab.report(&["--inlined", "-F", "inner"]).elapsed, 700);
}

#[test]
fn annotated_source_puts_each_number_on_its_line() {
    let lab = observed();
    let annotated = succeed(&mut lab.gprof4("-A"));
    assert_eq!(annotated, succeed(&mut lab.gprof4("--format source")));
    assert_eq!(cells(&annotated, "/* SEVEN */"), [700, line_of("SEVEN")]);
    assert_eq!(cells(&annotated, "/* INNER */"), [700, line_of("INNER")]);
    assert_eq!(cells(&annotated, "/* FIB */")[0], FIB_CALLS);
    assert!(cells(&annotated, "/* OUTER */").ends_with(&[500, line_of("OUTER")]), "{annotated}");
    assert!(!succeed(&mut lab.gprof4("-Afib")).contains("/* SEVEN */"));
}

#[test]
fn a_source_file_that_has_moved_or_changed_is_said_to_have() {
    let lab = observed();
    lab.shell("mkdir moved && mv kernel.c moved");
    let bare = succeed(&mut lab.gprof4("-A"));
    assert!(bare.contains("not found") && bare.contains(&format!(" {}\n", line_of("SEVEN"))), "{bare}");
    lab.shell("sed -i 's/SEVEN/\x1b[2J/' moved/kernel.c && touch -d tomorrow moved/kernel.c");
    let found = succeed(&mut lab.gprof4("-A -I moved"));
    assert!(found.contains("newer than the kernel") && found.contains("/* THREE */") && !found.contains('\x1b'));
}

#[test]
fn callgrind_annotate_reads_the_lines_of_the_export() {
    let lab = observed();
    succeed(&mut lab.gprof4("--format callgrind -o callgrind.out"));
    let mut reader = Command::new("callgrind_annotate");
    let annotated =
        succeed(reader.args(["--show-percs=no", "--threshold=100", "callgrind.out"]).current_dir(lab.0.folder()));
    assert_eq!((cells(&annotated, "/* SEVEN */"), cells(&annotated, "/* THREE */")), (vec![700], vec![300]));
}

#[test]
fn without_debug_information_rows_work_and_lines_name_the_remedy() {
    let lab = Lab::new();
    lab.build("kernel", "-g0");
    lab.observe(&format!("kernel -- {QEMU}")).assert(0, &[]);
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
    for flag in ["-A", "--inlined"] {
        assert!(fail(&mut lab.gprof4(flag)).contains("debug information"));
    }
}

#[test]
fn a_recorded_profile_is_annotated_with_its_calls_and_has_no_inlined_rows() {
    let lab = Lab(crate::support::Scratch::new());
    std::fs::copy(kernel(Level::High), lab.0.path("kernel")).unwrap();
    lab.0.record(Level::High, "run_test fib 15", &["--exact"]);
    assert_eq!(cells(&succeed(&mut lab.gprof4("-Ashapes::fib")), "fn fib(")[0], FIB_CALLS);
    assert!(fail(&mut lab.gprof4("--inlined")).contains("guprof observe"));
}
