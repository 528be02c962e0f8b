//! Every loss and doubt is told, in every format.

use crate::made::{Kernel, Run, TEXT, assert_says, typical, typical_run};
use crate::support::text;
use guprof::dump::{Machine, Source, Unplaced};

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
    let cases: [(&str, Cause); 17] = [
        ("resynchronised, 3 times", |run| run.cpu().totals.losses.resyncs = 3),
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
        ("have no symbol", |run| _ = run.call_at(0, TEXT - 4096, 1, 1)),
    ];
    let kernel = typical();
    let clean = told(&kernel, "").concat();
    for (warning, cause) in cases {
        assert!(!clean.contains(warning), "{warning}");
        let mut run = typical_run(&kernel);
        cause(&mut run);
        run.save("doubtful.out");
        told(&kernel, "doubtful.out").iter().for_each(|report| assert_says(report, &[warning]));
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
