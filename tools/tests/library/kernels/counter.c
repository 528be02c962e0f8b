/* With WIDTH bits of a count that it moves itself, or else with a count of instructions, as the clock. */
#include "scenario.h"

#ifdef WIDTH
static uint64_t packets = 250;
static uint64_t read_counter(void) { return packets % (1ul << WIDTH); }
#define SEND(count) (packets += count)
#else
#define WIDTH 32
static uint64_t read_counter(void) { return __builtin_ia32_rdtsc(); }
#define SEND(count) dawdle(count)
#endif

NOINLINE void send_few(void) { SEND(3); }
NOINLINE void send_many(void) { SEND(200); }

NOINLINE void send_all(void) {
    for (int round = 0; round < 100; round++) {
        send_few();
        GUPROF_MARK("second");
        send_many();
        SEND(1);
    }
}

static void scenario(void) {
    guprof_set_counter("packets", WIDTH, read_counter);
    check(guprof_init(&config));
    check(guprof_start_with(NULL, ON_COUNTER ? GUPROF_COUNTER : 0));
    send_all();
    dump();
}
