//! Idle time and the profiler's own functions are never work, and the overhead is accounted for.

use crate::made::{Kernel, Run, STRIDE, TEXT, TOP, assert_says, flat_lines, flat_names};
use crate::support::succeed;
use guprof::dump::{Cause, Node, NodeKind, Overhead, Samples, Source};
use serde_json::{Value, json};

const NAMES: [&str; 6] = ["main", "work", "nap", "guprof_x86::serve::<Uart>", "read_byte", "guprof_counting_hook"];

/// 1,000 ticks of work, beside a wait that calls functions and a `serve` that calls the console.
fn waiting(kernel: &Kernel, wait: i64) -> Run<'_> {
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 1, 100);
    run.call(main, "work", 1, 900);
    let serve = run.call(main, NAMES[3], 50, wait);
    run.call(serve, "read_byte", 50, wait);
    let idle = run.root(NodeKind::Idle, 0, 5, 7);
    run.call(idle, "nap", 5, wait);
    run.call(idle, "work", 5, wait);
    run
}

#[test]
fn a_function_inside_the_idle_wait_has_no_share_of_the_work() {
    let kernel = Kernel::new(&NAMES);
    waiting(&kernel, 13_000).save("gmon.out");
    let report = kernel.text("-b");
    let shares: Vec<_> = flat_lines(&report).iter().map(|line| (line[0], line[line.len() - 1])).collect();
    assert_eq!(shares[..2], [("90.00", "work"), ("10.00", "main")]);
    assert!(shares[2..].iter().all(|share| share.0 == "-") && shares.len() == 7, "{report}");
    assert_says(&report, &["= 1000 work + 26007 idle + 13000 for the profiler + 13000 profiler overhead"]);
    for flags in ["--format tree", "--format tree --bottom-up"] {
        let tree = kernel.text(flags);
        assert!(
            tree.lines().filter(|line| line.ends_with(" nap")).all(|line| line.trim_start().starts_with("- ")),
            "{tree}"
        );
        assert_says(&tree, &[" nap\n", "90.00"]);
    }
    assert_eq!([&kernel.json("-F work").json["work"], &kernel.json("-F nap").json["work"]], [900, 0]);
}

#[test]
fn the_profilers_own_functions_are_overhead_and_their_callees_are_not_their_callers_work() {
    let kernel = Kernel::new(&NAMES);
    waiting(&kernel, 13_000).save("gmon.out");
    for flags in ["", "--no-companion"] {
        let report = kernel.json(flags);
        report.assert_conserved();
        assert!(report.named(NAMES[3]).is_empty());
        assert_eq!((report.overhead, report.row("read_byte").own, report.row("read_byte").calls), (13_000, 13_000, 50));
        assert_eq!(report.json["overhead_events"], json!([{"event": "control", "count": 0, "overhead": 13_000}]));
    }
    assert_eq!(kernel.json("").row("main").inclusive, 1000);
    assert_eq!(kernel.json("--group crate").overhead, 13_000);
}

#[test]
fn samples_in_a_hook_are_overhead_but_a_kernels_function_with_such_a_name_is_not() {
    let kernel = Kernel::new(&NAMES);
    let mut run = kernel.run();
    (run.profile.header.source, run.profile.header.ticks_per_second) = (Source::Samples, 1000);
    run.cpu().samples =
        [("work", 10), (NAMES[5], 90)].map(|(name, count)| Samples { pc: kernel.address(name), count }).into();
    run.save("gmon.out");
    assert_eq!((flat_names(&kernel.text("-bp")), kernel.json("").overhead), (vec!["work"], 90));
    let pc = kernel.address(NAMES[5]);
    run.push(Node { kind: NodeKind::Arc, parent: None, folded_into: None, pc, site: TEXT + 9, calls: 1, ticks: 0 });
    run.save("gmon.out");
    assert_eq!(kernel.json("").overhead, 0);
}

#[test]
fn a_comparison_shows_no_change_when_only_the_waiting_changed() {
    let kernel = Kernel::new(&NAMES);
    waiting(&kernel, 13_000).save("old.out");
    waiting(&kernel, 70).save("new.out");
    assert_says(
        &kernel.text("--diff --fail-over 0 new.out old.out"),
        &["(0.00%)", "No row's self time or calls changed"],
    );
    let json: Value = serde_json::from_str(&kernel.text("--diff --format json old.out new.out")).unwrap();
    let names: Vec<&Value> = json["functions"].as_array().unwrap().iter().map(|row| &row["name"]).collect();
    assert_eq!((names, &json["old"]["idle"]), (vec![&json!("main"), &json!("work")], &json!(26_007)));
}

#[test]
fn a_hlt_with_no_idle_sled_before_it_gets_a_warning() {
    let sled = |event: u32| {
        format!(
            "1: .byte 0x0f, 0x1f, 0x44, 0, 0\n.pushsection guprof_sleds, \"a\"\n.long 1b - ., {event}, 0, 0\n.popsection\n"
        )
    };
    let (entry, idle, wake) = (sled(0), sled(5), sled(6));
    let cases = [
        ("bare", format!("{entry}sti\nhlt"), true),
        ("announced", format!("{entry}{idle}sti\nhlt\n{wake}"), false),
        ("after_the_wait", format!("{entry}{idle}hlt\n{wake}hlt"), true),
        ("for_good", format!("{entry}cli\nhlt"), false),
        ("same_byte", format!("{entry}mov -12(%rbp), %eax"), false),
        ("unhooked", "hlt".into(), true),
        ("calls_unhooked", format!("{entry}call unhooked"), true),
        ("announces_unhooked", format!("{entry}{idle}call unhooked\n{wake}"), false),
        ("calls_hooked", format!("{entry}call bare"), false),
    ];
    let function = |(name, code, _): &(&str, String, bool)| {
        format!(".balign {STRIDE}\n.type {name}, @function\n{name}:\n{code}\nret\n.size {name}, . - {name}\n")
    };
    let kernel = Kernel::build(&["main"], 1, &cases.iter().map(function).collect::<String>());
    let mut run = kernel.run();
    run.profile.header.text_end += STRIDE * cases.len() as u64;
    (1..=cases.len() as u64).for_each(|index| _ = run.call_at(TOP, TEXT + index * STRIDE, 1, 5_000_000));
    run.save("gmon.out");
    let json = kernel.json("").json;
    let named: Vec<&str> =
        json["doubts"][0]["rows"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(named, cases.iter().filter(|case| case.2).map(|case| case.0).collect::<Vec<_>>());
    assert_says(&kernel.text("-bp"), &["may be a halted CPU's; put the hlt in GUPROF_IDLE", " ? bare\n"]);
    assert_says(&kernel.text("-bp --group crate"), &["may be a halted CPU's"]);
}

#[test]
fn the_overhead_section_adds_up_by_kind_of_event() {
    let kernel = Kernel::new(&NAMES);
    let mut run = waiting(&kernel, 100);
    let parts = [(Cause::Call, 10, 570), (Cause::Interrupt, 3, 1200), (Cause::Mark, 1, 100), (Cause::Control, 1, 30)];
    run.cpu().overheads = parts.map(|(cause, count, ticks)| Overhead { cause, count, ticks }).into();
    run.cpu().totals.overhead = 1900;
    run.save("gmon.out");
    let report = kernel.text("-bp");
    let section: Vec<String> = report
        .split_once("kind\n")
        .unwrap()
        .1
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let expected = [
        "60.00 1200 3 400.00 interrupts and system calls",
        "28.50 570 10 57.00 calls",
        "6.50 130 the profiler's own functions",
        "5.00 100 1 100.00 marks",
    ];
    assert_eq!(section, expected);
}

#[test]
fn two_functions_that_tail_call_each_other_cause_no_more_than_all_the_overhead() {
    let kernel = Kernel::new(&["ping", "pong"]);
    let mut run = kernel.run();
    let ping = run.call(TOP, "ping", 20_000, 40_000);
    run.call(ping, "pong", 20_000, 40_000);
    (run.profile.header.call_cost, run.cpu().totals.overhead) = (57 * 256, 40_000 * 47);
    run.save("gmon.out");
    let causes = &kernel.json("").json["overhead_causes"];
    assert_eq!([&causes[0]["overhead"], &causes[1]["overhead"]], [20_000 * 47; 2]);
}

#[test]
fn the_advice_names_long_functions_by_the_fewest_parts_that_spare_the_others() {
    let long = |method: &str| {
        format!("<kernel::sync::lock::Lock<kernel::heap::Heap<[u8; 4096]>> as core::alloc::GlobalAlloc>::{method}")
    };
    let names = [long("alloc"), long("dealloc"), "kernel::frames::alloc".into()];
    let kernel = Kernel::new(&names.each_ref().map(String::as_str));
    let mut run = kernel.run();
    names.iter().zip([2000, 1000, 9_000_000]).for_each(|(name, ticks)| _ = run.call(TOP, name, 1000, ticks));
    (run.profile.header.call_cost, run.cpu().totals.overhead) = (57 * 256, 3000 * 57);
    run.save("gmon.out");
    let report = succeed(&mut kernel.command("-bp kernel"));
    assert!(report.ends_with("\n  kgmon -rB --skip Lock::alloc --skip dealloc\n"), "{report}");
}
