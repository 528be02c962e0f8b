//! What a seed chooses.

use crate::machines::{MACHINES, Machine};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::fmt;

/// A kernel sees each as `HAS_NAME`, which is 0 or 1.
pub const FEATURES: [&str; 18] = [
    // Within a thread.
    "longjmp",
    // How a call changes threads.
    "by_return",
    "by_jump",
    "by_longjmp",
    "by_trap_return",
    // A trap returns to another thread.
    "in_trap",
    "timer",
    "halt",
    "syscalls",
    "faults",
    "nested_traps",
    "handler_stack",
    "signals",
    "program",
    "second_program",
    // The programs are given to the observer.
    "with",
    "move",
    "reset",
];

/// The features that make threads. The first four are `enum way` in the kernel.
pub const SWITCHES: [&str; 5] = ["by_return", "by_jump", "by_longjmp", "by_trap_return", "in_trap"];

#[derive(Clone, Copy)]
pub struct Thread {
    /// It starts in `thread_N`, which others may share, or else in its program.
    pub entry: Option<usize>,
    pub program: Option<char>,
}

pub struct Recipe {
    pub seed: u64,
    pub machine: &'static Machine,
    features: BTreeSet<&'static str>,
    pub flags: String,
    /// All but the one that boots.
    pub threads: Vec<Thread>,
    /// For every later choice.
    pub rng: Rng,
}

impl Recipe {
    /// `wanted` replaces the features that the seed would choose.
    pub fn new(seed: u64, wanted: Option<&str>) -> Self {
        let (machine, mut rng) = (&MACHINES[seed as usize % MACHINES.len()], Rng::with_seed(seed));
        let percent = [12, 25, 45, 70][rng.usize(..4)];
        let mut features: BTreeSet<_> = FEATURES.into_iter().filter(|_| rng.u8(..100) < percent).collect();
        if let Some(wanted) = wanted {
            let known = |name| FEATURES.into_iter().find(|&it| it == name);
            let names = wanted.split([' ', ',']).filter(|name| !name.is_empty());
            features =
                names.map(|name| known(name).unwrap_or_else(|| panic!("{name} is not in {FEATURES:?}"))).collect();
        }
        let mut flags = vec![["-O0", "-O1", "-O2", "-O2", "-Os", "-Oz"][rng.usize(..6)]];
        flags.push(["-fomit-frame-pointer", "-fno-omit-frame-pointer"][rng.usize(..2)]);
        flags.extend(["-g"].iter().chain(machine.optional).filter(|_| rng.bool()));
        let mut recipe = Self { seed, machine, features, flags: flags.join(" "), threads: Vec::new(), rng };
        recipe.complete();
        recipe.choose_threads();
        recipe
    }

    /// Adds the features that others need, and drops those that the machine cannot have.
    fn complete(&mut self) {
        if self.machine.is_microcontroller {
            self.features.retain(|it| !["program", "second_program", "with", "move", "by_trap_return"].contains(it));
            if self.has_threads() && ["timer", "halt", "handler_stack", "in_trap"].iter().any(|it| self.has(it)) {
                self.features.retain(|it| !SWITCHES.contains(it));
                self.features.insert("in_trap");
            }
        }
        self.require(self.has("second_program") || self.has("with"), "program");
        self.require(self.has("program") && !self.has_threads(), "by_return");
        // A handler on its own stack cannot be put aside.
        self.require(self.has("handler_stack") && self.has_threads(), "in_trap");
        self.require(self.has("halt"), "timer");
        let has_traps = self.has("faults") || self.has("syscalls");
        self.require((self.has("nested_traps") || self.has("handler_stack")) && !has_traps, "syscalls");
    }

    fn require(&mut self, is_needed: bool, feature: &'static str) {
        self.features.extend(is_needed.then_some(feature));
    }

    fn choose_threads(&mut self) {
        let mut programs = self.programs();
        programs.extend(programs.first().copied().filter(|_| self.rng.bool()));
        for program in programs {
            let entry = self.rng.bool().then_some(self.threads.len() + 1);
            self.threads.push(Thread { entry, program: Some(program) });
        }
        let first = self.threads.len() + 1;
        for nth in 0..if self.has_threads() { self.rng.usize(1..=3) } else { 0 } {
            let entry = if self.rng.u8(..4) == 0 { first } else { first + nth };
            self.threads.push(Thread { entry: Some(entry), program: None });
        }
    }

    pub fn has(&self, feature: &str) -> bool {
        assert!(FEATURES.contains(&feature));
        self.features.contains(feature)
    }

    pub fn has_threads(&self) -> bool {
        SWITCHES.iter().any(|switch| self.has(switch))
    }

    /// The names of the programs' files.
    pub fn programs(&self) -> Vec<char> {
        ['a', 'b'][..usize::from(self.has("program")) + usize::from(self.has("second_program"))].into()
    }

    pub fn thread_count(&self) -> u64 {
        (self.threads.len() as u64 + 1) * if self.has("reset") { 2 } else { 1 }
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let features = Vec::from_iter(self.features.iter().copied()).join(",");
        write!(out, "seed {}, {} {}, [{features}]", self.seed, self.machine.name, self.flags)
    }
}
