/* For RISC-V's virt machine. Three threads serve requests, and then two of them wait for each other for ever. Each
 * routine in assembly has a known number of instructions. */

#define APART __attribute__((noinline))

__asm__(".macro function name\n.globl \\name\n.type \\name, @function\n\\name:\n.endm\n"
        ".section .text.entry, \"ax\"\n"
        ".globl _start\n_start: li sp, 0x80100000\ncsrsi mstatus, 8\ncall main\n"
        ".text\n"
        /* 2n + 1 instructions. */
        "function spin\n1: addi a0, a0, -1\nbnez a0, 1b\nret\n.size spin, . - spin\n"
        "function swtch\n"
        ".set at, 0\n.irp register, ra, sp, s0, s1, s2, s3\nsd \\register, at(a0)\nld \\register, at(a1)\n.set at, at + 8\n.endr\n"
        "ret\n.size swtch, . - swtch\n");

typedef unsigned long context[6];
void spin(unsigned long turns);
void swtch(context from, context to);

static context scheduler, threads[3];
static unsigned long stacks[3][512];
static volatile int running, is_blocked[3], sink;

APART void yield(void) { swtch(threads[running], scheduler); }

APART void block(void) {
    is_blocked[running] = 1;
    yield();
}

APART void lock_a(void) { block(); sink = 1; }
APART void lock_b(void) { block(); sink = 2; }
APART void unlock(void) { sink = 3; }
APART void rare(void) { spin(50000); }

APART void worker(void) {
    for (int request = 1; request <= 100; request++) {
        spin(10 * request);
        if (request % 10 == 0)
            yield();
    }
    if (running == 0)
        lock_a();
    rare();
    lock_b();
}

APART void logger(void) {
#ifdef PROGRAMS
    ((void (*)(void *))0x80200000)(spin);
    ((void (*)(void *))0x80300000)(spin);
    for (int poll = 0; poll < 7; poll++)
        sink = *(volatile char *)0x10000005; /* The serial port's status. */
#endif
    for (;;)
        yield();
}

APART void hang(void) {
    __asm__ volatile("csrci mstatus, 8");
    spin(3000);
    *(volatile unsigned *)0x100000 = 0x5555;
    for (;;)
        __asm__ volatile("wfi");
}

int main(void) {
    for (int thread = 0; thread < 3; thread++) {
        threads[thread][0] = (unsigned long)(thread < 2 ? worker : logger);
        threads[thread][1] = (unsigned long)(stacks[thread] + 512);
    }
    while (!is_blocked[0] || !is_blocked[1])
        for (running = 0; running < 3; running++)
            if (!is_blocked[running])
                swtch(scheduler, threads[running]);
    hang();
}
