//! Traces of the reference kernel.

use crate::in_browser;
use crate::support::{Level, Report, Scratch, kernel, succeed};
use serde_json::Value;
use std::collections::BTreeMap;

fn traced(line: &str, flags: &[&str]) -> (Scratch, Report) {
    let scratch = Scratch::new();
    scratch.record(Level::High, line, flags);
    let report = scratch.report(Level::High, &[]);
    assert_eq!(report.json["trace"]["contradictions"], 0);
    (scratch, report)
}

fn gprof4(scratch: &Scratch, flags: &[&str]) -> String {
    succeed(scratch.tool("gprof4").args(flags).arg(kernel(Level::High)))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

#[track_caller]
fn latency<'a>(report: &'a Report, name: &str) -> &'a Value {
    let name = &report.row(name).name;
    list(&report.json["trace"]["functions"]).iter().find(|row| row["name"] == *name).expect("a row in the trace")
}

/// Checks that the totals rebuilt from the timeline are the profile's, call for call and tick for tick.
#[track_caller]
fn assert_rebuilt(report: &Report) {
    let totals = |rows: &Value| -> BTreeMap<_, _> {
        let totals = list(rows).iter().map(|row| {
            (
                (row["id"].as_u64(), row["name"].to_string()),
                (row["calls"].as_u64().unwrap(), row["self"].as_i64().unwrap()),
            )
        });
        totals.filter(|(_, totals)| *totals != (0, 0)).collect()
    };
    assert_eq!(report.json["trace"]["lost_events"], 0, "the ring is large enough");
    let (rebuilt, recorded) = (totals(&report.json["trace"]["functions"]), totals(&report.json["functions"]));
    for row in recorded.keys().chain(rebuilt.keys()) {
        assert_eq!(rebuilt.get(row), recorded.get(row), "the calls and self time of {row:?}");
    }
}

/// Has speedscope read the trace and compare it with the JSON report, and looks at the pages of this run and two more.
fn read_outside(scratch: &Scratch) {
    for format in ["chrome", "json", "html"] {
        gprof4(scratch, &["--format", format, "-o", &format!("kernel.{format}")]);
    }
    let runs: [(_, _, &[_]); 2] = [
        ("spans.html", "run_test threads 2; run_test locks 50", &["--trace", "--spans", "--exact"]),
        ("sampled.html", "run_test json 100", &["--low", "--exact", "--rate", "10000"]),
    ];
    for (page, line, flags) in runs {
        scratch.record(Level::High, line, flags);
        gprof4(scratch, &["--format", "html", "-o", page]);
    }
    in_browser(scratch, "kernel.js");
}

#[test]
fn the_timeline_rebuilds_the_profile_of_pre_empted_threads() {
    let (_, report) = traced("run_test threads 3", &["--trace", "--exact"]);
    assert_rebuilt(&report);
    let fib = latency(&report, "fib");
    assert_eq!([&fib["count"], &fib["cut"]], [3 * 21_891, 0]);
    assert_eq!(fib["duration"]["max"], report.row("fib").inclusive / 3, "time off the CPU is not in a duration");
    assert!(fib["wall"]["max"].as_i64().unwrap() > report.elapsed / 2, "the threads took turns");
}

#[test]
fn the_trigger_catches_the_one_slow_call_in_10_000() {
    let (scratch, report) =
        traced("run_test outlier; run_test fib 20", &["--freeze-on", "handle_request>1ms", "--exact"]);
    assert_eq!(report.row("handle_request").calls, 10_000);
    assert_eq!(report.json["trace"]["windows"][0]["frozen"], "trigger");
    let request = latency(&report, "handle_request");
    let [median, p99, max] = ["median", "p99", "max"].map(|key| request["duration"][key].as_i64().unwrap());
    assert_eq!((&request["count"], p99), (&7001.into(), median));
    assert!((1..median).contains(&(max - median - report.row("slow_path").inclusive)), "{request}");
    assert_eq!(list(&request["duration"]["worst"]["path"]).last().unwrap(), &report.row("handle_request").name);
    assert_eq!(list(&report.json["trace"]["functions"])[0]["name"], report.row("handle_request").name);

    let replay = gprof4(&scratch, &["--format", "replay", "--slowest", "handle_request"]);
    assert!(replay.contains("the trigger froze the ring") && replay.contains("slow_path"), "{replay}");
}

mod long {
    use super::*;

    #[test]
    fn the_timeline_rebuilds_the_profile() {
        let workloads =
            ["abc", "marks 20", "counted 20", "json 1", "syscalls 50", "faults 10", "deep 300", "nmis 3", "spin 3"];
        let (scratch, report) =
            traced(&workloads.map(|name| format!("run_test {name}")).join("; "), &["--trace", "--exact"]);
        assert_rebuilt(&report);
        for name in ["a", "b", "c"] {
            assert_eq!(latency(&report, name)["duration"]["max"], report.row(name).inclusive, "the one call of {name}");
        }
        let counted = &latency(&report, "counted")["duration"];
        assert_eq!([&counted["min"], &counted["max"]], [report.row("counted").inclusive / 20; 2]);
        assert!(report.row("user").own > 0 && latency(&report, "interrupt 32")["count"].as_u64() >= Some(3));
        read_outside(&scratch);
    }

    #[test]
    fn rings_that_wrapped_on_several_cpus_decode() {
        let (scratch, report) = traced("run_test threads 16", &["--trace", "--cpus", "2"]);
        let windows = list(&report.json["trace"]["windows"]);
        let lost: u64 = windows.iter().map(|window| window["lost_before"].as_u64().unwrap()).sum();
        assert!(windows.len() == 2 && lost > 0, "{windows:?}");
        assert_eq!(report.json["trace"]["lost_events"], lost);
        let fib = latency(&report, "fib");
        assert!((100_000..16 * 21_891).contains(&fib["count"].as_u64().unwrap()) && fib["cut"] != 0, "{fib}");
        assert!(gprof4(&scratch, &["--format", "latency"]).contains("earlier events were overwritten"));
    }
}
