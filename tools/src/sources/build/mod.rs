//! The build for profiling.

pub(crate) mod project;
pub mod recipe;
pub(crate) mod toolchain;
pub(crate) mod wrapper;
