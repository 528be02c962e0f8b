/* Only starts, halts and dumps, with as much memory as the guide begins with. */
#include "scenario.h"

static void scenario(void) {
    config.memory_bytes = 256 * 1024;
    check(guprof_init(&config));
    check(guprof_start(NULL));
    step();
    dump();
}
