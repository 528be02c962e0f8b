// Loops through the real hooks. Each takes its number of turns in edi, and the node that gathers the time in rsi.
// A first event absorbs the time before the loop, and as many instructions follow it as follow every later one.

.pushsection .text.guprof_hooks, "ax"

.macro guprof_loop name
    .balign 16
    .globl \name
    .hidden \name
    .type \name, @function
\name:
.endm

// Stands for a function's own work. A CPU runs some of it in the shadow of `rdtsc`, so the hooks add less to a real
// function than they would take with nothing between them.
.macro guprof_work
    .rept 12
    .irp register, eax, ecx, edx, r8d, r9d, r10d
    add \register, \register
    .endr
    .endr
.endm

// The key of a call from the site in `register` to the callee in rdx.
.macro guprof_key register
    imul \register, \register, {site_factor}
    add \register, rdx
.endm

.macro guprof_call_loop name, entry, return
guprof_loop \name
    lea rdx, [rip + 6f]
    lea rax, [rip + 4f]
    lea r11, [rip + 5f]
    guprof_key rax
    guprof_key r11
    mov [rsi + {key}], rax
    call 3f
4:  mov [rsi + {key}], r11
    mov qword ptr [rsi + {before}], 0
    mov qword ptr [rsi + {own}], 0
2:  call 3f
5:  nop
    dec edi
    jnz 2b
    ret
    .balign 16
3:  .byte 0x2e, 0x2e, 0x2e, 0x2e, 0x2e, 0x2e
    call \entry
6:  guprof_work
    call \return
    ret
.endm

guprof_call_loop guprof_time_calls, guprof_entry_hook, guprof_return_hook
guprof_call_loop guprof_time_traced_calls, guprof_tracing_entry_hook, guprof_tracing_return_hook
guprof_call_loop guprof_time_precise_calls, guprof_precise_entry_hook, guprof_precise_return_hook
guprof_call_loop guprof_time_precise_traced_calls, guprof_precise_tracing_entry_hook, guprof_precise_tracing_return_hook

.macro guprof_gate_loop name, doors, nops=0
guprof_loop \name
    call \doors + 16 * {probe}
    mov qword ptr [rsi + {own}], 0
    .fill 1 + \nops, 1, 0x90
2:  call \doors + 16 * {probe}
    .fill \nops, 1, 0x90
    dec edi
    jnz 2b
    ret
.endm

guprof_gate_loop guprof_time_gate, guprof_doors
guprof_gate_loop guprof_time_padded_gate, guprof_doors, {padding}
guprof_gate_loop guprof_time_precise_gate, guprof_precise_doors

// These return the ticks for the loop and two more instructions.
.macro guprof_timed_loop name, body:vararg
guprof_loop \name
    rdtsc
    mov esi, eax
2:  \body
    dec edi
    jnz 2b
    rdtsc
    sub eax, esi
    ret
.endm

guprof_timed_loop guprof_time_jumps, call guprof_jump_hook
guprof_timed_loop guprof_time_work, guprof_work

.purgem guprof_timed_loop
.purgem guprof_gate_loop
.purgem guprof_key
.purgem guprof_work
.purgem guprof_call_loop
.purgem guprof_loop
.popsection
