//! Kernels made from a seed, for each instruction set, that keep their own record of who called whom in which thread.
//! An observed profile must equal that record, or differ by no more than its warning states.
//!
//! | Variable | Means |
//! |---|---|
//! | `SEEDS=0..2000`, `SEEDS=7,12` | The seeds of the long test |
//! | `FEATURES=timer,by_jump` | These features in place of the seeds' own |
//! | `KEEP=FOLDER` | Leaves each kernel in FOLDER/SEED, with its true `paths` and the scripts `boot` and `observe` |

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod log;
mod machines;
mod recipe;
mod sample;
mod source;
mod verdict;

use machines::MACHINES;
use recipe::Recipe;
use sample::Sample;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};
use support::{Scratch, root, succeed};
use verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Equal,
    /// Equal but for what a warning admits.
    Warned,
    Wrong,
}

/// Prints one line for the kernel, and then what is wrong with it.
fn judge(recipe: &Recipe, is_logged: bool) -> Outcome {
    // A reset takes a time that does not repeat, and so the timer's later interrupts do not either.
    let (scratch, repeats) = (Scratch::new(), !(recipe.has("reset") && recipe.has("timer")));
    let verdict =
        catch_unwind(AssertUnwindSafe(|| Verdict::new(&Sample::build(recipe, &scratch), is_logged && repeats)));
    let (calls, warnings, faults) = match verdict {
        Ok(Verdict { calls, warnings, faults, .. }) => (calls, warnings, faults),
        Err(_) => (0, Vec::new(), vec!["it could not be built, run and read".into()]),
    };
    let outcome = match (faults.is_empty(), warnings.is_empty()) {
        (true, true) => Outcome::Equal,
        (true, false) => Outcome::Warned,
        (false, _) => Outcome::Wrong,
    };
    let details: String = warnings.iter().chain(&faults).map(|line| format!("\n    {line}")).collect();
    println!("{outcome:?}: {recipe}, {calls} calls{details}");
    if let Some(folder) = env::var_os("KEEP") {
        let kept = root().join(folder).join(recipe.seed.to_string());
        fs::create_dir_all(&kept).unwrap();
        succeed(Command::new("cp").arg("-rT").arg(scratch.folder()).arg(kept));
    }
    outcome
}

#[test]
fn a_kernel_with_threads_traps_and_programs_has_its_own_paths_on_each_instruction_set() {
    let features = "longjmp,by_return,in_trap,halt,syscalls,faults,second_program,with";
    let outcomes = (0..MACHINES.len() as u64).map(|seed| judge(&Recipe::new(seed, Some(features)), true));
    assert_eq!(outcomes.collect::<Vec<_>>(), [Outcome::Equal; MACHINES.len()]);
}

mod long {
    use super::*;

    fn seeds() -> Vec<u64> {
        // The last have a moved kernel's short last page, and signals for a thread that another's trap returns to.
        let list = env::var("SEEDS").unwrap_or("0..50,813,842,1102".into());
        let number = |text: &str| text.parse::<u64>().expect("SEEDS has numbers and ranges, as in 7,20..30");
        let range = |text: &str| match text.split_once("..") {
            Some((first, end)) => number(first)..number(end),
            None => number(text)..number(text) + 1,
        };
        list.split(',').flat_map(range).collect()
    }

    #[test]
    fn random_kernels_have_their_own_paths_and_few_need_a_warning() {
        let (seeds, features) = (Mutex::new(seeds().into_iter()), env::var("FEATURES").ok());
        let next_seed = || seeds.lock().unwrap().next();
        // Half of the kernels of each machine are held to the log too.
        let try_seed = |seed: u64| {
            judge(&Recipe::new(seed, features.as_deref()), (seed / MACHINES.len() as u64).is_multiple_of(2))
        };
        let outcomes: Vec<_> = thread::scope(|scope| {
            let work = || std::iter::from_fn(next_seed).map(try_seed).collect::<Vec<_>>();
            let workers: Vec<_> =
                (0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        });
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
        let [equal, warned, wrong] = [Outcome::Equal, Outcome::Warned, Outcome::Wrong].map(count);
        println!("{} kernels: {equal} equal with no warning, {warned} warned, {wrong} wrong", outcomes.len());
        assert!(!outcomes.is_empty() && wrong == 0);
        assert!(equal * 100 >= outcomes.len() * 98, "too many kernels needed a warning");
    }
}
