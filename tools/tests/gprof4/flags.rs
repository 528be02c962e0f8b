//! gprof's flags, and the ones that gprof4 adds.

use crate::made::{Kernel, STRIDE, TEXT, TOP, assert_says, flat_names, graph_entries, typical};
use guprof::dump::{Samples, Source};

fn graph_names(report: &str) -> Vec<String> {
    graph_entries(report).into_iter().map(|entry| entry.0).collect()
}

#[test]
fn each_listing_can_be_asked_for_or_turned_off() {
    let kernel = typical();
    let cases = [
        ("", true, true),
        ("-p", true, false),
        ("-bp", true, false),
        ("-q", false, true),
        ("-p -q", true, true),
        ("-P", false, true),
        ("-Q", true, false),
        ("-l", true, false),
        ("-L", false, true),
        ("-Pfib", true, false),
        ("--graph=fib", false, true),
    ];
    for (flags, has_flat, has_graph) in cases {
        let report = kernel.text(flags);
        assert_eq!((report.contains("Flat profile:"), report.contains("Call graph")), (has_flat, has_graph), "{flags}");
    }
}

#[test]
fn a_bare_p_does_not_take_the_kernel_for_a_name() {
    assert_says(&crate::support::succeed(&mut typical().command("-p kernel gmon.out")), &["shared"]);
}

#[test]
fn names_choose_the_lines_of_the_flat_profile() {
    let kernel = typical();
    assert_eq!(flat_names(&kernel.text("-bpfib -pb")), ["fib", "b"]);
    assert_eq!(flat_names(&kernel.text("-Pshared"))[0], "fib");
    assert!(flat_names(&kernel.text("-z")).contains(&"never_run"));
}

#[test]
fn f_and_e_choose_entries_and_leave_the_totals() {
    let kernel = typical();
    for flags in ["-f a", "-qa"] {
        assert_eq!(graph_names(&kernel.text(flags)), ["a", "b", "c"]);
    }
    assert_says(&kernel.text("-f a"), &["main (1)", " 10.2 "]);
    for flags in ["-e a", "-Qa"] {
        let names = graph_names(&kernel.text(flags));
        // parse calls c too.
        assert_eq!(["main", "a", "b", "c"].map(|name| names.contains(&name.into())), [true, false, false, true]);
    }
}

#[test]
fn capital_f_and_e_change_the_totals() {
    let kernel = typical();
    let focused = kernel.json("-F cheap");
    assert_eq!((focused.elapsed, focused.row("shared").own, focused.rows.len()), (60, 40, 2));
    let without = kernel.json("-E costly -E idle");
    assert_eq!((without.elapsed, without.row("shared").own, without.row("main").inclusive), (2020, 40, 1910));
    // An estimate can only halve the shared callee.
    let estimated = kernel.json("--no-companion -F cheap");
    assert_eq!((estimated.elapsed, estimated.row("shared").calls, estimated.rows.len()), (2020, 100, 2));
    assert_eq!(kernel.json("--no-companion -E cheap").row("shared").own, 2000);
}

#[test]
fn k_deletes_arcs_in_either_spelling() {
    let kernel = typical();
    for flags in ["-k costly shared", "-k costly/shared", "-bkcostly/shared", "-k costly shared --no-companion"] {
        let report = kernel.json(flags);
        assert_eq!(
            (report.row("costly").inclusive, report.row("shared").calls, report.row("shared").own),
            (20, 100, 4000)
        );
        assert_says(&report.json["warnings"].to_string(), &["deleted"]);
    }
}

#[test]
fn a_name_that_matches_nothing_is_an_error() {
    let kernel = typical();
    for flags in ["-e ha", "-E ha", "-f ha", "-F ha", "-k a ha", "-pha", "-Pha", "-qha", "-Qha"] {
        assert_says(&kernel.refusal(&format!("kernel {flags}")), &["no function", "`ha`"]);
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    let kernel = typical();
    for flags in ["--bottom-up", "--format json -f a", "--format folded --top 3", "--fail-over 2%", "--threshold 1"] {
        assert_eq!(kernel.command(&format!("kernel {flags}")).output().unwrap().status.code(), Some(2), "{flags}");
    }
}

#[test]
fn rows_can_be_sorted_and_cut_short() {
    let kernel = typical();
    let first = |sort: &str| flat_names(&kernel.text(&format!("-bp --top 2 --sort {sort}"))).join(" ");
    assert_eq!(
        ["self", "inclusive", "calls", "per-call", "name"].map(first),
        ["shared fib idle", "main shared idle", "shared fib idle", "b a idle", "a b idle"]
    );
    assert_says(&kernel.text("-b --top 2"), &["6000   1000 ", "<11 more rows>", "<12 more functions left out>"]);
    let report = kernel.json("--top 2");
    assert_eq!(report.rows.len(), 2);
    assert_says(&report.json["warnings"].to_string(), &["12 rows with 2000 ticks"]);
}

#[test]
fn functions_can_be_grouped_by_module_or_crate() {
    let names =
        ["net::tcp::poll", "<net::tcp::Socket as core::fmt::Write>::write_str", "net::ip::sum::<u16>", "memcpy"];
    let kernel = Kernel::new(&names);
    let mut run = kernel.run();
    names.iter().zip([1, 10, 100, 1000]).fold(TOP, |parent, (name, ticks)| run.call(parent, name, 1, ticks));
    run.save("gmon.out");
    let rows = |group: &str| {
        let rows = kernel.json(&format!("--group {group}")).rows;
        rows.iter().map(|row| format!("{} {} {}", row.name, row.own, row.inclusive)).collect::<Vec<_>>()
    };
    assert_eq!(rows("module"), ["src/made/kernel.rs 1000 1000", "net::ip 100 1100", "net::tcp 11 1111"]);
    assert_eq!(rows("crate"), ["src/made/kernel.rs 1000 1000", "net 111 1111"]);
    for name in ["write_str", "Socket::write_str", "tcp::Socket::write_str"] {
        assert_eq!(kernel.json(&format!("-F {name}")).elapsed, 1110);
    }
}

#[test]
fn u_folds_labels_and_a_folds_local_functions() {
    let more = ".globl outer\n.type outer, @function\nouter: .fill 16, 1, 0x90\nlabel: .fill 16, 1, 0x90\n.size outer, 32\n\
                .type real.cold, @function\nreal.cold: .fill 16, 1, 0x90\n.size real.cold, 16";
    let kernel = Kernel::build(&["main"], 1, more);
    let mut run = kernel.run();
    (run.profile.header.source, run.profile.header.ticks_per_second) = (Source::Samples, 100);
    run.cpu().samples = [(0, 4), (16, 2), (32, 1)].map(|(at, count)| Samples { pc: TEXT + STRIDE + at, count }).into();
    run.save("gmon.out");
    let rows =
        |flags: &str| kernel.json(flags).rows.iter().map(|row| format!("{} {}", row.name, row.own)).collect::<Vec<_>>();
    assert_eq!(rows(""), ["outer 4", "label 2", "real.cold 1"]);
    assert_eq!(rows("-u"), ["outer 6", "real.cold 1"]);
    assert_eq!(rows("-a"), ["outer 7"]);
}
