//! The code behind `kgmon`, `gprof4` and `cargo guprof`.
//!
//! A profile passes through these layers once, and each may use only those before it: [`files`], [`symbols`],
//! [`sources`], [`model`], [`reports`], [`commands`]. `tests/layers.rs` holds them to that.
//!
//! The commands are the interface. This library exists for them and their tests, and may change in any release.

#![forbid(unsafe_code)]
#![doc(hidden)]

pub mod commands;
pub mod files;
pub mod model;
pub mod reports;
pub mod sources;
pub mod symbols;
