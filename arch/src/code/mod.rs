//! Reads machine code. It touches no hardware, so it is tested on the host.

mod idioms;
mod indirect;
mod instruction;
mod loops;
mod stub;

#[cfg(profiling)]
pub(crate) use {
    idioms::{count_instructions, returns_unannounced},
    indirect::{Registers, indirect},
    loops::{JumpTable, WayBack, way_back},
    stub::{StubStep, stub_step},
};
