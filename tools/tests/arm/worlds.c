/* For the Cortex-M33 of mps2-an505. Each world calls the other, and has a timer that breaks into both. */

#include "common.h"

#define OTHER __attribute__((section(".other")))
#define SAU ((volatile unsigned *)0xe000edd0)
#define PROTECTION ((volatile unsigned *)0x58007000)
#define OTHER_TICKS 0x280000
#define OTHER_STACK 0x290000

stack secure_stack;
volatile unsigned ticks;

NOINLINE void on_tick(void) { ticks++; }
OTHER NOINLINE void on_other_tick(void) { AT(OTHER_TICKS)++; }

NAKED void service(void) { __asm__("push {r4, lr}\n bl leaf\n pop {r4, lr}\n bxns lr"); }
__attribute__((section(".gateway"))) NAKED void gateway(void) { __asm__("sg\n b.w service"); }

OTHER NOINLINE void client(void) {
    void (*volatile entry)(void) = gateway;
    for (int call = 0; call < 5; call++) entry();
}

OTHER NOINLINE void start_other_timer(void) { SYSTICK[1] = 37, SYSTICK[0] = 7; }
OTHER NOINLINE void stop_other_timer(void) { SYSTICK[0] = 0; }

NAKED void visit(void (*function)(void)) { __asm__("push {r4, lr}\n bic r0, #1\n blxns r0\n pop {r4, pc}"); }

__attribute__((section(".other.vectors"), used)) void *const other_vectors[16] = {[15] = on_other_tick};

NOINLINE void reset(void) {
    /* The upper half of the code's memory is the other world's, and the gateway's megabyte may be called from there. */
    for (int index = 0; index < STACK_WORDS - 16; index++) secure_stack[index] = PAINT;
    unsigned words = PROTECTION[4] + 1;
    for (unsigned word = words / 2; word < words; word++) PROTECTION[6] = word, PROTECTION[7] = ~0u;
    SAU[2] = 0, SAU[3] = 0x200000, SAU[4] = 0x3fffe1;
    SAU[2] = 1, SAU[3] = 0x10100000, SAU[4] = 0x101fffe3;
    SAU[0] = 1, AT(0x50080014) = 1, AT(0xe002ed08) = (unsigned)other_vectors;
    __asm__ volatile("msr msp_ns, %0\n dsb\n isb" : : "r"(OTHER_STACK));
    SYSTICK[1] = 30, SYSTICK[0] = 7, visit(start_other_timer);
    for (int call = 0; call < 2000; call++) visit(client);
    SYSTICK[0] = 0, visit(stop_other_timer);
    say("reset", used(secure_stack)), say("ticks", ticks), say("other ticks", AT(OTHER_TICKS)), power_off();
}

__attribute__((section(".vectors"), used)) void *const vectors[16] = {
    (void *)(secure_stack + STACK_WORDS), reset, [15] = on_tick,
};
