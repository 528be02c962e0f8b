//! What this kernel lends guprof. In a build without profiling it comes to nothing.

use crate::cpu::{self, Cpu};
use crate::devices::apic::{self, Message, Target};
use crate::devices::pit;
use crate::limits::{MAX_CPUS, MIN_HEAP_BYTES, PROFILE_BYTES, TRACE_RING_BYTES};
use crate::{time, trap};
use core::mem::offset_of;
use core::ops::Range;
use guprof_x86::Config;

/// The ELF note that the linker makes for `--build-id=sha1`.
#[repr(C)]
struct BuildIdNote {
    header_and_name: [u8; 16],
    id: [u8; 20],
}

unsafe extern "C" {
    safe static build_id_note: BuildIdNote;
}

/// Sets the profiler up for `cpus` CPUs, and takes their trace rings from the start of `free_memory`.
pub fn init(cpus: usize, free_memory: &mut Range<usize>) {
    if !guprof_x86::ENABLED {
        return;
    }
    let memory = guprof_x86::memory!(MAX_CPUS * PROFILE_BYTES);
    let config = Config::new(&mut memory[..cpus * PROFILE_BYTES / 8])
        .trace_ring(take(cpus * TRACE_RING_BYTES, free_memory))
        .build_id(&build_id_note.id)
        .sampler(pit::set_sample_rate)
        .counter("bytes", u64::BITS, || cpu::this().allocated.get())
        .on_start(time::restart_tick)
        .cpus(cpus, offset_of!(Cpu, profiler) as i32, kick);
    // SAFETY: this is ring 0, the other CPUs are asleep, and the kernel leaves channel 2 of the 8254 alone.
    if let Err(error) = unsafe { guprof_x86::init(config) } {
        panic!("{error}");
    }
}

/// Joins the calling CPU, which is not the first, to the profiler.
pub fn attach_cpu() {
    // SAFETY: the index is this CPU's own, its APIC is on, and no shell runs until every CPU is past this.
    unsafe { guprof_x86::attach_cpu(cpu::this().index.get()) };
}

fn kick() {
    apic::send(Target::Others, Message::Interrupt(trap::RENDEZVOUS));
}

/// Takes `bytes` from `free_memory`, or none if the heap would be left too small.
fn take(bytes: usize, free_memory: &mut Range<usize>) -> &'static mut [u64] {
    let bytes = if free_memory.len() >= bytes + MIN_HEAP_BYTES { bytes } else { 0 };
    let start = free_memory.start;
    free_memory.start += bytes;
    // SAFETY: this is mapped RAM on a page boundary, and it is free no longer.
    unsafe { core::slice::from_raw_parts_mut(start as *mut u64, bytes / 8) }
}
