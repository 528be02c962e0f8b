/* What differs between the instruction sets. */

#define APART __attribute__((noinline))
#define TIMES(count) _Pragma("nounroll") for (int i = 0; i < count; i++)

__asm__(".macro routine name\n.globl \\name\n.type \\name, %function\n\\name:\n.endm\n"
        ".macro finis name\n.size \\name, . - \\name\n.endm\n"
        ".macro filled name, bytes, nop, return\n.balign 4096\nroutine \\name\n"
        ".fill \\bytes / 4 - 1, 4, \\nop\n\\return\nfinis \\name\n.balign 4096\n.endm\n"
        ".macro code nop, return=ret\nfilled long_code, 65536, \\nop, \"\\return\"\n"
        "filled short_code, 8192, \\nop, \"\\return\"\n.endm\n"
        ".bss\n.balign 4096\n.space 8192\nstack_top:\n.text\n");

#if defined __riscv
#define DEVICE (*(volatile char *)0x10000005)
#define MASK "csrci mstatus, 8"
#define UNMASK "csrsi mstatus, 8"
#define HALT "wfi"
#define ALLOWS_MISALIGNED 1

__asm__(".section .text.entry, \"ax\"\nroutine _start\n"
        " la sp, stack_top\n slli t0, a0, 12\n sub sp, sp, t0\n call start\nfinis _start\n.text\n"
        ".macro walk name, access\nroutine \\name\n"
        "1: \\access t0, (a0)\n add a0, a0, a1\n addi a2, a2, -1\n bnez a2, 1b\n ret\nfinis \\name\n.endm\n"
        "walk reads, lw\nwalk writes, sw\n"
        "routine wide_and_atomic\n.rept 10\n lw t0, 8(a0)\n lr.w t0, (a0)\n sc.w t1, t0, (a0)\n.endr\n ret\n"
        "finis wide_and_atomic\n"
        "routine first_half\n lw t0, (a0)\nfinis first_half\n"
        "routine second_half\n lw t0, (a0)\n lw t0, (a0)\n ret\nfinis second_half\n"
        "code 0x13\n");

void reads(char *from, long step, long count);
static void prepare(void) { __asm__ volatile(UNMASK); }

/* QEMU keeps no translation of a page that is protected in part. */
APART void special(char *page) {
    __asm__ volatile("csrw pmpaddr0, %0\n csrw pmpcfg0, %1" : : "r"((unsigned long)page + 64 >> 2), "r"(0x93));
    TIMES(2) reads(page, 64, 5);
}

APART void power_off(void) {
    *(volatile unsigned *)0x100000 = 0x5555;
    for (;;) __asm__ volatile(HALT);
}

#elif defined __aarch64__
#define DEVICE (*(volatile int *)0x9000018)
#define MASK "msr daifset, #2"
#define UNMASK "msr daifclr, #2"
#define HALT "wfi"
/* With no page tables, all memory is as strict as a device. */
#define ALLOWS_MISALIGNED 0

__asm__(".section .text.entry, \"ax\"\nroutine _start\n"
        " adrp x0, stack_top\n mov sp, x0\n mov x0, #0\n bl start\nfinis _start\n.text\n"
        ".macro walk name, access\nroutine \\name\n"
        "1: \\access w3, [x0]\n add x0, x0, x1\n subs x2, x2, #1\n b.ne 1b\n ret\nfinis \\name\n.endm\n"
        "walk reads, ldr\nwalk writes, str\n"
        "routine wide_and_atomic\n.rept 10\n ldp x1, x2, [x0]\n ldxr x1, [x0]\n stxr w2, x1, [x0]\n.endr\n ret\n"
        "finis wide_and_atomic\n"
        "routine first_half\n ldr w1, [x0]\nfinis first_half\n"
        "routine second_half\n ldr w1, [x0]\n ldr w1, [x0]\n ret\nfinis second_half\n"
        "code 0xd503201f\n");

static void prepare(void) { __asm__ volatile(UNMASK); }
static void special(char *page) {}

APART void power_off(void) {
    __asm__ volatile("mov x0, #0x84000000\n add x0, x0, #8\n hvc 0");
    for (;;) __asm__ volatile(HALT);
}

#else
#include "x86.h"
#endif
