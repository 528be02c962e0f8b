//! Every unstable flag and variable that a build for profiling needs. A new compiler changes this file only.

use clap::ValueEnum;
use serde_json::Value;

/// The oldest release of Rust that is tested. It is only for advice: each compiler is asked what it can do.
pub const OLDEST_RELEASE: &str = "1.85";

/// Lets a stable toolchain take unstable flags.
pub const BOOTSTRAP: (&str, &str) = ("RUSTC_BOOTSTRAP", "1");

/// Tells cargo where the standard library's source is, when it is not in the toolchain.
pub const RUST_SRC_VARIABLE: &str = "__CARGO_TESTS_ONLY_SRC_ROOT";

/// For a cargo that has this flag. Older ones take a target in a JSON file without it.
pub const JSON_TARGETS: &str = "-Zjson-target-spec";

/// For cargo, unless the project has its own: `core` needs sleds too, so it is compiled afresh.
pub const BUILD_STD: &str = "-Zbuild-std=core,alloc";

/// Goes with [`BUILD_STD`], to give the `memcpy` that a precompiled bare-metal `core` has.
pub const BUILD_STD_FEATURES: &str = "-Zbuild-std-features=compiler-builtins-mem";

/// Makes cargo print its configuration.
pub const PRINT_CONFIG: &[&str] = &["-Zunstable-options", "config", "get", "--format=json"];

/// Makes rustc print a target's specification.
pub const PRINT_TARGET: &[&str] = &["-Zunstable-options", "--print=target-spec-json", "--target"];

/// Cargo gives this flag to the crates of the standard library, and to no others.
pub const STANDARD_LIBRARY_MARK: &str = "force-unstable-if-unmarked";

const SLEDS: &str = "-Zinstrument-xray";

/// The profiler's crates. They get no sleds, which would only send their slow path through hooks that give up.
const PROFILER: [&str; 2] = ["guprof", "guprof_x86"];

/// The profiler is the same code in every profile. Unoptimised, its slow path could outlast a timer tick. It must not
/// borrow generic code from the kernel's other crates, which have sleds.
const PROFILER_FLAGS: [&str; 6] = [
    "-Copt-level=s",
    "-Zshare-generics=no",
    "-Ccodegen-units=1",
    "-Cdebug-assertions=off",
    "-Coverflow-checks=off",
    // Direct calls are shorter, and keep no addresses in registers that must be saved.
    "-Zplt=yes",
];

/// For a part of the standard library that would be unoptimised, where it stands in for a precompiled one, which is not.
pub const STANDARD_LIBRARY_FLAG: &str = "-Copt-level=3";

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
            // To 2^4 bytes. rustc's own -Zmin-function-alignment would align statics too, and so pad their tables.
            "-Cllvm-args=-align-all-functions=4",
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

    /// [`Self::rustc_flags`], as the crate of this name gets them.
    pub fn rustc_flags_for(self, name: &str) -> Vec<&'static str> {
        let mut flags = self.rustc_flags();
        if PROFILER.contains(&name) {
            flags.retain(|flag| !flag.starts_with(SLEDS));
            flags.extend(PROFILER_FLAGS);
        }
        flags
    }

    /// Every flag that any crate gets.
    pub fn all_flags(self) -> Vec<&'static str> {
        [self.rustc_flags(), self.rustc_flags_for(PROFILER[0])].concat()
    }
}

/// Makes a target's specification accept sleds, which no built-in bare-metal one does.
pub fn allow_sleds(specification: &mut Value) {
    specification["supports-xray"] = true.into();
}
