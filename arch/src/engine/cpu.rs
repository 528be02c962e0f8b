//! The privileged things that the profiler does.
//!
//! Outside ring 0 they are left out, so the very same engine runs in a process whose text is writable.

use core::arch::asm;

const INTERRUPTS_ON: u64 = 1 << 9;
const CR0_WRITE_PROTECT: u64 = 1 << 16;
const CR4_CET: u64 = 1 << 23;

/// eax, ebx, ecx and edx. It also serialises the CPU.
#[allow(unused_unsafe, reason = "it is unsafe in Rust 1.85")]
pub(super) fn cpuid(leaf: u32) -> [u32; 4] {
    // SAFETY: every x86-64 CPU has it.
    let answer = unsafe { core::arch::x86_64::__cpuid(leaf) };
    [answer.eax, answer.ebx, answer.ecx, answer.edx]
}

#[inline]
pub(super) fn code_selector() -> u16 {
    let selector;
    // SAFETY: it only reads a register.
    unsafe { asm!("mov {:x}, cs", out(reg) selector, options(nomem, nostack, preserves_flags)) };
    selector
}

pub(super) fn is_privileged() -> bool {
    code_selector() & 3 == 0
}

/// The calling CPU's initial APIC id.
pub(super) fn id() -> u32 {
    cpuid(1)[1] >> 24
}

/// Zero outside ring 0.
pub(super) fn cr4() -> u64 {
    let mut value = 0;
    if is_privileged() {
        // SAFETY: this is ring 0.
        unsafe { asm!("mov {}, cr4", out(reg) value, options(nomem, nostack)) };
    }
    value
}

/// Whether CET guards the kernel's own code. The recorder changes where an interrupt returns to, and jumps to code
/// that has no `endbr64`.
pub(super) fn enforces_control_flow() -> bool {
    const IA32_S_CET: u32 = 0x6a2;
    const SHADOW_STACKS_OR_BRANCH_TRACKING: u32 = 0b101;
    let mut features = 0u32;
    if cr4() & CR4_CET != 0 {
        // SAFETY: this is ring 0, and a CPU with CET has the register.
        unsafe { asm!("rdmsr", in("ecx") IA32_S_CET, out("eax") features, out("edx") _, options(nomem, nostack)) };
    }
    features & SHADOW_STACKS_OR_BRANCH_TRACKING != 0
}

/// Interrupts are off while this lives.
pub(super) struct Masked {
    were_on: bool,
}

impl Masked {
    pub(super) fn begin() -> Self {
        let mut flags = 0u64;
        if is_privileged() {
            // SAFETY: this is ring 0.
            unsafe { asm!("pushfq", "pop {}", "cli", out(reg) flags) };
        }
        Self { were_on: flags & INTERRUPTS_ON != 0 }
    }
}

impl Drop for Masked {
    fn drop(&mut self) {
        if self.were_on {
            // SAFETY: they were on before.
            unsafe { asm!("sti", options(nostack)) };
        }
    }
}

/// This CPU may write to read-only pages while this lives, and serialises afterwards.
///
/// CR0.WP cannot be cleared while CR4.CET is set, so that goes first. Both ends are inlined, as a return between
/// them and the caller would put a shadow stack out of step.
pub(super) struct Writable {
    cr0: u64,
    cr4: u64,
    _masked: Masked,
}

impl Writable {
    #[inline(always)]
    pub(super) fn begin() -> Self {
        let (_masked, privileged, cr4, mut cr0) = (Masked::begin(), is_privileged(), cr4(), 0);
        // SAFETY: the registers are touched only in ring 0, and interrupts are off until they have their values again.
        unsafe {
            if cr4 & CR4_CET != 0 {
                asm!("mov cr4, {}", in(reg) cr4 & !CR4_CET, options(nostack));
            }
            if privileged {
                asm!("mov {}, cr0", out(reg) cr0, options(nostack));
                asm!("mov cr0, {}", in(reg) cr0 & !CR0_WRITE_PROTECT, options(nostack));
            }
        }
        Self { cr0, cr4, _masked }
    }
}

impl Drop for Writable {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: they had these values before. Neither condition holds outside ring 0.
        unsafe {
            if self.cr0 & CR0_WRITE_PROTECT != 0 {
                asm!("mov cr0, {}", in(reg) self.cr0, options(nostack));
            }
            if self.cr4 & CR4_CET != 0 {
                asm!("mov cr4, {}", in(reg) self.cr4, options(nostack));
            }
        }
        cpuid(0);
    }
}
