/* A page allocator and little else, for `guprof observe`. It knows nothing of guprof. */

#include <stdint.h>

enum { PAGES = 512, WORDS = 512 };
static uint64_t pages[PAGES][WORDS];
static char used[PAGES];

static inline int is_free(int page) { return !used[page]; }

__attribute__((noinline)) void zero(volatile uint64_t *page) {
    for (int word = 0; word < WORDS; word++)
        page[word] = 0;
}

__attribute__((noinline)) void *page_alloc(void) {
    for (int page = 0; page < PAGES; page++)
        if (is_free(page)) {
            used[page] = 1;
            zero(pages[page]);
            return pages[page];
        }
    return 0;
}

void page_free(uint64_t (*page)[WORDS]) { used[page - pages] = 0; }

__attribute__((noinline)) void print(const char *text) {
    while (*text)
        *(volatile char *)0x10000000 = *text++;
}

void kmain(void) {
    while (page_alloc())
        ;
    print("out of pages\n");
    *(volatile uint32_t *)0x100000 = 0x5555; /* powers off */
}

__asm__(".pushsection .text.entry, \"ax\"\n"
        ".globl _start\n"
        "_start: li sp, 0x81000000\n"
        "call kmain\n"
        "1: wfi\n"
        "j 1b\n"
        ".popsection");
