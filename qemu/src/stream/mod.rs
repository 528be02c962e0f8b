//! The facts that the plugin in QEMU tells the observer, and how they get there.
//!
//! The plugin includes all but the ring's reading end as source. The stream is never saved, and both ends come from
//! one build, so it has no version.

pub(crate) mod link;
mod plan;
pub(crate) mod ring;
mod unit;
mod words;

pub use plan::Plan;
pub use unit::{Cache, Unit};
pub use words::*;
