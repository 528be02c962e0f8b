//! The real cycles that a call gains, as a ratio to two bare `rdtsc`.
//!
//! All subjects take turns, so a change in the machine's speed meets them alike. The fastest batch of each counts.

use crate::TURNS;
use crate::subject::{Subject, build_hosted};
use crate::support::Scratch;
use crate::{at_most, peers, quantile};
use guprof_tools::sources::build::recipe::Level;
use std::collections::HashMap;
use std::path::Path;

const ROUNDS: usize = 200;
const BATCHES: usize = 10;

const SIMPLE: [&str; 3] = ["leaf", "fib", "json"];
const PATHS: [&str; 3] = ["paths-55", "paths-550", "paths-5500"];
const CALLEES: [&str; 3] = ["callees-10", "callees-100", "callees-1000"];

/// The ticks of every batch, by subject and workload.
#[derive(Default)]
struct Times(HashMap<(String, &'static str), Vec<f64>>);

impl Times {
    fn take(&mut self, name: &str, subject: &mut Subject, workload: &'static str, batches: usize) {
        self.0.entry((name.into(), workload)).or_default().extend(subject.time(workload, batches));
    }

    fn of(&self, name: &str, workload: &'static str, share: f64) -> f64 {
        quantile(&self.0[&(name.into(), workload)], share)
    }
}

pub fn print() {
    let (plain, hooked) = (build_hosted(Level::None), build_hosted(Level::High));
    let workloads = [SIMPLE, PATHS, CALLEES].concat();
    let counts: HashMap<_, _> = workloads.iter().map(|&name| (name, calls_in_batch(&hooked, name))).collect();

    let (scratch, mut times) = (Scratch::new(), Times::default());
    let mut peers = peers::start(&scratch);
    let mut subjects = [
        ("plain", Subject::hosted(&plain, 1, &[]), &workloads[..]),
        ("on", Subject::hosted(&hooked, 1, &["kgmon -B"]), &workloads),
        ("tracing", Subject::hosted(&hooked, 1, &["kgmon -B --trace"]), &SIMPLE),
        ("precise", Subject::hosted(&hooked, 1, &["kgmon -B --precise"]), &SIMPLE),
        ("off", Subject::hosted(&hooked, 1, &["kgmon -B", "kgmon -h"]), &SIMPLE),
    ];
    for _ in 0..ROUNDS {
        for (name, subject, workloads) in &mut subjects {
            workloads.iter().for_each(|workload| times.take(name, subject, workload, BATCHES));
        }
        times.take("plain", &mut subjects[0].1, "floor", BATCHES);
        for (peer, workload) in (0..peers.len()).flat_map(|peer| [(peer, "leaf"), (peer, "fib")]) {
            let peers::Peer { name, plain, profiled } = &mut peers[peer];
            times.take(&format!("without {name}"), plain, workload, 3);
            times.take(name, profiled, workload, 3);
        }
    }

    let floor = times.of("plain", "floor", 0.0) / TURNS;
    let added = |name: &str, plain: &str, workload| {
        (times.of(name, workload, 0.0) - times.of(plain, workload, 0.0)) / counts[workload] / floor
    };
    println!("\nCycles added to a call, as a ratio to two rdtsc ({floor:.1} ticks) on {}\n", processor());
    println!("{:<28} {:>6} {:>6} {:>6}", "", "leaf", "fib", "json");
    let row = |title: &str, name, targets: Option<[f64; 3]>| {
        let ratios = SIMPLE.map(|workload| added(name, "plain", workload));
        let verdicts = targets.iter().flatten().zip(ratios).map(|(&target, ratio)| at_most(ratio, target));
        let [leaf, fib, json] = ratios;
        println!("{title:<28} {leaf:>6.2} {fib:>6.2} {json:>6.2}   {}", verdicts.collect::<Vec<_>>().join("; "));
    };
    row("guprof, off", "off", None);
    row("guprof -B", "on", Some([1.15, 1.15, 1.3]));
    row("guprof -B --trace", "tracing", Some([1.3; 3]));
    row("guprof -B --precise", "precise", Some([3.0; 3]));
    for peers::Peer { name, .. } in &peers {
        let [leaf, fib] = ["leaf", "fib"].map(|workload| added(name, &format!("without {name}"), workload));
        println!("{name:<28} {leaf:>6.2} {fib:>6.2}");
    }

    let [few, more, most] = PATHS.map(|workload| added("on", "plain", workload));
    println!("\n55, 550 and 5,500 call paths: {few:.2}, {more:.2}, {most:.2}");
    for (step, growth) in [("first", more / few), ("second", most / more)] {
        println!("  the {step} tenfold step costs {growth:.2} times as much, {}", at_most(growth, 1.1));
    }
    let [few, more, most] = CALLEES.map(|workload| added("on", "plain", workload));
    println!("10, 100 and 1,000 callees through one pointer: {few:.2}, {more:.2}, {most:.2}");
    print_cpus(&plain, &hooked, counts["fib"]);
}

/// Here the median batch counts, since the fastest may be one that ran alone.
fn print_cpus(plain: &Path, hooked: &Path, calls: f64) {
    let mut machines = [1, 8]
        .map(|cpus| (Subject::hosted(plain, cpus, &[]), Subject::hosted(hooked, cpus, &["kgmon -B"]), Vec::new()));
    for _ in 0..ROUNDS / 4 {
        for (plain, hooked, ratios) in &mut machines {
            let median = |subject: &mut Subject, workload| quantile(&subject.time(workload, 50), 0.5);
            let added = (median(hooked, "fib") - median(plain, "fib")) / calls;
            ratios.push(added / (median(plain, "floor") / TURNS));
        }
    }
    let [one, eight] = machines.map(|(_, _, ratios)| quantile(&ratios, 0.5));
    let cores = std::thread::available_parallelism().unwrap();
    println!("fib on 1 and 8 busy CPUs, which are threads on {cores} cores, median batch: {one:.2}, {eight:.2}");
    println!("  8 cost {:.2} times as much, {}", eight / one, at_most(eight / one, 1.1));
}

/// Counted by the profiler, as the difference between a longer and a shorter recording.
fn calls_in_batch(hooked: &Path, workload: &str) -> f64 {
    let mut subject = Subject::hosted(hooked, 1, &[&format!("time {workload} 1")]);
    let [fewer, more] = [100, 200].map(|batches| {
        subject.ask("kgmon -rB");
        subject.time(workload, batches);
        subject.profile().cpus[0].nodes.iter().map(|node| node.calls).sum::<u64>()
    });
    ((more - fewer) as f64 / 100.0).round()
}

fn processor() -> String {
    let about = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let field = |name| about.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(": ")).unwrap();
    format!("{} (family {}, model {})", field("model name"), field("cpu family"), field("model"))
}
