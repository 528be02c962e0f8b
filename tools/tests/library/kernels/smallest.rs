//! Only starts, halts and dumps, with as much memory as the guide begins with.

#![no_std]
#![no_main]

use guprof_x86::{Config, Console, Options, Serial};

core::arch::global_asm!(include_str!("boot.s"), main = sym kernel_main, options(att_syntax));

#[inline(never)]
#[unsafe(no_mangle)]
fn step() {
    core::hint::black_box(());
}

extern "C" fn kernel_main() -> ! {
    _ = unsafe { guprof_x86::init(Config::new(guprof_x86::memory!(256 * 1024))) };
    _ = guprof_x86::start(Options::high_resolution());
    step();
    _ = guprof_x86::halt();
    if let Some(mut port) = unsafe { Serial::new(0x3f8, 115_200) } {
        _ = guprof_x86::dump(&mut port);
        port.write(b"finished\r\n");
    }
    loop {
        unsafe { core::arch::asm!("hlt") };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
