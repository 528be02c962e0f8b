/* Profiles one call of `run`, and prints the dump on QEMU's debug console. It has no sleds. */
#include <guprof.h>

unsigned run(unsigned x);

/* What the generated code works on. */
volatile unsigned sink, counter, fuel = 24;
unsigned cursor;
unsigned char script[32] = {1, 2, 1, 0, 3, 4, 5, 1, 1, 6, 0, 0, 5, 2, 7, 1, 0, 4, 1, 3, 6, 1, 2, 0, 1, 5, 1, 4, 0, 3, 1, 0};
uintptr_t __stack_chk_guard = 0x5eed;

static void print(void *context, const char *bytes, size_t count) {
    __asm__ volatile("rep outsb" : "+S"(bytes), "+c"(count) : "d"(0xe9) : "memory");
}

static void power_off(unsigned char status) { __asm__ volatile("outb %0, $0xf4" : : "a"(status)); }

static void check(guprof_failure failure) {
    if (!failure)
        return;
    for (; *failure; failure++)
        print(NULL, failure, 1);
    power_off(1);
}

void __stack_chk_fail(void) { check("the stack was overwritten"); }

/* No timer runs, so sampling only counts calls. */
static void set_rate(uint32_t hz) {}

/* The command line is for kgmon, and starts the recording. */
void boot(const char *command_line) {
    static uint64_t memory[384 * 1024 / 8];
    struct guprof_console console = {.write = print};
    guprof_set_tsc_hz(1000000000);
    check(guprof_init(&(struct guprof_config){.memory = memory, .memory_bytes = sizeof memory, .set_rate = set_rate}));
    check(guprof_kgmon(command_line, &console) ? "kgmon failed" : NULL);
    sink = run(12345);
    check(guprof_halt());
    check(guprof_dump(&console));
    power_off(0);
}
