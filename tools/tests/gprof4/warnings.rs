//! Every loss and doubt is told, in every format.

use crate::made::{Kernel, Run, TEXT, assert_says, typical, typical_run};
use crate::support::text;
use guprof::dump::{Machine, Source, Unplaced, Unsure};
use serde_json::json;

/// Everything that gprof4 prints in each format that has words, and all that it says beside the others.
fn told(kernel: &Kernel, flags: &str) -> Vec<String> {
    let worded = ["text", "tree", "json", "callgrind"].map(|format| kernel.text(&format!("--format {format} {flags}")));
    let beside = ["folded", "gnu", "pprof"].map(|format| {
        let output = kernel.command(&format!("kernel --format {format} {flags}")).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        text(&output.stderr)
    });
    worded.into_iter().chain(beside).collect()
}

#[test]
fn each_doubt_of_a_dump_reaches_every_format() {
    type Cause = fn(&mut Run);
    let cases: [(&str, Cause); 20] = [
        ("resynchronised 3 times", |run| run.cpu().totals.losses.resyncs = 3),
        ("callers were forgotten, 1 time.", |run| run.cpu().totals.losses.too_deep = 1),
        ("stepped backwards 4 times", |run| run.cpu().totals.losses.clock_steps = 4),
        ("approximate", |run| run.cpu().totals.losses.unwrapped_interrupts = 1),
        ("NMI", |run| run.cpu().totals.losses.dropped_interrupts = 1),
        ("dropped samples", |run| {
            run.profile.header.source = Source::Samples;
            run.cpu().totals.losses.dropped_samples = 1;
        }),
        ("lost their path", |run| run.cpu().unplaced.push(Unplaced { function: TEXT, calls: 1, ticks: 1 })),
        ("share one counter", |run| run.cpu().totals.cpu = 1),
        ("than were attached", |run| run.profile.header.unattached = true),
        ("rescued", |run| run.profile.header.rescued = true),
        ("set up for one CPU", |run| run.profile.header.intruded = true),
        ("A filter was on, and skipped 2 functions", |run| run.profile.skipped.push(TEXT..TEXT + 65)),
        ("the emulator's", |run| run.profile.header.source = Source::Tsc),
        ("not invariant", |run| {
            run.on_tsc(1_000_000_000);
            run.profile.header.machine = Machine::VariantTsc;
        }),
        ("too small to trust", |run| run.on_tsc(1_000_000_000)),
        ("announced no interrupts", |run| (run.cpu().totals.interrupts, run.cpu().totals.overhead) = (0, 1 << 30)),
        ("2 items of a later release", |run| run.profile.unknown_items = 2),
        ("locks was full 6 times", |run| run.cpu().totals.losses.dropped_spans = 6),
        ("main, marked ?, may be off by up to 9", |run| run.cpu().unsure.push(Unsure { function: TEXT, ticks: 9 })),
        ("have no symbol", |run| _ = run.call_at(0, TEXT - 4096, 1, 1)),
    ];
    let kernel = typical();
    let clean = told(&kernel, "").concat();
    for (warning, cause) in cases {
        assert!(!clean.contains(warning), "{warning}");
        let mut run = typical_run(&kernel);
        cause(&mut run);
        run.save("doubtful.out");
        let reports = told(&kernel, "doubtful.out");
        reports.iter().for_each(|report| assert_says(report, &[warning]));
        for line in reports[0].lines().filter(|line| line.starts_with("Warning: ")) {
            let vouches = ["are right", "is right", "are exact", "is exact"].iter().any(|words| line.contains(words));
            assert!(line.len() <= 160 && !vouches, "{line}");
        }
    }
}

#[test]
fn a_missing_or_stale_companion_is_told_and_the_rest_is_estimated() {
    let kernel = typical();
    kernel.write("bare.out", kernel.read("gmon.out"));
    told(&kernel, "bare.out").iter().for_each(|report| assert_says(report, &["are estimates", "no companion file"]));

    let mut run = typical_run(&kernel);
    run.call(0, "never_run", 1, 1);
    run.save("other.out");
    kernel.write("gmon.out.guprof", kernel.read("other.out.guprof"));
    told(&kernel, "").iter().for_each(|report| assert_says(report, &["gmon.out.guprof is stale", "are estimates"]));
    assert!(kernel.json("").named("never_run").is_empty());
}

#[test]
fn rows_that_do_not_add_up_are_told() {
    let kernel = typical();
    let mut run = typical_run(&kernel);
    run.cpu().totals.elapsed = 12_000;
    run.save_as_it_is("gmon.out");
    assert_says(&kernel.text(""), &["add up to 10000 ticks, but 12000 elapsed"]);
}

#[test]
fn only_the_rows_that_are_too_small_are_marked() {
    let kernel = Kernel::new(&["long", "short", "negative"]);
    let mut run = kernel.run();
    run.on_tsc(1_000_000_000);
    for (name, ticks) in [("long", 2000), ("short", 200), ("negative", -7)] {
        run.call(0, name, 10, ticks);
    }
    run.save("gmon.out");
    assert_says(&kernel.text("-bp"), &["   long\n", " ~ short\n", " ~ negative\n"]);
    let json = kernel.json("").json;
    assert_eq!([0, 1, 2].map(|row| &json["functions"][row]["too_small"]), [false, true, true]);
    assert_eq!([0, 1, 2].map(|row| &json["functions"][row]["self"]), [1994, 199, 0]);
}

#[test]
fn a_doubt_says_which_numbers_and_rows_it_touches_and_by_how_much() {
    let kernel = typical();
    let mut run = typical_run(&kernel);
    run.cpu().totals.losses.resyncs = 10;
    run.save("gmon.out");
    let parts = |doubt: &serde_json::Value| json!(["cause", "touches", "rows", "at_most"].map(|key| &doubt[key]));
    assert_eq!(parts(&kernel.json("").json["doubts"][0]), json!(["resynchronised", ["self", "inclusive"], null, null]));

    run.cpu().unsure =
        [("a", 5), ("b", 400), ("a", 2)].map(|(name, ticks)| Unsure { function: kernel.address(name), ticks }).into();
    run.save("gmon.out");
    let doubts = &kernel.json("").json["doubts"];
    assert_eq!(parts(&doubts[0]), json!(["resynchronised", ["inclusive"], null, null]));
    let rows = json!([{"id": 2, "name": "b", "at_most": 400}, {"id": 1, "name": "a", "at_most": 7}]);
    assert_eq!(parts(&doubts[1]), json!(["unsure", ["self", "inclusive"], rows, 400]));
    assert_says(&kernel.text("-bp"), &[" ? a\n", " ? b\n", "   c\n"]);
}

#[test]
fn a_lost_path_is_a_share_of_the_work_and_not_of_the_overhead_that_it_caused() {
    let kernel = typical();
    let mut run = typical_run(&kernel);
    run.cpu().unplaced.push(Unplaced { function: TEXT, calls: 1000, ticks: 18_000 });
    run.cpu().totals.overhead = 3_200_000;
    run.save("gmon.out");
    assert_says(&kernel.text("-bp"), &["(75.00% of the work) lost their path"]);
}

#[test]
fn remedies_are_in_the_kernels_language() {
    let rust = ["switch!", "interrupt_handlers!", " attach_cpu"];
    let c = ["GUPROF_SWITCH", "guprof_interrupt_enter", "guprof_attach_cpu"];
    for (name, said, unsaid) in [("_RNvCs1_6kernel4main", rust, c), ("main", c, rust)] {
        let kernel = Kernel::new(&[name]);
        let mut run = kernel.run();
        run.call(0, name, 1, 10);
        run.profile.header.unattached = true;
        let losses = &mut run.cpu().totals.losses;
        (losses.resyncs, losses.unwrapped_interrupts) = (1, 1);
        run.save("gmon.out");
        let report = kernel.text("-bp");
        assert_says(&report, &said);
        assert!(!unsaid.iter().any(|word| report.contains(word)), "{report}");
    }
}

#[test]
fn precise_is_suggested_only_for_many_small_rows_of_an_unfenced_clock() {
    let kernel = typical();
    for (call_cost, precise, is_suggested) in [(60, false, true), (60, true, false), (2, false, false)] {
        let mut run = typical_run(&kernel);
        run.on_tsc(1_000_000_000);
        (run.profile.header.call_cost, run.profile.header.precise) = (call_cost * 256, precise);
        run.save("gmon.out");
        let report = kernel.text("-bp");
        assert_eq!((report.contains("too small"), report.contains("--precise")), (true, is_suggested), "{report}");
    }
}

#[test]
fn the_head_states_what_was_moved_and_the_drift_while_callers_keep_their_time() {
    let kernel = Kernel::new(&["main", "caller", "tiny", "other"]);
    let mut run = kernel.run();
    run.on_tsc(1_000_000_000);
    let main = run.call(0, "main", 1, 50);
    let caller = run.call(main, "caller", 1, 300);
    run.call(caller, "tiny", 10, -166);
    run.call(main, "other", 1, 500);
    (run.cpu().totals.overhead, run.cpu().totals.call_cost) = (780, [60 * 256, 66 * 256]);
    run.save("gmon.out");
    let report = kernel.json("");
    report.assert_conserved();
    assert_eq!(["main", "caller", "tiny", "other"].map(|name| report.row(name).inclusive), [684, 134, 0, 500]);
    assert_eq!(["uncertainty", "moved", "drift"].map(|key| &report.json[key]), [244, 166, 78]);
    for format in ["text", "tree", "callgrind"] {
        assert_says(
            &kernel.text(&format!("-b --format {format}")),
            &["Uncertainty: 244.00 ns = 166.00 moved", "+ 78.00 of drift"],
        );
    }
}

#[test]
fn an_empty_profile_or_a_zero_rate_gives_a_plain_message() {
    let kernel = typical();
    let mut run = kernel.run();
    run.profile.header.starts = 0;
    run.save("empty.out");
    let mut run = typical_run(&kernel);
    run.on_tsc(0);
    run.save("zero.out");
    for (file, message) in [("empty.out", "Nothing was recorded"), ("zero.out", "rate is zero")] {
        let flags = ["", "-z", "--format tree", "--format json", "--format callgrind", "--no-companion", "--lines"];
        for report in flags.map(|flags| kernel.text(&format!("{flags} {file}"))) {
            assert_says(&report, &[message]);
            let mut words = report.split(|c: char| !c.is_alphabetic());
            assert!(!words.any(|word| ["nan", "inf"].contains(&&*word.to_lowercase())), "{report}");
        }
    }
}
