/* Prepares for four CPUs and finds CPUS. Then it polls a slow console a hundred times. */
#include "scenario.h"

static int read_slowly(void *context) {
    (void)context;
    dawdle(10000);
    return -1;
}

NOINLINE void main_loop(void) {
    static struct guprof_console console;
    console = com1.console;
    console.read = read_slowly;
    for (int round = 0; round < 100; round++) {
        step();
        guprof_serve(&console);
    }
}

static void scenario(void) {
    config.cpus = 4;
    check(guprof_init(&config));
    guprof_set_cpu_count(CPUS);
    check(guprof_serial_open(&com1, 0x3f8, 115200));
    check(guprof_start(NULL));
    main_loop();
    dump();
}
