/* guprof, an exact profiler for x86-64 kernels. This header serves C, C++ and preprocessed assembly.
 *
 * Compile with -DGUPROF_OFF, and all of it is nothing: the library is then not needed.
 */
#ifndef GUPROF_H
#define GUPROF_H

#ifdef __ASSEMBLER__
#include "guprof_asm.h"
#else

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NULL on success. Otherwise the cause and the remedy, which stay until the next failure. */
typedef const char *guprof_failure;

/* What a kernel lends the profiler. Only memory is needed; leave the rest zero. */
struct guprof_config {
    /* Give each CPU 4 MiB, or at least 64 KiB plus half the size of the text. It need not be zeroed. */
    void *memory;
    size_t memory_bytes;
    /* For `kgmon --trace`, at 16 bytes an event. */
    void *trace_ring;
    size_t trace_ring_bytes;
    /* The descriptor of the GNU build-id note. Without it, a checksum of the text names the build. */
    const void *build_id;
    size_t build_id_bytes;
    /* For `kgmon -b`: makes every CPU call guprof_sample `hz` times a second. Zero stops that. */
    void (*set_rate)(uint32_t hz);
    /* Called just before recording starts, with interrupts off, to restart the kernel's tick. */
    void (*on_start)(void);
    /* With `cpus`: interrupts all other CPUs, whose handler calls guprof_rendezvous. */
    void (*kick)(void);
    /* If not zero, the number of CPUs. Each lends the 8 bytes at %gs:gs_offset, which must be readable and zero
     * before any compiled code runs there. */
    uint32_t cpus;
    int32_t gs_offset;
};

/* How to record. All zeros is high resolution on the TSC, as `kgmon -B`. */
struct guprof_options {
    uint32_t rate; /* samples a second, from 100 to 10000, as `kgmon -b` */
    bool use_8254;
    bool trace;
    bool stop_when_full; /* the trace keeps its oldest events, not its latest */
    /* The trace freezes when a call of the function at this address has taken longer than this. */
    uintptr_t freeze_on;
    uint64_t freeze_after_ns;
};

/* For guprof_start_with: fenced clock readings, as `kgmon --precise`; locks and interrupts-off times, as `--spans`;
 * the kernel's counter as the clock, as `--clock counter`. */
enum guprof_flag { GUPROF_PRECISE = 1, GUPROF_SPANS = 2, GUPROF_COUNTER = 4 };

enum guprof_mode { GUPROF_HALTED, GUPROF_SAMPLING, GUPROF_HIGH_RESOLUTION };

/* A byte stream to whoever runs kgmon. */
struct guprof_console {
    /* Sends every byte, unchanged. */
    void (*write)(void *context, const char *bytes, size_t count);
    /* Returns a byte from 0 to 255, or -1 at once if there is none. May be NULL, for dumps alone. */
    int (*read)(void *context);
    void *context;
};

/* The ready-made 16550 port. Once it is open, pass `&port.console`, and do not move it. */
struct guprof_serial {
    struct guprof_console console;
    uint64_t state[8];
};

/* A thread's call path while it is off the CPU. Zero it for each new thread. */
struct guprof_thread {
    uint64_t state[512];
};

#ifdef GUPROF_OFF
#include "guprof_off.h"
#else

#define GUPROF_ENABLED 1

/* Step 1. Call it once, in ring 0, before other CPUs run. The caller becomes CPU 0. From here on:
 * - The profiler owns the memory in `config`, and may rewrite the sleds. The text and the tables of sleds stay mapped,
 *   but for what guprof_forget_text is given, and code with sleds runs in ring 0 only.
 * - No such code uses a red zone. Each stack has 1 KiB to spare for a hook, and 1.5 KiB for any function below.
 * - A handler that may change threads announces itself with guprof_interrupt_enter.
 * Channel 2 of the 8254 is the profiler's during this call, and whenever a recording has it as its clock. */
guprof_failure guprof_init(const struct guprof_config *config);
/* Before guprof_init: states the TSC's rate, so that it is not measured and the 8254 is left alone. */
void guprof_set_tsc_hz(uint64_t hz);
/* Once, before guprof_init: gives a counter whose `unit`, a plural such as "bytes", reports can count in place of time.
 * `read` gives a count of the calling CPU's own. It only rises, but may wrap at `bits` bits, if it rises by less than a
 * whole turn between two events. It runs inside each event, so it takes no lock and uses no vector register. */
void guprof_set_counter(const char *unit, uint32_t bits, uint64_t (*read)(void));
/* Gives up whole functions that will never run again, before their memory is freed. Up to 16 ranges are kept. */
guprof_failure guprof_forget_text(const void *start, size_t bytes);

/* Step 2. Starts recording on every CPU, and adds to the data so far. `options` may be NULL. */
guprof_failure guprof_start(const struct guprof_options *options);
/* Likewise, with a sum of enum guprof_flag. */
guprof_failure guprof_start_with(const struct guprof_options *options, uint32_t flags);
/* Stops recording, and keeps the data. */
guprof_failure guprof_halt(void);
/* Clears the data. A running recording goes on. */
guprof_failure guprof_reset(void);
enum guprof_mode guprof_state(void);
/* Makes every trace ring keep what it holds now. Any context may call it. */
void guprof_freeze_trace(void);

/* Prints the dump, for `kgmon -p -M LOG`. A running recording is paused meanwhile. */
guprof_failure guprof_dump(const struct guprof_console *console);
/* Halts by force and prints the dump. It waits for no lock, so a panic may call it. */
void guprof_rescue(const struct guprof_console *console);
/* Runs a shell's `kgmon` command, given the rest of its line, and returns its exit status. */
int guprof_kgmon(const char *arguments, const struct guprof_console *console);
/* Serves the host's kgmon without a shell. Call it at least once a second, on a console that nothing else reads. */
void guprof_serve(const struct guprof_console *console);
/* Sets up the polled port at `base`, 0x3f8 for COM1 or 0x2f8 for COM2, which no other driver may use from here on. */
guprof_failure guprof_serial_open(struct guprof_serial *port, uint16_t base, uint32_t baud);

/* The handler of set_rate's timer calls this, with interrupts off and the rip and cs of its frame. */
void guprof_sample(uint64_t rip, uint64_t cs);

/* Step 5. Each CPU but the first calls this once, with its own index, when it can take kick's interrupt. Nobody may
 * start or halt the profiler between that CPU's first compiled instruction and this call. */
void guprof_attach_cpu(uint32_t index);
/* If config.cpus was only the most that there might be: says how many CPUs will be attached, once that is known. */
void guprof_set_cpu_count(uint32_t count);
/* A CPU calls this before it goes offline, and may be attached again later. Nobody may start or halt the profiler
 * between this call and that CPU's last compiled instruction. */
void guprof_detach_cpu(void);
/* The handler of kick's interrupt calls this, with interrupts off. */
void guprof_rendezvous(void);

/* Names a thread, or renames it. Reports add up the threads of one name. The first 32 bytes are kept. */
void guprof_name_thread(struct guprof_thread *thread, const char *name);
/* Says where a thread's stack lies, from its lowest byte, before the thread runs. Its depth is then measured from the
 * top, with recursion and with the handlers that share it. */
void guprof_set_stack(struct guprof_thread *thread, const void *start, size_t bytes);

/* A 5-byte nop, and its row in the table of sleds. The flags `o` and `?` have the linker drop the row with the code. */
#define GUPROF_SLED_(event, name)                                                                                      \
    ".Lguprof_sled%=: .byte 0x0f, 0x1f, 0x44, 0x00, 0x00\n"                                                            \
    ".pushsection guprof_sleds, \"ao?\", @progbits, .Lguprof_sled%=\n"                                                 \
    ".balign 4\n"                                                                                                      \
    ".long .Lguprof_sled%= - ., " #event ", " name "\n"                                                                \
    ".popsection\n"
/* This row names the event's handler, which --gc-sections drops from a kernel that has no such row. */
#define GUPROF_HANDLED_(event) ".hidden guprof_event_" #event "\n" GUPROF_SLED_(event, "guprof_event_" #event " - ., 1")
#define GUPROF_EVENT_(event) __asm__ volatile(GUPROF_HANDLED_(event) : : : "memory")

/* Starts a region that the report shows as `function:name`. It lasts until the next mark or the return.
 * The name is a string literal, with no % { | or } in it. */
#define GUPROF_MARK(name)                                                                                              \
    __asm__ volatile(".pushsection .rodata, \"a\"\n77402: .ascii " GUPROF_QUOTE_(name) "\n77403: .popsection\n"        \
                     GUPROF_SLED_(3, "77402b - ., 77403b - 77402b") : : : "memory")
#define GUPROF_QUOTE_(text) #text

/* Runs a statement, such as one that halts, and charges its time to the idle row. */
#define GUPROF_IDLE(...)                                                                                               \
    do {                                                                                                               \
        GUPROF_EVENT_(5);                                                                                              \
        __VA_ARGS__;                                                                                                   \
        GUPROF_EVENT_(6);                                                                                              \
    } while (0)

/* Step 4. Announces a context switch, given a pointer to each thread's struct guprof_thread. Use it with interrupts
 * off, right before the call of the assembly that changes stacks, in the same function. */
#define GUPROF_SWITCH(from, to)                                                                                        \
    do {                                                                                                               \
        struct guprof_thread *guprof_from_ = (from), *guprof_to_ = (to);                                               \
        __asm__ volatile(GUPROF_HANDLED_(4) : : "D"(guprof_from_), "S"(guprof_to_) : "memory");                        \
    } while (0)

/* Announces that a thread may run again, so that its wait for a CPU is shown apart. For one that is pre-empted or
 * yields, that is before its GUPROF_SWITCH. */
#define GUPROF_WAKE(thread)                                                                                            \
    do {                                                                                                               \
        struct guprof_thread *guprof_woken_ = (thread);                                                                \
        __asm__ volatile(GUPROF_HANDLED_(15) : : "D"(guprof_woken_) : "memory");                                       \
    } while (0)

/* The rest are nops unless the recording has GUPROF_SPANS. These two go right after `cli`, and right before `sti` or
 * a `popf` that sets the flag. Announced handlers and GUPROF_IDLE need neither. */
#define GUPROF_INTERRUPTS_OFF() GUPROF_EVENT_(16)
#define GUPROF_INTERRUPTS_ON() GUPROF_EVENT_(17)

/* A lock was found taken, was acquired, or is about to be released. `lock` is its address. `name` is a string that
 * stays, under which the locks of that name are added up, or NULL for the lock's symbol. */
#define GUPROF_LOCK_WAIT(lock, name) GUPROF_LOCK_(18, lock, name)
#define GUPROF_LOCK_ACQUIRED(lock, name) GUPROF_LOCK_(19, lock, name)
#define GUPROF_LOCK_RELEASED(lock) __asm__ volatile(GUPROF_HANDLED_(20) : : "D"((uintptr_t)(lock)) : "memory")
#define GUPROF_LOCK_(event, lock, name)                                                                                \
    do {                                                                                                               \
        uintptr_t guprof_lock_ = (uintptr_t)(lock);                                                                    \
        const char *guprof_name_ = (name);                                                                             \
        __asm__ volatile(GUPROF_HANDLED_(event) : : "D"(guprof_lock_), "S"(guprof_name_), "d"(32ul) : "memory");       \
    } while (0)

#endif /* GUPROF_OFF */

#ifdef __cplusplus
}
#endif

#endif /* __ASSEMBLER__ */
#endif /* GUPROF_H */
