//! gprof2dot draws every report that has a call graph.

use crate::made::{Kernel, TOP, assert_says, graph_entries, typical, typical_run};
use crate::support::{Scratch, text};
use guprof::dump::{NodeKind, Unplaced};
use std::path::PathBuf;

/// Asserts that gprof2dot reads every line of a report, and makes a node of each entry. Returns its graph.
#[track_caller]
pub fn assert_drawn(scratch: &Scratch, report: &str) -> String {
    let entries = graph_entries(report).iter().filter(|entry| !entry.0.ends_with("as a whole>")).count();
    if !report.contains("\nCall graph\n") {
        return String::new();
    }
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let script =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("guprof/gprof2dot/gprof2dot.py");
    assert!(script.exists(), "gprof2dot is missing; run scripts/setup.sh test");
    std::fs::write(scratch.path("report.txt"), report).unwrap();
    let mut python = std::process::Command::new("python3");
    let output = python.arg(script).args(["-n0", "-e0"]).arg(scratch.path("report.txt")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}\n{report}", text(&output.stderr));
    let graph = text(&output.stdout);
    assert_eq!(
        graph.lines().filter(|line| line.contains("label=") && !line.contains(" -> ")).count(),
        entries,
        "{graph}\n{report}"
    );
    graph
}

#[test]
fn gprof2dot_draws_every_arc_of_a_count_of_instructions() {
    let kernel = typical();
    let graph = assert_drawn(&kernel.scratch, &kernel.text(""));
    assert_eq!(graph.lines().filter(|line| line.contains(" -> ")).count(), 14, "{graph}");
    assert_says(&graph, &["shared\\n", "200×", "interrupt 32\\n"]);
}

#[test]
fn gprof2dot_drops_no_line_for_a_tiny_time_or_a_caller_that_is_no_function() {
    let kernel = typical();
    let mut run = typical_run(&kernel);
    run.on_tsc(3_000_000_000);
    run.call(TOP, "c", 1, 1);
    let found = run.call(TOP, "never_run", 0, 1 << 50);
    run.cpu().nodes[found as usize].kind = NodeKind::Found;
    run.call(found, "a", 0, 5);
    run.cpu().unplaced.push(Unplaced { function: kernel.address("b"), calls: 2, ticks: 9 });
    run.save("gmon.out");
    let report = kernel.text("-b");
    assert_says(&report, &["0.00000", "<spontaneous> (0)", "<path unknown> (0)"]);
    assert_drawn(&kernel.scratch, &report);
}

#[test]
fn gprof2dot_draws_cycles_through_marks_and_those_that_are_printed_in_part() {
    let kernel = Kernel::new(&["main", "a", "b", "c", "alone"]);
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 1, 10);
    let a = run.call(main, "a", 1, 500);
    let mark = run.mark(a, "deeper", 2, 20);
    let b = run.call(mark, "b", 2, 300);
    run.recurse(b, a, 1);
    let c = run.call(b, "c", 2, 100);
    run.recurse(c, a, 1);
    let alone = run.call(main, "alone", 1, 5);
    let again = run.mark(alone, "again", 1, 5);
    run.recurse(again, alone, 1);
    run.save("gmon.out");
    for flags in ["", "--top 5", "-e b", "-f c", "--no-companion --top 4", "-z --width 60"] {
        assert_says(&assert_drawn(&kernel.scratch, &kernel.text(flags)), &[" -> "]);
    }
}
