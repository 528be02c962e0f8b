// The hot path. It takes no lock, uses no vector register and needs no stack alignment. It changes only the flags,
// which are dead at a function's entry and return.
//
// The stack in the entry hook:      and in the return hook:
//     caller's return address           caller's return address
//     address after the sled            address of the function's `ret`
//     rax, rcx, rdx                     rax, rcx, rdx
//     rdi, when tracing                 rdi, when tracing    <- Frame::sp, in both
//     rsi
//
// `top` is a frame's offset in its low 16 bits. Above them it tallies what the hooks have cost, at no further cost.
//
// Adding the interval to `last` is the commit. An interrupt before it sends the hook back to its start, and one after
// it has the remaining stores made for the hook. So no thread ever sleeps or migrates with a CPU's block in hand.

.set .Lprobe_steps, 6
// The instructions from a sled to the gate, by way of a door.
.set .Ldoor_steps, 7

.macro guprof_save trace
    guprof_step push rax
    guprof_step push rcx
    guprof_step push rdx
    .if \trace
    guprof_step push rdi
    .endif
.endm

.macro guprof_restore trace
    .set .Lfix, {keep}
    .if \trace
    guprof_step pop rdi
    .endif
    guprof_step pop rdx
    guprof_step pop rcx
    guprof_step pop rax
    guprof_step ret
.endm

// rdi = &ring[min(cursor, limit) & mask]
.macro guprof_find_entry trace
    .if \trace
    guprof_step mov rdi, [rcx + {cursor}]
    guprof_step cmp rdi, [rcx + {limit}]
    guprof_step cmova rdi, [rcx + {limit}]
    guprof_step and rdi, [rcx + {mask}]
    guprof_step add rdi, [rcx + {ring}]
    .endif
.endm

// rax = rdtsc() - last; unless it fits 32 bits, go to `slow`
.macro guprof_read_clock trace, precise, slow
    guprof_read_tsc \precise
    .if \trace
    guprof_step mov [rdi + {entry_at}], eax
    guprof_step mov [rdi + {entry_at} + 4], edx
    .endif
    guprof_step sub eax, [rcx + {last}]
    guprof_step sbb edx, [rcx + {last} + 4]
    guprof_step jnz \slow
    .set .Lat_slow, .Lcount
.endm

// last += rax; node.bucket += rax; node.count += 1
.macro guprof_commit trace, node, node32, kind, bucket, count, exit
    .if \trace
    guprof_step mov [rdi + {entry_ticks}], eax
    guprof_step mov [rdi + {entry_what}], \node32
    guprof_step or dword ptr [rdi + {entry_what}], \kind
    .endif
    guprof_step add [rcx + {last}], rax
    .set .Ltarget, \exit
    .if \trace
    guprof_store {do_trace}, add qword ptr [rcx + {cursor}], {entry_bytes}
    .endif
    guprof_store {do_bucket}, add [rcx + \node + \bucket], eax
    guprof_store {do_carry}, adc dword ptr [rcx + \node + \bucket + 4], 0
    guprof_store {do_count}, inc qword ptr [rcx + \node + \count]
.endm

// Hands the event to the gate, with the number of instructions spent so far. In the slow path's own code, gives up.
.macro guprof_to_gate name, trace, precise, count, event
    .set .Lcount, \count
    .set .Ltarget, .Lstart
    .if .Lentry
    .set .Lfix, {rewind_walk}
    .else
    .set .Lfix, {rewind}
    .endif
    guprof_step cmp word ptr [rcx + {top}], {busy}
    guprof_step je .L\name\()_out
    .if .Lentry
    guprof_step movzx eax, word ptr [rcx + rsi + {probes}]
    guprof_step imul eax, eax, .Lprobe_steps << 8
    .else
    guprof_step xor eax, eax
    .endif
    .set .Lfix, {keep}
    .if .Lentry
    guprof_step pop rsi
    .endif
    .if !\trace
    guprof_step push rdi
    .endif
    guprof_step lea edi, [rax + \event + ((.Lcount + 1 - .Ldoor_steps) << 8)]
    .if \precise
    guprof_step jmp guprof_precise_gate
    .else
    guprof_step jmp guprof_gate
    .endif
.endm

// key = (site * SITE_FACTOR + callee) * top.node.seed; node = the table's entry for it
// node.before += interval; node.calls += 1; top += node.step; *top = (node, sp)
//
// Without `timed` it only counts the call, on an arc.
.macro guprof_entry name, timed, trace, precise
    .set .Lentry, {in_entry_hook}
    .set .Lexit, .Lindex
    .set .Lfix, {keep}
.L\name\()_out:
    guprof_step pop rsi
    guprof_restore \trace

    .balign 16
    guprof_function \name
    guprof_save \trace
    guprof_step push rsi
    guprof_restart
    .set .Lstart, .Ltarget
    guprof_load_word
    guprof_step jecxz .L\name\()_out
    guprof_step movzx esi, word ptr [rcx + {top}]
    guprof_step imul rax, [rsp + 40 + 8 * \trace], {site_factor}
    guprof_step add rax, [rsp + 32 + 8 * \trace]
    .if \timed
    guprof_step mov edx, [rcx + rsi + {frame_node}]
    guprof_step imul rax, [rcx + rdx + {seed}]
    .else
    guprof_step imul rax, [rcx + {arc_seed}]
    .endif
    // The product's high half is the slot and its low half the key. A frame with no room above it has zero slots.
    guprof_step mul qword ptr [rcx + rsi + {frame_slots}]
    guprof_step mov esi, [rcx + rdx * 4 + {table}]
    .set .Lat_probe, .Lcount
    .set .Lfix, {rewind_walk}
.L\name\()_probe:
    guprof_step cmp rax, [rcx + rsi + {key}]
    guprof_step jne .L\name\()_next

    .if \timed
    guprof_find_entry \trace
    guprof_read_clock \trace, \precise, .L\name\()_slow
    guprof_commit \trace, rsi, esi, {traced_call}, {before}, {calls}, .Lexit
    guprof_store {do_nothing}, mov eax, [rcx + rsi + {step}]
    // The top moves first, so that an interrupt that nobody announces cannot overwrite the new frame.
    guprof_store {do_top}, add [rcx + {top}], rax
    guprof_store {do_nothing}, movzx eax, word ptr [rcx + {top}]
    guprof_store {do_node}, mov [rcx + rax + {frame_node}], esi
    guprof_store {still_runs}, pop rsi
    .set .Ltarget, .Lexit + 1
    guprof_store {do_sp}, mov [rcx + rax + {frame_sp}], rsp
    guprof_restore \trace
    .set .Lafter_entry, .Lcount - .Lread
    .else
    guprof_step inc qword ptr [rcx + rsi + {calls}]
    .set .Lfix, {keep}
    guprof_step pop rsi
    guprof_restore 0
    .endif

    .set .Lcount, .Lat_probe + 2
    .set .Ltarget, .Lstart
    .set .Lfix, {rewind_walk}
.L\name\()_next:
    guprof_step cmp dword ptr [rcx + rsi + {next}], 0
    guprof_step je .L\name\()_miss
    guprof_step mov esi, [rcx + rsi + {next}]
    .if .Lcount + 1 - .Lat_probe - .Lprobe_steps
    .error "the walk's length is not .Lprobe_steps"
    .endif
    // From here the next node's `probes` accounts for this step.
    .set .Lcount, .Lat_probe - 1
    guprof_step jmp .L\name\()_probe
.L\name\()_miss:
    guprof_to_gate \name, \trace, \precise, (.Lat_probe+4), {call}
    .if \timed
.L\name\()_slow:
    guprof_to_gate \name, \trace, \precise, .Lat_slow, {call}
    .endif
    .size \name, . - \name
.endm

// top.node.own += interval; top.node.returns += 1; top -= 1
.macro guprof_return name, trace, precise
    .set .Lentry, 0
    .set .Lexit, .Lindex
.L\name\()_out:
    guprof_restore \trace

    .balign 16
    guprof_function \name
    guprof_save \trace
    guprof_restart
    .set .Lstart, .Ltarget
    guprof_load_word
    guprof_step jecxz .L\name\()_out
    guprof_find_entry \trace
    guprof_read_clock \trace, \precise, .L\name\()_slow
    guprof_step movzx edx, word ptr [rcx + {top}]
    guprof_step cmp rsp, [rcx + rdx + {frame_sp}]
    guprof_step jne .L\name\()_stranger
    .set .Lat_stranger, .Lcount
    guprof_step mov edx, [rcx + rdx + {frame_node}]
    guprof_commit \trace, rdx, edx, {traced_return}, {own}, {returns}, .Lexit
    .set .Llength, .Lcount + 5 + \trace
    .set .Lstep, (.Llength << {tally_shift}) - {frame_bytes}
    guprof_store {do_top}, add qword ptr [rcx + {top}], .Lstep
    guprof_restore \trace
    // An interval's share of the hook that opened it must not depend on which hook that was.
    .if (.Lcount + 1 - .Lread - .Lafter_entry) | (.Lcount - .Llength)
    .error "the entry hook, and the return hook with the function's ret, differ in length after rdtsc"
    .endif
    guprof_constant \name\()_lengths, .Lread, .Llength

.L\name\()_slow:
    guprof_to_gate \name, \trace, \precise, .Lat_slow, {ret}
.L\name\()_stranger:
    guprof_to_gate \name, \trace, \precise, .Lat_stranger, {ret}
    .size \name, . - \name
.endm

guprof_entry guprof_entry_hook, 1, 0, 0
guprof_return guprof_return_hook, 0, 0

// top.jumper = the sled's address; top.node += JUMPED. The clock is read at the target's entry.
.Ljump_out:
    guprof_step pop rcx
    guprof_step pop rax
    guprof_step ret
.balign 16
guprof_function guprof_jump_hook
    guprof_step push rax
    guprof_step push rcx
    guprof_restart
    guprof_load_word
    guprof_step jecxz .Ljump_out
    guprof_step movzx eax, word ptr [rcx + {top}]
    guprof_step add rcx, rax
    guprof_step mov rax, [rsp + 16]
    guprof_step mov [rcx + {frame_jumper}], rax
    guprof_step or dword ptr [rcx + {frame_node}], {jumped}
    .set .Lfix, {keep}
    guprof_step pop rcx
    guprof_step pop rax
    guprof_step ret
.size guprof_jump_hook, . - guprof_jump_hook
guprof_constant guprof_jump_hook_length, .Lcount
guprof_constant guprof_probe_length, .Lprobe_steps

guprof_entry guprof_tracing_entry_hook, 1, 1, 0
guprof_return guprof_tracing_return_hook, 1, 0
guprof_entry guprof_precise_entry_hook, 1, 0, 1
guprof_return guprof_precise_return_hook, 0, 1
guprof_entry guprof_precise_tracing_entry_hook, 1, 1, 1
guprof_return guprof_precise_tracing_return_hook, 1, 1
guprof_entry guprof_counting_hook, 0, 0, 0
