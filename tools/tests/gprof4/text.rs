//! The layout of the flat profile and the call graph.

use crate::made::{Kernel, TOP, assert_says, flat_lines, graph_entries, typical};

#[test]
fn the_flat_profile_adds_up_to_the_elapsed_time() {
    let report = typical().text("-b");
    assert_says(&report, &["10000 instructions", "Flat profile:", "cumulative"]);
    let lines = flat_lines(&report);
    assert_eq!(lines[0], ["66.67", "4000", "4000", "200", "20.00", "20.00", "shared"]);
    assert_eq!(lines[lines.len() - 2], ["-", "7500", "1500", "idle"]);
    assert_eq!(lines[lines.len() - 1], ["-", "10000", "2500", "<profiler", "overhead>"]);
}

#[test]
fn an_entry_has_its_callers_above_and_its_callees_below() {
    let entries = graph_entries(&typical().text("-b"));
    let entry = |name: &str| &entries.iter().find(|entry| entry.0 == name).unwrap().1;
    assert_eq!(entries[0].0, "main");
    assert_eq!(entry("main")[..3], ["<spontaneous>", "98.2 10.0 5880.0 1 main", "20.0 3960.0 1/1 costly"]);
    assert_eq!(entry("shared"), &["40.0 0.0 100/200 cheap", "3960.0 0.0 100/200 costly", "66.7 4000.0 0.0 200 shared"]);
    assert_eq!(entry("fib"), &["176 fib", "1000.0 0.0 1/1 main", "16.7 1000.0 0.0 1+176 fib", "176 fib"]);
    assert_eq!(
        entry("parse")[1..],
        ["3.8 15.0 215.0 5 parse", "150.0 30.0 3/3 parse:body", "35.0 0.0 5/5 parse:header"]
    );
    assert_eq!(entry("interrupt 32"), &["<spontaneous>", "1.8 40.0 70.0 7 interrupt 32", "70.0 0.0 7/7 tick"]);
}

#[test]
fn the_explanations_come_unless_the_report_is_brief() {
    let kernel = typical();
    assert_says(&kernel.text(""), &["as a share of the work", "<spontaneous> stands for"]);
    assert!(!kernel.text("-b").contains("as a share"));
}

#[test]
fn nothing_that_ran_reads_zero() {
    let kernel = Kernel::new(&["spin", "blink"]);
    for (long, unit, shown) in [(14_400_000_000, "us", "6000000.00"), (2400, "ns", "1000.00")] {
        let mut run = kernel.run();
        run.on_tsc(2_400_000_000);
        run.call(TOP, "spin", 1, long);
        run.call(TOP, "blink", 1, 2);
        run.save("gmon.out");
        let report = kernel.text("-b");
        let lines = flat_lines(&report);
        assert_eq!(lines[0][2], shown);
        assert_says(&report, &[&format!("{unit}/call")]);
        assert!(
            lines[1].iter().filter_map(|word| word.parse::<f64>().ok()).filter(|&number| number > 0.0).count() == 6,
            "{report}"
        );
    }
}

#[test]
fn long_names_fit_the_width_and_keep_both_ends() {
    let name = "<hashbrown::map::HashMap<alloc::string::String, alloc::vec::Vec<serde_json::value::Value>> as \
                core::iter::traits::collect::Extend<(alloc::string::String, u8)>>::extend";
    let kernel = Kernel::new(&[name]);
    let mut run = kernel.run();
    run.call(TOP, name, 1, 10);
    run.save("gmon.out");
    for flags in ["-b", "--format tree"] {
        assert_says(&kernel.text(flags), &[name]);
        let narrow = kernel.text(&format!("{flags} --width 100"));
        assert!(narrow.lines().all(|line| line.chars().count() <= 100), "{narrow}");
        assert_says(&narrow, &["<hashbrown::", "::extend"]);
    }
}

#[test]
fn the_causes_of_overhead_come_as_a_kgmon_command() {
    let names = ["main", "<T as Tiny<'a>>::next", "small", "rare"];
    let kernel = Kernel::new(&names);
    let mut run = kernel.run();
    run.on_tsc(1_000_000_000);
    let main = run.call(TOP, "main", 1, 1_000_000);
    for (name, calls) in names[1..].iter().zip([9000, 1000, 1]) {
        run.call(main, name, calls, 5 * calls as i64);
    }
    run.cpu().totals.overhead = 10_002 * 60;
    run.save("gmon.out");
    let report = kernel.text("-bp");
    let command = &report[report.find("kgmon -rB").unwrap()..];
    let words = kernel.outside("sh", &["-c", &command.replacen("kgmon", "printf '%s\\n'", 1)]);
    assert_eq!(words.lines().collect::<Vec<_>>(), ["-rB", "--skip", names[1], "--skip", "small"]);
    assert_eq!(kernel.json("").json["overhead_causes"][0]["overhead"], 9000 * 60);
}

#[test]
fn help_has_examples() {
    assert_says(&typical().text("--help"), &["Examples:", "gprof4 --diff --fail-over 2%", "Exit status"]);
}
