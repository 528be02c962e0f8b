/* Walks with known answers, for each instruction set. Tests find lines by the words in their comments. */

#include "machine.h"

enum { LINE = 64, PAGE = 4096 };

/* Each walk has its own part, and no stack lies in the sets that a column takes. */
char area[8][128 << 10] __attribute__((aligned(1 << 16)));

/* Each does one access of a word at each step, and none else but x86's return. */
void reads(char *from, long step, long count), writes(char *from, long step, long count);
/* Each has 1,024 or 128 lines of code. */
void long_code(void), short_code(void);
/* It reads a pair of words with one instruction, and then changes a word atomically, 10 times. */
void wide_and_atomic(char *at);
/* It has one load, and runs on into `second_half`, which has two. */
void first_half(char *at);

APART void few(void) { reads(area[0], 4, 1000), writes(area[0], 4, 30); }
APART void many(void) { reads(area[0], 4, 5000), writes(area[0], 4, 700); }

APART void small_cold(void) { reads(area[1], LINE, 256); }
APART void small_again(void) { reads(area[1], LINE, 256); }
APART void large_cold(void) { writes(area[2], LINE, 1024); }
APART void large_again(void) { reads(area[2], LINE, 1024); }
APART void column_of_8(void) { TIMES(10) reads(area[3], PAGE, 8); }
APART void column_of_9(void) { TIMES(10) reads(area[4], PAGE, 9); }
APART void across_lines(void) { reads(area[5] + PAGE - 2, 2 * LINE, 20); }
APART void in_those_lines(void) { reads(area[5] + PAGE - LINE, LINE, 40); }

APART void lines(volatile int *word) {
    TIMES(100) {
        (void)word[0]; /* ONE */
        word[1] = word[2] + word[3]; /* TWO */
    }
}

/* The accesses of the device are in the middle of a block. */
APART void polls(volatile int *word) {
    TIMES(50) {
        (void)word[0];
        (void)DEVICE; /* POLL */
        (void)word[1];
    }
}

APART void masked(volatile int *word) {
    (void)word[0];
    __asm__ volatile(MASK : : : "memory");
    TIMES(7) (void)word[1];
    __asm__ volatile(UNMASK : : : "memory");
    (void)word[2];
}

void start(long cpu) {
    static volatile int turn;
    if (cpu == 1) {
        while (turn != 1) {}
        small_cold();
        turn = 2;
        for (;;) __asm__ volatile(HALT);
    }
#ifdef ROUTINE
    void routine(void);
    routine();
#else
    few(), many();
    small_cold(), small_again(), large_cold(), large_again(), column_of_8(), column_of_9();
    if (ALLOWS_MISALIGNED) across_lines(), in_those_lines();
    TIMES(3) long_code();
    TIMES(3) short_code();
    wide_and_atomic(area[6]), first_half(area[6]);
    lines((int *)area[6]), polls((int *)area[6]);
    prepare();
    masked((int *)area[6]);
    special(area[7]);
#endif
#ifdef TWO_CPUS
    small_again();
    for (turn = 1; turn != 2;) {}
#endif
    power_off();
}
