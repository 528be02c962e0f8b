//! `kgmon` and the saved profile. Most tests run the real binary against the kernel's real code over a mock profiler.

#[path = "../support/mod.rs"]
mod support;

mod machine;
mod mock;
mod relay;
mod sample;

mod bad_input;
mod bad_line;
mod control;
mod cores;
mod files;
mod filter;
mod logs;
mod reference;
mod shell;
mod versions;
