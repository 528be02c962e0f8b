//! The one ring-3 program, and the system calls that it makes.

use crate::cpu::{USER_CODE, USER_DATA};
use crate::lock::InterruptsOff;
use crate::paging::{self, Access, USER_PAGE};
use crate::thread;
use core::arch::{asm, naked_asm};
use x86::bits64::rflags::RFlags;

/// A system call takes its number in `rax` and its argument in `rdi`, and answers in `rax`.
const INCREMENT: u64 = 0;
const EXIT: u64 = 1;

/// What the program counts up by itself between two system calls.
pub const STEPS: u64 = 1000;

pub fn init() {
    paging::map(USER_PAGE, program as *const () as usize, Access::PRESENT | Access::USER);
}

/// Counts to `rounds * (STEPS + 1)`, asking the kernel for one step of each round, and exits with the count.
/// The linker puts it at the start of a page of its own. It needs no stack.
#[unsafe(naked)]
#[unsafe(link_section = ".user")]
unsafe extern "C" fn program(rounds: u64) -> ! {
    naked_asm!(
        "   mov rsi, rdi",
        "   xor edi, edi",
        "   jmp 4f",
        "2: mov edx, {STEPS}",
        "3: inc rdi",
        "   dec edx",
        "   jnz 3b",
        "   mov eax, {INCREMENT}",
        "   syscall",
        "   mov rdi, rax",
        "4: sub rsi, 1",
        "   jnc 2b",
        "   mov eax, {EXIT}",
        "   syscall",
        STEPS = const STEPS,
        INCREMENT = const INCREMENT,
        EXIT = const EXIT,
    );
}

/// Turns the calling thread into the program. The thread ends with the program's result.
pub extern "C" fn run_program(rounds: u64) -> u64 {
    let _interrupts = InterruptsOff::new();
    // Traps arrive below the frames that are open now, which stay the thread's call path.
    thread::set_trap_stack(x86::bits64::registers::rsp());
    guprof_x86::interrupts_on!();
    // SAFETY: this builds an interrupt frame for the program's page, and never comes back.
    unsafe {
        asm!(
            "push {data}", "push 0", "push {flags}", "push {code}", "push {start}", "swapgs", "iretq",
            data = const USER_DATA,
            flags = const RFlags::FLAGS_IF.bits(),
            code = const USER_CODE,
            start = in(reg) USER_PAGE,
            in("rdi") rounds,
            options(noreturn),
        );
    }
}

/// Handles a system call, with interrupts on.
#[inline(never)]
pub fn system_call(number: u64, argument: u64) -> u64 {
    guprof_x86::interrupts_on!();
    // SAFETY: the thread is on its kernel stack and holds no lock.
    unsafe { asm!("sti") };
    let answer = match number {
        INCREMENT => sys_increment(argument),
        EXIT => thread::exit(argument),
        _ => u64::MAX,
    };
    // SAFETY: masking interrupts cannot break memory safety. The stub needs them off to swap `gs`.
    unsafe { asm!("cli") };
    guprof_x86::interrupts_off!();
    answer
}

#[inline(never)]
fn sys_increment(number: u64) -> u64 {
    number.wrapping_add(1)
}
