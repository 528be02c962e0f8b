//! Kernels that nobody chose: seeded programs in C, C++ and Rust, built in many ways, against QEMU's instruction log.
//! Those with no filter are sampled and observed too, and held to the same log.
//!
//! `make generated SEEDS=0..2000` runs more of them. The files of one that fails are left in `target/tmp/seed-N`.

#[path = "../support/mod.rs"]
mod support;

mod c;
mod cases;
mod doctor;
mod image;
mod program;
mod recipe;
mod rust;
mod sample;
mod truth;
mod verdict;
mod workshop;

use recipe::Recipe;
use sample::Sample;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use support::{Scratch, succeed};
use truth::{Truth, Witness};
use verdict::Verdict;
use workshop::WORKSHOP;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Equal,
    /// Equal but for what a warning names.
    Warned,
    Wrong,
}

/// These once showed a fault: an observed call through a retpoline in line, or over 1 MiB of frames with no hooks.
const KEPT_SEEDS: [u64; 5] = [745, 1410, 1745, 1840, 1972];

fn seeds() -> Vec<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else { return (0..60).chain(KEPT_SEEDS).collect() };
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse::<u64>().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("SEEDS is a range such as 0..2000").collect()
}

/// Prints one line for the seed, and then what is wrong with it.
fn try_seed(seed: u64) -> Outcome {
    let (scratch, mut sample) = (Scratch::new(), Sample::new(seed));
    let mut skipped = Vec::new();
    let verdict = catch_unwind(AssertUnwindSafe(|| {
        let image = sample.build(&scratch);
        let filter = sample.filter(&image);
        skipped = filter.iter().map(|address| image.functions[address].name.clone()).collect();
        let (log, report) = WORKSHOP.record(&scratch, &image, &filter);
        let truth = Truth::follow(&image, Witness::Recorder(&filter), &log);
        assert!(truth.of(image.address("run")).calls == 1, "the log does not show one call of run");
        let mut verdict = Verdict::new(&image, &truth, &report);
        if filter.is_empty() {
            verdict.add_sampled(&image, &truth, &WORKSHOP.start_with(&scratch, &image, "-b").1);
            verdict.add_observed(&image, &Truth::follow(&image, Witness::Observer, &log), &WORKSHOP.observe(&scratch));
        }
        verdict
    }));
    let Verdict { faults, warnings, paths } =
        verdict.unwrap_or(Verdict { faults: vec!["it could not be built and run".into()], ..Verdict::default() });
    let outcome = match (faults.is_empty(), warnings.is_empty()) {
        (true, true) => Outcome::Equal,
        (true, false) => Outcome::Warned,
        (false, _) => Outcome::Wrong,
    };
    let Sample { language, recipe: Recipe { compiler, linker, flags, .. }, .. } = sample;
    let details: String = warnings.iter().chain(faults.iter().take(8)).map(|line| format!("\n    {line}")).collect();
    println!(
        "seed {seed}: {outcome:?}, {paths} paths, {language}, {compiler:?} {flags}, {linker:?}, skipping {skipped:?}{details}"
    );
    if outcome == Outcome::Wrong {
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{seed}"));
        succeed(Command::new("cp").arg("-rT").arg(scratch.folder()).arg(kept));
    }
    outcome
}

mod long {
    use super::*;

    #[test]
    fn generated_kernels_equal_the_instruction_log_and_few_need_a_warning() {
        let (seeds, outcomes) = (Mutex::new(seeds().into_iter()), Mutex::new(Vec::new()));
        let next_seed = || seeds.lock().unwrap().next();
        std::thread::scope(|threads| {
            for _ in 0..std::thread::available_parallelism().unwrap().get() {
                threads.spawn(|| {
                    for outcome in std::iter::from_fn(next_seed).map(try_seed) {
                        outcomes.lock().unwrap().push(outcome);
                    }
                });
            }
        });
        let outcomes = outcomes.into_inner().unwrap();
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
        let [equal, warned, wrong] = [Outcome::Equal, Outcome::Warned, Outcome::Wrong].map(count);
        println!("{} kernels: {equal} equal with no warning, {warned} warned, {wrong} wrong", outcomes.len());
        assert_eq!(wrong, 0);
        assert!(equal * 100 >= outcomes.len() * 95, "too many kernels needed a warning");
    }
}
