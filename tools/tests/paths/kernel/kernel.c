/* A kernel whose threads and handlers run generated functions. It ends by printing its record of calls. */

#include "steps.h"

#define STACK_BYTES 0x8000
#define KERNEL_STACK(thread) (SHARED + 0x100000 + (thread) * STACK_BYTES)
#define USER_STACK(thread) KERNEL_STACK(MAX_THREADS + (thread))
#define HANDLER_STACK (HAS_HANDLER_STACK ? KERNEL_STACK(2 * MAX_THREADS) : 0)
#define FIRST_FRAME(thread) ((struct frame *)KERNEL_STACK(thread) - 1)
#define PROGRAM_MEMORY(program) (SHARED + (program) * 0x400000ul)
#define SWITCHES_IN_CALLS (HAS_BY_RETURN || HAS_BY_JUMP || HAS_BY_LONGJMP || HAS_BY_TRAP_RETURN)

enum way { BY_RETURN, BY_JUMP, BY_LONGJMP, BY_TRAP_RETURN };
/* Programs count from 1. */
enum program { NO_PROGRAM, PROGRAM_A, PROGRAM_B };

static struct thread {
    /* Where it goes on: in the frame, if there is one. */
    struct frame *frame;
    struct context context;
    word is_alive, is_in_setjmp, program;
    /* What a signal broke into, and where that frame was. */
    struct frame before_signal, *signalled;
} threads[MAX_THREADS];

static volatile word others_alive, is_handling;

extern char image_start[], image_end[], program_a[], program_a_end[], program_b[], program_b_end[];
__asm__(".macro embed name, file\n.balign 8\n\\name:\n.incbin \"\\file\"\n.balign 8\n\\name\\()_end:\n.endm\n"
        ".section .rodata\n"
#if HAS_PROGRAM
        "embed program_a, a.bin\n"
#endif
#if HAS_SECOND_PROGRAM
        "embed program_b, b.bin\n"
#endif
        ".text");

INLINE void copy(volatile void *to, const void *from, const void *end) {
    for (word index = 0; (const word *)from + index < (const word *)end; index++)
        ((volatile word *)to)[index] = ((const word *)from)[index];
}

#include "functions.h"

SIGNAL_ROUTINE(kernel_1)

/* The instruction log tells by these two which program is mapped. */
NOINLINE void use_program_a(word caller) { ENTER(use_program_a, caller), map_program(PROGRAM_MEMORY(PROGRAM_A)); }
NOINLINE void use_program_b(word caller) { ENTER(use_program_b, caller), map_program(PROGRAM_MEMORY(PROGRAM_B)); }

/* The next thread to run, with its program mapped. */
NOINLINE word choose(word caller) {
    word here = ENTER(choose, caller), next = RECORD->thread + (here >> 2 & 1);
    /* Before the record overflows, a kernel that gets nowhere ends with none. */
    if (here > MAX_LINES - 1000) power_off();
    do next = (next + 1) % MAX_THREADS;
    while (!threads[next].is_alive);
    if (HAS_PROGRAM && threads[next].program == PROGRAM_A) use_program_a(here);
    if (HAS_SECOND_PROGRAM && threads[next].program == PROGRAM_B) use_program_b(here);
    return next;
}

/* The call is the old thread's last. */
#define SWITCH(name, ...) (ENTER(name, here), RECORD->thread = next, name(__VA_ARGS__))

NOINLINE void resume(word caller, word next) {
    static const unsigned char ways[] = {WAYS};
    word here = ENTER(resume, caller), way = ways[here % sizeof ways];
    struct thread *old = &threads[RECORD->thread], *new = &threads[next];
    old->is_in_setjmp = 0;
    if (new->frame) {
        SWITCH(switch_to_frame, &old->context, new->frame);
    } else if (HAS_BY_RETURN && way == BY_RETURN && !new->is_in_setjmp) {
        SWITCH(switch_by_return, &old->context, &new->context);
    } else if (HAS_BY_JUMP && way == BY_JUMP) {
        SWITCH(switch_by_jump, &old->context, &new->context);
    } else if (HAS_BY_TRAP_RETURN && way == BY_TRAP_RETURN) {
        SWITCH(switch_by_trap_return, &old->context, &new->context);
    } else {
#if HAS_BY_LONGJMP
        old->is_in_setjmp = 1;
        if (!CALL(setjmp, &old->context)) SWITCH(longjmp, &new->context);
#endif
    }
}

NOINLINE void resumed(word caller) { ENTER(resumed, caller); }

NOINLINE void schedule(word caller) {
    word here = ENTER(schedule, caller), next = choose(here);
    if (next == RECORD->thread) return;
    threads[RECORD->thread].frame = 0;
    resume(here, next);
    if (VARIANT & 4) resumed(here);
}

INLINE int switches_in_call(word here) { return SWITCHES_IN_CALLS && !(HAS_IN_TRAP && here & 2); }

NOINLINE void yield(word caller) {
    word here = ENTER(yield, caller);
    if (!switches_in_call(here)) return syscall(here, SYS_YIELD);
    if (HAS_TIMER) interrupts_off();
    schedule(here);
    if (HAS_TIMER) interrupts_on();
}

INLINE void end_thread(void) { threads[RECORD->thread].is_alive = 0, others_alive--; }

/* Returns the frame that the trap is to leave by. */
NOINLINE struct frame *reschedule(word caller, struct frame *frame) {
    word here = ENTER(reschedule, caller);
    if (!HAS_HANDLER_STACK && switches_in_call(here)) return schedule(here), frame;
    threads[RECORD->thread].frame = frame;
    word next = choose(here);
    if (!threads[next].frame) resume(here, next);
    RECORD->thread = next;
    return threads[next].frame;
}

NOINLINE void deliver(word caller, struct frame *frame, word interrupted) {
    struct thread *thread = &threads[RECORD->thread];
    ENTER(deliver, caller);
    copy(&thread->before_signal, thread->signalled = frame, frame + 1);
    frame->pc = RECORD->routines[RECORD->thread], frame->arguments[0] = interrupted;
}

/* Runs generated functions, which may trap in turn unless this trap is itself nested. */
NOINLINE void handle(word caller, function *first) {
    word here = ENTER(handle, caller), is_nested = is_handling;
    is_handling = 1, RECORD->handler_stack = 0;
    run_task(first, here, 2, HAS_NESTED_TRAPS && !is_nested ? MAY_TRAP : 0);
    if (!is_nested) is_handling = 0, RECORD->handler_stack = HANDLER_STACK;
}

/* Periods differ, so that interrupts come at all sorts of places. */
INLINE void wind_timer(word here) { set_timer(PERIOD + here * 37 % 512); }

NOINLINE struct frame *on_timer(word caller, struct frame *frame) {
    word here = ENTER(on_timer, caller), waiting = RECORD->waiting[RECORD->thread];
    if (SELDOM(0)) handle(here, kernel_2);
    if (HAS_SIGNALS && waiting) RECORD->waiting[RECORD->thread] = 0, deliver(here, frame, waiting);
    wind_timer(here);
    return THREADS > 1 && OFTEN(1) ? reschedule(here, frame) : frame;
}

NOINLINE struct frame *on_fault(word caller, struct frame *frame) {
    word here = ENTER(on_fault, caller);
    handle(here, kernel_3);
    if (here & 1) frame->pc += FAULT_BYTES;
    else frame->arguments[1] = SHARED;
    return frame;
}

NOINLINE struct frame *on_syscall(word caller, struct frame *frame) {
    word here = ENTER(on_syscall, caller), number = frame->arguments[1];
    struct thread *thread = &threads[RECORD->thread];
    if (number == SYS_WORK) handle(here, kernel_4);
    if (HAS_SIGNALS && number == SYS_SIGNAL) deliver(here, frame, frame->arguments[0]);
    if (HAS_SIGNALS && number == SYS_SIGNAL_RETURN)
        copy(frame = thread->signalled, &thread->before_signal, &thread->before_signal + 1);
    if (number == SYS_EXIT) end_thread();
    return THREADS > 1 && (number == SYS_YIELD || number == SYS_EXIT) ? reschedule(here, frame) : frame;
}

NOINLINE struct frame *trap(struct frame *frame) {
    enum cause cause = acknowledge(frame);
    word root = ENTER(TRAP, HAS_PROGRAM && cause != TIMER && is_user(frame) ? frame->arguments[0] : 0);
    word here = ENTER(trap, root);
    if (HAS_TIMER && cause == TIMER) return on_timer(here, frame);
    return HAS_FAULTS && cause == FAULT ? on_fault(here, frame) : on_syscall(here, frame);
}

NOINLINE void live(word caller, function *first) {
    word here = ENTER(live, caller);
    RECORD->routines[RECORD->thread] = (word)on_signal;
    if (HAS_TIMER) interrupts_on();
    run_task(first, here, BUDGET, MAY_ALL);
}

NOINLINE void leave(word caller) {
    word here = ENTER(leave, caller);
    if (!switches_in_call(here)) syscall(here, SYS_EXIT);
    if (HAS_TIMER) interrupts_off();
    end_thread();
    schedule(here);
    __builtin_trap();
}

NOINLINE void run_program(word caller) {
    word here = ENTER(run_program, caller);
    start_frame(FIRST_FRAME(RECORD->thread), PROGRAM, USER_STACK(RECORD->thread));
    CALL(enter_user, FIRST_FRAME(RECORD->thread));
}

/* With no `entry` it starts in its program. */
NOINLINE void spawn(word caller, word number, void (*entry)(void), word program) {
    word here = ENTER(spawn, caller);
    struct thread *thread = &threads[number];
    thread->is_alive = 1, thread->frame = 0, thread->is_in_setjmp = 0, thread->program = program, others_alive++;
    if (!entry) start_frame(thread->frame = FIRST_FRAME(number), PROGRAM, USER_STACK(number));
    else if (switches_in_call(here * 2)) start_context(&thread->context, (word)FIRST_FRAME(number), (word)entry);
    else start_frame(thread->frame = FIRST_FRAME(number) - 1, (word)entry, 0);
}

#include "threads.h"

/* QEMU runs an unknown number of its instructions. */
NOINLINE void stop(word caller) {
    ENTER(stop, caller);
    if (HAS_RESET && !RECORD->boots++) {
        reset();
    } else {
        RECORD->lines[0] = RECORD->count;
        for (word byte = 0; byte < 4 * (RECORD->count + 1); byte++) put(((volatile char *)RECORD->lines)[byte]);
        power_off();
    }
    for (;;) halt();
}

NOINLINE void run(word caller) {
    word here = ENTER(run, caller);
    RECORD->handler_stack = HANDLER_STACK;
    machine_init();
#if HAS_PROGRAM
    copy((void *)PROGRAM_MEMORY(PROGRAM_A) + PROGRAM % 0x200000, program_a, program_a_end);
#endif
#if HAS_SECOND_PROGRAM
    copy((void *)PROGRAM_MEMORY(PROGRAM_B) + PROGRAM % 0x200000, program_b, program_b_end);
#endif
    /* A reset leaves memory as it was. */
    threads[0].is_alive = 1, threads[0].frame = 0;
    spawn_threads(here);
    if (HAS_TIMER) wind_timer(here);
    live(here, kernel_0);
    while (others_alive) yield(here);
    interrupts_off();
    stop(here);
}

NOINLINE void move(word caller) {
    ENTER(move, caller);
    copy(image_start + DISTANCE, image_start, image_end);
}

NOINLINE void start(void) {
    word here = ENTER(start, ENTER(_start, 0));
    if (HAS_MOVE) move(here);
    if (HAS_MOVE && (VARIANT & 8) != 0) CALL(return_further, DISTANCE);
    else if (HAS_MOVE) ((void (*)(word))((word)run + DISTANCE))(here);
    run(here);
}
