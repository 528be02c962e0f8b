/* Cortex-M3 on mps2-an385. Threads are on the process stack, and a trap within another may come as a HardFault.
 *
 * Only a handler can leave by a frame, and it can leave no other way. So the recipe keeps changes of threads in calls
 * apart from those in traps, and what they would need is not defined here. */

#include "arm.h"

#define AT(address) (*(volatile unsigned *)(address))
#define SYSTICK ((volatile unsigned *)0xe000e010)
#define UART ((volatile unsigned *)0x40004000)
#define FAULT_STATUS AT(0xe000ed28)
#define TIMER_PRIORITY 0x80

/* The CPU stores the part from `arguments` on. */
struct frame {
    word priority, kept[8], way_back, arguments[2], others[4], pc, status;
};

__asm__(".section .text.entry, \"ax\"\n"
        ".word " TEXT(SHARED) " + 0x180000, _start\n.rept 14\n.word stub_trap\n.endr\n"
        ".text\n"
        "routine _start\n mov r0, #" TEXT(TIMER_PRIORITY) "\n msr basepri, r0\n number r0, " TEXT(SHARED) " + 0x100000\n"
        " msr psp, r0\n mov r0, #2\n msr control, r0\n isb\n bl start\n udf #0\nfinis _start\n"
        "routine stub_trap\n tst lr, #4\n ite eq\n moveq r0, sp\n mrsne r0, psp\n"
        " mrs r1, basepri\n stmdb r0!, {r1, r4-r11, lr}\n it eq\n moveq sp, r0\n bl trap\n"
        " ldm r0!, {r1, r4-r11, lr}\n msr basepri, r1\n tst lr, #4\n ite eq\n moveq sp, r0\n msrne psp, r0\n bx lr\n"
        "finis stub_trap\n"
        ".macro lack name\nroutine \\name\n udf #0\nfinis \\name\n.endm\n lack switch_to_frame\n lack enter_user\n");

INLINE void machine_init(void) {
    /* The timer's priority; then bus faults have a handler. */
    AT(0xe000ed20) = (word)TIMER_PRIORITY << 24, AT(0xe000ed24) = 1 << 17;
    UART[4] = 16, UART[2] = 1;
}

INLINE void start_frame(struct frame *frame, word pc, word user_stack) {
    frame->priority = TIMER_PRIORITY, frame->way_back = 0xfffffffd, frame->pc = pc & ~1, frame->status = 1 << 24;
}

INLINE enum cause acknowledge(struct frame *frame) {
    word exception, faults = FAULT_STATUS;
    __asm__ volatile("mrs %0, ipsr" : "=r"(exception));
    if (exception == 15) return SYSTICK[0] = 4, AT(0xe000ed04) = 1 << 25, TIMER;
    FAULT_STATUS = faults;
    return faults ? FAULT : SYSCALL;
}

INLINE int is_user(struct frame *frame) { return 0; }
INLINE void map_program(word memory) {}
INLINE void set_timer(unsigned nanoseconds) { SYSTICK[1] = nanoseconds / 40, SYSTICK[2] = 0, SYSTICK[0] = 7; }
INLINE void interrupts_on(void) { __asm__ volatile("msr basepri, %0" : : "r"(0) : "memory"); }
INLINE void interrupts_off(void) { __asm__ volatile("msr basepri, %0" : : "r"(TIMER_PRIORITY) : "memory"); }
INLINE void put(unsigned char byte) { UART[0] = byte; }
INLINE void reset(void) { AT(0xe000ed0c) = 0x05fa0004; }

INLINE void power_off(void) {
    register word r0 __asm__("r0") = 0x18, r1 __asm__("r1") = 0x20026;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1));
}
