//! The real cycles of each event that is not a usual call, as a ratio to two bare `rdtsc`. The fastest batch counts.

use crate::TURNS;
use crate::subject::{Subject, build_hosted};
use guprof_tools::sources::build::recipe::Level;

const ROUNDS: usize = 200;

/// A name, the commands that come before each round, its workload, and the events in a batch.
const EVENTS: [(&str, &[&str], &str, f64); 8] = [
    ("a mark", &["kgmon -rB"], "mark", TURNS),
    ("an interrupt, in and out", &["kgmon -rB"], "interrupt", TURNS),
    ("idle, in and out", &["kgmon -rB"], "idle", TURNS),
    ("a switch with 10 open calls", &["kgmon -rB"], "switch", TURNS),
    ("a call in a recursion of 2,000", &["kgmon -rB"], "deep", TURNS),
    ("a call with a full pool", &["kgmon -rB", "time paths-11000 1"], "leaf", TURNS),
    ("the first call along a path", &["kgmon -rB"], "paths-5500", 5500.0),
    ("an event of --spans", &["kgmon -rB --spans"], "span", TURNS),
];

pub fn print() {
    let [mut plain, mut hooked] = [Level::None, Level::High].map(|level| Subject::hosted(&build_hosted(level), 1, &[]));
    println!("\nCycles added by each other event, as a ratio to two rdtsc\n");
    for (name, commands, workload, events) in EVENTS {
        let mut fastest = [f64::INFINITY; 3];
        for _ in 0..ROUNDS {
            commands.iter().for_each(|command| _ = hooked.ask(command));
            // A path is new only once.
            let with = hooked.time(workload, if workload == "paths-5500" { 1 } else { 5 });
            hooked.ask("kgmon -h");
            for (fastest, batches) in fastest.iter_mut().zip([with, plain.time(workload, 5), plain.time("floor", 5)]) {
                *fastest = batches.into_iter().fold(*fastest, f64::min);
            }
        }
        let [with, without, floor] = fastest;
        println!("{name:<32} {:>6.2}", (with - without) / events / (floor / TURNS));
    }
}
