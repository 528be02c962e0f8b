/* The record of calls, and the steps that generated functions are made of, in the kernel and in programs.
 *
 * Each call adds a line to the record, and a function hands its line's number, `here`, to those that it calls. So the
 * record needs no stack of its own, and no jump, trap or change of threads can mislead it. */

#define MAX_THREADS 8
#define MAX_LINES 0x10000
#define RECORD ((volatile struct record *)SHARED)

struct record {
    word handler_stack;
    word boots, thread, count;
    /* For each thread: its routine for signals, and the path that waits for one from the timer. */
    word routines[MAX_THREADS], waiting[MAX_THREADS];
    /* The thread, the function and the caller's line, in 8, 8 and 16 bits. Line 0 is no caller. */
    unsigned lines[MAX_LINES];
};

INLINE word add_line(word name, word caller) {
    word line = __atomic_add_fetch(&RECORD->count, 1, __ATOMIC_RELAXED);
    RECORD->lines[line] = RECORD->thread << 24 | name << 16 | caller;
    return line;
}

#define ENTER(name, caller) add_line(NAME_##name, caller)
/* A routine in assembly is recorded by its caller. */
#define CALL(name, ...) (ENTER(name, here), name(__VA_ARGS__))

enum number { SYS_WORK, SYS_YIELD, SYS_SIGNAL, SYS_SIGNAL_RETURN, SYS_EXIT };
enum may { MAY_TRAP = 1, MAY_BLOCK = 2, MAY_SIGNAL = 4, MAY_ALL = 7 };

/* A thread, a handler or a signal's routine. All of them run the same functions. */
struct task {
    /* The calls that it may still make. */
    long budget;
    word may;
    struct context *catcher;
    volatile word sum;
};

typedef void function(word caller, word depth, struct task *task);

INLINE void run_task(function *first, word here, long budget, word may) {
    struct task task;
    task.budget = budget, task.may = may, task.catcher = 0;
    while (task.budget-- > 0 && RECORD->count < MAX_LINES / 4) first(here, 5, &task);
}

#define FUNCTION(name) NOINLINE void name(word caller, word depth, struct task *task)
/* Random bits. With those of `here` itself, a kernel would go round in a short cycle. */
#define DICE ((unsigned)here * (unsigned)here * 0x9e3779b1 >> 24)
/* Holds three times in four, or once. */
#define OFTEN(salt) ((DICE >> salt) & 3)
#define SELDOM(salt) (!OFTEN(salt))
#define DESCENDS(salt) (depth && OFTEN(salt) && task->budget-- > 0)

INLINE function *either(word choice, function *one, function *other) {
    function *chosen = choice ? one : other;
    __asm__("" : "+r"(chosen));
    return chosen;
}

#define WORK(rounds) \
    _Pragma("nounroll") for (word round = 0; round < rounds; round++) task->sum += round
/* The sum keeps a compiler from making a jump of it, and so a loop of a recursion. */
#define CALL_ON(salt, callee) \
    if (DESCENDS(salt)) callee(here, depth - 1, task), task->sum++
#define JUMP_ON(salt, callee) \
    if (DESCENDS(salt)) return callee(here, depth - 1, task)
#define CATCH(salt, callee) \
    if (DESCENDS(salt)) { \
        struct context inner, *outer = task->catcher; \
        task->catcher = &inner; \
        if (!CALL(setjmp, &inner)) callee(here, depth - 1, task); \
        task->catcher = outer; \
    }
#define THROW(salt) \
    if (task->catcher && OFTEN(salt)) CALL(longjmp, task->catcher)
#define SYSCALL(salt) \
    if (task->may & MAY_TRAP && SELDOM(salt)) syscall(here, SYS_WORK)
#define FAULT(salt) \
    if (task->may & MAY_TRAP && SELDOM(salt)) fault(here)
#define RAISE(salt) \
    if (task->may & MAY_SIGNAL && SELDOM(salt)) syscall(here, SYS_SIGNAL)
#define AWAIT_SIGNAL(salt) \
    if (task->may & MAY_SIGNAL && SELDOM(salt)) \
        for (RECORD->waiting[RECORD->thread] = here; RECORD->waiting[RECORD->thread];)
#define HALT(salt) \
    if (task->may & MAY_BLOCK && SELDOM(salt)) halt()
#define YIELD(salt) \
    if (task->may & MAY_BLOCK && OFTEN(salt)) yield(here)

void yield(word caller);

/* A trap returns into this. */
#define SIGNAL_ROUTINE(first) \
    NOINLINE void on_signal(word interrupted) { \
        word here = ENTER(on_signal, interrupted); \
        run_task(first, here, 3, MAY_TRAP | MAY_BLOCK); \
        syscall(here, SYS_SIGNAL_RETURN); \
        __builtin_trap(); \
    }
