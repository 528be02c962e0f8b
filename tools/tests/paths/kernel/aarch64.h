/* AArch64 at EL1 on the virt board. The MMU is on only if there are programs. */

#define FAULT_BYTES 4

__asm__(".macro kept do, context\n.irp n, 19,20,21,22,23,24,25,26,27,28,29\n"
        " \\do x\\n, [\\context, #8*(\\n - 17)]\n.endr\n.endm\n"
        ".macro save\n mov x2, sp\n stp x30, x2, [x0]\n kept str, x0\n.endm\n"
        ".macro load context, pc\n kept ldr, \\context\n ldp \\pc, x2, [\\context]\n mov sp, x2\n mov x0, #1\n.endm\n"
        ".text\n"
        "routine setjmp\n save\n mov x0, #0\n ret\nfinis setjmp\n"
        "routine longjmp\n load x0, x30\n"
#if VARIANT & 2
        " br x30\n"
#else
        " ret\n"
#endif
        "finis longjmp\n");

INLINE void syscall(word path, word number) {
    register word x0 __asm__("x0") = path, x1 __asm__("x1") = number;
    __asm__ volatile("svc #0" : : "r"(x0), "r"(x1) : "memory");
}

INLINE void fault(word path) {
    register word x0 __asm__("x0") = path, x1 __asm__("x1") = 1ul << 52;
    __asm__ volatile("ldr x1, [x1]" : "+r"(x1) : "r"(x0) : "memory");
}

#ifndef IN_PROGRAM
#define DISTRIBUTOR ((volatile unsigned *)0x8000000)
#define CPU_INTERFACE ((volatile unsigned *)0x8010000)
#define UART ((volatile unsigned *)0x9000000)
#define WATCHDOG ((volatile char *)0x3f008068)
#define VIRTUAL_TIMER 27
#define EL1_MASKED 0x3c5
/* A table for each of the first two GiB, in blocks of 2 MiB. */
#define BLOCKS ((volatile word *)(TABLES + 0x1000))
#define KERNEL_BLOCK 0x401
#define USER_BLOCK 0x441

struct frame {
    word arguments[2], others[29], pc, status, user_stack, is_interrupt, padding;
};

__asm__(
    ".section .text.entry, \"ax\"\n"
    "routine _start\n mov x0, #" TEXT(SHARED) " + 0x100000\n mov sp, x0\n bl start\n udf #0\nfinis _start\n"

    ".text\n"
    ".macro all do\n.irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28\n"
    " \\do\\()r x\\n, [sp, #8*\\n]\n.endr\n \\do\\()p x29, x30, [sp, #232]\n.endm\n"
    ".macro depart frame\n mov sp, \\frame\n ldp x2, x3, [sp, #248]\n msr elr_el1, x2\n msr spsr_el1, x3\n"
    " ldr x2, [sp, #264]\n msr sp_el0, x2\n all ld\n ldp x0, x1, [sp]\n add sp, sp, #288\n eret\n.endm\n"
    "routine stub_trap\n all st\n mrs x2, elr_el1\n mrs x3, spsr_el1\n stp x2, x3, [sp, #248]\n"
    " mrs x2, sp_el0\n stp x2, x1, [sp, #264]\n mov x0, sp\n"
    " mov x1, #" TEXT(SHARED) "\n ldr x1, [x1]\n cbz x1, 1f\n mov sp, x1\n"
    "1: bl trap\n depart x0\nfinis stub_trap\n"

    "routine switch_by_return\n save\n load x1, x30\n ret\nfinis switch_by_return\n"
    "routine switch_by_jump\n save\n load x1, x4\n"
#if VARIANT & 1
    " br x4\n"
#else
    " ret x4\n"
#endif
    "finis switch_by_jump\n"
    "routine switch_by_trap_return\n save\n load x1, x30\n msr elr_el1, x30\n"
    " mov x2, #" TEXT(EL1_MASKED) "\n msr spsr_el1, x2\n eret\nfinis switch_by_trap_return\n"
    "routine switch_to_frame\n save\n depart x1\nfinis switch_to_frame\n"
    "routine enter_user\n depart x0\nfinis enter_user\n"
    "routine return_further\n add x30, x30, x0\n ret\nfinis return_further\n"

    ".macro vector name, offset, is_interrupt\n.org \\offset\nroutine \\name\n"
    " sub sp, sp, #288\n stp x0, x1, [sp]\n mov x1, #\\is_interrupt\n b stub_trap\nfinis \\name\n.endm\n"
    ".section .text.vectors, \"ax\"\n.balign 2048\n"
    "vector stub_kernel_sync, 0x200, 0\nvector stub_kernel_irq, 0x280, 1\n"
    "vector stub_user_sync, 0x400, 0\nvector stub_user_irq, 0x480, 1\n.text\n");

void stub_kernel_sync(void);

INLINE void machine_init(void) {
    __asm__ volatile("msr vbar_el1, %0" : : "r"((word)stub_kernel_sync - 0x200));
    DISTRIBUTOR[0] = 1, DISTRIBUTOR[0x40] = 1 << VIRTUAL_TIMER;
    CPU_INTERFACE[1] = 0xff, CPU_INTERFACE[0] = 1;
    UART[12] = 0x301;
    if (!HAS_PROGRAM) return;
    for (word table = 0; table < 2; table++) ((volatile word *)TABLES)[table] = (word)(BLOCKS + 512 * table) | 3;
    for (word block = 512; block < 512 + 16; block++) BLOCKS[block] = block << 21 | KERNEL_BLOCK;
    BLOCKS[(word)DISTRIBUTOR >> 21] = (word)DISTRIBUTOR | KERNEL_BLOCK;
    BLOCKS[(word)UART >> 21] = (word)UART | KERNEL_BLOCK;
    BLOCKS[(word)WATCHDOG >> 21] = (word)WATCHDOG >> 21 << 21 | KERNEL_BLOCK;
    BLOCKS[SHARED >> 21] = SHARED | USER_BLOCK;
    /* Addresses have 32 bits, and the upper half has no tables. */
    __asm__ volatile("msr mair_el1, %0; msr tcr_el1, %1; msr ttbr0_el1, %2; isb; msr sctlr_el1, %3; isb"
                     :
                     : "r"(0xfful), "r"(32ul | 1 << 23), "r"((word)TABLES), "r"(0x30d00801ul)
                     : "memory");
}

INLINE void start_context(struct context *context, word stack, word pc) { context->pc = pc, context->sp = stack; }

INLINE void start_frame(struct frame *frame, word pc, word user_stack) {
    frame->pc = pc, frame->status = user_stack ? 0 : EL1_MASKED, frame->user_stack = user_stack;
}

INLINE enum cause acknowledge(struct frame *frame) {
    word syndrome;
    __asm__ volatile("mrs %0, esr_el1" : "=r"(syndrome));
    if (!frame->is_interrupt) return syndrome >> 26 == 0x15 ? SYSCALL : FAULT;
    unsigned interrupt = CPU_INTERFACE[3];
    __asm__ volatile("msr cntv_ctl_el0, xzr");
    CPU_INTERFACE[4] = interrupt;
    return TIMER;
}

INLINE int is_user(struct frame *frame) { return !(frame->status & 15); }

INLINE void map_program(word memory) {
    BLOCKS[PROGRAM >> 21] = memory | USER_BLOCK;
    __asm__ volatile("dsb sy; tlbi vmalle1; dsb sy; isb" ::: "memory");
}

INLINE void set_timer(unsigned nanoseconds) {
    __asm__ volatile("msr cntv_tval_el0, %0; msr cntv_ctl_el0, %1" : : "r"(nanoseconds / 16ul), "r"(1ul));
}

INLINE void call_psci(word function) {
    register word x0 __asm__("x0") = function;
    __asm__ volatile("hvc #0" : "+r"(x0));
}

INLINE void interrupts_on(void) { __asm__ volatile("msr daifclr, #2" ::: "memory"); }
INLINE void interrupts_off(void) { __asm__ volatile("msr daifset, #2" ::: "memory"); }
INLINE void halt(void) { __asm__ volatile("wfi" ::: "memory"); }
INLINE void put(unsigned char byte) { UART[0] = byte; }
INLINE void power_off(void) { call_psci(0x84000008); }

/* After a reset by PSCI, QEMU 7.2 may leave the CPU off. */
INLINE void reset(void) {
    __asm__ volatile("msr cntv_ctl_el0, xzr");
    *WATCHDOG = 2;
}
#endif
