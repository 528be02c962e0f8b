//! Every unstable flag and variable that a build for profiling needs. A new compiler changes this file only.

use clap::ValueEnum;
use serde_json::Value;

/// The release of Rust that these flags are tested with.
pub const TESTED_RELEASE: &str = "1.95.0";

/// Lets a stable toolchain take unstable flags.
pub const BOOTSTRAP: (&str, &str) = ("RUSTC_BOOTSTRAP", "1");

/// Tells cargo where the standard library's source is, when it is not in the toolchain.
pub const RUST_SRC_VARIABLE: &str = "__CARGO_TESTS_ONLY_SRC_ROOT";

/// For cargo, always.
pub const CARGO: &[&str] = &["-Zjson-target-spec"];

/// For cargo, unless the project has its own: `core` needs sleds too, so it is compiled afresh.
pub const BUILD_STD: &str = "-Zbuild-std=core,alloc";

/// Goes with [`BUILD_STD`], to give the `memcpy` that a precompiled bare-metal `core` has.
pub const BUILD_STD_FEATURES: &str = "-Zbuild-std-features=compiler-builtins-mem";

/// Makes cargo print its configuration.
pub const PRINT_CONFIG: &[&str] = &["-Zunstable-options", "config", "get", "--format=json"];

/// Makes rustc print a target's specification.
pub const PRINT_TARGET: &[&str] = &["-Zunstable-options", "--print=target-spec-json", "--target"];

/// The profiler's crates. Unoptimised, their slow path could outlast a timer tick.
pub const ALWAYS_OPTIMISED: [&str; 2] = ["guprof", "guprof_x86"];

/// How much profiling a kernel is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Level {
    /// No profiler, and otherwise the same code
    None,
    /// Call counts and timer samples: kgmon -b
    Low,
    /// A clock reading at every call and return too: kgmon -B
    High,
}

impl Level {
    /// As `--profiling` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Low => "low",
            Self::High => "high",
        }
    }

    /// What is added to each run of rustc for the kernel's target.
    pub fn rustc_flags(self) -> Vec<&'static str> {
        let always = [
            // A target in a JSON file is unstable.
            "-Zunstable-options",
            // Each function keeps its own name, address and histogram buckets.
            "-Zmerge-functions=disabled",
            "-Zmin-function-alignment=16",
            "-Csymbol-mangling-version=v0",
            // The sled tables are reached only through __start_ and __stop_ symbols, which by default do not save
            // a section from --gc-sections. Linkers and C compilers both take the flag in this spelling.
            "-Clink-arg=-z",
            "-Clink-arg=nostart-stop-gc",
        ];
        let sleds: &[&str] = match self {
            Self::None => &[],
            Self::Low => &[r#"--cfg=guprof="low""#, "-Zinstrument-xray=always,skip-exit"],
            Self::High => &[r#"--cfg=guprof="high""#, "-Zinstrument-xray=always"],
        };
        [&always, sleds].concat()
    }
}

/// Makes a target's specification accept sleds, which no built-in bare-metal one does.
pub fn allow_sleds(specification: &mut Value) {
    specification["supports-xray"] = true.into();
}
