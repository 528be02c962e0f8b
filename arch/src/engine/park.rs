//! Waits at a rendezvous, and makes an NMI wait too, whether or not its handler knows of guprof.
//!
//! An NMI's handler would run code that another CPU is changing. So a CPU waits with a copy of the exceptions' gates
//! as its IDT, in which the NMI leads to a detour. The detour waits, puts the kernel's IDT back, and jumps to the
//! kernel's handler, which finds the stack and the registers as the NMI left them.

use super::cpu;
use super::hooks::{address, guprof_park};
use core::arch::{asm, global_asm};
use core::mem::offset_of;

const EXCEPTIONS: usize = 32;
const NMI: usize = 2;
/// With FRED, a CPU uses no IDT.
const CR4_FRED: u64 = 1 << 32;

/// A gate's 16 bytes.
type Gate = [u16; 8];
/// Which parts of a gate hold its handler's address, from the lowest bits.
const ADDRESS_PARTS: [usize; 4] = [0, 3, 4, 5];

/// The operand of `sidt` and `lidt`.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
struct Pointer {
    limit: u16,
    base: u64,
}

#[repr(C)]
struct Table {
    gates: [Gate; EXCEPTIONS],
    kernels_handler: u64,
    kernels_table: Pointer,
}

// The stack, from its lowest address: rax, 16 bytes for `sidt`, the kernel's handler, the NMI's frame.
global_asm!(
    ".pushsection .text.guprof_nmi_detour, \"ax\"",
    ".balign 16",
    ".globl guprof_nmi_detour",
    ".hidden guprof_nmi_detour",
    ".type guprof_nmi_detour, @function",
    "guprof_nmi_detour:",
    "call {park}",
    "sub rsp, 24",
    "push rax",
    "sidt [rsp + 8]",
    "mov rax, [rsp + 8 + {base}]",
    "lidt [rax + {table}]",
    "mov rax, [rax + {handler}]",
    "mov [rsp + 24], rax",
    "pop rax",
    "add rsp, 16",
    "ret",
    ".size guprof_nmi_detour, . - guprof_nmi_detour",
    ".popsection",
    park = sym guprof_park,
    base = const offset_of!(Pointer, base),
    table = const offset_of!(Table, kernels_table),
    handler = const offset_of!(Table, kernels_handler),
);

unsafe extern "C" {
    fn guprof_nmi_detour();
}

/// Answers the rendezvous and waits for its end. Interrupts are off, and this CPU's word says "parked".
#[inline(never)]
pub(super) fn park() {
    let mut table = Table { gates: [[0; 8]; EXCEPTIONS], kernels_handler: 0, kernels_table: Pointer::default() };
    if cpu::is_privileged() && cpu::cr4() & CR4_FRED == 0 {
        // SAFETY: it only reads a register.
        unsafe { asm!("sidt [{}]", in(reg) &raw mut table.kernels_table, options(nostack, preserves_flags)) };
    }
    let count = ((usize::from(table.kernels_table.limit) + 1) / size_of::<Gate>()).min(EXCEPTIONS);
    if count <= NMI {
        // SAFETY: it only waits.
        return unsafe { guprof_park() };
    }
    for (gate, vector) in table.gates.iter_mut().zip(0..count) {
        // SAFETY: the CPU has just taken an interrupt through this table, and the gate is within its limit.
        *gate = unsafe { (table.kernels_table.base as *const Gate).add(vector).read_unaligned() };
    }
    for (part, shift) in ADDRESS_PARTS.into_iter().zip([0, 16, 32, 48]) {
        let detour = (address(guprof_nmi_detour) >> shift) as u16;
        table.kernels_handler |= u64::from(core::mem::replace(&mut table.gates[NMI][part], detour)) << shift;
    }
    let ours = Pointer { limit: (count * size_of::<Gate>() - 1) as u16, base: &raw const table as u64 };
    // SAFETY: the copy leads to the kernel's own handlers, and outlives its use. `guprof_park` keeps every register.
    unsafe {
        asm!(
            "lidt [{ours}]",
            "call {park}",
            "lidt [{kernels}]",
            ours = in(reg) &raw const ours,
            kernels = in(reg) &raw const table.kernels_table,
            park = sym guprof_park,
        );
    }
}
