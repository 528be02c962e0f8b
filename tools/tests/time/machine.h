/* Starts CPUS CPUs in `start`, on RISC-V's or Arm's virt board, or on microvm as i386. */

#define APART __attribute__((noinline))

char stacks[CPUS][4096] __attribute__((aligned(16)));

#if defined(__riscv)

#define MTIME (*(volatile unsigned long *)0x200bff8)
#define MTIMECMP (*(volatile unsigned long *)0x2004000)
#define HALT "wfi"
#define PAUSE ".word 0x0100000f"
#define ON "csrsi mstatus, 8"
#define OFF "csrci mstatus, 8"
#define SAVE_AND_OFF "csrrci %0, mstatus, 8"
#define RESTORE "csrw mstatus, %0"

__asm__(".section .text.entry, \"ax\"\n.globl _start\n"
        "_start: csrr a0, mhartid\n addi t0, a0, 1\n slli t0, t0, 12\n lla sp, stacks\n add sp, sp, t0\n call start\n"
        ".text\nwork: addi a0, a0, -1\n bnez a0, work\n ret");

static void start_others(void) {}

static void set_alarm(long milliseconds) {
    MTIMECMP = MTIME + 10000 * milliseconds;
    __asm__ volatile("csrw mie, %0" : : "r"(0x80));
}

#elif defined(__aarch64__)

#define DISTRIBUTOR ((volatile unsigned *)0x8000000)
#define CPU_INTERFACE ((volatile unsigned *)0x8010000)
#define VIRTUAL_TIMER 27
#define HALT "wfi"
#define PAUSE "yield"
#define ON "msr daifclr, #2"
#define OFF "msr daifset, #2"
#define SAVE_AND_OFF "mrs %0, daif; " OFF
#define RESTORE "msr daif, %0"

__asm__(".section .text.entry, \"ax\"\n.globl _start\n"
        "_start: mrs x0, mpidr_el1\n and x0, x0, #0xff\n adr x1, stacks + 4096\n add x1, x1, x0, lsl #12\n mov sp, x1\n"
        " bl start\n.text\nwork: subs x0, x0, #1\n b.ne work\n ret");

static inline void psci(long function, long first, void *second) {
    register long x0 __asm__("x0") = function, x1 __asm__("x1") = first, x2 __asm__("x2") = (long)second;
    __asm__ volatile("hvc #0" : "+r"(x0) : "r"(x1), "r"(x2) : "memory");
}

static void start_others(void) {
    extern char _start[];
    for (int cpu = 1; cpu < CPUS; cpu++) psci(0xc4000003, cpu, _start);
}

static void set_alarm(long milliseconds) {
    long rate;
    DISTRIBUTOR[0] = 1, DISTRIBUTOR[0x40] = 1 << VIRTUAL_TIMER, CPU_INTERFACE[1] = 0xff, CPU_INTERFACE[0] = 1;
    __asm__ volatile("mrs %0, cntfrq_el0" : "=r"(rate));
    __asm__ volatile("msr cntv_tval_el0, %0; msr cntv_ctl_el0, %1" : : "r"(rate / 1000 * milliseconds), "r"(1ul));
}

#else

#define APIC(offset) (*(volatile unsigned *)(0xfee00000 + offset))
#define HALT "hlt"
#define PAUSE "pause"
#define ON "sti"
#define OFF "cli"
#define SAVE_AND_OFF "pushf; pop %0; cli"
#define RESTORE "push %0; popf"

__asm__(".section .note.pvh, \"a\", @note\n.balign 4\n.long 4, 8, 18\n.asciz \"Xen\"\n.long _start, 0\n"
        ".section .rodata\ngdt: .quad 0, 0x00cf9a000000ffff, 0x00cf92000000ffff\n"
        ".code16\ntrampoline: lgdtl %cs:gdtr - trampoline\n mov $1, %eax\n mov %eax, %cr0\n ljmpl $8, $flat\n.code32\n"
        "gdtr: .word 23\n.long gdt\n"
        ".section .text.entry, \"ax\"\n.globl _start\n_start: lgdt gdtr\n ljmp $8, $flat\n"
        "flat: mov $16, %eax\n mov %eax, %ds\n mov %eax, %es\n mov %eax, %ss\n mov 0xfee00020, %eax\n"
        " shr $24, %eax\n imul $4096, %eax, %esp\n add $stacks + 4096, %esp\n call start\n"
        ".text\nwork: dec %eax\n jnz work\n ret\nreturn_at_once: iret");

static void start_others(void) {
    extern const char trampoline[];
    for (int i = 0; i < 64; i++) ((volatile char *)0x8000)[i] = trampoline[i];
    APIC(0xf0) = 0x1ff, APIC(0x300) = 0xc4500, APIC(0x300) = 0xc4608;
}

/* Sets vector 48. */
static void set_gate(char *handler, unsigned short kind) {
    static struct { unsigned short low, selector, kind, high; } idt[49];
    struct __attribute__((packed)) { unsigned short limit; void *base; } idtr = {sizeof idt - 1, idt};
    idt[48].low = (long)handler, idt[48].high = (long)handler >> 16;
    idt[48].selector = 8, idt[48].kind = kind;
    __asm__ volatile("lidt %0" : : "m"(idtr) : "memory");
}

static void set_alarm(long milliseconds) {
    extern char return_at_once[];
    set_gate(return_at_once, 0x8e00);
    APIC(0x3e0) = 0xb, APIC(0x320) = 48, APIC(0x380) = 1000000 * milliseconds;
    __asm__ volatile(ON);
}

#endif

/* It takes 2 * rounds + 1 instructions. */
void work(long rounds);
