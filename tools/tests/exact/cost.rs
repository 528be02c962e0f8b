//! Guards the instructions that profiling adds to a call, against a build without it.

use crate::support::{Booted, EVENTS, Level, Scratch};
use guprof_qemu::Accelerator;

/// The instructions that a workload took, by the last line of what it printed.
fn ticks(output: &str) -> f64 {
    let line = output.lines().rfind(|line| line.trim_end().ends_with(" ticks")).expect(output);
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

fn booted(level: Level) -> Booted {
    Booted::start(level, |machine| machine.accelerator = Accelerator::Exact)
}

/// Returns the instructions added to each call, and the number of calls. Slow paths and the timer are included.
fn added(workload: &str, flags: &[&str]) -> (f64, f64) {
    let (scratch, line) = (Scratch::new(), format!("run_test {workload}"));
    let with = ticks(&scratch.record(Level::High, &line, &[&["--exact"], flags].concat()));
    let rows = scratch.report(Level::High, &[]).rows;
    let calls = rows.iter().filter(|row| row.address.is_some()).map(|row| row.calls).sum::<u64>() as f64;
    ((with - ticks(&booted(Level::None).run(&line))) / calls, calls)
}

#[test]
fn a_call_of_fib_costs_at_most_60_instructions_and_3_when_off() {
    let (on, calls) = added("fib 24", &[]);
    assert!(on <= 60.0, "{on}");

    let (bare, mut kernel) = (ticks(&booted(Level::None).run("run_test fib 24")), booted(Level::High));
    let before = ticks(&kernel.run("run_test fib 24"));
    kernel.run("kgmon -B; run_test fib 5; kgmon -h");
    let after = ticks(&kernel.run("run_test fib 24"));
    for off in [before, after] {
        assert!((off - bare) / calls <= 3.0, "{}", (off - bare) / calls);
    }
}

#[test]
fn a_call_in_real_code_costs_at_most_75() {
    for workload in ["json 10", "tcp 10"] {
        let (on, _) = added(workload, &[]);
        assert!(on <= 75.0, "{workload}: {on}");
    }
}

#[test]
fn no_event_costs_more_than_its_target() {
    let costs = EVENTS.map(|event| (event.name, event.cost(), event.target));
    assert!(costs.iter().all(|(_, cost, target)| cost <= target), "{costs:#?}");
}

#[test]
fn a_traced_call_costs_at_most_90() {
    let (on, _) = added("fib 21", &["--trace"]);
    assert!(on <= 90.0, "{on}");
}
