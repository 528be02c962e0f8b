//! The reference kernel under QEMU, profiled through the tools as a user would.

#[path = "../support/mod.rs"]
mod support;

mod boot;
mod builds;
mod counter;
mod counts;
mod cpus;
mod editing;
mod load;
mod questions;
mod reading;
mod shell;
mod timeline;
mod times;
mod traps;
