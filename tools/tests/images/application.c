/* A UEFI application. It asks the firmware for a service 30 times, and has it end the machine. */

struct system_table {
    char header[24];
    void *others[8];
    void (**runtime)(long long, long long, long long, long long);
    void (**boot)(long long, long long, long long, long long);
};

enum { RESET_SYSTEM = 3 + 10, SET_MEM = 3 + 42, SHUT_DOWN = 2 };

static char buffer[64];

int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

void clear(struct system_table *system) { system->boot[SET_MEM]((long long)buffer, sizeof buffer, 0, 0); }

void unused(void) { buffer[0] = 1; }

/* The loader relocates this. */
int (*volatile chosen)(int) = fib;

long long efi_main(void *image, struct system_table *system) {
    for (int round = 0; round < 30; round++)
        clear(system);
    buffer[1] = chosen(10);
    system->runtime[RESET_SYSTEM](SHUT_DOWN, 0, 0, 0);
    return 0;
}
