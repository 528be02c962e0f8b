/* Work that runs alike in a kernel and in a program of the host's. */

enum { SIDE = 192, KEYS = 1 << 15 };

static int matrix[SIDE][SIDE] __attribute__((aligned(4096))), turned[SIDE][SIDE], keys[KEYS];
static volatile unsigned sink;

#define STIR(n) case n: __asm__ volatile(".fill 1 + " #n " % 11, 4, 0x00401f0f"); sink += x >> n % 13; break;
#define FOUR(n) STIR((n)) STIR((n + 1)) STIR((n + 2)) STIR((n + 3))
#define SIXTEEN(n) FOUR(n) FOUR(n + 4) FOUR(n + 8) FOUR(n + 12)
#define SIXTY_FOUR(n) SIXTEEN(n) SIXTEEN(n + 16) SIXTEEN(n + 32) SIXTEEN(n + 48)

__attribute__((aligned(4096))) void routine(void) {
    unsigned x = 1;
    for (int i = 0; i < 40000; i++) {
        x = x * 1664525 + 1013904223;
        keys[x >> 17] += i;
        switch (x >> 24) { SIXTY_FOUR(0) SIXTY_FOUR(64) SIXTY_FOUR(128) SIXTY_FOUR(192) }
    }
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            turned[j][i] = matrix[i][j] += keys[i * j % KEYS];
    sink = turned[x % SIDE][sink % SIDE];
}

#ifdef PROGRAM
void _start(void) {
    routine();
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
#endif
