//! Threads, waits, interrupts off, locks and stacks, on workloads whose answers are known.

use crate::reading::{assert_near, assert_no_losses, list, profile, short};
use crate::support::{Level, Report, Scratch};
use serde_json::Value;

/// A tick of the kernel's timer under `--exact`.
const TICK: f64 = 1e6;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The one entry of a list whose `field` is this name, or a path that ends in it.
#[track_caller]
fn entry<'a>(report: &'a Report, key: &str, field: &str, name: &str) -> &'a Value {
    let mut found = list(&report.json[key]).iter().filter(|entry| entry[field].as_str().map(short) == Some(name));
    let entry = found.next().unwrap_or_else(|| panic!("no {name} in {:#}", report.json[key]));
    assert_eq!(found.next(), None, "{name} is listed twice");
    entry
}

fn passes_through(entry: &Value, function: &str) -> bool {
    list(&entry["path"]).iter().any(|name| name.as_str().map(short) == Some(function))
}

#[test]
fn time_goes_to_the_thread_that_ran_on_any_number_of_cpus() {
    for cpus in ["1", "3"] {
        let scratch = Scratch::new();
        scratch.record(Level::High, "run_test threads 5; run_test abc", &["--exact", "--cpus", cpus]);
        let all = scratch.report(Level::High, &[]);
        assert_eq!(entry(&all, "threads", "name", "worker")["count"], 5);
        let [workers, shell] = ["worker", "shell"].map(|name| scratch.report(Level::High, &["--thread", name]));
        assert_eq!(workers.row("fib").calls, 5 * crate::reading::FIB_20_CALLS);
        assert_eq!((shell.row("a").inclusive, shell.named("fib").len()), (all.row("a").inclusive, 0));
        assert!(number(&entry(&all, "threads", "name", "worker")["self"]) > all.row("fib").own as f64);
    }
}

#[test]
fn a_thread_that_sleeps_ten_ticks_is_off_the_cpu_that_long() {
    let report = profile("run_test nap 10", &["--exact"]);
    let naps = list(&report.json["waits"]).iter().filter(|wait| passes_through(wait, "nap"));
    // Each tick wakes it to look at the time, and the profiler's cost in those moments is left out.
    let (count, off_cpu) =
        naps.fold((0.0, 0.0), |sum, wait| (sum.0 + number(&wait["count"]), sum.1 + number(&wait["off_cpu"])));
    assert_eq!(count, 10.0);
    assert_near(off_cpu, 10.0 * TICK, 2.0);
    assert!(off_cpu < 10.0 * TICK);
    assert_no_losses(&report);
}

#[test]
fn a_thread_that_has_ended_is_not_waiting() {
    let report = profile("run_test threads 3; run_test nap 10", &["--exact"]);
    let waits_in = |function| list(&report.json["waits"]).iter().any(|wait| passes_through(wait, function));
    assert!(waits_in("nap") && !waits_in("exit"), "{:#}", report.json["waits"]);
}

#[test]
fn a_preempted_thread_waits_only_for_a_cpu() {
    let report = profile("run_test threads 8", &["--exact"]);
    let preempted: Vec<_> = list(&report.json["waits"]).iter().filter(|wait| passes_through(wait, "tick")).collect();
    assert!(!preempted.is_empty());
    preempted.iter().for_each(|wait| assert_eq!(wait["runnable"], wait["off_cpu"], "{wait}"));
}

#[test]
fn masked_has_interrupts_off_for_3_ms_on_either_clock() {
    for clock in ["tsc", "8254"] {
        let report = profile("run_test masked 4", &["--exact", "--spans", "--clock", clock]);
        let longest = &report.json["interrupts_off"][0];
        assert!(passes_through(longest, "run_masked") && longest["count"] == 4, "{longest}");
        assert_near(number(&longest["max"]) / number(&report.json["ticks_per_second"]), 0.003, 0.5);
        // A handler needs no announcement of its own.
        assert!(list(&report.json["interrupts_off"]).iter().any(|span| span["path"][0] == "interrupt 32"));
        assert_no_losses(&report);
    }
}

#[test]
fn the_hooks_inside_a_span_are_no_part_of_it() {
    let report = profile("stack 1000", &["--exact", "--spans"]);
    let span = list(&report.json["interrupts_off"]).iter().find(|span| passes_through(span, "climber")).unwrap();
    let (total, inclusive) = (number(&span["total"]), report.row("climber").inclusive as f64);
    assert!((inclusive - 30.0..=inclusive).contains(&total), "{total} of {inclusive}");
}

#[test]
fn one_lock_is_contended_and_the_other_quiet() {
    for flags in [&["--cpus", "2"][..], &["--cpus", "2", "--exact", "--trace"]] {
        let report = profile("run_test locks 501", &[&["--spans"], flags].concat());
        let [contended, quiet] = ["CONTENDED", "QUIET"].map(|name| entry(&report, "locks", "name", name));
        assert_eq!([&contended["acquisitions"], &quiet["acquisitions"]], [501, 501]);
        assert!(number(&contended["contended"]) >= 1.0 && number(&contended["wait"]) > 0.0, "{contended}");
        assert!(quiet["contended"] == 0 && quiet["wait"] == 0 && number(&quiet["hold"]) > 0.0, "{quiet}");
        assert_no_losses(&report);
    }
}

#[test]
fn without_spans_their_events_cost_nothing_and_with_them_at_most_180_instructions() {
    const TURNS: i64 = 2000;
    let overhead = |flags: &[&str]| {
        let [few, many] = [TURNS, 2 * TURNS]
            .map(|turns| profile(&format!("run_test locks {turns}"), &[&["--exact"], flags].concat()));
        (many.overhead - few.overhead, many)
    };
    let ((plain, without), (spanned, _)) = (overhead(&[]), overhead(&["--spans"]));
    assert!(without.json["locks"].is_null() && without.json["interrupts_off"].is_null());
    // Each turn at each of two locks turns interrupts off, acquires, releases and turns them on.
    let each = (spanned - plain) / (2 * 4 * TURNS);
    assert!((1..=180).contains(&each), "{each}");
}

#[test]
fn the_reported_depth_is_within_a_frame_and_the_profilers_use_of_the_painted_one() {
    // The leaf's frame, and the most that guprof may use below it.
    const SLACK: f64 = 256.0 + 1024.0;
    for calls in [1, 100, 3000] {
        let scratch = Scratch::new();
        let printed = scratch.record(Level::High, &format!("stack {calls}"), &["--exact"]);
        let painted: f64 = printed.rsplit("stack: ").next().unwrap().split(' ').next().unwrap().parse().unwrap();
        let report = scratch.report(Level::High, &[]);
        let stack = entry(&report, "stacks", "thread", "climber");
        let bytes = number(&stack["bytes"]);
        assert!(painted > 200.0 * calls as f64 && (painted - SLACK..=painted).contains(&bytes), "{bytes} of {painted}");
        assert!(calls == 1 || passes_through(stack, "climb"), "{stack}");
    }
}
