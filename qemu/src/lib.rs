//! Starts, watches and stops QEMU, and leaves neither a process nor a socket behind, however its user ends.
//!
//! This crate exists for guprof's commands and their tests, and may change in any release.

#![deny(unsafe_code)]

pub mod code;
mod count;
mod error;
mod files;
mod follow;
mod host;
pub mod isa;
mod janitor;
pub mod launch;
mod machine;
mod memory;
pub mod observer;
mod qmp;
mod registers;
mod runtime;
pub mod stream;
mod traps;
mod vm;

pub use error::Error;
pub use host::{check_kvm, release, version};
pub use machine::{Accelerator, Com, Machine};
pub use memory::Memory;
pub use registers::Registers;
pub use runtime::{Running, running};
pub use traps::{Trap, Traps};
pub use vm::{End, Vm};
