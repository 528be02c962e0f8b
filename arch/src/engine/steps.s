// Macros that list every instruction of the hooks in `guprof_steps`, with what to do if an interrupt comes just
// before it. They also count instructions, so that no cost is counted by a person.
//
//   .Lindex   the next row's number
//   .Lcount   instructions run since the kernel's own code, the sled's call included
//   .Lfix     see `Fix` in hooks.rs
//   .Ltarget  the row at which the hook goes on after the interrupt
//   .Lbase    .Lcount at that row
//   .Lentry   the flag for an entry hook, or 0

.pushsection .rodata.guprof_steps, "a"
.balign 2
.globl guprof_steps, guprof_steps_end
.hidden guprof_steps, guprof_steps_end
guprof_steps:
.popsection

.set .Lindex, 0
.set .Lcount, 0
.set .Lfix, {keep}
.set .Ltarget, 0
.set .Lbase, 0
.set .Lentry, 0

.macro guprof_row
77:
    .pushsection .rodata.guprof_steps, "a"
    .short 77b - guprof_anchor, .Ltarget
    .byte .Lcount - .Lbase, .Lfix | .Lentry
    .popsection
    .set .Lindex, .Lindex + 1
    .set .Lcount, .Lcount + 1
.endm

.macro guprof_step instruction:vararg
    guprof_row
    \instruction
.endm

// A store that the slow path makes on the hook's behalf, if an interrupt comes first.
.macro guprof_store fix, instruction:vararg
    .set .Lfix, \fix
    guprof_step \instruction
.endm

// From here on nothing has changed that matters, so an interrupted hook starts again.
.macro guprof_restart
    .set .Ltarget, .Lindex
    .set .Lbase, .Lcount
    .set .Lfix, {rewind}
.endm

// rcx = this CPU's word. With several CPUs, `init` rewrites these 9 bytes as `mov rcx, gs:[offset]`.
.macro guprof_load_word
    .set .Lsaved_fix, .Lfix
    .set .Lfix, .Lfix | {loads_word}
    guprof_row
    .set .Lfix, .Lsaved_fix
    .byte 0x2e, 0x2e
    mov rcx, [rip + guprof_word]
.endm

// Reads the clock. With `precise`, all code before it ends first, and none after it starts.
.macro guprof_read_tsc precise
    .if \precise
    guprof_step lfence
    .endif
    guprof_step rdtsc
    .set .Lread, .Lcount
    .if \precise
    guprof_step lfence
    .endif
.endm

.macro guprof_function name
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .set .Lcount, 1
    .set .Lfix, {keep}
.endm

.macro guprof_constant name, values:vararg
    .pushsection .rodata.guprof_counts, "a"
    .balign 4
    .globl \name
    .hidden \name
\name:
    .long \values
    .popsection
.endm

.pushsection .text.guprof_hooks, "ax"
.balign 64
.globl guprof_anchor
.type guprof_anchor, @function
guprof_anchor:
    int3
