/* The second CPU works, goes offline for a halt and a start, and comes back. */
#include "scenario.h"

static volatile int stage;

static void come_and_go(void) {
    SPIN_UNTIL(stage == 1);
    step();
    __asm__ volatile("cli");
    guprof_detach_cpu();
    stage = 2;
    SPIN_UNTIL(stage == 3);
    guprof_attach_cpu(1);
    __asm__ volatile("sti");
    step();
    stage = 4;
}

static void scenario(void) {
    config.cpus = 2;
    check(guprof_init(&config));
    start_second(come_and_go);
    check(guprof_start(NULL));
    stage = 1;
    SPIN_UNTIL(stage == 2);
    check(guprof_halt());
    check(guprof_start(NULL));
    stage = 3;
    SPIN_UNTIL(stage == 4);
    dump();
}
