/* Firmware for Cortex-A and Cortex-R: conditional calls and returns, both kinds of code, and modes with their stacks. */

#include "common.h"

#define ARM __attribute__((target("arm")))
#define THUMB __attribute__((target("thumb")))
#define ROUNDS 100

stack main_stack, call_stack, undefined_stack;
volatile unsigned sum;

ARM NOINLINE void odd(void) { sum++; }
THUMB NOINLINE void third(void) { sum++; }
ARM NOINLINE void even(void) { sum++; }
THUMB NOINLINE void last(void) { sum++; }

/* Of every four numbers, they call `odd` and `even` for two, and `third` and `last` for one. */
ARM NAKED void choose(unsigned number) {
    __asm__("push {r4, lr}\n mov r4, r0\n tst r4, #1\n blne odd\n tst r4, #1\n popne {r4, pc}\n"
            "ldr r0, =even\n mov lr, pc\n bx r0\n mov r0, r4\n pop {r4, lr}\n ldr pc, =choose_again\n .ltorg");
}

THUMB NAKED void choose_again(unsigned number) {
    __asm__("push {r4, r5, r6, lr}\n mov r4, r0\n tst r4, #2\n it ne\n blne third\n tst r4, #2\n it ne\n"
            "popne {r4, r5, r6, pc}\n movs r0, #1\n tbb [pc, r0]\n .byte 1, 2\n udf #0\n"
            "pop {r4, r5, r6, lr}\n cmp r0, #1\n it ne\n bxne lr\n b last");
}

/* Too far away for a call, so the linker adds a veneer. */
__attribute__((section(".far"))) NOINLINE void far(void) { sum++; }

NOINLINE void on_call(void) { descend(3, leaf); }
NOINLINE void on_undefined(void) { sum++; }

ARM NAKED void call_stub(void) { __asm__("push {r0-r3, r12, lr}\n bl on_call\n ldm sp!, {r0-r3, r12, pc}^"); }
ARM NAKED void undefined_stub(void) {
    __asm__("srsdb sp!, #0x1b\n push {r0-r3, r12, lr}\n bl on_undefined\n pop {r0-r3, r12, lr}\n rfeia sp!");
}

ARM NAKED void call_system(void) { __asm__("svc #0\n bx lr"); }
ARM NAKED void misbehave(void) { __asm__("udf #0\n bx lr"); }
/* Interrupts are off for 300 instructions. */
ARM NAKED void hold_all(void) {
    __asm__("mrs r0, cpsr\n cpsid i\n .rept 299\n nop\n .endr\n msr cpsr_c, r0\n bx lr");
}

NOINLINE void work(void) {
    for (unsigned round = 0; round < ROUNDS; round++) choose(round), far(), call_system(), misbehave();
    hold_all();
    descend(12, leaf);
}

NOINLINE void run(void) {
    paint(call_stack);
    for (int index = 0; index < STACK_WORDS - 16; index++) main_stack[index] = PAINT;
    __asm__ volatile("cpsie i");
    work();
    say("reset", used(main_stack)), say("<handlers>", used(call_stack)), power_off();
}

ARM __attribute__((section(".vectors"))) NAKED void vectors(void) { __asm__("b reset\n b undefined_stub\n b call_stub"); }

ARM NAKED void reset(void) {
    __asm__(
#if __ARM_ARCH_PROFILE == 'A'
        "ldr r0, =vectors\n mcr p15, 0, r0, c12, c0, 0\n"
#else
        "mrc p15, 0, r0, c1, c0, 0\n bic r0, #1 << 13\n mcr p15, 0, r0, c1, c0, 0\n"
#endif
        "ldr sp, =call_stack + 1024\n cps #0x1b\n ldr sp, =undefined_stack + 1024\n"
        "cps #0x1f\n ldr sp, =main_stack + 1024\n bl run\n .ltorg");
}
