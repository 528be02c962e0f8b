/* What QEMU does not emulate: a serial port that takes time to send, and CET. */
#include "scenario.h"

#define CR0_WP (1ul << 16)
#define CR4_CET (1ul << 23)
#define GET(register) ({ uint64_t value; __asm__ volatile("mov %%" #register ", %0" : "=r"(value)); value; })
#define SET(register, value) __asm__ volatile("mov %0, %%" #register : : "r"(value) : "memory")

static void set_supervisor_cet(uint32_t features) { __asm__ volatile("wrmsr" : : "c"(0x6a2), "a"(features), "d"(0)); }

static void scenario(void) {
    check(guprof_serial_open(&com1, 0x3f8, 9600));
    com1.console.write(com1.console.context, "in the FIFO\r\n", 13);
    check(guprof_serial_open(&com1, 0x3f8, 115200));

    SET(cr0, GET(cr0) | CR0_WP);
    SET(cr4, GET(cr4) | CR4_CET);
    check(guprof_init(&config));
    /* Branch tracking, with its faults suppressed. */
    set_supervisor_cet(1 << 2 | 1 << 10);
    guprof_failure refusal = guprof_start(NULL);
    set_supervisor_cet(0);
    say(refusal);

    check(guprof_start(NULL));
    step();
    dump();
    EXPECT(GET(cr0) & CR0_WP && GET(cr4) & CR4_CET);
}
