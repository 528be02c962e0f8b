//! `--fail-over` on runs that differ from each other or cannot be trusted, and the comment for a pull request.

use crate::made::{Kernel, TOP, assert_says};
use crate::support::text;
use guprof::dump::{Doubt, DoubtKind, Origin};
use guprof::profile::Profile;
use guprof_tools::files::facts;
use serde_json::json;

/// Saves runs in which `poll` takes these times, beside 10,000 ticks that never change.
fn save(kernel: &Kernel, file: &str, polls: &[i64]) {
    let mut runs = polls.iter().map(|&ticks| {
        let mut run = kernel.run();
        run.profile.header.unrepeatable = true;
        run.call(TOP, "steady", 1, 10_000);
        run.call(TOP, "poll", ticks as u64 / 10, ticks);
        run.cpu().totals.elapsed = 10_000 + ticks as u64;
        run
    });
    let mut first = runs.next().unwrap();
    first.profile.repeats = runs.map(|run| run.profile).collect();
    first.save(file);
}

fn gate(kernel: &Kernel, old: &[i64], new: &[i64]) -> (Option<i32>, String) {
    save(kernel, "old.out", old);
    save(kernel, "new.out", new);
    let output = kernel.command("--diff --fail-over 1% kernel old.out new.out").output().unwrap();
    (output.status.code(), text(&output.stderr))
}

#[test]
fn the_gate_passes_within_the_spread_and_fails_at_twice_it() {
    let kernel = Kernel::new(&["steady", "poll"]);
    let runs = [1000, 3000, 1500, 1100];
    for (index, &run) in runs.iter().enumerate() {
        let mut turned = runs;
        turned.rotate_left(index);
        assert_eq!(gate(&kernel, &runs, &[run]).0, Some(0));
        assert_eq!(gate(&kernel, &[run], &runs).0, Some(0));
        assert_eq!(gate(&kernel, &runs, &turned).0, Some(0));
        assert_eq!(gate(&kernel, &runs, &[run + 4000]).0, Some(3));
        assert_eq!(gate(&kernel, &runs, &turned.map(|run| run + 4000)).0, Some(3));
    }
    assert_says(&gate(&kernel, &runs, &[3000]).1, &["passed", "within the spread of 17.17%"]);
    assert_eq!(gate(&kernel, &[1000, 1000], &[1200]).0, Some(3), "runs that repeat leave the limit as it is");
}

#[test]
fn the_gate_says_when_a_machine_with_devices_has_no_spread() {
    let kernel = Kernel::new(&["steady", "poll"]);
    assert_says(&gate(&kernel, &[1000], &[1000]).1, &["no spread to go by", "--repeat"]);
    assert_says(&kernel.text("--diff old.out new.out"), &["no spread to go by"]);
    assert_eq!(gate(&kernel, &[1000, 1000], &[1000]).1, "");
}

#[test]
fn a_report_names_the_rows_that_differ_between_runs_and_no_others() {
    let kernel = Kernel::new(&["steady", "poll"]);
    save(&kernel, "gmon.out", &[1000, 3000, 1500]);
    assert_says(
        &kernel.text("-bp"),
        &["11000 instructions to 13000 instructions of work in 3 runs", "differ in poll, by up to 2000"],
    );
    let row = json!({"id": 1, "name": "poll", "self": [1000, 3000], "calls": [100, 300]});
    assert_eq!(kernel.json("").json["spread"], json!({"runs": 3, "work": [11_000, 13_000], "rows": [row]}));
    assert_eq!(kernel.json("-E poll").json["spread"], json!({"runs": 3, "work": [10_000, 10_000], "rows": []}));
}

/// The gate on two runs of 10,000 ticks in `steady`, of which the new one has `more`, and is then changed.
fn judged(flags: &str, more: i64, change: impl FnOnce(&mut Profile)) -> (Option<i32>, String) {
    let kernel = Kernel::new(&["steady", "poll"]);
    let [old, mut new] = [0, more].map(|more| {
        let mut run = kernel.run();
        run.call(TOP, "steady", 1, 10_000 + more);
        run.call(TOP, "poll", 1, 5000);
        run.cpu().totals.elapsed = (15_000 + more) as u64;
        facts::note_machine(&mut run.profile, Some("7.2.19"), 1, true);
        run
    });
    change(&mut new.profile);
    old.save_as_it_is("old.out");
    new.save_as_it_is("new.out");
    let output = kernel.command(&format!("--diff --fail-over 2% {flags} kernel old.out new.out")).output().unwrap();
    (output.status.code(), text(&output.stderr))
}

#[test]
fn the_gate_fails_with_the_cause_on_what_it_cannot_judge() {
    type Change = fn(&mut Profile);
    let faults: [(Change, &str); 11] = [
        (|run| facts::cut_short(run, "SIGTERM came"), "cut short (SIGTERM came)"),
        (|run| run.header.intruded = true, "set up for one CPU"),
        (|run| run.header.rescued = true, "was rescued"),
        (|run| run.cpus[0].totals.elapsed += 1, "The rows add up to"),
        (|run| facts::doubt(run, DoubtKind::OtherBuild, "its id differs"), "may be another build"),
        (|run| run.header.origin = Origin::Observer, "`the observer` in new.out"),
        (|run| run.skipped.push(1..2), "the filter is `off` in old.out"),
        (|run| facts::note(run, facts::QEMU, "10.0.2"), "`7.2` in old.out and `10.0` in new.out"),
        (|run| facts::note(run, facts::CPUS, 2), "the number of CPUs"),
        (|run| facts::note(run, facts::TIMERS, "real"), "the timers' clock"),
        (
            |run| {
                run.repeats.push(run.clone());
                run.repeats[0].header.rescued = true;
            },
            "Its run 2 is not whole",
        ),
    ];
    for (change, cause) in faults {
        let (status, said) = judged("", -9990, change);
        assert!(status == Some(1) && said.contains(cause), "{cause}: {status:?}, {said}");
    }
    assert_eq!(judged("", 0, |run| facts::note(run, facts::QEMU, "7.2.22")), (Some(0), String::new()));
}

#[test]
fn a_baseline_of_the_first_observer_is_not_comparable() {
    let kernel = Kernel::new(&["steady"]);
    for (file, run) in [("old.out", None), ("new.out", Some(Default::default()))] {
        let mut made = kernel.run();
        made.call(TOP, "steady", 1, 10_000);
        (made.profile.header.origin, made.profile.run) = (Origin::Observer, run);
        made.save(file);
    }
    assert_says(
        &kernel.refusal("--diff --fail-over 2% -o diff kernel old.out new.out"),
        &["release is `0.1` in old.out"],
    );
}

#[test]
fn a_comment_gives_the_mean_and_lists_a_real_change_before_a_larger_noise() {
    let kernel = Kernel::new(&["steady", "poll"]);
    save(&kernel, "old.out", &[1000, 3000]);
    let mut run = kernel.run();
    run.call(TOP, "steady", 1, 10_600);
    run.call(TOP, "poll", 1, 2600);
    run.save("new.out");
    let comment = kernel.text("--diff --format markdown --top 1 old.out new.out");
    assert_says(&comment, &["The mean changed by +10.00%", "| `steady` | 10000 → 10600 |", "| 1 more row | | +1600 |"]);
}

#[test]
fn a_doubt_fails_the_gate_only_if_its_bound_could_change_the_verdict() {
    for (flags, more, bound, expected) in [
        ("-E poll", 100, 99, 0),
        ("-E poll", 100, 101, 1),
        ("-E poll", 400, 201, 1),
        ("-E poll", 400, 199, 3),
        // A wrong path leaves the total as it is.
        ("", 100, 9000, 0),
    ] {
        let lost = Doubt { kind: DoubtKind::LostPath, count: 1, bound, place: 0 };
        let (status, said) = judged(flags, more, |run| run.doubts.push((lost, String::new())));
        assert_eq!((status, said.contains("could change the verdict")), (Some(expected), expected == 1), "{said}");
    }
}

#[test]
fn a_comment_has_the_verdict_the_totals_and_a_few_rows_whose_names_stay_text() {
    let names = ["a|b", "<img/src=x>", "`[x](http://y)`", "@all", "plain", "small", "same"];
    let kernel = Kernel::new(&names);
    for (file, growths) in [("old.out", [0; 7]), ("new.out", [600, 500, 400, 300, -200, 10, 0])] {
        let mut run = kernel.run();
        names.iter().zip(growths).for_each(|(name, more)| _ = run.call(TOP, name, 1, 1000 + more));
        run.save(file);
    }
    let line = "--diff --format markdown --top 5 kernel old.out new.out";
    let output = kernel.command(&format!("--fail-over 2% {line}")).output().unwrap();
    let comment = text(&output.stdout);
    assert_eq!(output.status.code(), Some(3));
    assert_says(
        &comment,
        &[
            "`kernel`: regression\n",
            "- the work grew by 23.00%, which is over the limit of 2%\n",
            "| Work | 7000 instructions | 8610 instructions | +23.00% |\n",
            "| <code>a&#124;b</code> | 1000 → 1600 | +600 | +8.57% | 1 |\n",
            "| `plain` | 1000 → 800 | -200 | -2.86% | 1 |\n",
            "| 1 more row | | +10 | +0.14% | |\n",
        ],
    );
    assert!(["<img", "](", "://", "@all", "same"].iter().all(|markup| !comment.contains(markup)), "{comment}");
    assert_says(&text(&kernel.command(line).output().unwrap().stdout), &["the work changed by +23.00%"]);
    assert_says(&kernel.refusal("--format markdown kernel old.out"), &["give --diff"]);
}
