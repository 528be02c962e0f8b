/* Cortex-A15 on the virt board. Every trap goes on in the kernel's mode, and its stubs are always Arm code. */

#include "arm.h"

#ifndef IN_PROGRAM
#define DISTRIBUTOR ((volatile unsigned *)0x8000000)
#define CPU_INTERFACE ((volatile unsigned *)0x8010000)
#define UART ((volatile unsigned *)0x9000000)
#define WATCHDOG ((volatile char *)0x3f008068)
#define VIRTUAL_TIMER 27
#define SECTIONS ((volatile word *)TABLES)
#define KERNEL_SECTION 0x40e
#define USER_SECTION 0xc0e
#define USER_MODE 0x10
#define KERNEL_MASKED 0x1d3
#ifdef __thumb__
#define STATE 0x20
#define OWN_CODE ".thumb\n"
#else
#define STATE 0
#define OWN_CODE ".arm\n"
#endif

struct frame {
    word arguments[2], others[12], user_stack, user_link, cause, padding, pc, status;
};

__asm__(
    "routine switch_by_trap_return\n keep\n load r1, lr\n movw r2, #" TEXT(KERNEL_MASKED + STATE) "\n"
    " msr spsr_fsxc, r2\n subs pc, lr, #0\nfinis switch_by_trap_return\n"
    "routine return_further\n add lr, r0\n bx lr\nfinis return_further\n"

    ".section .text.entry, \"ax\"\n.arm\n"
    "routine _start\n number sp, " TEXT(SHARED) " + 0x100000\n bl start\n udf #0\nfinis _start\n"

    ".text\n.balign 32\n"
    "routine stub_vectors\n udf #0\n udf #0\n b stub_call\n udf #0\n b stub_abort\n udf #0\n b stub_irq\n"
    "finis stub_vectors\n"
    ".macro stub name, past, cause\nroutine \\name\n sub lr, #\\past\n srsdb sp!, #0x13\n cps #0x13\n"
    " sub sp, #16\n push {r0-r12, lr}\n mov r1, #\\cause\n b stub_trap\nfinis \\name\n.endm\n"
    "stub stub_irq, 4, 0\nstub stub_abort, 8, 1\nstub stub_call, 0, 2\n"
    ".macro depart frame\n mov sp, \\frame\n add r0, sp, #56\n ldm r0, {sp, lr}^\n clrex\n pop {r0-r12, lr}\n"
    " add sp, #16\n rfeia sp!\n.endm\n"
    "routine stub_trap\n str r1, [sp, #64]\n add r0, sp, #56\n stm r0, {sp, lr}^\n mov r0, sp\n"
    " number r1, " TEXT(SHARED) "\n ldr r1, [r1]\n cmp r1, #0\n movne sp, r1\n bl trap\n depart r0\nfinis stub_trap\n"
    ".macro as_arm frame\n adr r2, 1f\n bx r2\n.balign 4\n.arm\n1: depart \\frame\n" OWN_CODE ".endm\n" OWN_CODE
    "routine switch_to_frame\n keep\n as_arm r1\nfinis switch_to_frame\n"
    "routine enter_user\n as_arm r0\nfinis enter_user\n");

/* The assembler may take it for Thumb code. */
extern char stub_vectors[];

INLINE void machine_init(void) {
    __asm__ volatile("mcr p15, 0, %0, c12, c0, 0" : : "r"((word)stub_vectors & ~1));
    DISTRIBUTOR[0] = 1, DISTRIBUTOR[0x40] = 1 << VIRTUAL_TIMER;
    CPU_INTERFACE[1] = 0xff, CPU_INTERFACE[0] = 1;
    UART[12] = 0x301;
    if (!HAS_PROGRAM) return;
    for (word section = 0x400; section < 0x420; section++)
        SECTIONS[section] = section << 20 | (section - (SHARED >> 20) < 2 ? USER_SECTION : KERNEL_SECTION);
    SECTIONS[(word)DISTRIBUTOR >> 20] = (word)DISTRIBUTOR | KERNEL_SECTION;
    SECTIONS[(word)UART >> 20] = (word)UART | KERNEL_SECTION;
    SECTIONS[(word)WATCHDOG >> 20] = (word)WATCHDOG >> 20 << 20 | KERNEL_SECTION;
    /* The table; then the first domain's checks; then the MMU. */
    __asm__ volatile("mcr p15, 0, %0, c2, c0, 0; mcr p15, 0, %1, c3, c0, 0; mcr p15, 0, %2, c1, c0, 0; isb"
                     :
                     : "r"(TABLES), "r"(1), "r"(0xc50079)
                     : "memory");
}

INLINE void start_frame(struct frame *frame, word pc, word user_stack) {
    frame->pc = pc, frame->status = (user_stack ? USER_MODE : KERNEL_MASKED) | STATE, frame->user_stack = user_stack;
}

INLINE void control_timer(word bits) { __asm__ volatile("mcr p15, 0, %0, c14, c3, 1" : : "r"(bits)); }

INLINE enum cause acknowledge(struct frame *frame) {
    if (frame->cause != TIMER) return frame->cause;
    unsigned interrupt = CPU_INTERFACE[3];
    control_timer(0);
    CPU_INTERFACE[4] = interrupt;
    return TIMER;
}

INLINE int is_user(struct frame *frame) { return (frame->status & 31) == USER_MODE; }

INLINE void map_program(word memory) {
    SECTIONS[PROGRAM >> 20] = memory | USER_SECTION;
    __asm__ volatile("dsb; mcr p15, 0, r0, c8, c7, 0; dsb; isb" ::: "memory");
}

INLINE void set_timer(unsigned nanoseconds) {
    __asm__ volatile("mcr p15, 0, %0, c14, c3, 0" : : "r"(nanoseconds / 16));
    control_timer(1);
}

INLINE void call_psci(word function) {
    register word r0 __asm__("r0") = function;
    __asm__ volatile("hvc #0" : "+r"(r0));
}

INLINE void interrupts_on(void) { __asm__ volatile("cpsie i" ::: "memory"); }
INLINE void interrupts_off(void) { __asm__ volatile("cpsid i" ::: "memory"); }
INLINE void put(unsigned char byte) { UART[0] = byte; }
INLINE void power_off(void) { call_psci(0x84000008); }

/* After a reset by PSCI, QEMU 7.2 may leave the CPU off. */
INLINE void reset(void) {
    control_timer(0);
    *WATCHDOG = 2;
}
#endif
