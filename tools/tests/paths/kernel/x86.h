/* x86-64 in the higher half, or i386 with arguments in registers, started by the PVH protocol on the microvm board. */

#ifdef __x86_64__
#define BY_WIDTH(wide, narrow) wide
#else
#define BY_WIDTH(wide, narrow) narrow
#endif
#define FIRST BY_WIDTH("%rdi", "%eax")
#define SECOND BY_WIDTH("%rsi", "%edx")
#define RESULT BY_WIDTH("%rax", "%eax")
#define SPARE BY_WIDTH("%rcx", "%ecx")
#define SP BY_WIDTH("%rsp", "%esp")
#define IRET BY_WIDTH("iretq", "iretl")
#define FAULT_BYTES 2

__asm__(".set W, " BY_WIDTH("8", "4") "\n"
        ".macro kept do, context\n.set at, 2*W\n.irp r, " BY_WIDTH("rbx,rbp,r12,r13,r14,r15", "ebx,ebp,esi,edi") "\n"
        " \\do %\\r, \\context\n.set at, at + W\n.endr\n.endm\n"
        ".macro put r, context\n mov \\r, at(\\context)\n.endm\n"
        ".macro get r, context\n mov at(\\context), \\r\n.endm\n"
        /* The saved stack pointer is that of the return address. */
        ".macro save\n mov (" SP "), " SPARE "\n mov " SPARE ", (" FIRST ")\n mov " SP ", W(" FIRST ")\n"
        " kept put, " FIRST "\n.endm\n"
        ".macro load\n kept get, " SECOND "\n mov W(" SECOND "), " SP "\n mov $1, %eax\n.endm\n"
        ".text\n"
        "routine setjmp\n save\n xor %eax, %eax\n ret\nfinis setjmp\n"
        "routine longjmp\n mov " FIRST ", " SECOND "\n load\n add $W, " SP "\n jmp *(" SECOND ")\nfinis longjmp\n");

INLINE void syscall(word path, word number) {
    __asm__ volatile("int $48" : : BY_WIDTH("D", "a")(path), BY_WIDTH("S", "d")(number) : "memory");
}

INLINE void fault(word path) {
    word address = 0x3000000;
    __asm__ volatile("mov (%0), %k0" : BY_WIDTH("+S", "+d")(address) : BY_WIDTH("D", "a")(path) : "memory");
}

#ifndef IN_PROGRAM
#define APIC(offset) (*(volatile unsigned *)(0xfee00000ul + offset))
#define LARGE_USER_PAGE 0x87

struct frame {
    /* An i386 has no `sp` and `ss` in a frame of the kernel's. */
    word arguments[2], others[BY_WIDTH(13, 5)], vector, pc, cs, flags, sp, ss;
};

__asm__(
    ".set HALF, " BY_WIDTH("0xffffffff80000000", "0") "\n.set TSS, " TEXT(TABLES) "\n"
    ".section .note.pvh, \"a\", @note\n.balign 4\n.long 4, 8, 18\n.asciz \"Xen\"\n.long _start - HALF, 0\n"
    /* The first 32 MiB and the local APIC. */
    ".data\n.balign 4096\npages:\n"
#ifdef __x86_64__
    ".quad pages + 0x1007 - HALF\n.fill 510, 8, 0\n.quad pages + 0x1007 - HALF\n"
    ".quad pages + 0x2007 - HALF, 0, 0, pages + 0x2007 - HALF\n.fill 506, 8, 0\n.quad pages + 0x2007 - HALF, 0\n"
    ".set at, 0x87\n.rept 16\n.quad at\n.set at, at + 0x200000\n.endr\n"
    ".fill 487, 8, 0\n.quad 0xfee00083\n.fill 8, 8, 0\n"
    "gdt: .quad 0, 0x00af9a000000ffff, 0x00cf92000000ffff, 0x00affa000000ffff, 0x00cff2000000ffff\n"
#else
    ".set at, 0x87\n.rept 8\n.long at\n.set at, at + 0x400000\n.endr\n.fill 1011, 4, 0\n.long 0xfec00083, 0, 0, 0, 0\n"
    "gdt: .quad 0, 0x00cf9a000000ffff, 0x00cf92000000ffff, 0x00cffa000000ffff, 0x00cff2000000ffff\n"
#endif
    ".quad 0x890000000067 + (TSS << 16), 0\ngdtr: .word 55\n.long gdt - HALF\n"

    ".section .text.entry, \"ax\"\n.code32\n"
    "routine _start\n lgdt gdtr - HALF\n mov $pages - HALF, %eax\n mov %eax, %cr3\n"
    " mov $" BY_WIDTH("0x20", "0x10") ", %eax\n mov %eax, %cr4\n"
    BY_WIDTH(" mov $0xc0000080, %ecx\n rdmsr\n or $0x100, %eax\n wrmsr\n", " movl $16, TSS + 8\n")
    " mov $0x80000011, %eax\n mov %eax, %cr0\n ljmp $8, $1f - HALF\n"
    BY_WIDTH(".code64\n1: movabs $2f, %rax\n jmp *%rax\n2:", "1:")
    " mov $16, %eax\n mov %eax, %ss\n mov $35, %eax\n mov %eax, %ds\n mov %eax, %es\n mov $40, %eax\n ltr %ax\n"
    " mov $" TEXT(SHARED) " + 0x100000, %esp\n call start\n ud2\nfinis _start\n"

    ".text\n"
    ".macro depart frame\n mov \\frame, " SP "\n lea " BY_WIDTH("21", "13") "*W(" SP "), " SPARE "\n"
    " mov " SPARE ", TSS + 4\n"
    ".irp r, " BY_WIDTH("rdi,rsi,rax,rcx,rdx,rbx,rbp,r8,r9,r10,r11,r12,r13,r14,r15", "eax,edx,ecx,ebx,ebp,esi,edi") "\n"
    " pop %\\r\n.endr\n add $W, " SP "\n " IRET "\n.endm\n"
    "routine stub_fault\n movl $14, (" SP ")\n jmp stub_trap\nfinis stub_fault\n"
    "routine stub_timer\n push $32\n jmp stub_trap\nfinis stub_timer\n"
    "routine stub_syscall\n push $48\n jmp stub_trap\nfinis stub_syscall\n"
    "routine stub_trap\n"
    ".irp r, " BY_WIDTH("r15,r14,r13,r12,r11,r10,r9,r8,rbp,rbx,rdx,rcx,rax,rsi,rdi", "edi,esi,ebp,ebx,ecx,edx,eax") "\n"
    " push %\\r\n.endr\n mov " SP ", " FIRST "\n"
    " mov " TEXT(SHARED) ", " SPARE "\n test " SPARE ", " SPARE "\n jz 1f\n mov " SPARE ", " SP "\n"
    "1: call trap\n depart " RESULT "\nfinis stub_trap\n"

    "routine switch_by_return\n save\n load\n ret\nfinis switch_by_return\n"
    "routine switch_by_jump\n save\n load\n pop " SPARE "\n"
#if VARIANT & 1
    " mov (" SECOND "), " SPARE "\n jmp *" SPARE "\n"
#else
    " jmp *(" SECOND ")\n"
#endif
    "finis switch_by_jump\n"
    "routine switch_by_trap_return\n save\n load\n add $W, " SP "\n"
    BY_WIDTH(" mov %rsp, %rcx\n push $16\n push %rcx\n", "")
    " push $2\n push $8\n push (" SECOND ")\n " IRET "\nfinis switch_by_trap_return\n"
    "routine switch_to_frame\n save\n depart " SECOND "\nfinis switch_to_frame\n"
    "routine enter_user\n depart " FIRST "\nfinis enter_user\n"
    "routine return_further\n add " FIRST ", (" SP ")\n ret\nfinis return_further\n");

void stub_fault(void), stub_timer(void), stub_syscall(void);

struct gate {
    unsigned short low, selector, kind, middle;
    BY_WIDTH(word high;, )
};
#define IDT ((volatile struct gate *)(TABLES + 0x1000))

INLINE void out(unsigned short port, unsigned char byte) { __asm__ volatile("outb %0, %1" : : "a"(byte), "Nd"(port)); }

INLINE void set_gate(int vector, word stub) {
    IDT[vector].low = stub, IDT[vector].middle = stub >> 16, IDT[vector].selector = 8, IDT[vector].kind = 0xee00;
    BY_WIDTH(IDT[vector].high = stub >> 32;, )
}

INLINE void load_idt(unsigned short limit) {
    struct __attribute__((packed)) {
        unsigned short limit;
        word base;
    } idtr;
    idtr.limit = limit, idtr.base = (word)IDT;
    __asm__ volatile("lidt %0" : : "m"(idtr) : "memory");
}

INLINE void machine_init(void) {
    set_gate(14, (word)stub_fault), set_gate(32, (word)stub_timer), set_gate(48, (word)stub_syscall);
    load_idt(49 * sizeof *IDT - 1);
    /* The 8259 is masked, and the local APIC's timer counts nanoseconds. */
    out(0x21, 0xff);
    APIC(0xf0) = 0x1ff, APIC(0x3e0) = 11, APIC(0x320) = 32;
}

INLINE void start_context(struct context *context, word stack, word pc) {
    context->sp = stack - sizeof(word);
    *(word *)context->sp = context->pc = pc;
}

INLINE void start_frame(struct frame *frame, word pc, word user_stack) {
    frame->pc = pc, frame->cs = user_stack ? 27 : 8, frame->flags = user_stack ? 0x202 : 2;
    frame->sp = user_stack ? user_stack : (word)(frame + 1), frame->ss = user_stack ? 35 : 16;
}

INLINE enum cause acknowledge(struct frame *frame) {
    if (frame->vector == 32) return APIC(0xb0) = 0, TIMER;
    return frame->vector == 48 ? SYSCALL : FAULT;
}

INLINE int is_user(struct frame *frame) { return frame->cs & 3; }

INLINE void map_program(word memory) {
    word *pages;
    __asm__ volatile("mov %%cr3, %0" : "=r"(pages));
    pages[BY_WIDTH(1024 + (PROGRAM >> 21), PROGRAM >> 22)] = memory | LARGE_USER_PAGE;
    __asm__ volatile("mov %0, %%cr3" : : "r"(pages) : "memory");
}

INLINE void set_timer(unsigned nanoseconds) { APIC(0x380) = nanoseconds; }
INLINE void interrupts_on(void) { __asm__ volatile("sti" ::: "memory"); }
INLINE void interrupts_off(void) { __asm__ volatile("cli" ::: "memory"); }
INLINE void halt(void) { __asm__ volatile("hlt" ::: "memory"); }
INLINE void put(unsigned char byte) { out(0x3f8, byte); }
INLINE void power_off(void) { out(0xf4, 16); }

/* By a triple fault. */
INLINE void reset(void) {
    load_idt(0);
    __asm__ volatile("int3");
}
#endif
