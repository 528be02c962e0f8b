//! Reads machine code. It touches no hardware, so it is tested on the host.

mod idioms;
mod indirect;
mod instruction;
mod loops;

#[cfg(profiling)]
pub(crate) use {
    idioms::{count_instructions, returns_unannounced},
    indirect::{Registers, indirect},
    loops::{WayBack, way_back},
};
