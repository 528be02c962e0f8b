//! How far the profile's times are from those of the same code with no sleds.
//!
//! Each recording is calibrated afresh, as a user's is, and is compared with plain batches just before and after it.

use crate::subject::{Subject, build_hosted};
use crate::{at_most, below, quantile};
use guprof_tools::sources::build::recipe::Level;
use guprof_tools::symbols::Executable;

const RECORDINGS: usize = 201;
const BATCHES: usize = 5;
const WORKLOADS: [&str; 9] =
    ["wide-20", "wide-200", "wide-2000", "chain-20", "chain-200", "chain-2000", "miss-1", "miss-10", "json"];

pub fn print() {
    ["kgmon -rB", "kgmon -rB --precise"].into_iter().for_each(print_with);
}

fn print_with(start: &str) {
    let program = build_hosted(Level::High);
    let symbols = Executable::open(&program).unwrap().symbols;
    let (mut plain, mut hooked) =
        (Subject::hosted(&build_hosted(Level::None), 1, &[]), Subject::hosted(&program, 1, &[]));
    println!("\nA function and the loop that calls it: ticks a call with no sleds, and after {start}\n");
    println!("{:<12} {:>8} {:>8} {:>8}   quartiles", "", "true", "profile", "error");
    for workload in WORKLOADS {
        // The first batch may set a table up.
        _ = (plain.time(workload, 1), hooked.time(workload, 1));
        let (mut truths, mut claims, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..RECORDINGS {
            let mut batches = plain.time(workload, BATCHES);
            hooked.ask(start);
            hooked.time(workload, BATCHES);
            let (profile, top) =
                (hooked.profile(), if workload == "json" { "workloads::json" } else { "::thread_through" });
            let (ticks, calls) =
                below(&profile, &symbols, top).fold((0, 0), |sum, node| (sum.0 + node.ticks, sum.1 + node.calls));
            let claim = ticks as f64 / calls as f64;
            batches.extend(plain.time(workload, BATCHES));
            let truth = quantile(&batches, 0.5) * BATCHES as f64 / calls as f64;
            truths.push(truth);
            claims.push(claim);
            errors.push(100.0 * (claim / truth - 1.0));
        }
        let [truth, claim] = [truths, claims].map(|ticks| quantile(&ticks, 0.5));
        let [low, error, high] = [0.25, 0.5, 0.75].map(|share| quantile(&errors, share));
        let has_target = workload.ends_with("00") && start.ends_with("--precise");
        let verdict = if has_target { at_most(error.abs(), 5.0) } else { String::new() };
        println!("{workload:<12} {truth:>8.1} {claim:>8.1} {error:>+7.1}%   {low:>+6.1}% {high:>+6.1}%   {verdict}");
    }
}
