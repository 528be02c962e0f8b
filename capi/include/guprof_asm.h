/* The part of guprof.h for .S files, in AT&T or Intel syntax. Each macro keeps every register and flag. */

.macro guprof_sled_ event
#ifndef GUPROF_OFF
.Lguprof_sled\@: .byte 0x0f, 0x1f, 0x44, 0x00, 0x00
    .pushsection guprof_sleds, "ao?", @progbits, .Lguprof_sled\@
    .balign 4
    .if \event > 3
    .hidden guprof_event_\event
    .long .Lguprof_sled\@ - ., \event, guprof_event_\event - ., 1
    .else
    .long .Lguprof_sled\@ - ., \event, 0, 0
    .endif
    .popsection
#endif
.endm

/* A nop that carries a stub's numbers. */
.macro guprof_stub_ vector, words, instructions
#ifndef GUPROF_OFF
    .byte 0x0f, 0x1f, 0x80
    .short \vector
    .byte \words, \instructions
#endif
.endm

/* Step 3. Announces an interrupt, trap or system call. Put it as early in the stub as %gs and the stack are the
 * kernel's, and before any general register changes.
 *   vector        0 to 255, or 256 for the syscall instruction
 *   words         the 8-byte words between %rsp and the frame's rip, such as an error code
 *   instructions  how many the stub ran before this, so that they are not charged to what it interrupted */
.macro guprof_interrupt_enter vector, words=0, instructions=0
#ifndef GUPROF_OFF
    .if (\vector) == 2
    call guprof_park
    .endif
#endif
    guprof_sled_ 12
    guprof_stub_ (\vector), (\words), (\instructions)
.endm

/* Ends the interrupt. Put it as late in the stub as %gs is the kernel's.
 *   instructions  how many the stub runs after this, its iretq included */
.macro guprof_interrupt_leave instructions=1
    guprof_sled_ 7
    guprof_stub_ 0, 0, (\instructions)
.endm

/* For the very start of a hand-written function, which must be 16-byte aligned. */
.macro guprof_asm_entry
    guprof_sled_ 0
.endm

/* In such a function, these take the place of `ret`, and of a `jmp` to another function. */
.macro guprof_asm_return
    guprof_sled_ 1
    ret
.endm

.macro guprof_asm_jump target:vararg
    guprof_sled_ 2
    jmp \target
.endm
