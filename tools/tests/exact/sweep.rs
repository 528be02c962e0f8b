//! An interrupt and an NMI on every instruction boundary of each hook.

use crate::logged;
use crate::reading::{assert_no_losses, list, short};
use crate::support::{Level, Report, Scratch, kernel, succeed};
use std::collections::{BTreeMap, HashSet};
use std::process::Command;

const INTERRUPT: u64 = 36;
const NMI: u64 = 2;

/// The addresses at which QEMU says that it delivered `vector`.
fn landings(log: &str, vector: u64) -> HashSet<u64> {
    let delivered = log.lines().filter(|line| line.contains(&format!(" v={vector:02x} ")));
    delivered.map(|line| u64::from_str_radix(&line.split_once(" pc=").unwrap().1[..16], 16).unwrap()).collect()
}

/// The address and text of each instruction of a function, by objdump.
fn listing(name: &str) -> Vec<(u64, String)> {
    let mut objdump = Command::new("objdump");
    objdump.args(["-Mintel", "--no-show-raw-insn", &format!("--disassemble={name}")]).arg(kernel(Level::High));
    let parse = |line: &str| {
        let (address, text) = line.trim().split_once(":\t")?;
        Some((u64::from_str_radix(address, 16).ok()?, text.to_owned()))
    };
    succeed(&mut objdump).lines().filter_map(parse).collect()
}

/// A hook's usual way, which ends at its first `ret`, and then `more` instructions.
fn usual_way(name: &str, more: usize) -> Vec<(u64, String)> {
    let mut code = listing(name);
    code.truncate(code.iter().position(|(_, text)| text.starts_with("ret")).expect(name) + 1 + more);
    code
}

/// The calls and self time of each function and mark that `swept` reaches under `caller`.
fn under(report: &Report, caller: &str) -> BTreeMap<String, (u64, i64)> {
    let (paths, mut sums) = (list(&report.json["paths"]), BTreeMap::<String, (u64, i64)>::new());
    for path in paths {
        let ancestors = std::iter::successors(Some(path), |path| Some(&paths[path["parent"].as_u64()? as usize]));
        let names: Vec<_> = ancestors.map(|path| short(path["name"].as_str().unwrap())).collect();
        if names.contains(&caller) && names.contains(&"swept") {
            let sum = sums.entry(names[0].into()).or_default();
            *sum = (sum.0 + path["calls"].as_u64().unwrap(), sum.1 + path["self"].as_i64().unwrap());
        }
    }
    sums
}

fn sweep(rounds: u64, flags: &[&str], hooks: [&str; 2]) {
    let scratch = Scratch::new();
    let log = scratch.path("interrupts");
    // The many paths make some of the swept calls walk a slot's chain.
    let line = format!("run_test paths 13; run_test sweep {rounds}");
    scratch.record(
        Level::High,
        &line,
        &[&["--exact"], flags, &["--", "-d", "int", "-D", log.to_str().unwrap()]].concat(),
    );

    let log = std::fs::read_to_string(log).unwrap();
    // The walk is the four instructions after the entry hook's `ret`.
    let gate = if flags.contains(&"--precise") { "guprof_precise_gate" } else { "guprof_gate" };
    let ways = [(hooks[0], 4), (hooks[1], 0), ("guprof_jump_hook", 0), (gate, 0)];
    for (name, more) in ways {
        let mut code = usual_way(name, more);
        // These two run only when the slow path's own code reaches a sled.
        if let Some(busy) = code.iter().position(|(_, text)| text.contains("BYTE PTR [rsp+0x8]")) {
            code.drain(busy..busy + 2);
        }
        assert!(code.len() > 10, "{name} is only {code:?}");
        let missed = |vector| {
            let landed = landings(&log, vector);
            code.iter().filter(|(at, _)| !landed.contains(at)).cloned().collect::<Vec<_>>()
        };
        assert_eq!(missed(NMI), [], "no NMI came at these instructions of {name}");
        // The gate turns interrupts off.
        assert!(name == gate || missed(INTERRUPT).is_empty(), "{name}: {:?}", missed(INTERRUPT));
    }

    let report = scratch.report(Level::High, &[]);
    report.assert_conserved();
    assert_no_losses(&report);
    let expected = under(&report, "undisturbed");
    assert_eq!(expected["swept_leaf"], (18 * rounds, 2 * 18 * rounds as i64), "{expected:?}");
    assert_eq!(under(&report, "with_interrupts"), expected);
    assert_eq!(under(&report, "with_nmis"), expected);
    assert_eq!(report.row("handle_nmi").calls, rounds);
    assert_eq!(report.row("handle_nmi").own % rounds as i64, 0, "every NMI's handler takes as long");
    assert_eq!(report.row(&format!("interrupt {INTERRUPT}")).calls, rounds);
}

#[test]
fn interrupts_and_nmis_anywhere_in_the_hooks_change_nothing() {
    sweep(5800, &[], ["guprof_entry_hook", "guprof_return_hook"]);
}

mod long {
    use super::*;

    #[test]
    fn interrupts_and_nmis_anywhere_in_the_tracing_hooks_change_nothing() {
        sweep(8300, &["--trace", "--stop-when-full"], ["guprof_tracing_entry_hook", "guprof_tracing_return_hook"]);
    }

    #[test]
    fn interrupts_and_nmis_anywhere_in_fenced_hooks_change_nothing() {
        sweep(5800, &["--precise", "--spans"], ["guprof_precise_entry_hook", "guprof_precise_return_hook"]);
    }

    /// Without paths to compare, the instruction log is the judge. It leaves out whatever runs inside the slow path.
    fn sweep_the_slow_path(line: &str, except: &[&str]) {
        let (mut truth, report) = logged(&["--run", line]);
        let outside = truth.0.values().find(|ran| ran.name.ends_with("handle_nmi")).unwrap().clone();
        assert!(outside.calls < 700, "only {} NMIs came in the slow path", 800 - outside.calls);
        let handler = report.row("handle_nmi");
        assert_eq!((handler.calls, handler.own), (800, outside.instructions / outside.calls as i64 * 800));
        truth.0.retain(|_, ran| !ran.name.ends_with("handle_nmi") && !ran.name.ends_with("trap::dispatch"));
        truth.assert_matches(&report, except);
    }

    #[test]
    fn interrupts_and_nmis_anywhere_in_a_deep_call_change_nothing() {
        sweep_the_slow_path("run_test deep-sweep 800", &[]);
    }

    #[test]
    fn interrupts_and_nmis_anywhere_in_a_call_with_a_full_pool_change_nothing() {
        sweep_the_slow_path("run_test paths 14; run_test sweep 800", &["each_event"]);
    }
}
