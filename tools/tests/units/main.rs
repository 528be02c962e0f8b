//! More from an observed run: other units than instructions, and the durations of calls.

#[path = "../support/mod.rs"]
mod support;

mod counts;
mod durations;
mod lab;
mod misses;
mod reports;
mod traces;
