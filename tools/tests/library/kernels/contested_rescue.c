/* The first CPU panics while the second is in the middle of a dump. */
#include "scenario.h"

static volatile int stage;

static void stall(void *context, const char *bytes, size_t count) {
    (void)context, (void)bytes, (void)count;
    if (stage == 1)
        stage = 2;
    SPIN_UNTIL(stage == 3);
}

static void dump_slowly(void) {
    SPIN_UNTIL(stage == 1);
    check(guprof_dump(&(struct guprof_console){.write = stall}));
    stage = 4;
}

static void scenario(void) {
    config.cpus = 2;
    check(guprof_init(&config));
    check(guprof_serial_open(&com1, 0x3f8, 115200));
    start_second(dump_slowly);
    check(guprof_start(NULL));
    step();
    stage = 1;
    SPIN_UNTIL(stage == 2);
    guprof_rescue(&com1.console);
    say(guprof_reset());
    stage = 3;
    SPIN_UNTIL(stage == 4);
    check(guprof_halt());
}
