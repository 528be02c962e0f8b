/* The kernel beeps between two recordings on the 8254. Each has 10 ms of work. */
#include "scenario.h"

NOINLINE void ten_milliseconds(void) { dawdle(5000000); }

static void scenario(void) {
    check(guprof_init(&config));
    for (int recording = 0; recording < 2; recording++) {
        out8(0x43, 0xb6);
        out8(0x42, 0xa9);
        out8(0x42, 0x04);
        check(guprof_start(&(struct guprof_options){.use_8254 = true}));
        ten_milliseconds();
        check(guprof_halt());
    }
    dump();
}
