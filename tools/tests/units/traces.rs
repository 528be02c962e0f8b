//! An observed trace tells the same as the profile, and keeps as many events as it was asked to.

use crate::lab::{Lab, MACHINES, RISCV64};
use crate::support::Report;
use serde_json::{Value, json};

fn traced<'a>(report: &'a Report, name: &str) -> &'a Value {
    let all = report.json["trace"]["functions"].as_array().unwrap();
    all.iter().find(|function| function["name"] == name).unwrap_or_else(|| panic!("{name} is not in the trace"))
}

#[track_caller]
fn assert_whole(report: &Report, what: &str) {
    let trace = &report.json["trace"];
    assert_eq!([&trace["lost_events"], &trace["contradictions"]], [0, 0], "{what}");
    for row in report.rows.iter().filter(|row| row.address.is_some() && row.calls > 0) {
        let function = traced(report, &row.name);
        assert_eq!(json!([function["calls"], function["self"]]), json!([row.calls, row.own]), "{what}: {}", row.name);
    }
}

#[test]
fn a_whole_trace_has_each_functions_calls_and_ticks() {
    for machine in &MACHINES {
        // The calls that x86 makes while it waits for its timer must fit in the trace.
        let lab = Lab::new(machine, "-DPERIOD=10000 kernel.c");
        for unit in ["instructions", "loads"] {
            let report = lab.observe(&format!("--exact --trace --count {unit}"));
            assert_whole(&report, &format!("{} {unit}", machine.name));
        }
    }
    assert_whole(&Lab::new(&RISCV64, "-DTWO_CPUS kernel.c").observe_with(&["--trace"], "-smp 2"), "two CPUs");
}

#[test]
fn traced_calls_have_their_known_durations() {
    let report = Lab::new(&RISCV64, "timed.S").observe("--trace");
    assert_whole(&report, "timed.S");
    let extremes =
        |name, measure: &str| ["min", "max"].map(|key| traced(&report, name)[measure][key].as_u64().unwrap());
    assert_eq!(["spin", "down", "jumps"].map(|name| extremes(name, "duration")), [[3, 4001], [6, 78], [23, 23]]);
    assert_eq!([extremes("blocks", "duration"), extremes("blocks", "wall")], [[15, 15], [228, 229]]);
    assert_eq!(extremes("trap to handler (system call)", "duration"), [14, 104]);
}

#[test]
fn a_trace_keeps_as_many_events_as_were_asked_for() {
    let lab = Lab::new(&RISCV64, "timed.S");
    let window = |report: &Report| {
        ["events", "lost_before", "lost_after"].map(|key| report.json["trace"]["windows"][0][key].as_u64().unwrap())
    };
    let [all, ..] = window(&lab.observe("--trace"));
    let latest = lab.observe("--trace-events 200 --latency spin");
    assert_eq!(window(&latest), [200, all - 200, 0]);
    assert_eq!([&traced(&latest, "down")["count"], &latest.json["latency"][0]["calls"]], [10, 1001]);
    let first = lab.observe("--trace-events 200 --stop-when-full");
    assert_eq!(window(&first), [200, 0, all - 200]);
    assert_eq!(traced(&first, "spin")["duration"]["max"], 2001);
}
