//! More from an observed run: coverage, other units than instructions, and the durations of calls.

#[path = "../support/mod.rs"]
mod support;

mod counts;
mod coverage;
mod durations;
mod lab;
mod misses;
mod reports;
mod traces;
