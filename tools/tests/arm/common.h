/* What the test firmware shares. It says what it knows of itself through semihosting, as lines of `NAME NUMBER`. */

#define NOINLINE __attribute__((noinline, used))
#define NAKED __attribute__((naked, noinline, used))
#define AT(address) (*(volatile unsigned *)(address))
#define SYSTICK ((volatile unsigned *)0xe000e010)
#define PAINT 0xa5a5a5a5
#ifndef STACK_WORDS
#define STACK_WORDS 256
#endif

typedef __attribute__((aligned(8))) volatile unsigned stack[STACK_WORDS];

static inline __attribute__((always_inline)) void host(unsigned operation, const void *argument) {
    register unsigned r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
#if __ARM_ARCH_PROFILE == 'M'
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
#elif __thumb__
    __asm__ volatile("svc 0xab" : "+r"(r0) : "r"(r1) : "memory");
#else
    __asm__ volatile("svc 0x123456" : "+r"(r0) : "r"(r1) : "memory");
#endif
}

NOINLINE void say(const char *name, unsigned number) {
    static char digits[11];
    digits[0] = ' ', digits[9] = '\n';
    for (int place = 8; place; place--, number >>= 4) digits[place] = "0123456789abcdef"[number & 15];
    host(4, name), host(4, digits);
}

NOINLINE void power_off(void) { host(0x18, (void *)0x20026); }

NOINLINE void paint(stack words) {
    for (int index = 0; index < STACK_WORDS; index++) words[index] = PAINT;
}

NOINLINE unsigned used(stack words) {
    int index = 0;
    while (words[index] == PAINT) index++;
    return 4 * (STACK_WORDS - index);
}

/* Each writes the lowest word of its frame. The leaf has 136 bytes. */
NAKED void leaf(void) { __asm__("push {r4, r5}\n sub sp, #128\n str r0, [sp]\n add sp, #128\n pop {r4, r5}\n bx lr"); }

NOINLINE unsigned descend(unsigned levels, void (*last)(void)) {
    static volatile unsigned sum;
    if (levels) descend(levels - 1, last);
    else last();
    return sum++;
}
