//! gprof4, run as a user would run it, on profiles that the tests make and on stored ones.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod classic;
mod deep;
mod diff;
mod exports;
mod flags;
mod gate;
mod gprof2dot;
mod habits;
mod hostile;
mod layouts;
mod made;
mod numbers;
mod possible;
mod random;
mod real;
mod sums;
mod symbols;
mod text;
mod threads;
mod tree;
mod warnings;
mod work;
