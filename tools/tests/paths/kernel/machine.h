/* What the kernel and its programs need of an instruction set. Each has one file that defines all of this.
 *
 * The command line gives these addresses:
 *   SHARED   2 MiB that user mode may write too. Its first word is the handlers' stack, or zero for the thread's own.
 *   PROGRAM  where programs are linked. It is less than 2 MiB above a multiple of 4 MiB.
 * IN_PROGRAM is defined while a program is compiled, and VARIANT has random bits to choose among equal ways.
 *
 * No address may be stored at link time, as the kernel may move. Every function is inlined or in the record, but for
 * the stubs between a trap and `trap`, whose names start with `stub_`. */

#pragma GCC visibility push(hidden)

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline, used))
#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)
/* 64 KiB for page tables and the like. */
#define TABLES (SHARED + 0x80000)

typedef unsigned long word;

__asm__(".macro routine name\n.globl \\name\n.type \\name, %function\n\\name:\n.endm\n"
        ".macro finis name\n.size \\name, . - \\name\n.endm\n");

/* Where a call returns to, and the registers that it must keep. */
struct context {
    word pc, sp, kept[12];
};

/* What a trap's stub leaves on the thread's stack. It has the fields `pc` and `arguments[2]`. */
struct frame;

enum cause { TIMER, FAULT, SYSCALL };

__attribute__((returns_twice)) int setjmp(struct context *context);
__attribute__((noreturn)) void longjmp(struct context *context);
/* Both trap with their two arguments in the frame. A fault is a load from an `address` that has no memory. */
INLINE void syscall(word path, word number);
INLINE void fault(word path);

#ifndef IN_PROGRAM
/* `_start` calls this, on a stack that ends at SHARED + 1 MiB. */
void start(void);
/* A stub calls this with interrupts off, and leaves by the frame that it returns. */
struct frame *trap(struct frame *frame);

/* Each saves its caller as `setjmp` does, and goes on in another context as `longjmp` does, with interrupts off.
 * The first cannot go on in one that `setjmp` saved. */
void switch_by_return(struct context *old, struct context *new);
void switch_by_jump(struct context *old, struct context *new);
void switch_by_trap_return(struct context *old, struct context *new);
void switch_to_frame(struct context *old, struct frame *new);
/* After a frame has led to user mode, the next trap's frame takes its place. */
__attribute__((noreturn)) void enter_user(struct frame *frame);
/* Returns this many bytes further on. */
void return_further(word bytes);

INLINE void machine_init(void);
INLINE void start_context(struct context *context, word stack, word pc);
/* Starts in the kernel with interrupts off, or in user mode if there is a stack for that. */
INLINE void start_frame(struct frame *frame, word pc, word user_stack);
/* A system call will return to the next instruction. A fault will run again, unless FAULT_BYTES are added. */
INLINE enum cause acknowledge(struct frame *frame);
INLINE int is_user(struct frame *frame);
/* Puts the 4 MiB at this physical address under PROGRAM. */
INLINE void map_program(word memory);
/* One interrupt, after about this many instructions. */
INLINE void set_timer(unsigned nanoseconds);
INLINE void interrupts_on(void);
INLINE void interrupts_off(void);
INLINE void halt(void);
INLINE void put(unsigned char byte);
INLINE void reset(void);
/* QEMU's status is 0 or 33. */
INLINE void power_off(void);
#endif
