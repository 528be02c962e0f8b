//! `cargo guprof`, the scripts and the installed tools, as their users run them.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod bad_kernel;
mod boot;
mod build;
mod doctor;
mod flows;
mod installed;
mod lab;
mod manuals;
mod record;
mod scripts;
mod toolchain;
