/* A kernel with threads, traps and a timer, which knows nothing of guprof. With BY_TRAP, it changes threads by a
   trap's return, and otherwise by a plain one. */

#include "machine.h"

#define ROUNDS 40
#define THREADS 6
#define PAINT 0x5a
#define KEEP(array) __asm__ volatile("" : : "r"(array) : "memory")

enum state { READY, RUNNING, DONE };

static struct thread {
    word sp;
    volatile enum state state;
    unsigned wakes_at;
    int last_cpu;
} threads[THREADS], idlers[MAX_CPUS], *running[MAX_CPUS];

__attribute__((aligned(16))) char boot_stacks[MAX_CPUS][STACK_BYTES];
static __attribute__((aligned(16))) char stacks[THREADS][STACK_BYTES];
static __attribute__((aligned(4096))) volatile char user_page[4096];
static volatile unsigned ticks, sink, is_up;
static int lock, turn;

/* Scheduling. Interrupts are off, and the lock passes from one thread to the next. */

/* It halts, since QEMU 7.2 may never take the turn away from a CPU that spins. */
static void acquire(void) { while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) halt(); }
static void release(void) { __atomic_store_n(&lock, 0, __ATOMIC_RELEASE); }

NOINLINE struct thread *pick(struct thread *old) {
    struct thread *new = &idlers[cpu_number()];
    if (old->state == RUNNING) old->state = READY;
    for (int tries = 0; tries < THREADS; tries++) {
        if (++turn == THREADS) turn = 0;
        int would_move = CPUS == 1 || threads[turn].last_cpu != cpu_number();
        if (threads[turn].state == READY && threads[turn].wakes_at <= ticks && would_move) {
            new = &threads[turn];
            break;
        }
    }
    new->state = RUNNING;
    new->last_cpu = cpu_number();
    return running[cpu_number()] = new;
}

NOINLINE word schedule(struct frame *frame) {
    acquire();
    struct thread *old = running[cpu_number()], *new = pick(old);
#ifdef BY_TRAP
    old->sp = (word)frame;
    frame = (struct frame *)new->sp;
#else
    if (new != old) swtch(&old->sp, new->sp);
#endif
    release();
    return (word)frame;
}

/* Has the running thread wait so many ticks, or for ever. */
NOINLINE void yield(unsigned wait, enum state state) {
    interrupts_off();
    running[cpu_number()]->wakes_at = ticks + wait;
    running[cpu_number()]->state = state;
#ifdef BY_TRAP
    syscall(YIELD);
#else
    schedule(0);
#endif
    interrupts_on();
    sink++;
}

NOINLINE void begin(void) {
#ifndef BY_TRAP
    release();
#endif
    interrupts_on();
}

NOINLINE unsigned fib(unsigned n) {
    if (n < 2) return n;
    unsigned sum = fib(n - 1) + fib(n - 2);
    sink = sum;
    return sum;
}

NOINLINE void tick(void) { ticks += cpu_number() == 0; }

NOINLINE void nest(void) {
    interrupts_on();
    fib(6);
    interrupts_off();
    sink++;
}

word trap(struct frame *frame) {
    enum call call;
    enum cause cause = acknowledge(frame, &call);
    if (cause == TIMER) tick();
    if (cause == SYSCALL && call == NEST) nest();
    if (cause == SYSCALL && call == EXIT) running[cpu_number()]->state = DONE;
    int reschedules = cause == TIMER || (cause == SYSCALL && (call == YIELD || call == EXIT));
    return reschedules ? schedule(frame) : (word)frame;
}

/* The work. */

NOINLINE void leaf(void) { sink++; }
NOINLINE void second_hop(void) { sink += 2, leaf(); }
NOINLINE void first_hop(void) { sink += 3, second_hop(); }
NOINLINE void pointed_at(void) { sink += 4; }
static void (*volatile pointer)(void);
NOINLINE void through_pointer(void) { sink += 5, pointer(); }
NOINLINE __attribute__((section(".far"))) void far_away(void) { sink += 6; }

NOINLINE void pong(unsigned n);
NOINLINE void ping(unsigned n) {
    if (n) pong(n - 1);
    sink++;
}
void pong(unsigned n) { ping(n), sink += 7; }

NOINLINE void inner_thrower(word *place) { throw(place), sink++; }
NOINLINE void thrower(word *place) { inner_thrower(place), sink++; }

NOINLINE void work(unsigned round) {
    word place;
    fib(5 + (round & 3));
    first_hop();
    pointer();
    through_pointer();
    far_away();
    ping(3);
    switch (round & 7) {
    case 0: sink += 11; break;
    case 1: sink ^= 12; break;
    case 2: sink <<= 1; break;
    case 3: sink >>= 2; break;
    case 4: sink |= 13; break;
    }
    fault();
    syscall(NEST);
    catch(&place, thrower);
    if (round & 1) yield(0, RUNNING);
    sink++;
}

NOINLINE void alpha(void) {
    begin();
    for (unsigned round = 0; round < ROUNDS; round++) work(round);
    for (;;) yield(0, DONE);
}

NOINLINE void beta(void) {
    begin();
    for (unsigned round = 0; round < ROUNDS / 2 + 5; round++) work(round);
    for (;;) yield(0, DONE);
}

NOINLINE void spin(void) {
    for (int left = 2000; left; left--) sink++;
}

NOINLINE void masked(void) {
    interrupts_off();
    spin();
    interrupts_on();
    sink++;
}

NOINLINE void nap(void) { yield(10, RUNNING), sink++; }

NOINLINE void sleeper(void) {
    begin();
    masked();
    while (threads[0].state != DONE || threads[1].state != DONE || threads[2].state != DONE) yield(3, RUNNING);
    nap();
    for (;;) yield(0, DONE);
}

NOINLINE void dig(unsigned n) {
    char room[256];
    room[0] = 1;
    if (n) dig(n - 1); else leaf();
    KEEP(room);
}

/* The number of its calls tells a test how much of the digger's stack has lost its paint. */
NOINLINE void sixteen_bytes_used(void) { sink++; }

NOINLINE void digger(void) {
    char room[512];
    begin();
    KEEP(room);
    dig(12);
    for (;;) yield(0, DONE);
}

NOINLINE void launcher(void) {
    begin();
    interrupts_off();
    for (const char *byte = program; byte < program_end; byte++) user_page[byte - program] = *byte;
    leave_by(trap_stack(stacks[5] + STACK_BYTES / 2, (void (*)(void))user_page));
}

NOINLINE void spawn(int number, void (*function)(void)) {
#ifdef BY_TRAP
    threads[number].sp = trap_stack(stacks[number] + STACK_BYTES, function);
#else
    threads[number].sp = switch_stack(stacks[number] + STACK_BYTES, function);
#endif
}

NOINLINE void finish(void);
NOINLINE void power_off(void);
void finish(void) { sink++, power_off(); }

NOINLINE int are_done(void) {
    int done = 0;
    for (int number = 0; number < THREADS; number++) done += threads[number].state == DONE;
    return done == THREADS;
}

void start(int cpu) {
    volatile char *painted = stacks[4];
    if (cpu == 0) {
        for (int at = 0; at < STACK_BYTES; at++) painted[at] = PAINT;
        pointer = pointed_at;
        spawn(0, alpha), spawn(1, beta), spawn(2, beta), spawn(3, sleeper), spawn(4, digger), spawn(5, launcher);
    }
    running[cpu] = &idlers[cpu];
    is_up |= cpu == 0;
    machine_init();
    while (!is_up) halt();
    interrupts_on();
    while (cpu != 0 || !are_done()) halt();
    interrupts_off();
    while (*painted == PAINT) painted++;
    for (; painted < stacks[5]; painted += 16) sixteen_bytes_used();
    finish();
}
