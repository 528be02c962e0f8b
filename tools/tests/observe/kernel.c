/* A kernel for RISC-V's virt machine that knows nothing of guprof. Tests find lines by the words in their comments. */

#define UART ((volatile char *)0x10000000)
#define FINISHER (*(volatile unsigned *)0x100000)
/* QEMU's loader device puts it there. */
#define MODE (*(volatile unsigned *)0x80100000)
#define APART __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

enum { ONCE, SHELL, FAIL };

__asm__(".section .text.entry, \"ax\"\n.globl _start\n_start: li sp, 0x80100000\ncall main\n.text");

volatile unsigned sink;

APART unsigned fib(unsigned n) { /* FIB */
    if (n < 2)
        return n;
    unsigned sum = fib(n - 1) + fib(n - 2);
    sink = sum;
    return sum;
}

APART void leaf(void) { __asm__ volatile("nop; nop; nop; nop"); }

INLINED void inner(void) {
    __asm__ volatile("nop; nop; nop; nop; nop; nop; nop"); /* SEVEN */
}

INLINED void outer(void) {
    __asm__ volatile("nop; nop; nop"); /* THREE */
    inner(); /* INNER */
    leaf(); /* LEAF */
}

APART void work(void) {
    for (sink = 0; sink < 100; sink++)
        outer(); /* OUTER */
    sink = fib(DEPTH);
}

APART void never(void) { sink = 1; }

APART void finish(unsigned code) { FINISHER = code; }

APART void wait_for_key(void) {
    while (!(UART[5] & 1))
        for (int i = 0; i < 100; i++)
            __asm__ volatile("");
}

APART void shell(void) {
    for (;;) {
        UART[0] = '>';
        wait_for_key();
        switch (UART[0]) {
        case 'w': work(); break;
        case 'n': never(); break;
        case 'q': return;
        case 'h':
            UART[0] = '>';
            for (;;)
                __asm__ volatile("wfi");
        }
    }
}

int main(void) {
    if (MODE == SHELL)
        shell();
    else
        work();
    finish(MODE == FAIL ? 3 << 16 | 0x3333 : 0x5555);
    for (;;)
        __asm__ volatile("wfi");
}
