/* Linux's first and only process: it reads 20,000 single bytes from /dev/zero, and powers off. */

#ifdef __x86_64__
enum { READ = 0, OPENAT = 257, MKNODAT = 259, REBOOT = 169 };

static long call(long number, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return number;
}
#else
enum { READ = 63, OPENAT = 56, MKNODAT = 33, REBOOT = 142 };

static long call(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}
#endif

enum { HERE = -100, CHARACTER_DEVICE = 0020400, ZERO = 1 << 8 | 5 };

void _start(void) {
    char byte;
    call(MKNODAT, HERE, (long)"zero", CHARACTER_DEVICE, ZERO);
    long zero = call(OPENAT, HERE, (long)"zero", 0, 0);
    for (int i = 0; i < 20000; i++)
        call(READ, zero, (long)&byte, 1, 0);
    call(REBOOT, 0xfee1dead, 0x28121969, 0x4321fedc, 0);
}
