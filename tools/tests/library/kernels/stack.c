/* Paints the stack before each call, and prints how much of it the call changed. */
#include "scenario.h"

#define PAINT 0x5aa55aa55aa55aa5
#define DEPTH 1024

#define MEASURE(name, ...)                                                                                             \
    do {                                                                                                               \
        volatile uint64_t *top, *word;                                                                                 \
        __asm__ volatile("cli; mov %%rsp, %0" : "=r"(top));                                                            \
        for (word = top - DEPTH; word < top; word++)                                                                   \
            *word = PAINT;                                                                                             \
        __VA_ARGS__;                                                                                                   \
        for (word = top - DEPTH; word < top && *word == PAINT;)                                                        \
            word++;                                                                                                    \
        report(name, 8 * (top - word));                                                                                \
    } while (0)

static NOINLINE void report(const char *name, unsigned bytes) {
    char digits[] = {'0' + bytes / 1000, '0' + bytes / 100 % 10, '0' + bytes / 10 % 10, '0' + bytes % 10, ' ', 0};
    print("stack ");
    print(digits);
    say(name);
}

static void measure_the_second_cpu(void) {
    MEASURE("detach_cpu", guprof_detach_cpu());
    MEASURE("attach_cpu", guprof_attach_cpu(1));
    sink = 1;
    MEASURE("rendezvous", while (sink == 1) guprof_rendezvous(), __builtin_ia32_pause());
    sink = 3;
    __asm__ volatile("sti");
}

/* The first round takes the longest way, which makes each path. */
static void measure_events(void) {
    static struct guprof_thread threads[2];
    for (int round = 0; round < 2; round++) {
        MEASURE("event call", step());
        MEASURE("event mark", GUPROF_MARK("mark"));
        MEASURE("event idle", GUPROF_IDLE(sink++));
        MEASURE("event switch", GUPROF_SWITCH(threads, threads + 1); GUPROF_SWITCH(threads + 1, threads));
        MEASURE("event wake", GUPROF_WAKE(threads + 1));
        MEASURE("event interrupts off", GUPROF_INTERRUPTS_OFF(); GUPROF_INTERRUPTS_ON());
        MEASURE("event lock", GUPROF_LOCK_WAIT(ring, "a"); GUPROF_LOCK_ACQUIRED(ring, "a"); GUPROF_LOCK_RELEASED(ring));
        MEASURE("event interrupt", __asm__ volatile("int $32"));
        MEASURE("name_thread", guprof_name_thread(threads + 1, "other"));
    }
}

static const char *const lines[] = {
    "-rB", "", "-p", "-hp", "-rB --trace --precise --spans", "-p", "-B", "-rb --rate 500", "-hpr", "--help", "--rate x",
    "-rB --skip 0x1000-0x2000 --only 0x0-0xffffffff", "-hr --no-filter", "-rB --freeze-on 0x10>1ms", "@Q",
};

static const char *const modes[] = {"-rB", "-rB --spans", "-rB --trace --spans --precise", "-rb"};

static void scenario(void) {
    static struct guprof_serial com2;
    static const struct guprof_options traced = {.trace = true, .freeze_on = (uintptr_t)step, .freeze_after_ns = 1000};
    config.cpus = 2;
    MEASURE("init", check(guprof_init(&config)));
    MEASURE("serial_open", check(guprof_serial_open(&com2, 0x2f8, 115200)));
    check(guprof_serial_open(&com1, 0x3f8, 115200));
    start_second(measure_the_second_cpu);
    SPIN_UNTIL(sink == 1);
    check(guprof_start(&traced));
    check(guprof_halt());
    sink = 2;
    SPIN_UNTIL(sink == 3);

    MEASURE("reset", check(guprof_reset()));
    MEASURE("start", check(guprof_start(&traced)));
    step();
    MEASURE("a refused start", guprof_start(NULL));
    MEASURE("dump", check(guprof_dump(&com1.console)));
    MEASURE("reset while recording", check(guprof_reset()));
    MEASURE("forget_text", check(guprof_forget_text(memory, 1)));
    MEASURE("freeze_trace", guprof_freeze_trace());
    MEASURE("halt", check(guprof_halt()));
    for (unsigned n = 0; n < sizeof lines / sizeof *lines; n++)
        MEASURE(lines[n], guprof_kgmon(lines[n], &com1.console));
    for (unsigned n = 0; n < sizeof modes / sizeof *modes; n++) {
        EXPECT(!guprof_kgmon(modes[n], &com1.console));
        measure_events();
        check(guprof_halt());
    }
    print("serving\r\n");
    MEASURE("serve", while (!(in8(0x3fd) & 1)) guprof_serve(&com2.console));
    MEASURE("rescue", guprof_rescue(&com1.console));
}
