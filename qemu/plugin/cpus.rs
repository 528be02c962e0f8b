//! Tells which of several CPUs runs.
//!
//! From 9.1 on, a QEMU with one thread builds into each block the number of the CPU that translated it, and gives the
//! callbacks that number whichever CPU runs the block. So the plugin reads QEMU's own variable, as for the clock.

use crate::api::{Handle, symbol};
use crate::stream::MAX_CPUS;
use std::ffi::{c_int, c_uint};

pub struct Cpus {
    /// QEMU's `current_cpu`, of the thread that runs the guest.
    current: *const Handle,
    by_number: unsafe extern "C" fn(c_int) -> Handle,
    /// The last that was asked about.
    known: (Handle, c_uint),
}

impl Cpus {
    /// Call it, and the other methods, on the thread that runs the guest.
    pub fn find() -> Option<Self> {
        // SAFETY: these are their types in every QEMU.
        let (current, by_number) = unsafe { (symbol(c"current_cpu")?, symbol(c"qemu_get_cpu")?) };
        Some(Self { current, by_number, known: (std::ptr::null_mut(), 0) })
    }

    #[inline(always)]
    fn current(&self) -> Handle {
        // SAFETY: the variable is this thread's.
        unsafe { *self.current }
    }

    /// Whether another CPU runs than at the last call of [`Self::number`].
    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.current() != self.known.0
    }

    /// It is `MAX_CPUS` for a CPU past those.
    pub fn number(&mut self) -> c_uint {
        if self.has_changed() {
            // SAFETY: the function takes any number.
            let number = (0..MAX_CPUS).find(|&number| unsafe { (self.by_number)(number as c_int) } == self.current());
            self.known = (self.current(), number.unwrap_or(MAX_CPUS) as c_uint);
        }
        self.known.1
    }
}
