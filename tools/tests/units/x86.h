/* x86-64, or i386 with arguments in registers, started by the PVH protocol on the microvm board. */

#ifdef __x86_64__
#define BY_WIDTH(wide, narrow) wide
#else
#define BY_WIDTH(wide, narrow) narrow
#endif
#define FIRST BY_WIDTH("%rdi", "%eax")
#define APIC(offset) (*(volatile unsigned *)(0xfee00000ul + offset))
#define DEVICE APIC(0x30)
#define MASK "cli"
#define UNMASK "sti"
#define HALT "hlt"
#define ALLOWS_MISALIGNED 1
#ifndef PERIOD
#define PERIOD 100000
#endif
/* The first 4 MiB are here too. */
#define ALIAS 0x400000

__asm__(
    ".section .note.pvh, \"a\", @note\n.balign 4\n.long 4, 8, 18\n.asciz \"Xen\"\n.long _start, 0\n"
    ".data\n.balign 4096\npages:\n"
#ifdef __x86_64__
    ".quad pages + 0x1007\n.fill 511, 8, 0\n.quad pages + 0x2007, 0, 0, pages + 0x2007\n.fill 508, 8, 0\n"
    ".quad 0x87, 0x200087, 0x87, 0x200087\n.fill 499, 8, 0\n.quad 0xfee00083\n.fill 8, 8, 0\n"
#else
    ".long 0x87, 0x87\n.fill 1017, 4, 0\n.long 0xfec00083, 0, 0, 0, 0\n"
#endif
    "gdt: .quad 0, " BY_WIDTH("0x00af9a000000ffff", "0x00cf9a000000ffff") ", 0x00cf92000000ffff\n"
    ".quad 0x00affa000000ffff, 0x00cff2000000ffff, 0x890000000067 + (0x80000 << 16), 0\ngdtr: .word 55\n.long gdt\n"
    ".section .text.entry, \"ax\"\n.code32\n"
    "routine _start\n lgdt gdtr\n mov $pages, %eax\n mov %eax, %cr3\n"
    " mov $" BY_WIDTH("0x220", "0x210") ", %eax\n mov %eax, %cr4\n"
    BY_WIDTH(" mov $0xc0000080, %ecx\n rdmsr\n or $0x100, %eax\n wrmsr\n", "")
    " mov $0x80000011, %eax\n mov %eax, %cr0\n ljmp $8, $1f\n" BY_WIDTH(".code64\n", "")
    "1: mov $16, %eax\n mov %eax, %ss\n mov %eax, %ds\n mov %eax, %es\n"
    " mov $stack_top, %esp\n xor " FIRST ", " FIRST "\n call start\nfinis _start\n.text\n"
    ".macro walk name, access:vararg\nroutine \\name\n1: \\access\n"
    BY_WIDTH(" add %rsi, %rdi\n dec %rdx\n", " add %edx, %eax\n dec %ecx\n") " jnz 1b\n ret\nfinis \\name\n.endm\n"
    "walk reads, cmpl $0, (" FIRST ")\nwalk writes, movl $0, (" FIRST ")\n"
    "routine wide_and_atomic\n.rept 10\n movups (" FIRST "), %xmm0\n lock incl (" FIRST ")\n.endr\n ret\n"
    "finis wide_and_atomic\n"
    "routine first_half\n cmpl $0, (" FIRST ")\nfinis first_half\n"
    "routine second_half\n cmpl $0, (" FIRST ")\n cmpl $0, (" FIRST ")\n ret\nfinis second_half\n"
    "routine bare\n ret\nfinis bare\n"
    "routine on_timer\n incl ticks\n push " FIRST "\n mov $0xfee000b0, %eax\n"
    BY_WIDTH(" mov %eax, %edi\n", "") " movl $0, (" FIRST ")\n pop " FIRST "\n " BY_WIDTH("iretq", "iretl") "\n"
    "finis on_timer\n"
    "routine in_user_mode\n in $0x71, %al\nfinis in_user_mode\n"
    "code 0x00401f0f\n");

void reads(char *from, long step, long count), bare(void), on_timer(void), in_user_mode(void);
volatile int ticks;

static inline void out(unsigned short port, char byte) { __asm__ volatile("outb %0, %1" : : "a"(byte), "Nd"(port)); }
static inline void in(unsigned short port) { __asm__ volatile("inb %0, %%al" : : "Nd"(port) : "eax"); }

APART void power_off(void) {
    out(0x501, 0);
    for (;;) __asm__ volatile(HALT);
}

static void prepare(void) {
    static struct { unsigned short low, selector, kind, middle; BY_WIDTH(long high;, ) } gates[33];
    struct __attribute__((packed)) { short limit; void *base; } table = {sizeof gates - 1, gates};
    gates[13] = (typeof(*gates)){(long)power_off, 8, 0x8e00, (long)power_off >> 16};
    gates[32] = (typeof(*gates)){(long)on_timer, 8, 0x8e00, (long)on_timer >> 16};
    out(0x21, 0xff), out(0xa1, 0xff);
    __asm__ volatile("lidt %0\n sti" : : "m"(table) : "memory");
}

/* Each port is put in the register just before its access. */
APART void ports(void) { TIMES(20) in(0x3fd), in(0x4d0), out(0x3ff, 0), in(0x71); }

APART void strings(char *buffer) {
    long count = 12, none = 0;
    char *from = buffer, *to = buffer;
    __asm__ volatile("rep insb" : "+D"(to), "+c"(count) : "d"(0x3ff) : "memory"); /* INS */
    __asm__ volatile("rep outsb" : "+S"(from), "+c"(none) : "d"(0x3ff));
    count = 9;
    __asm__ volatile("rep outsb" : "+S"(from), "+c"(count) : "d"(0x3ff));
    count = 300;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory"); /* MOVS */
}

APART void at_home(char *page) { reads(page, 64, 32); }
APART void at_alias(char *page) { reads(page + ALIAS, 64, 32); }

APART void interrupted(void) {
    APIC(0xf0) = 0x1ff, APIC(0x3e0) = 0xb, APIC(0x320) = 0x20020, APIC(0x380) = PERIOD;
    while (ticks < 40) bare(); /* WAIT */
    APIC(0x380) = 0;
}

APART void special(char *page) {
    ports(), strings(page);
    at_home(page + 8192), at_alias(page + 8192);
    interrupted();
#ifdef __x86_64__
    /* The CPU refuses the program its port, and the handler powers off. */
    *(volatile long *)0x80004 = 0x90000, *(volatile short *)0x80066 = 0x68;
    __asm__ volatile("ltr %w0\n push $35\n push $0x88000\n push $2\n push $27\n push %1\n iretq" : : "r"(40), "r"(in_user_mode));
#endif
}
