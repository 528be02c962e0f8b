//! The timeline of several CPUs agrees with itself, and with the tables.

use crate::reading::list;
use crate::support::{Level, Scratch, kernel, succeed};
use serde_json::Value;
use std::collections::HashMap;

fn chrome_trace(scratch: &Scratch) -> Value {
    let written = succeed(scratch.tool("gprof4").args(["--format", "chrome"]).arg(kernel(Level::High)));
    serde_json::from_str(&written).unwrap()
}

/// The start and end of each span of this name, in microseconds, in order.
fn spans(trace: &Value, is_named: impl Fn(&str) -> bool) -> Vec<(f64, f64)> {
    let (mut open, mut closed) = (HashMap::<_, Vec<f64>>::new(), Vec::new());
    let is_wanted = |event: &&Value| event["cat"] == "span" && is_named(event["name"].as_str().unwrap());
    for event in list(&trace["traceEvents"]).iter().filter(is_wanted) {
        let (begun, time) = (open.entry((&event["pid"], &event["tid"])).or_default(), event["ts"].as_f64().unwrap());
        match event["ph"].as_str() {
            Some("B") => begun.push(time),
            _ => closed.push((begun.pop().unwrap(), time)),
        }
    }
    closed.sort_by(|a, b| a.0.total_cmp(&b.0));
    closed
}

#[test]
fn a_trace_without_the_schedulers_functions_has_no_contradiction() {
    let scratch = Scratch::new();
    scratch.record(Level::High, "run_test threads 2", &["--cpus", "2", "--trace", "--skip", "guprof_kernel::thread"]);
    let replay = succeed(scratch.tool("gprof4").args(["--format", "replay"]).arg(kernel(Level::High)));
    assert!(replay.contains("fib") && !replay.contains("contradict"), "{:.2000}", replay);
}

#[test]
fn spans_are_as_long_as_in_the_tables_and_a_lock_has_one_holder() {
    /// The file rounds each end to a nanosecond.
    const ROUNDING: f64 = 0.01;
    let scratch = Scratch::new();
    let flags = ["--cpus", "4", "--trace", "--spans", "--skip", "fib"];
    scratch.record(Level::High, "run_test threads 4; run_test locks 200", &flags);
    let (report, trace) = (scratch.report(Level::High, &[]).json, chrome_trace(&scratch));

    let listed =
        report["interrupts_off"][0]["max"].as_f64().unwrap() / report["ticks_per_second"].as_f64().unwrap() * 1e6;
    let drawn =
        spans(&trace, |name| name == "interrupts off").iter().map(|(start, end)| end - start).fold(0.0, f64::max);
    assert!((drawn - listed).abs() <= listed / 100.0 + ROUNDING, "{drawn} us drawn, and {listed} listed");

    let holds = spans(&trace, |name| name.starts_with("holds") && name.ends_with("CONTENDED"));
    assert_eq!(holds.len(), 200);
    assert_eq!(holds.array_windows().find(|[first, next]| next.0 + ROUNDING < first.1), None);
}
