//! Reads machine code. It touches no hardware, so it is tested on the host.

#[allow(dead_code, reason = "the recorder is yet to use a part")]
mod idioms;
mod instruction;
mod loops;

#[cfg(profiling)]
#[allow(unused_imports)]
pub(crate) use {
    idioms::{count_instructions, is_indirect_thunk, returns_unannounced},
    loops::{WayBack, way_back},
};
