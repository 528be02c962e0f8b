/* Calls whose lengths follow from their instructions, for RV64 with none compressed. */

.macro routine name
.type \name, %function
\name:
.endm
/* Two instructions, and three with the return. */
.macro enter name
routine \name
    addi sp, sp, -16; sd ra, (sp)
.endm
.macro leave name
    ld ra, (sp); addi sp, sp, 16; ret
.size \name, . - \name
.endm
/* It takes 2 * a0 + 1. */
.macro counting name
routine \name
1:  addi a0, a0, -1; bnez a0, 1b; ret
.size \name, . - \name
.endm

.section .text.entry, "ax"
.globl _start
routine _start
    la sp, stack; la t0, handler; csrw mtvec, t0; jal main
.size _start, . - _start

.text
counting spin
counting jumped_to
counting delay

enter main
    jal usual; jal rare
    li a0, 9; jal down
.rept 4
    jal jumps; jal blocks
.endr
    jal asks; jal power_off
leave main

/* 1,006,006 in all. */
enter usual
    li s0, 1000
1:  mv a0, s0; jal spin; addi s0, s0, -1; bnez s0, 1b
leave usual

enter rare
    li a0, 2000; jal spin
leave rare

/* 8 * a0 + 6 */
enter down
    beqz a0, 1f; addi a0, a0, -1; jal down
1:
leave down

routine jumps
    li a0, 10; j jumped_to
.size jumps, . - jumps

enter asks
.irp count, 5, 50, 7
    li a0, \count; ecall
.endr
    li a0, 1; unimp
leave asks

/* 2 * a0 + 4 */
routine handler
    csrr t0, mepc; addi t0, t0, 4; csrw mepc, t0
1:  addi a0, a0, -1; bnez a0, 1b; mret
.size handler, . - handler

routine switch
    sd ra, (a0); sd sp, 8(a0); ld ra, (a1); ld sp, 8(a1); ret
.size switch, . - switch

/* 15 of its own thread's, and a turn of the other. */
enter blocks
    la a0, first; la a1, second; jal switch
leave blocks

/* Its first turn takes 213, and each later one 214. */
routine other
1:  li a0, 100; jal delay; la a0, second; la a1, first; jal switch; j 1b
.size other, . - other

routine power_off
    li t0, 0x100000; li t1, 0x5555; sw t1, (t0)
1:  wfi; j 1b
.size power_off, . - power_off

.data
first: .quad 0, 0
second: .quad other, other_stack
.bss
.balign 16
.space 16384
stack:
.space 16384
other_stack:
