// The way into the slow path. It keeps every register and flag, and times itself.

// Compiled code may use vector registers, if the target has them.
.macro guprof_vectors save
    .if {vector_bytes}
    .if \save
    sub rsp, 16 * {vector_bytes}
    .endif
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .if {vector_bytes} == 32 && \save
    vmovups [rsp + 32 * \n], ymm\n
    .elseif {vector_bytes} == 32
    vmovups ymm\n, [rsp + 32 * \n]
    .elseif \save
    movups [rsp + 16 * \n], xmm\n
    .else
    movups xmm\n, [rsp + 16 * \n]
    .endif
    .endr
    .endif
.endm

// A door is 16 bytes that take one event to the gate, for the sleds that no hook serves.
//
// At the gate rax, rcx, rdx and rdi are pushed. edi is the event, plus 256 times the instructions that came before
// beyond a door's. `Saved` in snapshot.rs is the picture of the stack.
.macro guprof_doors_and_gate doors, name, precise
    .balign 16
    guprof_function \doors
    .set .Levent, 0
    .rept {events}
    .balign 16
    // Nothing here needs repair, so the table can do without it.
    push rax
    push rcx
    push rdx
    push rdi
    mov edi, .Levent
    jmp \name
    .set .Levent, .Levent + 1
    .endr
    .size \doors, . - \doors

.L\name\()_off:
    jmp .L\name\()_out
    // The slow path may call code that has sleds. Only an NMI, or a start, may enter while it runs.
.L\name\()_busy:
    cmp dil, {enter}
    je .L\name\()_open
    cmp dil, {start}
    je .L\name\()_open
    jmp .L\name\()_out

    .balign 16
    guprof_function \name
    .set .Lcount, .Ldoor_steps
    guprof_step pushfq
.globl \name\()_cli
.hidden \name\()_cli
\name\()_cli:
    guprof_step cli
    guprof_step push rsi
    guprof_restart
    guprof_load_word
    guprof_step jecxz .L\name\()_off
    guprof_read_tsc \precise
    guprof_constant \name\()_length, .Lread
    guprof_step mov rsi, [rcx + {top}]
    guprof_step cmp rsi, {busy}
    guprof_step je .L\name\()_busy
.L\name\()_open:
    guprof_step mov qword ptr [rcx + {top}], {busy}
    .set .Lfix, {keep}
    guprof_step push r8
    push r9
    push r10
    push r11
    push rbp
    mov rbp, rsp
    and rsp, -16
    guprof_vectors 1
    cld
    // slow(request, top, now, block, saved)
    mov r8, rbp
    shl rdx, 32
    or rdx, rax
    call [rip + {entrance}]
    guprof_vectors 0
    leave
    pop r11
    pop r10
    pop r9
    pop r8
    mov rsi, rax
    cmp rax, {busy}
    je .L\name\()_out

    guprof_restart
    guprof_load_word
    guprof_read_tsc \precise
    guprof_step shl rdx, 32
    guprof_step or rax, rdx
    guprof_step add rax, [rcx + {ahead}]
    guprof_step mov [rcx + {last}], rax
    guprof_step mov [rcx + {resumed}], rax
    guprof_step mov [rcx + {top}], rsi
    .set .Lfix, {keep}
.L\name\()_out:
    guprof_step pop rsi
    popfq
    pop rdi
    pop rdx
    pop rcx
    pop rax
    ret
    .size \name, . - \name
.endm

guprof_doors_and_gate guprof_doors, guprof_gate, 0
guprof_doors_and_gate guprof_precise_doors, guprof_precise_gate, 1

// If this CPU's word says "parked": answers the rendezvous, waits for its end, and serialises, as both vendors'
// manuals ask of a CPU whose code another has changed. It has no sled and keeps every register and flag, since an
// NMI's stub calls it too.
.balign 16
guprof_function guprof_park
    guprof_step pushfq
    guprof_step push rcx
    guprof_load_word
    guprof_step test ecx, ecx
    guprof_step jnz .Lpark_out
    btr rcx, 63
    jnc .Lpark_out
    push rax
    push rbx
    push rdx
    shr rcx, 32
    dec ecx
.Lpark_wait:
    bt [rip + {answered}], ecx
    jc .Lpark_answered
    lock bts [rip + {answered}], ecx
.Lpark_answered:
    pause
    cmp byte ptr [rip + {holding}], 0
    jne .Lpark_wait
    xor eax, eax
    cpuid
    pop rdx
    pop rbx
    pop rax
.Lpark_out:
    guprof_step pop rcx
    guprof_step popfq
    guprof_step ret
guprof_constant guprof_park_length, .Lcount
.size guprof_park, . - guprof_park
guprof_function guprof_hooks_end
    int3
.popsection

.pushsection .rodata.guprof_steps, "a"
guprof_steps_end:
.popsection

.pushsection .data.guprof, "aw"
.balign 64
.globl guprof_word, guprof_memory
.hidden guprof_word
guprof_word:
    .quad 0
// For whoever reads a core file: the address and length of the memory, then of the trace ring.
.type guprof_memory, @object
guprof_memory:
    .quad 0, 0, 0, 0
.size guprof_memory, 32
.popsection

.irp name, row, step, store, restart, load_word, function, constant, save, restore, find_entry, read_clock, commit, to_gate, entry, return, vectors, read_tsc, doors_and_gate
.purgem guprof_\name
.endr
