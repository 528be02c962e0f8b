/* Asks for a trigger on a machine without an 8254. */
#include "scenario.h"

static void scenario(void) {
    guprof_set_tsc_hz(TSC_HZ);
    check(guprof_init(&config));
    say(guprof_start(&(struct guprof_options){.use_8254 = true}));
    say(guprof_start(&(struct guprof_options){.trace = true, .freeze_on = (uintptr_t)step, .freeze_after_ns = 1000000}));
    step();
    dump();
}
