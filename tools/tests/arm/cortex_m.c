/* Firmware for any Cortex-M: nested and chained handlers, masks, a timer, and two threads that PendSV changes. */

#define STACK_WORDS 64
#include "common.h"

#define ENABLE AT(0xe000e100)
#define PEND AT(0xe000e200)
#define ICSR AT(0xe000ed04)
#define SETTLE() __asm__ volatile("dsb\n isb" ::: "memory")
#define ROUNDS 20

/* Each thread starts just under the small stack of the one before. */
stack handler_stack, stacks[3];
#define first_stack stacks[1]
#define second_stack stacks[0]
volatile unsigned ticks, polls, changes, repeats, finished, running, saved[3];

NOINLINE void pend(unsigned irq) {
    PEND = 1 << irq;
    SETTLE();
}

/* IRQ 6 breaks into IRQ 5. IRQ 7 follows that, and then itself. */
NOINLINE void on_urgent(void) { descend(2, leaf); }
NOINLINE void on_usual(void) { pend(6), pend(7); }
NOINLINE void on_late(void) {
    if (repeats++ % 2 == 0) pend(7);
}
NOINLINE void on_tick(void) { ticks++; }

/* It comes to its own first instruction again, with a more urgent handler between. */
NAKED void on_patience(void) {
    __asm__("1: ldr r0, =ticks\n ldr r1, [r0]\n cmp r1, #8\n blo 1b\n bx lr\n .ltorg");
}

NOINLINE void on_change(void) { changes++; }

/* IRQ 3 follows each change, even before a thread's first instruction. */
NOINLINE unsigned next_thread(unsigned sp) {
    PEND = 1 << 3;
    saved[running] = sp;
    running = running == 2 ? 0 : running + 1;
    return saved[running];
}

/* Under the CPU's own frame, a thread's stack has r4 to r11 and the value that returns to it. */
NAKED void change_threads(void) {
    __asm__("mrs r0, psp\n isb\n subs r0, #36\n mov r1, r0\n stm r1!, {r4-r7}\n"
            "mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n stm r1!, {r4-r7}\n mov r4, lr\n str r4, [r1]\n"
            "bl next_thread\n"
            "mov r1, r0\n adds r1, #16\n ldm r1!, {r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n"
            "ldm r1!, {r2}\n msr psp, r1\n ldm r0!, {r4-r7}\n bx r2");
}

NOINLINE void yield(void) {
    ICSR = 1 << 28;
    SETTLE();
}

/* One thread is deepest in a leaf, and the other where it is put aside. */
NOINLINE void first(void) {
    for (int round = 0; round < ROUNDS; round++) descend(5, leaf), yield();
    for (finished++;;) yield();
}

NOINLINE void second(void) {
#if __ARM_FP
    __asm__ volatile("vmov s0, r0" ::: "s0");
#endif
    for (int round = 0; round < ROUNDS; round++) descend(9, yield);
    for (finished++;;) yield();
}

NOINLINE unsigned prepare(stack words, void (*start)(void)) {
    paint(words);
    volatile unsigned *frame = words + STACK_WORDS - 8;
    frame[6] = (unsigned)start & ~1, frame[7] = 1 << 24, frame[-1] = 0xfffffffd;
    return (unsigned)(frame - 9);
}

/* Interrupts are off for 300 and 200 instructions. */
NAKED void hold_all(void) { __asm__("cpsid i\n .rept 299\n nop\n .endr\n cpsie i\n bx lr"); }
#if __ARM_ARCH > 6
NAKED void hold_some(void) {
    __asm__("movs r0, #0x80\n movs r1, #0\n msr basepri, r0\n cpsid i\n cpsie i\n .rept 197\n nop\n .endr\n"
            "msr basepri, r1\n bx lr");
}
#endif

NOINLINE void sleep(void) { __asm__ volatile("wfi"); }

/* An executor that has one task, which asks for itself again until it has run ROUNDS times. */
NOINLINE void poll(void) {
    if (polls < ROUNDS) __asm__ volatile("sev" : : "r"(polls++));
}

NOINLINE void execute(void) {
    for (unsigned end = ticks + 3; poll(), ticks < end;) __asm__ volatile("wfe");
}

NOINLINE void run(void) {
#if __ARM_FP
    AT(0xe000ed88) = 15 << 20;
#endif
    paint(handler_stack);
    AT(0xe000e404) = 0xc0 << 24 | 0x40 << 16 | 0x80 << 8 | 0xc0, AT(0xe000ed20) = 0xc0 << 16;
    AT(0xe000e400) = 0xc0 << 24, ENABLE = 31 << 3;
    for (int round = 0; round < ROUNDS; round++) pend(5);
    hold_all();
#if __ARM_ARCH > 6
    hold_some();
#endif
    SYSTICK[1] = 200, SYSTICK[2] = 0, SYSTICK[0] = 7;
    while (ticks < 3) sleep();
    pend(4), execute();
    SYSTICK[0] = 0;
    saved[1] = prepare(first_stack, first), saved[2] = prepare(second_stack, second);
    while (finished < 2) yield();
    say("ticks", ticks), say("first", used(first_stack)), say("second", used(second_stack));
    say("<handlers>", used(handler_stack)), power_off();
}

NAKED void reset(void) {
    __asm__("ldr r0, =stacks + 3 * 256\n msr psp, r0\n movs r0, #2\n msr control, r0\n isb\n bl run\n .ltorg");
}

__attribute__((section(".vectors"), used)) void *const vectors[32] = {
    (void *)(handler_stack + STACK_WORDS), reset, [14] = change_threads, on_tick,
    [16 + 3] = on_change, on_patience, on_usual, on_urgent, on_late,
};
