//! The engine on a real CPU, in the process that `make bench` times.

#[path = "../benches/calls/subject.rs"]
mod subject;
mod support;

use guprof_tools::sources::build::recipe::Level;
use guprof_tools::symbols::Executable;
use subject::{Subject, build_hosted};

const CALLS_IN_FIB_15: u64 = 1973;

#[test]
fn calls_are_exact_and_time_is_conserved_on_every_cpu() {
    let program = build_hosted(Level::High);
    let symbols = Executable::open(&program).unwrap().symbols;
    for (cpus, start) in [(1, "kgmon -B"), (1, "kgmon -B --trace"), (3, "kgmon -B")] {
        let mut subject = Subject::hosted(&program, cpus, &["time fib 5", start]);
        let timed: f64 = subject.time("fib", 100).iter().sum();
        subject.time("callees-1000", 3);
        subject.time("json", 3);
        subject.time("registers", 2);
        let profile = subject.profile();

        assert_eq!(profile.cpus.len(), cpus);
        assert!(profile.cpus.iter().map(|cpu| cpu.totals.elapsed).sum::<u64>() > timed as u64);
        for cpu in &profile.cpus {
            let calls_of = |name: &str| {
                let is_it = |pc| symbols.function_at(pc).is_some_and(|function| function.name.contains(name));
                cpu.nodes.iter().filter(|node| is_it(node.pc)).map(|node| node.calls).collect::<Vec<_>>()
            };
            assert_eq!(calls_of("workloads::fib").iter().sum::<u64>(), 100 * CALLS_IN_FIB_15, "{start}");
            assert_eq!(calls_of("workloads::leaf"), [6; 1000], "{start}");
            assert_eq!(calls_of("carry_across_a_mark"), [2, 2], "the function and its mark");
            assert_eq!(cpu.unplaced, []);
            let charged: i64 = cpu.nodes.iter().map(|node| node.ticks).sum();
            assert_eq!(charged + cpu.totals.overhead, cpu.totals.elapsed as i64, "{start}");
        }
    }
}
