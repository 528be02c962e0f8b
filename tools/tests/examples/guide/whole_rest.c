/* The rest of the guide's whole kernel: descriptor tables, a UART, two threads, and the way into user space. */
#include "kernel.h"

extern const uintptr_t trap_stubs[256];
extern const char syscall_entry[];
void shell(void);

static struct cpu cpus[2];
static volatile bool other_is_up;
static struct thread first, second;
static uint64_t kernel_stack[1024], user_stack[1024], second_stack[1024];

void check(guprof_failure failure) {
    if (failure)
        print(failure), out8(0xf4, 1);
}

void uart_put(char byte) { out8(0x3f8, byte); }
int uart_poll(void) { return in8(0x3fd) & 1 ? in8(0x3f8) : -1; }
void end_interrupt(void) { *(volatile uint32_t *)0xfee000b0 = 0; }

bool copy_string_from_user(char *to, const char *from, size_t bytes) {
    while (bytes--)
        if (!(*to++ = *from++))
            return true;
    return false;
}

unsigned count_cpus(void) {
    out8(0x70, 0x5f);
    return 1 + in8(0x71);
}

void start_other_cpus(unsigned count) {
    if (count > 1)
        start_second_cpu();
    while (count > 1 && !other_is_up)
        __asm__ volatile("pause");
}

static void write_msr(uint32_t number, uint64_t value) {
    __asm__ volatile("wrmsr" : : "c"(number), "a"(value), "d"(value >> 32));
}

struct __attribute__((packed)) table {
    uint16_t limit;
    void *base;
};

void enable_interrupts(void) {
    static uint64_t idt[256][2];
    for (unsigned vector = 0; vector < 256; vector++)
        idt[vector][0] = (trap_stubs[vector] & 0xffff) | 0x08 << 16 | 0xeeul << 40 | (trap_stubs[vector] >> 16) << 48;
    start_interrupts();
    __asm__ volatile("lidt %0" : : "m"((struct table){sizeof idt - 1, idt}) : "memory");
}

NOINLINE void on_fault(uint64_t *frame) { frame[2] += 2; /* past the load of %ds */ }

void trap(uint64_t *frame) {
    if (frame[0] == KICK_VECTOR)
        handle_kick();
    else if (frame[0] == TIMER_VECTOR)
        ticks++, end_interrupt();
    else if (frame[0] == 13)
        on_fault(frame);
}

NOINLINE void in_second_thread(void) { __asm__ volatile("nop; nop"); }

static void second_thread(void) {
    for (;;) {
        in_second_thread();
        switch_to(&second, &first);
    }
}

/* One trap with no error code, and one with. */
NOINLINE void traps(void) { __asm__ volatile("int3; mov $0xfff8, %%eax; mov %%eax, %%ds; nop" ::: "rax"); }

void work(void) {
    for (int turn = 0; turn < 10; turn++) {
        traps();
        wait_for_tick();
        switch_to(&first, &second);
    }
}

long handle_system_call(long number, const char *argument) {
    int byte;
    switch (number) {
    case SYS_GET:
        while ((byte = uart_poll()) < 0)
            wait_for_tick();
        return byte;
    case SYS_PUT:
        return uart_put(*argument), 0;
    case SYS_WORK:
        return work(), 0;
    default:
        return sys_kgmon(argument);
    }
}

static void enter_user_space(void) {
    static uint32_t tss[26];
    static uint64_t gdt[7] = {0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cff3000000ffff, 0x00affb000000ffff};
    tss[1] = cpus[0].kernel_rsp = (uintptr_t)&kernel_stack[1024];
    gdt[5] = (sizeof tss - 1) | (uintptr_t)tss << 16 | 0x89ul << 40;
    __asm__ volatile("cli; lgdt %0; ltr %w1" : : "m"((struct table){sizeof gdt - 1, gdt}), "r"(0x28) : "memory");
    write_msr(0xc0000080, 0x501);                      /* EFER: syscall too */
    write_msr(0xc0000081, 0x10ul << 48 | 0x08ul << 32); /* STAR */
    write_msr(0xc0000082, (uintptr_t)syscall_entry);
    write_msr(0xc0000084, 0x600); /* it clears IF and DF */

    /* Ring 3 may use the kernel's first two large pages. */
    uint64_t *table;
    __asm__ volatile("mov %%cr3, %0" : "=r"(table));
    for (int level = 0; level < 2; level++)
        table = (uint64_t *)((table[0] |= 4) & ~0xffful);
    table[1] |= 4, table[2] |= 4;
    __asm__ volatile("mov %%cr3, %%rax; mov %%rax, %%cr3; mov %1, %%rsp; mov $0x202, %%r11; swapgs; sysretq"
                     : : "c"(shell), "d"(&user_stack[1023]) : "rax", "memory");
}

void kernel_main(unsigned cpu) {
    write_msr(0xc0000101, (uintptr_t)&cpus[cpu]);
    if (cpu != 0) {
        start_other_cpu(cpu);
        other_is_up = true;
        for (;;)
            wait_for_tick();
    }
    enable_interrupts();
    start_first_cpu();
    set_timer_rate(0);
    second_stack[1022] = (uintptr_t)second_thread;
    second.stack_pointer = &second_stack[1016];
    enter_user_space();
}
