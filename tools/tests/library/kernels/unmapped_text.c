/* Start-up code, which is linked below 2 MiB, is given up a page at a time and unmapped. */
#include "scenario.h"

NOINLINE __attribute__((section("startup"))) void early(void) { sink++; }

static void unmap_first_2_mib(void) {
    uint64_t *table;
    __asm__ volatile("mov %%cr3, %0" : "=r"(table));
    uint64_t *directory = (uint64_t *)(*(uint64_t *)(*table & ~0xfff) & ~0xfff);
    directory[0] = 0;
    __asm__ volatile("mov %0, %%cr3" : : "r"(table) : "memory");
}

static void scenario(void) {
    check(guprof_init(&config));
    check(guprof_start(NULL));
    early();
    for (uintptr_t page = 0x100000; page < 0x200000; page += 4096)
        check(guprof_forget_text((void *)page, 4096));
    unmap_first_2_mib();
    check(guprof_halt());
    check(guprof_start(NULL));
    step();
    for (uintptr_t range = 1; range < 16; range++)
        check(guprof_forget_text((void *)(range * 100), 1));
    say(guprof_forget_text((void *)5000, 1));
    dump();
}
