/* What the kernels in this folder share. Each ends by printing "finished", after "FAILED" if a check did. */
#include "kernel.h"

#define MAYBE_UNUSED __attribute__((unused))
#define SPIN_UNTIL(condition) while (!(condition)) __asm__ volatile("pause")
#define EXPECT(condition) expect(condition, #condition)

/* Lets GRUB boot it too. */
__asm__(".pushsection .text\n.balign 8\n"
        ".long 0xe85250d6, 0, 24, 0x100000000 - (0xe85250d6 + 24), 0, 8\n.popsection");

static uint64_t memory[1024 * 1024 / 8], ring[64 * 1024 / 8];
static struct guprof_config config = {
    .memory = memory, .memory_bytes = sizeof memory, .trace_ring = ring, .trace_ring_bytes = sizeof ring,
    .set_rate = set_timer_rate, .kick = kick_other_cpus, .cpus = 1,
};
static struct guprof_serial com1;
static volatile bool second_cpu_is_up;
static void (*second_cpu_work)(void);
volatile unsigned sink;

static void finish(void) {
    print("finished\r\n");
    for (;;)
        __asm__ volatile("cli; hlt");
}

static MAYBE_UNUSED void expect(bool condition, const char *text) {
    if (condition)
        return;
    print("FAILED: ");
    print(text);
    print("\r\n");
    finish();
}

static void check(guprof_failure failure) { expect(!failure, failure); }

static MAYBE_UNUSED void say(guprof_failure failure) {
    print(failure ? failure : "no failure");
    print("\r\n");
}

/* Runs two instructions a round, and no sled. */
static inline __attribute__((always_inline)) void dawdle(uint64_t rounds) {
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds));
}

NOINLINE void step(void) { sink++; }

static MAYBE_UNUSED void dump(void) {
    check(guprof_halt());
    check(guprof_serial_open(&com1, 0x3f8, 115200));
    check(guprof_dump(&com1.console));
}

static MAYBE_UNUSED void start_second(void (*work)(void)) {
    second_cpu_work = work;
    start_interrupts();
    start_second_cpu();
    SPIN_UNTIL(second_cpu_is_up);
}

static void scenario(void);

void kernel_main(unsigned cpu) {
    if (cpu == 0) {
        scenario();
        finish();
    }
    start_interrupts();
    guprof_attach_cpu(1);
    second_cpu_is_up = true;
    second_cpu_work();
    for (;;)
        wait_for_interrupt();
}
