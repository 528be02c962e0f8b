/* Makes 2^14 - 1 call paths, and a recursion with few paths and many calls, in MEMORY bytes. */
#include "scenario.h"

NOINLINE void fork0(void) { sink++; }
#define FORK(name, next) NOINLINE void name(void) { next(); next(); sink++; }
FORK(fork1, fork0) FORK(fork2, fork1) FORK(fork3, fork2) FORK(fork4, fork3) FORK(fork5, fork4)
FORK(fork6, fork5) FORK(fork7, fork6) FORK(fork8, fork7) FORK(fork9, fork8) FORK(fork10, fork9)
FORK(fork11, fork10) FORK(fork12, fork11) FORK(fork13, fork12)

void pong(unsigned depth);

NOINLINE void ping(unsigned depth) {
    if (depth) {
        pong(depth - 1);
        pong(depth - 1);
    }
    sink++;
}

NOINLINE void pong(unsigned depth) {
    ping(depth);
    sink++;
}

static void scenario(void) {
    static uint64_t pool[MEMORY / 8];
    config.memory = pool;
    config.memory_bytes = sizeof pool;
    check(guprof_init(&config));
    check(guprof_start(NULL));
    for (volatile int round = 0; round < 3; round++)
        fork13();
    ping(16);
    dump();
}
