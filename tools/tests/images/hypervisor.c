/* A hypervisor, or with GUEST its guest, which calls it ten times and then asks it to end QEMU. */

#define APART __attribute__((noinline))
#define ENTRY ".section .text.entry, \"ax\"\n.globl _start\n_start: "

#ifdef GUEST

#if defined(__aarch64__)
__asm__(ENTRY "ldr x0, =0x40500000\n mov sp, x0\n bl guest_main\n.text");
#define HYPERCALL "hvc #0"
#elif defined(__riscv)
__asm__(ENTRY "li sp, 0x80500000\n call guest_main\n.text");
#define HYPERCALL "ecall"
#else
__asm__(ENTRY "mov $0x500000, %esp\n call guest_main\n.text");
#define HYPERCALL "vmmcall"
#endif

volatile int sum;
APART void think(int round) { for (int i = 0; i < round; i++) sum += 0x1234 * i; }
/* The hypervisor keeps no register but the stack pointer, and what C does. */
APART void ask(void) { __asm__ volatile(HYPERCALL ::: "memory"); think(2); }
APART void guest_main(void) { for (int round = 0; ; round++) think(round), ask(); }

#else

volatile int served;
static void quit(void);
APART void answer(void) { if (++served == 11) quit(); }
APART void serve(void) { answer(); }

#if defined(__aarch64__)

/* EL3 starts EL2, which starts EL1. Each call of EL2 makes one of EL3. */
__asm__(ENTRY "ldr x0, =0x40300000\n mov sp, x0\n adr x0, monitor_vectors\n msr vbar_el3, x0\n mov x0, #0x501\n"
        " msr scr_el3, x0\n mov x0, #0x3c9\n msr spsr_el3, x0\n adr x0, hypervisor\n msr elr_el3, x0\n eret\n"
        ".text\n.globl hypervisor, vectors, monitor_vectors\n"
        "hypervisor: ldr x0, =0x40380000\n mov sp, x0\n adr x0, vectors\n msr vbar_el2, x0\n mov x0, #1 << 31\n"
        " msr hcr_el2, x0\n mov x0, #0x3c5\n msr spsr_el2, x0\n ldr x0, =0x40400000\n msr elr_el2, x0\n eret\n"
        ".balign 2048\nvectors: .skip 0x400\n str x30, [sp, #-16]!\n smc #0\n bl serve\n ldr x30, [sp], #16\n eret\n"
        ".balign 2048\nmonitor_vectors: .skip 0x400\n eret");

static void quit(void) {
    static const long reason[] = {0x20026, 0};
    __asm__ volatile("mov x1, %0\n mov x0, #0x18\n hlt #0xf000" : : "r"(reason) : "x0", "x1");
}

#elif defined(__riscv)

/* M starts HS, which starts VS. 0x600 is hstatus. */
__asm__(ENTRY "li t0, -1\n csrw pmpaddr0, t0\n csrwi pmpcfg0, 15\n csrw medeleg, t0\n li t0, 0x800\n csrw mstatus, t0\n"
        " lla t0, hypervisor\n csrw mepc, t0\n mret\n.text\n.globl hypervisor, vectors\n"
        "hypervisor: li t0, 0x80380000\n csrw sscratch, t0\n lla t0, vectors\n csrw stvec, t0\n li t0, 0x80\n"
        " csrs 0x600, t0\n li t0, 0x100\n csrs sstatus, t0\n li t0, 0x80400000\n csrw sepc, t0\n sret\n"
        "vectors: csrrw sp, sscratch, sp\n addi sp, sp, -16\n sd ra, (sp)\n call serve\n csrr t0, sepc\n addi t0, t0, 4\n"
        " csrw sepc, t0\n ld ra, (sp)\n addi sp, sp, 16\n csrrw sp, sscratch, sp\n sret");

static void quit(void) { *(volatile unsigned *)0x100000 = 0x5555; }

#else

__asm__(".section .multiboot, \"a\"\n.long 0x1badb002, 0, -0x1badb002\n" ENTRY "mov $0x380000, %esp\n call hypervisor\n.text");

static void quit(void) { __asm__ volatile("outb %al, $0xf4"); }

APART void hypervisor(void) {
    volatile unsigned *control = (unsigned *)0x300000, *state = control + 0x100;
    __asm__ volatile("wrmsr" : : "c"(0xc0000080), "a"(0x1000), "d"(0));
    __asm__ volatile("wrmsr" : : "c"(0xc0010117), "a"(0x301000), "d"(0));
    /* It intercepts vmrun and vmmcall, and the guest has flat segments. */
    control[4] = 3, control[0x16] = 1;
    for (int segment = 0; segment < 4; segment++) state[4 * segment] = segment == 1 ? 0xc9b0008 : 0xc930010, state[4 * segment + 1] = -1;
    state[0x34] = 0x1000, state[0x56] = 0x11, state[0x5c] = 2, state[0x5e] = 0x400000;
    static unsigned kept[4];
    for (;; state[0x5e] += 3) {
        __asm__ volatile("push %%ebp\n mov %0, %%ebx\n mov %1, %%esi\n mov %2, %%edi\n mov %3, %%ebp\n mov $0x300000, %%eax\n"
                         " vmrun %%eax\n mov %%ebx, %0\n mov %%esi, %1\n mov %%edi, %2\n mov %%ebp, %3\n pop %%ebp"
                         : "+m"(kept[0]), "+m"(kept[1]), "+m"(kept[2]), "+m"(kept[3])
                         : : "eax", "ebx", "ecx", "edx", "esi", "edi", "memory");
        serve();
    }
}

#endif
#endif
