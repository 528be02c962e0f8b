/* The shapes of C's control flow. It runs alike in a kernel and in a host program. */

volatile int sink;

static inline __attribute__((always_inline)) void tally(int n) {
    for (int i = 0; i < n; i++)
        sink++; /* INLINED */
}

static inline __attribute__((always_inline)) void never_inlined(void) {
    sink = 5; /* UNUSED INLINE */
}

void unused(void) {
    sink = 1; /* UNUSED */
}

static int fib(int n) {
    if (n < 2)
        return n;
    return fib(n - 1) + fib(n - 2);
}

static void choose(int n) {
    switch (n % 7) {
    case 0:
        sink += 3;
    case 1:
        sink -= 2;
        break;
    case 2: sink *= 3; break; case 3: sink *= 5; break;
    case 4:
        return;
    case 9:
        sink = 9;
        break;
    default:
        sink ^= n;
    }
    if (n > 3 && n % 2 || n == 1)
        sink++;
    else
        sink--;
    sink = n % 3 ? sink + n : sink - n;
}

void covered(int rounds) {
    for (int i = 0; i < rounds; i++) { /* LOOP */
        if (i % 5 == 0) /* BOTH */
            continue;
        if (i > 1000) { /* ONE WAY */
            never_inlined(); /* NEVER */
            if (sink) /* UNREACHED */
                unused();
        }
        choose(i);
    }
    for (int i = 0; i < 4; i++) for (int j = 0; j < 3; j++) sink += j;
    int left = rounds;
    while (left > 0 && sink != -12345) {
        if (--left == 7)
            break;
    }
    do left--; while (left);
again:
    if (++left < 4)
        goto again;
    sink = left;
    tally(3); /* CALL */
    tally(rounds);
    sink = fib(8);
}
