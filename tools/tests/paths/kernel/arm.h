/* What Cortex-A and Cortex-M share, in whichever kind of code the kernel is built as. */

#define FAULT_BYTES 4
#ifdef __thumb__
#define WIDE ".w"
#else
#define WIDE ""
#endif

__asm__(".syntax unified\n"
        ".macro number r, value\n movw \\r, #(\\value) & 0xffff\n movt \\r, #(\\value) >> 16\n.endm\n"
        ".macro keep\n str lr, [r0], #4\n mov r2, sp\n stm r0, {r2, r4-r11}\n.endm\n"
        ".macro load context, to\n ldr \\to, [\\context], #4\n ldm \\context, {r2, r4-r11}\n mov sp, r2\n"
        " mov r0, #1\n.endm\n"
        ".text\n.balign 4\n"
        "routine setjmp\n keep\n mov r0, #0\n bx lr\nfinis setjmp\n"
#if VARIANT & 2
        "routine longjmp\n load r0, r3\n bx r3\nfinis longjmp\n"
#else
        "routine longjmp\n load r0, lr\n bx lr\nfinis longjmp\n"
#endif
#ifndef IN_PROGRAM
        "routine switch_by_return\n keep\n load r1, lr\n"
#if VARIANT & 16
        " push {r4, lr}\n pop {r4, pc}\n"
#else
        " bx lr\n"
#endif
        "finis switch_by_return\n"
        "routine switch_by_jump\n keep\n load r1, r3\n"
#if VARIANT & 1
        " bx r3\n"
#else
        " mov pc, r3\n"
#endif
        "finis switch_by_jump\n"
#endif
);

/* On Cortex-A the kernel's own system call takes its link register. */
INLINE void syscall(word path, word number) {
    register word r0 __asm__("r0") = path, r1 __asm__("r1") = number;
    __asm__ volatile("svc #0" : : "r"(r0), "r"(r1) : "lr", "memory");
}

INLINE void fault(word path) {
    register word r0 __asm__("r0") = path, r1 __asm__("r1") = 0x70000000;
    __asm__ volatile("ldr" WIDE " r1, [r1]" : "+r"(r1) : "r"(r0) : "memory");
}

#ifndef IN_PROGRAM
INLINE void start_context(struct context *context, word stack, word pc) { context->pc = pc, context->sp = stack; }
INLINE void halt(void) { __asm__ volatile("wfi" ::: "memory"); }
#endif
