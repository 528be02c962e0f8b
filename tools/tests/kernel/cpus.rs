//! Threads on several CPUs, and controlling the profiler under their feet.

use crate::load::repeat_during;
use crate::reading::{FIB_20_CALLS, assert_no_losses, list, paths_to, profile};
use crate::support::{Booted, Level, Scratch, succeed};
use guprof::profile::Profile;
use guprof_tools::files::store::{Companion, load_companion};
use serde_json::Value;

#[test]
fn threads_keep_their_paths_and_counts_on_any_number_of_cpus() {
    for cpus in [1, 2, 4, 8] {
        let report = profile("run_test threads 32", &["--cpus", &cpus.to_string()]);
        assert_eq!(report.row("fib").calls, 32 * FIB_20_CALLS, "on {cpus} CPUs");
        assert_eq!(paths_to(&report, "worker"), [("thread_main > worker".into(), 32)]);
        let paths = paths_to(&report, "fib");
        assert!(paths.iter().all(|(path, _)| path.starts_with("thread_main > worker > fib")), "{paths:?}");
        assert_no_losses(&report);

        let fib_calls = |cpu: &Value| {
            let fib = list(&cpu["report"]["functions"]).iter().find(|row| row["name"] == report.row("fib").name);
            fib.map_or(0, |row| row["calls"].as_u64().unwrap())
        };
        let shares: Vec<_> = list(&report.json["cpus"]).iter().map(fib_calls).collect();
        assert_eq!((shares.len(), shares.iter().sum()), (cpus, 32 * FIB_20_CALLS));
        let migrated = shares.iter().any(|share| share % FIB_20_CALLS != 0);
        assert_eq!(migrated, cpus > 1, "{shares:?}");
    }
}

#[test]
fn time_off_the_cpu_is_charged_to_nobody() {
    let alone = profile("run_test fib 20", &["--exact"]).row("fib").own;
    let report = profile("run_test threads 8", &["--exact"]);
    assert_eq!(report.row("fib").inclusive, 8 * alone);
    assert!(report.row("run_threads").inclusive < alone);
    let preempted = paths_to(&report, "switch").into_iter().filter(|(path, _)| path.starts_with("interrupt 32"));
    assert!(preempted.map(|(_, calls)| calls).sum::<u64>() >= 8);
}

#[test]
fn samples_come_from_every_cpu() {
    let report = profile("run_test threads 8; run_test spin 300", &["--cpus", "4", "--low"]);
    assert_eq!(report.row("fib").calls, 8 * FIB_20_CALLS);
    assert!(list(&report.json["cpus"]).iter().all(|cpu| cpu["elapsed"].as_u64() > Some(0)));
    assert!(report.row("idle").own > 0 && report.row("spin_until").own > 0);
}

#[test]
fn the_8254_is_refused_on_several_cpus() {
    let mut booted = Booted::start(Level::High, |machine| machine.cpus = 2);
    assert!(booted.run("kgmon -B --clock 8254").contains("use --clock tsc"));
}

/// The calls in a dump, once its times have been seen to add up on each CPU.
fn consistent_calls(profile: &Profile) -> u64 {
    assert_eq!(profile.cpus.len(), 4);
    for cpu in &profile.cpus {
        let placed: i64 = cpu.nodes.iter().map(|node| node.ticks).sum();
        let unplaced: i64 = cpu.unplaced.iter().map(|lost| lost.ticks).sum();
        assert_eq!(placed + unplaced + cpu.totals.overhead, cpu.totals.elapsed as i64);
    }
    let placed = profile.cpus.iter().flat_map(|cpu| &cpu.nodes).map(|node| node.calls);
    placed.chain(profile.cpus.iter().flat_map(|cpu| &cpu.unplaced).map(|lost| lost.calls)).sum()
}

mod long {
    use super::*;

    #[test]
    fn a_thousand_starts_dumps_and_halts_under_load() {
        let (mut booted, scratch) = (Booted::start(Level::High, |machine| machine.cpus = 4), Scratch::new());
        let (port, gmon) = (booted.port(), scratch.path("gmon.out"));
        let kgmon = |flags| succeed(scratch.tool("kgmon").arg("--port").arg(&port).arg(flags));
        let rounds = repeat_during(&mut booted, "run_test threads 8; run_test syscalls 100; run_test nmis 5", || {
            let mut calls = 0;
            for cycle in 0..1000 {
                let reset = cycle % 4 == 0;
                kgmon(if reset { "-rB" } else { "-B" });
                kgmon("-hp");
                let Ok(Companion::Found(profile)) = load_companion(&gmon, &std::fs::read(&gmon).unwrap()) else {
                    panic!("cycle {cycle} left no sound dump")
                };
                let before = std::mem::replace(&mut calls, consistent_calls(&profile));
                assert!(calls > if reset { 0 } else { before }, "cycle {cycle}: {calls} calls after {before}");
            }
        });
        assert!(rounds > 10, "the load ran only {rounds} times");
    }
}
