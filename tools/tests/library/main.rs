//! The library as a kernel meets it: what it may cost, what it must not harm, and what its API promises.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod guide;
mod harm;
mod kernels;
mod machines;
mod numbers;
mod released;
mod room;
