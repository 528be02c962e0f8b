/* A Cortex-M kernel that runs covered.c, and then code with conditions of Thumb's own. */

    .syntax unified
    .section .text.entry, "ax"
    .word 0x20008000, _start
    .globl _start
    .thumb_func
_start:
    movs r0, #20
    bl covered
    movs r4, #5
1:  bl early
    subs r4, #1
    it ne
    bne 1b /* IT */
    movs r0, #0x18
    ldr r1, =0x20026
    bkpt 0xab
    .ltorg
    .thumb_func
early:
    cmp r4, #2
    it hi
    bxhi lr /* RETURN */
    bx lr /* LAST */
    .word 0xd000d000
