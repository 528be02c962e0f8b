/* The rest of the guide's first kernel, which leaves SSE off. */
#include "kernel.h"

void check(guprof_failure failure) {
    if (failure)
        print(failure), out8(0xf4, 1);
}

/* With an even number of bytes, clang would add a nop to align the exit sled. */
NOINLINE void work(void) { __asm__ volatile("nop; nop; nop"); }

void kernel_main(void) {
    profile_work();
    out8(0xf4, 0);
}
