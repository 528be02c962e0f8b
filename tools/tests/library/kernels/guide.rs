//! What the guide's snippets, which follow this, take for granted in a kernel.

#![no_std]
#![no_main]
#![feature(abi_x86_interrupt)]
#![deny(warnings)]
#![allow(dead_code)]

core::arch::global_asm!(include_str!("boot.s"), main = sym kernel_main, options(att_syntax));

const MAX_CPUS: usize = 4;

#[repr(C)]
struct InterruptStackFrame([u64; 5]);
struct UserPointer;

unsafe extern "C" {
    safe static startup_text_start: u8;
    safe static startup_text_end: u8;
}

core::arch::global_asm!(".globl startup_text_start, startup_text_end", "startup_text_start: startup_text_end:");

extern "C" fn kernel_main() -> ! {
    panic!()
}

extern "C" fn handle_trap() {}
unsafe fn swap_stacks(_save: *mut usize, _load: usize) {}
fn do_work() {}
fn tick() {}
fn end_of_interrupt() {}
fn send_to_other_cpus(_vector: u8) {}
fn free_pages(_: core::ops::Range<usize>) {}
fn write_raw(_: &[u8]) {}

fn bytes_allocated_by_this_cpu() -> u64 {
    0
}

fn try_read_raw() -> Option<u8> {
    None
}

fn copy_from_user(_: UserPointer, _: &mut [u8]) -> Option<&str> {
    None
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
