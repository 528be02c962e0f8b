/* x86-64 in the higher half, or i386, started by the PVH protocol on QEMU's microvm board. */

#include "machine.h"

/* Has the local APIC pass on the 8259's interrupts. */
#define WIRE " movl $0x1ff, 0xfee000f0\n movl $0x700, 0xfee00350\n"

#ifdef __x86_64__
#define MODE \
    ".set HALF, 0xffffffff80000000\n" \
    ".macro all op, names:vararg\n.irp r, \\names\n\\op %\\r\n.endr\n.endm\n" \
    ".macro save\n all push, rax,rcx,rdx,rbx,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n.endm\n" \
    ".macro restore\n all pop, r15,r14,r13,r12,r11,r10,r9,r8,rdi,rsi,rbp,rbx,rdx,rcx,rax\n.endm\n" \
    ".macro keep\n all push, rbx,rbp,r12,r13,r14,r15\n.endm\n.macro unkeep\n all pop, r15,r14,r13,r12,rbp,rbx\n.endm\n" \
    ".data\n.balign 4096\npml4: .quad pdpt - HALF + 3\n.fill 510, 8, 0\n.quad pdpt - HALF + 3\n" \
    "pdpt: .quad pd - HALF + 3\n.fill 509, 8, 0\n.quad pd - HALF + 3, 0\npd: .quad 0x83\n.fill 511, 8, 0\n" \
    "gdt: .quad 0, 0x00af9a000000ffff, 0x00cf92000000ffff\ngdtr: .word 23\n.quad gdt - HALF\n" \
    ".section .text.entry, \"ax\"\n.code32\n" \
    "_start:" WIRE " lgdt gdtr - HALF\n mov $pml4 - HALF, %eax\n mov %eax, %cr3\n mov $0x20, %eax\n mov %eax, %cr4\n" \
    " mov $0xc0000080, %ecx\n rdmsr\n or $0x100, %eax\n wrmsr\n mov $0x80000011, %eax\n mov %eax, %cr0\n" \
    " ljmp $8, $1f - HALF\n.code64\n1: movabs $2f, %rax\n jmp *%rax\n" \
    "2: mov $16, %eax\n mov %eax, %ss\n mov $boot_stacks + 8192, %rsp\n xor %edi, %edi\n call start\n" \
    "trap_entry: save\n mov %rsp, %rdi\n call trap\n mov %rax, %rdi\n" \
    "leave_by: mov %rdi, %rsp\n restore\n add $8, %rsp\n iretq\n" \
    "swtch: keep\n mov %rsp, (%rdi)\n mov %rsi, %rsp\n unkeep\n ret\n" \
    "catch: keep\n mov %rsp, (%rdi)\n call *%rsi\n ud2\nthrow: mov (%rdi), %rsp\n unkeep\n ret\n"
#define REGISTERS 15
#define KEPT 6
#else
#define MODE \
    ".set HALF, 0\n.macro keep\n pusha\n.endm\n.macro unkeep\n popa\n.endm\n" \
    ".data\n.balign 8\ngdt: .quad 0, 0x00cf9a000000ffff, 0x00cf92000000ffff\ngdtr: .word 23\n.long gdt\n" \
    ".section .text.entry, \"ax\"\n" \
    "_start:" WIRE " lgdt gdtr\n ljmp $8, $1f\n1: mov $16, %eax\n mov %eax, %ss\n mov $boot_stacks + 8192, %esp\n" \
    " push $0\n call start\n" \
    "trap_entry: pusha\n push %esp\n call trap\n push %eax\n push %eax\n" \
    "leave_by: mov 4(%esp), %esp\n popa\n add $4, %esp\n iret\n" \
    "swtch: mov 4(%esp), %eax\n mov 8(%esp), %edx\n keep\n mov %esp, (%eax)\n mov %edx, %esp\n unkeep\n ret\n" \
    "catch: mov 4(%esp), %eax\n mov 8(%esp), %edx\n keep\n mov %esp, (%eax)\n push %eax\n call *%edx\n ud2\n" \
    "throw: mov 4(%esp), %eax\n mov (%eax), %esp\n unkeep\n ret\n"
#define REGISTERS 8
#define KEPT 8
#endif

struct frame {
    /* The accumulator is the last. */
    word registers[REGISTERS], vector, pc, cs, flags;
#ifdef __x86_64__
    word sp, ss;
#endif
};

__asm__(".globl _start, swtch, catch, throw, leave_by, fault, program, program_end\n" MODE
    "divide_stub: push $0\n jmp trap_entry\ntimer_stub: push $32\n jmp trap_entry\n"
    "syscall_stub: push $48\n jmp trap_entry\n"
    "fault: xor %ecx, %ecx\n div %ecx\n inc %ecx\n inc %ecx\n ret\n"
    ".section .note.pvh, \"a\", @note\n.balign 4\n.long 4, 8, 18\n.asciz \"Xen\"\n.long _start - HALF, 0\n"
    ".section .rodata\n"
    "program: sti\n mov $50, %ebx\n1: mov $40, %ecx\n2: dec %ecx\n jnz 2b\n mov $1, %eax\n int $48\n dec %ebx\n"
    " jnz 1b\n mov $3, %eax\n int $48\nprogram_end:\n.text");

extern char divide_stub[], timer_stub[], syscall_stub[];

static struct {
    unsigned short low, selector, kind, middle;
#ifdef __x86_64__
    word high;
#endif
} idt[49];

static void out(unsigned short port, unsigned char byte) { __asm__ volatile("outb %0, %1" : : "a"(byte), "Nd"(port)); }

static void set_gate(int vector, char *stub) {
    idt[vector].low = (word)stub, idt[vector].middle = (word)stub >> 16;
    idt[vector].selector = 8, idt[vector].kind = 0x8e00;
#ifdef __x86_64__
    idt[vector].high = (word)stub >> 32;
#endif
}

int cpu_number(void) { return 0; }

void machine_init(void) {
    struct __attribute__((packed)) {
        unsigned short limit;
        void *base;
    } idtr = {sizeof idt - 1, idt};
    set_gate(0, divide_stub), set_gate(32, timer_stub), set_gate(48, syscall_stub);
    __asm__ volatile("lidt %0" : : "m"(idtr) : "memory");
    /* The 8259 ends its interrupts by itself, and the 8254 raises one every 3 of its counts. */
    out(0x20, 0x11), out(0x21, 32), out(0x21, 4), out(0x21, 3), out(0x21, 0xfe);
    out(0x43, 0x36), out(0x40, 3), out(0x40, 0);
}

void interrupts_on(void) { __asm__ volatile("sti" ::: "memory"); }
void interrupts_off(void) { __asm__ volatile("cli" ::: "memory"); }
void halt(void) { __asm__ volatile("hlt" ::: "memory"); }
void syscall(enum call call) { __asm__ volatile("int $48" : : "a"(call) : "memory"); }

enum cause acknowledge(struct frame *frame, enum call *call) {
    *call = frame->registers[REGISTERS - 1];
    frame->pc += frame->vector == 0 ? 2 : 0;
    return frame->vector == 0 ? FAULT : frame->vector == 32 ? TIMER : SYSCALL;
}

word trap_stack(char *top, void (*function)(void)) {
    struct frame *frame = (struct frame *)top - 1;
    frame->pc = (word)function, frame->cs = 8, frame->flags = 2;
#ifdef __x86_64__
    frame->sp = (word)top, frame->ss = 16;
#endif
    return (word)frame;
}

word switch_stack(char *top, void (*function)(void)) {
    ((word *)top)[-1] = (word)function;
    return (word)((word *)top - 1 - KEPT);
}

void power_off(void) {
    for (;;) out(0xf4, 0);
}
