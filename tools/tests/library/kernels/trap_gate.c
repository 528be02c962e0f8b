/* User mode makes system calls through a trap gate, which leaves interrupts on. With TICKING, a tick comes one
 * instruction later in each round, and its handler changes threads. */
#include "scenario.h"

#define ROUNDS 700
#define APIC(offset) (*(volatile uint32_t *)(0xfee00000ul + (offset)))
#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)
#define NOP_SLED(event) "1: .byte 0x0f, 0x1f, 0x44, 0, 0\n.pushsection guprof_sleds, \"ao\", @progbits, system_call_vector\n.balign 4\n" \
    ".long 1b - ., " #event ", guprof_event_" #event " - ., 1\n.popsection\n.byte 0x0f, 0x1f, 0x80\n"
#define ENTER(vector, words, before) NOP_SLED(12) ".short " #vector "\n.byte " #words ", " #before "\n"
#define LEAVE(after) NOP_SLED(7) ".short 0\n.byte 0, " #after "\n"
#define EACH(instruction, registers) ".irp register, " registers "\n" #instruction " %\\register\n.endr\n"
#define CALL(function) EACH(push, "rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11") "call " #function "\n" \
    EACH(pop, "r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax")

extern const char system_call_vector[], tick_stub[], user_program[];
__asm__(".pushsection .text\n"
        "system_call_vector: push $0; push $0x80; jmp system_call_stub\n"
        ".fill 1000, 1, 0xcc\n"
        "system_call_stub: testb $3, 24(%rsp); jz 1f; nop\n" ENTER(0x80, 2, 6) CALL(on_system_call) LEAVE(2)
        "add $16, %rsp; iretq\n"
        "tick_stub: " ENTER(32, 0, 0) CALL(on_tick) LEAVE(1) "iretq\n"
        /* Each round sets the timer, which then comes up to ROUNDS instructions after the 2,000 of its loop. */
        "user_program: mov $0xfee00380, %edi; mov $1990, %esi\n"
        "1: inc %esi; imul $" TEXT(TICKING) ", %esi, %eax; mov %eax, (%rdi)\n"
        "mov $1000, %ecx; 2: dec %ecx; jnz 2b; int $0x80\n"
        "mov $1000, %ecx; 2: dec %ecx; jnz 2b; jmp 1b\n"
        ".popsection");

static struct guprof_thread threads[2];

void on_tick(void) {
    GUPROF_SWITCH(threads, threads + 1);
    GUPROF_SWITCH(threads + 1, threads);
    APIC(0xb0) = 0;
}

void on_system_call(void) {
    static unsigned calls;
    if (++calls == ROUNDS) {
        __asm__ volatile("cli");
        dump();
        finish();
    }
}

static void load_tables(void) {
    static uint64_t stack[1024], gdt[7] = {0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cff3000000ffff, 0x00affb000000ffff};
    static uint64_t idt[0x81][2];
    static uint32_t task_state[26];
    uint64_t tick = (uintptr_t)tick_stub, call = (uintptr_t)system_call_vector;
    task_state[1] = (uintptr_t)(stack + 1024);
    gdt[5] = 0x89ul << 40 | (sizeof task_state - 1) | (uintptr_t)task_state << 16;
    idt[32][0] = (tick & 0xffff) | 0x08 << 16 | 0x8eul << 40 | (tick >> 16) << 48;
    idt[0x80][0] = (call & 0xffff) | 0x08 << 16 | 0xeful << 40 | (call >> 16) << 48;
    struct __attribute__((packed)) {
        uint16_t limit;
        void *base;
    } segments = {sizeof gdt - 1, gdt}, gates = {sizeof idt - 1, idt};
    __asm__ volatile("lgdt %0; lidt %1; ltr %w2" : : "m"(segments), "m"(gates), "r"(0x28) : "memory");
}

/* Lets ring 3 at every page. */
static void open_pages(uint64_t *table, int levels) {
    for (int entry = 0; entry < 512; entry++)
        if (table[entry] & 1) {
            table[entry] |= 4;
            if (levels)
                open_pages((uint64_t *)(table[entry] & ~0xffful), levels - 1);
        }
}

static void scenario(void) {
    uint64_t *top_table;
    config.cpus = 0;
    check(guprof_init(&config));
    start_interrupts();
    __asm__ volatile("cli; mov %%cr3, %0" : "=r"(top_table));
    open_pages(top_table, 2);
    __asm__ volatile("mov %0, %%cr3" : : "r"(top_table) : "memory");
    load_tables();
    APIC(0x3e0) = 0xb;
    APIC(0x320) = 32;
    check(guprof_start(NULL));
    __asm__ volatile("push $0x1b; push $0; push $0x202; push $0x23; push %0; iretq" : : "r"(user_program));
}
