//! The numbers of a report, read from the JSON.

use crate::made::{Kernel, STRIDE, TEXT, TOP, assert_says, typical};
use crate::support::Report;
use guprof::dump::{Node, NodeKind, Samples, Source, Unplaced};
use serde_json::json;

fn numbers(report: &Report, name: &str) -> (u64, i64, i64) {
    let row = report.row(name);
    (row.calls, row.own, row.inclusive)
}

#[test]
fn the_json_has_the_promised_keys_and_adds_up() {
    let report = typical().json("");
    report.assert_conserved();
    assert_eq!((report.elapsed, report.overhead), (10_000, 2500));
    assert_eq!(report.json["ticks_per_second"].as_u64(), Some(1_000_000_000));
    assert_eq!(report.json["warnings"], json!([]));
    assert_eq!((report.row("a").address, report.row("a").size), (Some(TEXT + STRIDE), 48));
    assert_eq!(["a", "b", "c"].map(|name| numbers(&report, name)), [(1, 80, 610), (2, 504, 530), (7, 56, 56)]);
    assert!(report.named("never_run").is_empty());
    for name in ["idle", "parse:body", "interrupt 32"] {
        assert_eq!(report.row(name).address, None);
    }
}

#[test]
fn a_shared_callee_is_split_as_measured_and_only_guessed_without_the_companion() {
    let kernel = typical();
    let inclusive =
        |report: Report| ["cheap", "costly"].map(|name| report.arc(name, "shared").unwrap()["inclusive"].clone());
    assert_eq!(inclusive(kernel.json("")), [40, 3960]);
    assert_eq!(inclusive(kernel.json("--no-companion")), [2000, 2000]);
}

#[test]
fn recursion_has_all_its_calls_and_its_time_once() {
    let report = typical().json("");
    assert_eq!(numbers(&report, "fib"), (177, 1000, 1000));
    let arc = report.arc("fib", "fib").unwrap();
    assert_eq!([&arc["calls"], &arc["inclusive"]], [176, 0]);
}

#[test]
fn mutual_recursion_counts_each_function_while_it_is_on_the_stack() {
    let kernel = Kernel::new(&["main", "even", "odd"]);
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 1, 1);
    let even = run.call(main, "even", 1, 10);
    let odd = run.call(even, "odd", 1, 200);
    let pc = kernel.address("even");
    let again = run.push(Node {
        kind: NodeKind::Repeat,
        parent: Some(odd),
        folded_into: None,
        pc,
        site: 0,
        calls: 0,
        ticks: 90,
    });
    run.recurse(odd, again, 9);
    run.recurse(again, odd, 9);
    run.save("gmon.out");
    let report = kernel.json("");
    assert_eq!(["even", "odd"].map(|name| numbers(&report, name)), [(10, 100, 300), (10, 200, 290)]);
    assert_eq!(report.arc("odd", "even").unwrap()["calls"], 9);
    assert_says(&kernel.text("-bq"), &["1+19 ", "<cycle 1 as a whole>", "odd <cycle 1>"]);
}

#[test]
fn a_mark_has_its_own_row_and_counts_in_its_function() {
    let report = typical().json("");
    assert_eq!(["parse", "parse:body"].map(|name| numbers(&report, name)), [(5, 15, 230), (3, 150, 180)]);
    assert_eq!(report.arc("parse", "c").unwrap()["calls"], 3);
}

#[test]
fn a_handler_is_a_root() {
    let report = typical().json("");
    let arcs = report.json["arcs"].as_array().unwrap();
    let arc = arcs.iter().find(|arc| arc["callee"].as_u64() == report.row("tick").address).unwrap();
    assert_eq!((&arc["caller"], &arc["calls"]), (&json!(null), &json!(7)));
    assert_eq!(report.row("main").inclusive, 10_000 - 2500 - 1500 - 110);
}

#[test]
fn what_lost_its_path_keeps_its_calls_and_self_time() {
    let kernel = Kernel::new(&["main", "leaf"]);
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 1, 10);
    run.call(main, "leaf", 2, 20);
    run.cpu().unplaced.push(Unplaced { function: kernel.address("leaf"), calls: 7, ticks: 70 });
    run.save("gmon.out");
    let report = kernel.json("");
    report.assert_conserved();
    assert_eq!(["main", "leaf"].map(|name| numbers(&report, name)), [(1, 10, 30), (9, 90, 90)]);
    assert_says(
        &report.json["warnings"].to_string(),
        &["7 calls and 70 instructions (70.00% of the work) lost their path"],
    );
}

#[test]
fn a_function_that_was_found_running_has_time_and_no_call() {
    let kernel = Kernel::new(&["main", "leaf"]);
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 0, 10);
    run.cpu().nodes[main as usize].kind = NodeKind::Found;
    run.call(main, "leaf", 2, 20);
    run.save("gmon.out");
    assert_eq!(numbers(&kernel.json(""), "main"), (0, 10, 30));
    assert_says(&kernel.text(""), &["already running"]);
}

#[test]
fn counts_and_times_past_32_bits_are_exact() {
    let kernel = Kernel::new(&["main"]);
    let mut run = kernel.run();
    run.call(TOP, "main", (1 << 40) + 1, (1 << 55) + 1);
    run.save("gmon.out");
    assert_eq!(numbers(&kernel.json(""), "main"), ((1 << 40) + 1, (1 << 55) + 1, (1 << 55) + 1));
    assert_says(&kernel.text("-bp"), &[" 1099511627777 ", " 36028797018963969 "]);
}

#[test]
fn cpus_are_summed_and_can_be_shown_alone() {
    let kernel = Kernel::new(&["main", "other"]);
    let mut run = kernel.run();
    run.call(TOP, "main", 1, 100);
    run.next_cpu();
    let main = run.call(TOP, "main", 2, 30);
    run.call(main, "other", 1, 5);
    run.save("gmon.out");
    assert_eq!(numbers(&kernel.json(""), "main"), (3, 130, 135));
    let second = kernel.json("-c 1");
    assert_eq!((second.elapsed, numbers(&second, "main")), (35, (2, 30, 35)));
    let each = kernel.json("--per-cpu");
    assert_eq!([0, 1].map(|cpu| &each.json["cpus"][cpu]["report"]["functions"][0]["self"]), [100, 30]);
    assert_says(&kernel.text("-b"), &["summed over 2 CPUs", "% idle"]);
    assert_says(&kernel.text("--format tree --per-cpu"), &["kernel, CPU 0\n", "kernel, CPU 1\n"]);
    assert_says(&kernel.refusal("kernel -c 5"), &["no CPU 5", "[0, 1]"]);
}

#[test]
fn a_relocated_kernel_gets_its_link_time_addresses() {
    const SLIDE: u64 = 0xffff_8000_0000_0000;
    let kernel = Kernel::new(&["main", "leaf"]);
    let mut run = kernel.run();
    let header = &mut run.profile.header;
    [&mut header.anchor, &mut header.text_start, &mut header.text_end]
        .into_iter()
        .for_each(|address| *address += SLIDE);
    run.call_at(TOP, kernel.address("leaf") + SLIDE, 3, 30);
    run.save("gmon.out");
    let report = kernel.json("");
    assert_eq!((report.row("leaf").address, report.row("leaf").calls), (Some(kernel.address("leaf")), 3));
}

#[test]
fn a_sampled_dump_has_estimates_and_lines() {
    let kernel = Kernel::new(&["main", "leaf"]);
    let mut run = kernel.run();
    (run.profile.header.source, run.profile.header.ticks_per_second) = (Source::Samples, 1000);
    let (main, leaf) = (kernel.address("main"), kernel.address("leaf"));
    run.cpu().samples = [(main, 2), (leaf, 5), (leaf + 32, 13)].map(|(pc, count)| Samples { pc, count }).into();
    // The call is main's last instruction.
    run.push(Node { kind: NodeKind::Arc, parent: None, folded_into: None, pc: leaf, site: leaf, calls: 6, ticks: 0 });
    run.root(NodeKind::Idle, 0, 0, 30);
    run.save("gmon.out");
    let report = kernel.json("");
    report.assert_conserved();
    assert_eq!(["main", "leaf", "idle"].map(|name| numbers(&report, name)), [(0, 2, 20), (6, 18, 18), (0, 30, 30)]);
    let text = kernel.text("-bp --lines");
    assert_says(&text, &["Each sample counts as 0.001 seconds", "estimates", "13.00   made/kernel.rs:13  leaf"]);
}

#[test]
fn lines_give_each_call_site_its_time() {
    let kernel = typical();
    assert_says(&kernel.text("-bp --lines"), &["3960    100   made/kernel.rs:52  costly -> shared"]);
    assert!(!kernel.text("-bpmain --lines").contains("-> shared"));
    assert_says(&kernel.text("-bp --lines --print-path"), &["/src/made/kernel.rs:52"]);
    let json = kernel.json("--lines").json;
    assert_eq!(json["functions"][0]["source"]["line"], 61);
    assert_eq!([&json["call_sites"][1]["source"]["line"], &json["call_sites"][1]["inclusive"]], [52, 3960]);
}
