//! The instructions that a call gains in the reference kernel under `--exact`.

use crate::support::{Booted, EVENTS, Level};
use crate::{at_most, below, subject::decode};
use guprof_qemu::Accelerator;
use guprof_tools::symbols::Executable;

/// Each workload's line, and the most that a call may gain with tracing off.
const WORKLOADS: [(&str, f64); 7] = [
    ("fib 25", 60.0),
    ("json 100", 75.0),
    ("tcp 100", 75.0),
    ("json 10", 75.0),
    ("tcp 10", 75.0),
    ("json 1", 75.0),
    ("tcp 1", 75.0),
];

pub fn print() {
    println!("\nInstructions added to a call under --exact, against a build with --profiling none\n");
    println!("{:<10} {:>8} {:>10} {:>7} {:>7} {:>8}", "", "calls", "never used", "halted", "-B", "--trace");
    for (workload, target) in WORKLOADS {
        let ticks = |level, line: &str| {
            let mut kernel = Booted::start(level, |machine| machine.accelerator = Accelerator::Exact);
            // The other shell starts meanwhile, so the heap is the same in every run.
            kernel.run("run_test spin 5");
            let printed = kernel.run(&line.replace("WORK", &format!("run_test {workload}")));
            let ticks = printed.lines().find_map(|line| line.strip_suffix(" ticks")?.rsplit(' ').next()?.parse().ok());
            (ticks.unwrap_or_else(|| panic!("{workload} printed no time: {printed}")), kernel)
        };
        let (plain, _): (f64, _) = ticks(Level::None, "WORK");
        let (on, mut kernel) = ticks(Level::High, "kgmon -B; WORK; kgmon -h");
        let calls = calls_in_workload(&mut kernel);
        let lines = ["WORK", "kgmon -B; kgmon -h; WORK", "kgmon -B --trace; WORK; kgmon -h"];
        let [unused, halted, tracing] = lines.map(|line| (ticks(Level::High, line).0 - plain) / calls);
        let on = (on - plain) / calls;
        let verdicts = [at_most(unused.max(halted), 3.0), at_most(on, target), at_most(tracing, 90.0)].join("; ");
        println!("{workload:<10} {calls:>8} {unused:>10.2} {halted:>7.2} {on:>7.2} {tracing:>8.2}   {verdicts}");
    }
    println!("\nInstructions of overhead for each other event\n");
    for event in EVENTS {
        let cost = event.cost();
        println!("{:<30} {cost:>7.1}   {}", event.name, at_most(cost, event.target));
    }
}

/// Calls in interrupt handlers are left out, though their cost is not.
fn calls_in_workload(kernel: &mut Booted) -> f64 {
    let (profile, symbols) = (decode(&kernel.run("kgmon -p")), Executable::open(&kernel.kernel).unwrap().symbols);
    below(&profile, &symbols, "::run_test").map(|node| node.calls as f64).sum()
}
