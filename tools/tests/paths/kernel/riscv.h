/* RISC-V on the virt board. The kernel is in machine mode, so only programs have pages. */

#if __riscv_xlen == 64
#define BY_WIDTH(wide, narrow) wide
#else
#define BY_WIDTH(wide, narrow) narrow
#endif
#define FAULT_BYTES 4

__asm__(".set W, " BY_WIDTH("8", "4") "\n"
        ".macro put r, at\n " BY_WIDTH("sd", "sw") " \\r, \\at\n.endm\n"
        ".macro get r, at\n " BY_WIDTH("ld", "lw") " \\r, \\at\n.endm\n"
        ".macro each do, base, first, names:vararg\n.set at, \\first*W\n.irp r, \\names\n"
        " \\do \\r, at(\\base)\n.set at, at + W\n.endr\n.endm\n"
        ".macro kept do, context, pc\n each \\do, \\context, 0, \\pc,sp,s0,s1,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11\n.endm\n"
        ".text\n"
        "routine setjmp\n kept put, a0, ra\n li a0, 0\n ret\nfinis setjmp\n"
        "routine longjmp\n kept get, a0, ra\n li a0, 1\n ret\nfinis longjmp\n");

INLINE void syscall(word path, word number) {
    register word a0 __asm__("a0") = path, a1 __asm__("a1") = number;
    __asm__ volatile("ecall" : : "r"(a0), "r"(a1) : "memory");
}

INLINE void fault(word path) {
    register word a0 __asm__("a0") = path, a1 __asm__("a1") = -16;
    __asm__ volatile(".option push\n.option norvc\n lw a1, 0(a1)\n.option pop" : "+r"(a1) : "r"(a0) : "memory");
}

#ifndef IN_PROGRAM
#define CLINT(offset) (*(volatile unsigned *)(0x2000000ul + offset))
#define FINISHER (*(volatile unsigned *)0x100000)
#define PAGES ((volatile word *)TABLES)
#define USER_PAGE 0xdf
#define MACHINE_MODE 0x1800

struct frame {
    word arguments[2], others[26], pc, status, sp, padding;
};

/* `mscratch` is the kernel's stack while a program runs, and otherwise zero. */
__asm__(
    ".section .text.entry, \"ax\"\n"
    "routine _start\n li sp, " TEXT(SHARED) " + 0x100000\n call start\n unimp\nfinis _start\n"

    ".text\n"
    ".macro all do\n each \\do, sp, 0, a0,a1,a2,a3,a4,a5,a6,a7,ra,t0,t1,t2,t3,t4,t5,t6,"
    "s0,s1,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11\n.endm\n"
    ".macro depart frame\n mv sp, \\frame\n get t0, 28*W(sp)\n csrw mepc, t0\n get t0, 29*W(sp)\n csrw mstatus, t0\n"
    " srli t0, t0, 11\n andi t0, t0, 3\n bnez t0, 2f\n addi t0, sp, 32*W\n csrw mscratch, t0\n"
    "2: all get\n get sp, 30*W(sp)\n mret\n.endm\n"
    ".balign 4\nroutine stub_trap\n csrrw sp, mscratch, sp\n bnez sp, 1f\n csrr sp, mscratch\n"
    "1: addi sp, sp, -32*W\n all put\n csrr t0, mepc\n csrr t1, mstatus\n csrrw t2, mscratch, zero\n"
    " each put, sp, 28, t0,t1,t2\n mv a0, sp\n"
    " li t0, " TEXT(SHARED) "\n get t0, 0(t0)\n beqz t0, 1f\n mv sp, t0\n"
    "1: call trap\n depart a0\nfinis stub_trap\n"

    "routine switch_by_return\n kept put, a0, ra\n kept get, a1, ra\n ret\nfinis switch_by_return\n"
    "routine switch_by_jump\n kept put, a0, ra\n"
#if VARIANT & 1
    " kept get, a1, t1\n li a0, 1\n jr t1\n"
#else
    " kept get, a1, ra\n li a0, 1\n mv a2, ra\n jr a2\n"
#endif
    "finis switch_by_jump\n"
    "routine switch_by_trap_return\n kept put, a0, ra\n kept get, a1, ra\n csrw mepc, ra\n"
    " li t0, " TEXT(MACHINE_MODE) "\n csrw mstatus, t0\n li a0, 1\n mret\nfinis switch_by_trap_return\n"
    "routine switch_to_frame\n kept put, a0, ra\n depart a1\nfinis switch_to_frame\n"
    "routine enter_user\n depart a0\nfinis enter_user\n"
    "routine return_further\n add ra, ra, a0\n ret\nfinis return_further\n");

void stub_trap(void);

INLINE void machine_init(void) {
    __asm__ volatile("csrw mtvec, %0; csrw mscratch, zero" : : "r"(stub_trap));
    if (!HAS_PROGRAM) return;
    BY_WIDTH(PAGES[0] = (TABLES + 0x1000) >> 2 | 1;, )
    PAGES[SHARED >> BY_WIDTH(30, 22)] = (SHARED & BY_WIDTH(-1ul << 30, -1ul)) >> 2 | USER_PAGE;
    word satp = BY_WIDTH(8ul << 60, 1ul << 31) | TABLES >> 12;
    __asm__ volatile("csrw pmpaddr0, %0; csrwi pmpcfg0, 0x1f; csrw satp, %1" : : "r"(-1ul), "r"(satp));
}

INLINE void start_context(struct context *context, word stack, word pc) { context->pc = pc, context->sp = stack; }

INLINE void start_frame(struct frame *frame, word pc, word user_stack) {
    frame->pc = pc, frame->status = user_stack ? 0 : MACHINE_MODE;
    frame->sp = user_stack ? user_stack : (word)(frame + 1);
}

INLINE enum cause acknowledge(struct frame *frame) {
    long cause;
    __asm__ volatile("csrr %0, mcause" : "=r"(cause));
    if (cause == 8 || cause == 11) return frame->pc += 4, SYSCALL;
    return cause < 0 ? TIMER : FAULT;
}

INLINE int is_user(struct frame *frame) { return !(frame->status & MACHINE_MODE); }

INLINE void map_program(word memory) {
    PAGES[BY_WIDTH(512, 0)] = memory >> 2 | USER_PAGE;
    __asm__ volatile("sfence.vma" ::: "memory");
}

INLINE void set_timer(unsigned nanoseconds) {
    CLINT(0x4004) = 0, CLINT(0x4000) = CLINT(0xbff8) + nanoseconds / 100;
    __asm__ volatile("csrw mie, %0" : : "r"(0x80));
}

INLINE void interrupts_on(void) { __asm__ volatile("csrsi mstatus, 8" ::: "memory"); }
INLINE void interrupts_off(void) { __asm__ volatile("csrci mstatus, 8" ::: "memory"); }
INLINE void halt(void) { __asm__ volatile("wfi" ::: "memory"); }
INLINE void put(unsigned char byte) { *(volatile char *)0x10000000 = byte; }
INLINE void power_off(void) { FINISHER = 0x5555; }

INLINE void reset(void) {
    __asm__ volatile("csrw mie, zero");
    FINISHER = 0x7777;
}
#endif
