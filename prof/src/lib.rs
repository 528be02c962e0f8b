//! The portable core of guprof, an exact profiler for kernels.
//!
//! A kernel depends on `guprof-x86`, which re-exports the few types here that it needs. The hidden modules are
//! shared between guprof's own crates and may change in any release.

#![no_std]
#![deny(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

#[doc(hidden)]
pub mod control;
#[doc(hidden)]
pub mod dump;
#[doc(hidden)]
pub mod kgmon;
#[cfg(feature = "alloc")]
#[doc(hidden)]
pub mod profile;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod sleds;
#[doc(hidden)]
pub mod sort;
#[doc(hidden)]
pub mod wire;

pub use control::{Clock, Console, Error, Options, State, TraceMode, Trigger};
