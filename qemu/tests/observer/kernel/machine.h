/* What kernel.c needs of an instruction set, and gives to it. */

#define NOINLINE __attribute__((noinline))
#define MAX_CPUS 16
#define STACK_BYTES 8192

typedef unsigned long word;

enum cause { TIMER, FAULT, SYSCALL };
enum call { YIELD, NOTHING, NEST, EXIT };

/* Saved registers, as a trap's stub leaves them on the stack. */
struct frame;

void machine_init(void);
int cpu_number(void);
void interrupts_on(void);
void interrupts_off(void);
void halt(void);
void syscall(enum call call);
/* Faults in the middle of a block. */
void fault(void);
/* Acknowledges a trap, and has one that an instruction caused return to the next. */
enum cause acknowledge(struct frame *frame, enum call *call);
/* Stacks that start a function, with interrupts off: for a trap's return, and for `swtch`. */
word trap_stack(char *top, void (*function)(void));
word switch_stack(char *top, void (*function)(void));
void swtch(word *old, word new);
/* Calls a function, out of which `throw` leaves. */
void catch(word *place, void (*function)(word *));
void throw(word *place);
/* Leaves by a trap's return, with this stack. */
void leave_by(word stack);
/* A program, to be copied: it turns interrupts on, makes 50 calls of NOTHING, and then one of EXIT. */
extern const char program[], program_end[];

void start(int cpu);
word trap(struct frame *frame);
extern char boot_stacks[MAX_CPUS][STACK_BYTES];
