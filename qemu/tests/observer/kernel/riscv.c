/* RISC-V in machine mode, on QEMU's virt board. */

#include "machine.h"

#if __riscv_xlen == 64
#define WIDTH ".set W, 8\n.macro put r, at\nsd \\r, \\at\n.endm\n.macro get r, at\nld \\r, \\at\n.endm\n"
#else
#define WIDTH ".set W, 4\n.macro put r, at\nsw \\r, \\at\n.endm\n.macro get r, at\nlw \\r, \\at\n.endm\n"
#endif
#define CLINT 0x2000000ul
#define MACHINE_MODE 0x1800

struct frame {
    word pc, x[31], status, padding[3];
};

__asm__(WIDTH
    ".macro each op\n.irp n, 1,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "\\op x\\n, \\n*W(sp)\n.endr\n.endm\n"
    ".macro kept op\n\\op ra, 0(sp)\n.irp n, 0,1,2,3,4,5,6,7,8,9,10,11\n\\op s\\n, (\\n+1)*W(sp)\n.endr\n.endm\n"
    ".section .text.entry\n.globl _start, swtch, catch, throw, leave_by, fault, program, program_end\n"
    "_start: csrr a0, mhartid\n addi t0, a0, 1\n slli t0, t0, 13\n lla sp, boot_stacks\n add sp, sp, t0\n"
    " lla t0, trap_entry\n csrw mtvec, t0\n call start\n"
    ".balign 4\ntrap_entry: addi sp, sp, -36*W\n each put\n csrr t0, mepc\n put t0, 0(sp)\n csrr t0, mstatus\n"
    " put t0, 32*W(sp)\n mv a0, sp\n call trap\n"
    "leave_by: mv sp, a0\n get t0, 0(sp)\n csrw mepc, t0\n get t0, 32*W(sp)\n csrw mstatus, t0\n each get\n"
    " addi sp, sp, 36*W\n mret\n"
    "swtch: addi sp, sp, -16*W\n kept put\n put sp, 0(a0)\n mv sp, a1\n kept get\n addi sp, sp, 16*W\n ret\n"
    "catch: addi sp, sp, -16*W\n kept put\n put sp, 0(a0)\n jalr a1\n unimp\n"
    "throw: get sp, 0(a0)\n kept get\n addi sp, sp, 16*W\n ret\n"
    "fault: li a0, 1\n.option push\n.option norvc\n lw a0, 0(zero)\n.option pop\n addi a0, a0, 1\n addi a0, a0, 1\n ret\n"
    ".section .rodata\n.balign 4\n"
    "program: csrsi mstatus, 8\n li s0, 50\n1: li t0, 40\n2: addi t0, t0, -1\n bnez t0, 2b\n li a0, 1\n ecall\n"
    " addi s0, s0, -1\n bnez s0, 1b\n li a0, 3\n ecall\nprogram_end:\n.text");

int cpu_number(void) {
    word hart;
    __asm__ volatile("csrr %0, mhartid" : "=r"(hart));
    return hart;
}

static void set_timer(void) {
    volatile unsigned *compare = (unsigned *)(CLINT + 0x4000) + 2 * cpu_number();
    compare[1] = 0;
    compare[0] = *(volatile unsigned *)(CLINT + 0xbff8) + 25 * CPUS;
}

void machine_init(void) {
    set_timer();
    __asm__ volatile("csrw mie, %0" : : "r"(0x80));
}

void interrupts_on(void) { __asm__ volatile("csrsi mstatus, 8" ::: "memory"); }
void interrupts_off(void) { __asm__ volatile("csrci mstatus, 8" ::: "memory"); }
void halt(void) { __asm__ volatile("wfi" ::: "memory"); }

void syscall(enum call call) {
    register word a0 __asm__("a0") = call;
    __asm__ volatile("ecall" : : "r"(a0) : "memory");
}

enum cause acknowledge(struct frame *frame, enum call *call) {
    long cause;
    __asm__ volatile("csrr %0, mcause" : "=r"(cause));
    *call = frame->x[9];
    if (cause < 0) return set_timer(), TIMER;
    frame->pc += 4;
    return cause == 11 ? SYSCALL : FAULT;
}

word trap_stack(char *top, void (*function)(void)) {
    struct frame *frame = (struct frame *)top - 1;
    frame->pc = (word)function, frame->status = MACHINE_MODE;
    return (word)frame;
}

word switch_stack(char *top, void (*function)(void)) {
    ((word *)top)[-16] = (word)function;
    return (word)((word *)top - 16);
}

void power_off(void) {
    for (;;) *(volatile unsigned *)0x100000 = 0x5555;
}
