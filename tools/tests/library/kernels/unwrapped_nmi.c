/* An NMI whose handler knows nothing of guprof reaches the second CPU while that waits for the patching. */
#include "scenario.h"

struct __attribute__((packed)) table {
    uint16_t limit;
    uint64_t (*gates)[2];
};

volatile unsigned nmis;
struct table table_in_handler;
extern const char nmi_handler[];
__asm__(".pushsection .text\nnmi_handler: incl nmis(%rip)\nsidt table_in_handler(%rip)\niretq\n.popsection");

static void let_the_other_run(void) {
    for (int turn = 0; turn < 1000; turn++)
        __asm__ volatile("pause");
}

static void kick_then_nmi(void) {
    unsigned before = nmis;
    kick_other_cpus();
    let_the_other_run();
    *(volatile uint32_t *)0xfee00300 = 0xc4400;
    let_the_other_run();
    EXPECT(nmis == before);
}

static void scenario(void) {
    struct table table;
    config.cpus = 2;
    config.kick = kick_then_nmi;
    check(guprof_init(&config));
    start_second(step);
    __asm__ volatile("sidt %0" : "=m"(table));
    uint64_t handler = (uintptr_t)nmi_handler;
    table.gates[2][0] = (handler & 0xffff) | 0x08 << 16 | 0x8eul << 40 | (handler >> 16) << 48;
    check(guprof_start(NULL));
    EXPECT(nmis == 1 && table_in_handler.gates == table.gates && table_in_handler.limit == table.limit);
    check(guprof_halt());
    EXPECT(nmis == 2);
}
