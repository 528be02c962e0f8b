/* Start-up code becomes data, with no word to the profiler. */
#include "scenario.h"

#define STARTUP NOINLINE __attribute__((section("startup")))
extern volatile uint8_t __start_startup[], __stop_startup[];

STARTUP void early_leaf(void) { sink++; }
STARTUP void early(void) {
    early_leaf();
    GUPROF_MARK("middle");
    early_leaf();
}

/* Each looks like the first bytes of some sled, idle or not. */
static const uint8_t fillers[][2] = {{0, 0}, {0xc3, 0xc3}, {0xc3, 0}, {0, 0xc3}, {0xeb, 9}, {0xe8, 0xe8}, {0x2e, 0x2e}};

static void fill(const uint8_t filler[2]) {
    for (volatile uint8_t *byte = __start_startup; byte < __stop_startup; byte++)
        *byte = filler[(uintptr_t)byte % 2];
}

static bool is_filled(const uint8_t filler[2]) {
    for (volatile uint8_t *byte = __start_startup; byte < __stop_startup; byte++)
        if (*byte != filler[(uintptr_t)byte % 2])
            return false;
    return true;
}

static void scenario(void) {
    check(guprof_init(&config));
    check(guprof_start(NULL));
    early();
    for (unsigned n = 0; n < sizeof fillers / sizeof *fillers; n++) {
        fill(fillers[n]);
        check(guprof_halt());
        EXPECT(is_filled(fillers[n]));
        check(guprof_start(NULL));
        EXPECT(is_filled(fillers[n]));
        step();
    }
    dump();
}
