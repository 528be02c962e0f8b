//! The guest's clock, which tells how long a CPU was halted.
//!
//! The plugin interface has no such clock. But a QEMU that is built with modules, as the distributions' are, exports
//! all of its functions. With any other, the host's clock stands in.

use crate::api::{Handle, symbol};
use std::ffi::c_int;
use std::time::Instant;

const VIRTUAL: c_int = 1;

pub enum Clock {
    Guest(Exports),
    Host(Instant),
}

pub struct Exports {
    read: unsafe extern "C" fn(c_int) -> i64,
    uses_icount: *const c_int,
    instructions: unsafe extern "C" fn() -> i64,
    nanoseconds_for: unsafe extern "C" fn(i64) -> i64,
}

impl Clock {
    pub fn find() -> Self {
        // SAFETY: these are their types in every QEMU from 6.0 on.
        let exports = || unsafe {
            symbol::<Handle>(c"current_cpu")?;
            Some(Exports {
                read: symbol(c"qemu_clock_get_ns")?,
                uses_icount: symbol(c"use_icount")?,
                instructions: symbol(c"icount_get_raw")?,
                nanoseconds_for: symbol(c"icount_to_ns")?,
            })
        };
        exports().map_or_else(|| Self::Host(Instant::now()), Self::Guest)
    }

    pub fn is_the_guests(&self) -> bool {
        matches!(self, Self::Guest(_))
    }

    pub fn counts_instructions(&self) -> bool {
        // SAFETY: QEMU sets the variable before any CPU runs.
        matches!(self, Self::Guest(exports) if unsafe { *exports.uses_icount } != 0)
    }

    /// Nanoseconds. Under `-icount`, an instruction counts as one whatever the shift.
    pub fn now(&self) -> u64 {
        let qemu = match self {
            Self::Host(start) => return start.elapsed().as_nanos() as u64,
            Self::Guest(exports) => exports,
        };
        // SAFETY: any thread may call these functions. `current_cpu` is this thread's own, and is put back.
        let now = unsafe {
            match self.counts_instructions().then(|| symbol::<*mut Handle>(c"current_cpu")).flatten() {
                None => (qemu.read)(VIRTUAL),
                Some(current_cpu) => {
                    // QEMU aborts if a CPU reads this clock within a block. Others get the count at its last exit.
                    let cpu = current_cpu.replace(std::ptr::null_mut());
                    let (now, instructions) = ((qemu.read)(VIRTUAL), (qemu.instructions)());
                    current_cpu.write(cpu);
                    now - (qemu.nanoseconds_for)(instructions) + instructions
                }
            }
        };
        now.max(0) as u64
    }
}
