/* Ignores every failure. */
#include "scenario.h"

static void scenario(void) {
    config.memory_bytes = 1000;
    guprof_init(&config);
    guprof_start(NULL);
    check(guprof_serial_open(&com1, 0x3f8, 115200));
    guprof_dump(&com1.console);
}
