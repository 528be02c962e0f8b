/* AArch64 at EL1 with the MMU off, on QEMU's virt board. */

#include "machine.h"

#define DISTRIBUTOR ((volatile unsigned *)0x8000000)
#define CPU_INTERFACE ((volatile unsigned *)0x8010000)
#define VIRTUAL_TIMER 27
#define EL1_MASKED 0x3c5

struct frame {
    word x[31], pc, status, is_interrupt;
};

__asm__(
    ".macro each op\n.irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28\n"
    "\\op x\\n, [sp, #8*\\n]\n.endr\n\\op\\()_pair\n.endm\n"
    ".macro str_pair\nstp x29, x30, [sp, #232]\n.endm\n.macro ldr_pair\nldp x29, x30, [sp, #232]\n.endm\n"
    ".macro kept op\n.irp n, 19,20,21,22,23,24,25,26,27,28,29,30\n\\op x\\n, [sp, #8*(\\n-19)]\n.endr\n.endm\n"
    ".macro vector is_interrupt\n sub sp, sp, #272\n stp x0, x1, [sp]\n mov x1, #\\is_interrupt\n b trap_entry\n.endm\n"
    ".section .text.entry, \"ax\"\n.globl _start, swtch, catch, throw, leave_by, fault, program, program_end\n"
    "_start: adrp x0, boot_stacks + 8192\n add x0, x0, :lo12:boot_stacks + 8192\n mov sp, x0\n adr x0, vectors\n"
    " msr vbar_el1, x0\n mov x0, #0\n bl start\n"
    "swtch: sub sp, sp, #96\n kept str\n mov x2, sp\n str x2, [x0]\n mov sp, x1\n kept ldr\n add sp, sp, #96\n ret\n"
    "catch: sub sp, sp, #96\n kept str\n mov x2, sp\n str x2, [x0]\n blr x1\n udf #0\n"
    "throw: ldr x0, [x0]\n mov sp, x0\n kept ldr\n add sp, sp, #96\n ret\n"
    /* Other code lies in the vectors that are not used. A trap returns to the start of one, and a call to another's. */
    ".balign 2048\nvectors: .skip 0x80 - 8\n"
    "fault: mov x0, #1 << 52\n ldr x0, [x0]\n add x0, x0, #1\n add x0, x0, #1\n ret\n"
    ".org vectors + 0x200\nsync_vector: vector 0\n.balign 128\nirq_vector: vector 1\n.org vectors + 0x400 - 34 * 4\n"
    "trap_entry: each str\n mrs x2, elr_el1\n mrs x3, spsr_el1\n stp x2, x3, [sp, #248]\n str x1, [sp, #264]\n"
    " mov x0, sp\n bl trap\n"
    "leave_by: mov sp, x0\n ldp x2, x3, [sp, #248]\n msr elr_el1, x2\n msr spsr_el1, x3\n each ldr\n"
    " ldp x0, x1, [sp]\n add sp, sp, #272\n eret\n"
    ".section .rodata\n.balign 4\n"
    "program: msr daifclr, #2\n mov x19, #50\n1: mov x1, #40\n2: subs x1, x1, #1\n b.ne 2b\n mov x0, #1\n svc #0\n"
    " subs x19, x19, #1\n b.ne 1b\n mov x0, #3\n svc #0\nprogram_end:\n.text");

int cpu_number(void) { return 0; }

static void set_timer(void) { __asm__ volatile("msr cntv_tval_el0, %0; msr cntv_ctl_el0, %1" : : "r"(157ul), "r"(1ul)); }

void machine_init(void) {
    DISTRIBUTOR[0] = 1, DISTRIBUTOR[0x40] = 1 << VIRTUAL_TIMER;
    CPU_INTERFACE[1] = 0xff, CPU_INTERFACE[0] = 1;
    set_timer();
}

void interrupts_on(void) { __asm__ volatile("msr daifclr, #2" ::: "memory"); }
void interrupts_off(void) { __asm__ volatile("msr daifset, #2" ::: "memory"); }
void halt(void) { __asm__ volatile("wfi" ::: "memory"); }

void syscall(enum call call) {
    register word x0 __asm__("x0") = call;
    __asm__ volatile("svc #0" : : "r"(x0) : "memory");
}

enum cause acknowledge(struct frame *frame, enum call *call) {
    word syndrome;
    __asm__ volatile("mrs %0, esr_el1" : "=r"(syndrome));
    *call = frame->x[0];
    if (frame->is_interrupt) {
        unsigned interrupt = CPU_INTERFACE[3];
        set_timer();
        CPU_INTERFACE[4] = interrupt;
        return TIMER;
    }
    if (syndrome >> 26 == 0x15) return SYSCALL;
    frame->pc += 4;
    return FAULT;
}

word trap_stack(char *top, void (*function)(void)) {
    struct frame *frame = (struct frame *)top - 1;
    frame->pc = (word)function, frame->status = EL1_MASKED;
    return (word)frame;
}

word switch_stack(char *top, void (*function)(void)) {
    ((word *)top)[-1] = (word)function;
    return (word)((word *)top - 12);
}

void power_off(void) {
    for (;;) __asm__ volatile("movz x0, #0x8400, lsl #16; movk x0, #8; hvc #0" ::: "x0");
}
