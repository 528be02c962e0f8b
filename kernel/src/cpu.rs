//! What each CPU has for itself, reached through `gs`, and its descriptor table.

use crate::limits::{EMERGENCY_STACK_BYTES, MAX_CPUS};
use crate::thread::{Context, Thread};
use core::arch::asm;
use core::cell::Cell;
use core::mem::offset_of;
use x86::bits64::task::TaskStateSegment;
use x86::dtables::{DescriptorTablePointer, lgdt};
use x86::segmentation::SegmentSelector;

pub const KERNEL_CODE: u16 = 0x08;
pub const USER_DATA: u16 = 0x18 | 3;
pub const USER_CODE: u16 = 0x20 | 3;
const TASK_STATE: u16 = 0x28;

/// The numbers of the stacks that the CPU changes to, whatever it was running on.
pub const NMI_STACK: u8 = 1;
pub const DOUBLE_FAULT_STACK: u8 = 2;

/// Where in [`Cpu`] the stack pointer for traps from ring 3 is.
pub const TRAP_STACK_OFFSET: usize = offset_of!(Cpu, task_state) + offset_of!(TaskStateSegment, rsp);

#[repr(C, align(64))]
pub struct Cpu {
    /// Set by `boot/entry.s`.
    pub index: Cell<usize>,
    /// The word that is lent to the profiler.
    pub profiler: Cell<u64>,
    /// Holds the user's `rsp` for a moment, on the way into a system call.
    pub scratch: Cell<u64>,
    /// The bytes that this CPU has taken from the heap, freed or not.
    pub allocated: Cell<u64>,
    /// The running thread, or null while the scheduler runs.
    pub thread: Cell<*const Thread>,
    pub scheduler: Context,
    task_state: Cell<TaskStateSegment>,
    descriptors: Cell<[u64; 7]>,
    emergency_stacks: Cell<[[u8; EMERGENCY_STACK_BYTES]; 2]>,
}

// SAFETY: a `Cpu` is reached only through `this`, by its own CPU with interrupts off. NMI handlers do not use it.
unsafe impl Sync for Cpu {}

// SAFETY: every field is a number, a raw pointer or the profiler's `Thread`, for all of which zero is valid.
pub static CPUS: [Cpu; MAX_CPUS] = unsafe { core::mem::zeroed() };

/// The calling CPU. Interrupts must be off while it is used, or the thread may move to another.
pub fn this() -> &'static Cpu {
    let index: usize;
    // SAFETY: in the kernel, `gs` points at this CPU's `Cpu`.
    unsafe { asm!("mov {}, gs:[{}]", out(reg) index, const offset_of!(Cpu, index), options(nostack)) };
    &CPUS[index]
}

impl Cpu {
    /// Sets the stack on which traps from ring 3 arrive.
    pub fn set_trap_stack(&self, top: u64) {
        // SAFETY: a `Cell` lends no references, so nothing else refers to the segment.
        unsafe { (*self.task_state.as_ptr()).set_rsp(x86::Ring::Ring0, top) };
    }
}

/// Loads the calling CPU's own GDT and task state segment.
pub fn init() {
    let cpu = this();
    let mut task_state = TaskStateSegment::new();
    for number in [NMI_STACK, DOUBLE_FAULT_STACK].map(usize::from) {
        task_state.set_ist(number - 1, (cpu.emergency_stacks.as_ptr().addr() + number * EMERGENCY_STACK_BYTES) as u64);
    }
    // A bitmap that starts past the segment's end denies ring 3 every port.
    task_state.iomap_base = size_of::<TaskStateSegment>() as u16;
    cpu.task_state.set(task_state);

    const AVAILABLE_TASK_STATE: u64 = 0x89 << 40;
    let (base, limit) = (cpu.task_state.as_ptr() as u64, size_of::<TaskStateSegment>() as u64 - 1);
    cpu.descriptors.set([
        0,
        0x00af_9b00_0000_ffff, // kernel code
        0x00cf_9300_0000_ffff, // kernel data
        0x00cf_f300_0000_ffff, // user data
        0x00af_fb00_0000_ffff, // user code
        AVAILABLE_TASK_STATE | limit | (base & 0xff_ffff) << 16 | (base >> 24 & 0xff) << 56,
        base >> 32,
    ]);
    // SAFETY: the table is static, and the selectors in use mean the same in it as in the boot table.
    unsafe {
        lgdt(&DescriptorTablePointer::new(&cpu.descriptors));
        x86::task::load_tr(SegmentSelector::from_raw(TASK_STATE));
    }
}

/// Stops the calling CPU for good.
pub fn stop() -> ! {
    loop {
        // SAFETY: this touches no memory.
        unsafe { asm!("cli", "hlt", options(nomem, nostack)) };
    }
}
