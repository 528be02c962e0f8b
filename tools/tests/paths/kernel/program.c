/* A user program. All programs have the same library at the same address, and then their own functions. */

#include "steps.h"

NOINLINE void yield(word caller) { syscall(ENTER(yield, caller), SYS_YIELD); }

#include "library.h"
/* It also defines MAIN, NAME_OF_MAIN and FIRST_FUNCTION. */
#include OWN

SIGNAL_ROUTINE(library_0)

__attribute__((section(".text.entry"))) NOINLINE void MAIN(void) {
    word here = add_line(NAME_OF_MAIN, 0);
    RECORD->routines[RECORD->thread] = (word)on_signal;
    run_task(FIRST_FUNCTION, here, BUDGET, MAY_ALL);
    syscall(here, SYS_EXIT);
    __builtin_trap();
}
