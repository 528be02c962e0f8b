//! Takes the dump of a profiler that is held straight out of the memory of a machine that guprof started.
//!
//! QEMU's serial port carries some tens of kilobytes a second.

use super::{MAX_REGION_BYTES, read_kernel};
use guprof::record::{MAGIC, dump_image};
use guprof_qemu::Memory;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Shortcut {
    monitor: PathBuf,
    /// The run-time address of the kernel's descriptor.
    descriptor: u64,
}

impl Shortcut {
    /// `kernel` is the file that runs, `slide` above its link-time addresses.
    pub fn new(monitor: PathBuf, kernel: &Path, slide: u64) -> Option<Self> {
        Some(Self { monitor, descriptor: read_kernel(kernel).ok()?.descriptor.wrapping_add(slide) })
    }

    /// `None` leaves the dump to the line, as for a kernel whose release of guprof lays its memory out otherwise.
    pub fn dump(&self) -> Option<Vec<u8>> {
        let mut machine = Memory::open(&self.monitor).ok()?;
        // A CPU in user mode may have little of the kernel mapped. The one that holds the profiler has it all.
        (0..machine.cpus().ok()?).find_map(|cpu| {
            let mut read = |address, len| machine.read(cpu, address, len).ok();
            let descriptor = read(self.descriptor, 32)?;
            let [memory, len, ring, ring_len] =
                std::array::from_fn(|n| u64::from_le_bytes(descriptor.as_chunks().0[n]));
            if len.saturating_add(ring_len) > MAX_REGION_BYTES || read(memory, 8)? != MAGIC {
                return None;
            }
            dump_image(&read(memory, len)?, &read(ring, ring_len)?).ok()
        })
    }
}
