/* Each CPU runs the function that CASE names. The first then waits for the others, and calls `finish`. */

#include "machine.h"

#ifndef HINT
#define HINT ""
#endif

volatile int lock, turn, finished;

APART void finish(void) {
    for (;;) __asm__ volatile(OFF "; " HALT);
}

APART void acquire(void) {
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) __asm__ volatile(HINT);
}

APART void await(volatile int *word, int value) {
    while (*word != value) __asm__ volatile(HINT);
}

/* Each holds the lock for 2% of its time. */
APART void share(int cpu) {
    for (int i = 0; i < 300; i++) {
        work(2401 + 7 * cpu);
        acquire();
        work(49);
        __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
    }
}

APART void hand_over(int cpu) {
    for (int i = 0; i < 100; i++) {
        await(&turn, cpu);
        work(1500);
        turn = 1 - cpu;
    }
}

/* On x86 the second loop leaves every register as it was. */
APART void spread(int cpu) {
    static volatile int left[CPUS];
    work(1000000 / CPUS);
    left[cpu] = 400000 / CPUS;
#ifdef __i386__
    __asm__ volatile("1: decl %0; jnz 1b" : "+m"(left[cpu]));
#else
    while (--left[cpu]) {}
#endif
}

#ifndef SLEEP
#define SLEEP __asm__ volatile(HALT)
#endif

APART void nap(int cpu) {
    if (cpu != 0) return;
    set_alarm(200);
    SLEEP;
}

APART void mask_until_the_end(int cpu) {
    __asm__ volatile(ON);
    work(10);
    __asm__ volatile(OFF);
    work(1500000);
}

APART void print(void) {
    long flags;
    __asm__ volatile(SAVE_AND_OFF : "=r"(flags));
    work(10);
    __asm__ volatile(RESTORE : : "r"(flags));
}

APART void print_while_masked(int cpu) {
    print();
    work(50000);
    __asm__ volatile(ON);
    print();
    work(90000);
}

#ifdef __riscv
APART void power_off(int cpu) {
    work(150000);
    *(volatile unsigned *)0x100000 = 0x5555;
    for (;;) {}
}
#endif

#ifdef __i386__
__asm__("fill: rep stosb\n ret\ncopy: rep movsl\n ret\ncompare: repe cmpsb\n ret\n"
        "fill_none: xor %ecx, %ecx\n rep stosb\n ret\nfill_more: mov $70000, %ecx\n rep stosb\n ret");

#define STRINGS(routine, to, from, count) \
    __asm__ volatile("mov %0, %%edi; mov %1, %%esi; mov %2, %%ecx; xor %%eax, %%eax; call " #routine \
                     : : "i"(to), "i"(from), "i"(count) : "eax", "ecx", "esi", "edi", "memory")

APART void repeat(int cpu) {
    STRINGS(fill, 0x400000, 0, 1000000);
    STRINGS(fill_none, 0x400000, 0, 0);
    STRINGS(fill_more, 0x400000, 0, 0);
    STRINGS(copy, 0x600000, 0x400000, 65537);
    STRINGS(compare, 0x600000, 0x400000, 500);
    *(volatile char *)0x600063 = 1;
    STRINGS(compare, 0x600000, 0x400000, 100);
    STRINGS(compare, 0x600000, 0x400000, 500);
}

__asm__("serve: mov $100000, %eax\n call work\n iret");

APART void call_through_a_trap_gate(int cpu) {
    extern char serve[];
    set_gate(serve, 0x8f00);
    __asm__ volatile(ON "; int $48; " OFF "; nop; " ON : : : "eax");
}
#endif

void start(int cpu) {
    if (cpu == 0) start_others();
    CASE(cpu);
    __atomic_fetch_add(&finished, 1, __ATOMIC_RELEASE);
    while (cpu != 0) __asm__ volatile(HALT);
    await(&finished, CPUS);
    finish();
}
