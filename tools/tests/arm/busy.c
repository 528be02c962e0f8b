/* For the benchmark: a Cortex-M that makes checksums and calls, under a timer of 1 kHz. */

#include "common.h"

stack own_stack;
volatile unsigned ticks, sum;
unsigned char packet[64];

NOINLINE void on_tick(void) { ticks++; }

NOINLINE unsigned checksum(unsigned crc, unsigned char byte) {
    crc ^= byte << 8;
    for (int bit = 0; bit < 8; bit++) crc = crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0);
    return crc & 0xffff;
}

NOINLINE void seal(void) {
    for (int index = 0; index < sizeof packet; index++) packet[index] = sum = checksum(sum, packet[index]);
}

NOINLINE void reset(void) {
    SYSTICK[1] = 25000 - 1, SYSTICK[2] = 0, SYSTICK[0] = 7;
    for (int round = 0; round < 300000; round++) descend(8, seal);
    power_off();
}

__attribute__((section(".vectors"), used)) void *const vectors[16] = {
    (void *)(own_stack + STACK_WORDS), reset, [15] = on_tick,
};
