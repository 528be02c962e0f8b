//! The engine's proof: the reference kernel under `--exact`, against QEMU's instruction log and known counts.

#[path = "../support/mod.rs"]
mod support;

mod awkward;
mod cost;
mod libraries;
#[path = "../kernel/reading.rs"]
#[allow(dead_code)]
mod reading;
mod sweep;

use support::{Level, Report, Scratch, Truth, kernel};

/// One run of the reference kernel, as the instruction log and as the report tell it.
fn logged(flags: &[&str]) -> (Truth, Report) {
    let scratch = Scratch::new();
    (Truth::record(&scratch, kernel(Level::High), flags), scratch.report(Level::High, &[]))
}
