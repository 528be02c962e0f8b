//! The kernel that a seed stands for.

use crate::image::Image;
use crate::program::Program;
use crate::recipe::{Compiler, Recipe};
use crate::support::Scratch;
use crate::workshop::WORKSHOP;
use crate::{c, rust};
use fastrand::Rng;

/// As many as a typed `kgmon` takes.
const MOST_SKIPPED: usize = 8;

pub struct Sample {
    pub language: &'static str,
    pub recipe: Recipe,
    files: Vec<(&'static str, String)>,
    random: Rng,
}

impl Sample {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let program = Program::random(&mut random);
        let (language, compiler) = match seed % 5 {
            0 => ("C", Compiler::Gcc),
            1 => ("C", Compiler::Clang),
            2 => ("C++", Compiler::Gcc),
            3 => ("C++", Compiler::Clang),
            _ => ("Rust", Compiler::Rustc),
        };
        let writer = c::Writer { program: &program, is_cpp: language == "C++" };
        let files = match language {
            "C" => ["a.c", "b.c"].into_iter().zip(writer.files()).collect(),
            "C++" => ["a.cpp", "b.cpp"].into_iter().zip(writer.files()).collect(),
            _ => vec![("a.rs", rust::file(&program)), ("b.c", writer.unhooked())],
        };
        Self { language, recipe: Recipe::random(&mut random, compiler), files, random }
    }

    /// Leaves the sources and `kernel` in `scratch`.
    pub fn build(&self, scratch: &Scratch) -> Image {
        let image = WORKSHOP.build(scratch, &self.recipe, &self.files);
        for function in image.functions.values().filter(|function| !function.has_entry_sled) {
            let has_none = ["unhooked", "__x86_", "__llvm_"].iter().any(|part| function.name.contains(part));
            // A Rust kernel's C has no sleds, and nor have the functions nested in it.
            let has_none = has_none || self.language == "Rust" && function.name.starts_with("nested");
            assert!(has_none, "{} has no entry sled", function.name);
        }
        image
    }

    /// For half of the seeds, some functions to skip.
    pub fn filter(&mut self, image: &Image) -> Vec<u64> {
        let count =
            if self.random.bool() { self.random.usize(1..=MOST_SKIPPED.min(image.functions.len() / 2)) } else { 0 };
        let hooked = image.functions.iter().filter(|(_, function)| function.has_entry_sled && function.name != "run");
        self.random.choose_multiple(hooked.map(|(&address, _)| address), count)
    }
}
