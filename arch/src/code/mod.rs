//! Reads machine code. It touches no hardware, so it is tested on the host.

mod idioms;
mod instruction;
mod loops;

#[cfg(profiling)]
pub(crate) use {
    idioms::{count_instructions, is_indirect_thunk, returns_unannounced},
    loops::{WayBack, way_back},
};
