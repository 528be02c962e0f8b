/* Halts with no GUPROF_IDLE: in the usual loop, after a loop of its own, and after a call of code with no sleds. */
#include "scenario.h"

#define HALTS 20

void unhooked_work(void);
__asm__(".pushsection .text\n.type unhooked_work, @function\n"
        "unhooked_work: mov $20000, %eax; 1: dec %eax; jnz 1b; ret\n"
        ".size unhooked_work, . - unhooked_work\n.popsection");

NOINLINE void plain_wait(void) {
    for (uint64_t end = ticks + HALTS; ticks < end;)
        __asm__ volatile("hlt");
}

/* Its own work ends at an event, and so is known. */
NOINLINE void work_then_wait(void) {
    dawdle(200000);
    step();
    __asm__ volatile("sti; hlt");
}

NOINLINE void loop_into_halt(void) {
    dawdle(20000);
    __asm__ volatile("hlt");
}

NOINLINE void call_into_halt(void) {
    unhooked_work();
    __asm__ volatile("hlt");
}

/* The last byte of each of these instructions reads as `hlt`. */
NOINLINE void never_halts(void) {
    for (uint64_t end = ticks + 2; ticks < end;)
        __asm__ volatile(".rept 500; mov $0xf4, %%al; .endr" : : : "rax");
}

static void scenario(void) {
    static const struct guprof_options options = {OPTIONS};
    check(guprof_init(&config));
    start_interrupts();
    set_timer_rate(0);
    check(guprof_start(&options));
    plain_wait();
    work_then_wait();
    for (int round = 0; round < HALTS; round++) {
        loop_into_halt();
        call_into_halt();
    }
    never_halts();
    dump();
}
